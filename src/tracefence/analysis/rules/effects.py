"""What a tool call probably did, judged by its name, its arguments and its result."""

import re
from functools import lru_cache

from tracefence.analysis.rules.error_text import error_in
from tracefence.traces.span import Span

_WRITES = re.compile(
    r"\b(add|append|apply|book|cancel|commit|copy|create|delete|edit|insert|mkdir|modify|move|patch|post|put"
    r"|remove|rename|replace|reset|save|send|set|submit|update|upload|upsert|write)\b"
    r"|写|保存|修改|更新|删除|创建|新建|添加|提交|发送|取消|预订|移动"
)
_RUNS_ANYTHING = re.compile(
    r"\b(bash|build|click|command|exec|execute|lint|navigate|pytest|python|run|shell|sql|terminal|tests?)\b"
)
_MOVES_ON = re.compile(r"\b(wait|sleep|next|scroll|continue)\b|等待|下一")


def went_wrong(span: Span) -> bool:
    return span.failed or error_in(span) is not None


def moves_on(span: Span) -> bool:
    """Whether it waits or pages, which is fair to do again while other calls bring news."""
    return _is_named(_MOVES_ON, span.name) and not went_wrong(span)


def is_write(span: Span) -> bool:
    changed_files = any(change.before != change.after for change in span.field("files") or ())
    may_write = changed_files or _is_named(_WRITES, span.name) or _is_named(_RUNS_ANYTHING, span.name)
    return may_write and not went_wrong(span)


def may_change(write: Span, read: Span) -> bool:
    """Whether `write` gave cause to `read` again: it was not plainly about something else."""
    if _is_named(_RUNS_ANYTHING, read.name):  # such as the tests, after an edit
        return bool(write.input != read.input)
    if write.name == read.name or went_wrong(read):
        return False
    written, wanted = write.field("tool_input"), read.field("tool_input")
    shared = written.keys() & wanted.keys()
    if not shared or _is_named(_RUNS_ANYTHING, write.name):
        return True
    return any(wanted[key] == "." or str(written[key]).startswith(str(wanted[key])) for key in shared)


@lru_cache(maxsize=1024)
def _is_named(verbs: re.Pattern[str], tool: str) -> bool:
    return bool(verbs.search(re.sub(r"_|(?<=[a-z])(?=[A-Z])", " ", tool).lower()))
