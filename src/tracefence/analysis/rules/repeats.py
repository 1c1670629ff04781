"""Calls that bring the agent nothing new."""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import pairwise
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import msgspec

from tracefence.analysis.case import Case
from tracefence.analysis.findings import Found, Severity, rule
from tracefence.analysis.rules.error_text import error_in
from tracefence.analysis.rules.wording import called, times
from tracefence.events.lines import ToolEnd
from tracefence.traces.span import Span
from tracefence.traces.trace import Trace

LONGEST_CYCLE = 8

_WRITES = re.compile(
    r"\b(add|append|apply|book|cancel|commit|copy|create|delete|edit|insert|mkdir|modify|move|patch|post|put"
    r"|remove|rename|replace|reset|save|send|set|submit|update|upload|upsert|write)\b"
    r"|写|保存|修改|更新|删除|创建|新建|添加|提交|发送|取消|预订|移动"
)
_RUNS_ANYTHING = re.compile(r"\b(bash|click|command|exec|execute|navigate|python|run|shell|sql|terminal)\b")
_encode_sorted = msgspec.json.Encoder(order="sorted").encode


class Call(NamedTuple):
    span: Span
    request: tuple[Any, ...]  # who asked, which tool, and its arguments
    result: tuple[Any, ...]
    tokens: int  # its share of the reply that asked for it


_calls_by_trace: WeakKeyDictionary[Trace, list[Call]] = WeakKeyDictionary()


def _calls(trace: Trace) -> list[Call]:
    """Compared by their stored form, in which a long value is its hash, so no content is read."""
    if trace not in _calls_by_trace:
        ended = [(span, span.end) for span in trace.of_kind("tool") if isinstance(span.end, ToolEnd)]
        per_reply = Counter(span.action.decided_by for span, _ in ended if span.action)
        calls = []
        for span, end in ended:
            reply = trace.span(span.action.decided_by) if span.action else None
            usage = reply.field("token_usage") if reply else None
            arguments = _encode_sorted(end.full.get("tool_input", end.tool_input))
            output = _encode_sorted(end.full["tool_output"]) if "tool_output" in end.full else end.tool_output
            result = (end.status, end.error, output, end.clipped.get("tool_output"))
            tokens = usage.total // per_reply[reply.span_id] if reply and usage else 0
            if end.status not in ("interrupted", "cancelled"):
                calls.append(Call(span, (span.scope, span.name, arguments), result, tokens))
        _calls_by_trace[trace] = calls
    return _calls_by_trace[trace]


def _conversation(case: Case) -> tuple[list[Call], int]:
    """The calls of this turn after those of earlier ones, and where this turn's begin."""
    own = _calls(case.trace)
    earlier = [call for trace in case.earlier for call in _calls(trace)] if own else []
    return earlier + own, len(earlier)


@rule(
    "repeated-call",
    "warning",
    "The model did not use, or could not see, the first result. Check that it is in the next prompt and "
    "answers the need.",
)
def repeated_call(case: Case) -> Iterator[Found]:
    calls, first_own = _conversation(case)
    in_loops = {at for start, end, _ in _cycles(calls) for at in range(start, end)}
    positions: dict[tuple[Any, ...], list[int]] = {}
    for at, call in enumerate(calls):
        positions.setdefault(call.request, []).append(at)
    for same_request in positions.values():
        for streak in _streaks(calls, same_request) if len(same_request) > 1 else ():
            # A second look in a later turn is fair: the user asked again, or time has passed.
            is_notable = len(streak) >= 3 or (streak[0] >= first_own and streak[0] not in in_loops)
            if streak[-1] >= first_own and is_notable:
                alike = [calls[at] for at in streak]
                message = f"{called(alike[0].span)} was called {times(len(alike))} with the same result"
                hint = _RETRY_HINT if _went_wrong(alike[0].span) else None
                severity: Severity = "warning" if len(alike) >= 3 else "info"
                yield Found(message + _waste(alike, alike[1:]), [call.span for call in alike], hint, severity)


_RETRY_HINT = (
    "The model keeps retrying a call that fails. Make the error say what to change, or stop the loop "
    "with the guard."
)


@rule(
    "loop",
    "warning",
    "Give the agent a way out: a result that says what to do next, or a call budget in the guard.",
)
def loop(case: Case) -> Iterator[Found]:
    calls, first_own = _conversation(case)
    for start, end, period in _cycles(calls):
        rounds, cycle = (end - start) // period, calls[start:end]
        if end > first_own and (rounds >= 3 or start >= first_own):
            names = " → ".join(call.span.name for call in cycle[:period])
            message = f"{names} went round {times(rounds)} with the same arguments and results"
            spans = [call.span for call in cycle]
            yield Found(
                message + _waste(cycle, cycle[period:]), spans, severity="error" if rounds >= 3 else None
            )


def _streaks(calls: list[Call], positions: list[int]) -> Iterator[list[int]]:
    """Among the calls with one request, the runs of two or more that had no reason to be repeated."""
    streaks = [positions[:1]]
    for previous, at in pairwise(positions):
        between = (calls[i].span for i in range(previous + 1, at))
        if calls[at].result != calls[previous].result or (
            not _went_wrong(calls[at].span) and any(_may_change(span, calls[at].span) for span in between)
        ):
            streaks.append([])
        streaks[-1].append(at)
    for streak in streaks:
        # Waiting for a result that did change in the end is polling.
        is_polling = calls[streak[0]].result != calls[positions[-1]].result and not _went_wrong(
            calls[streak[0]].span
        )
        if len(streak) > 1 and not is_polling:
            yield streak


def _cycles(calls: list[Call]) -> Iterator[tuple[int, int, int]]:
    """(start, end, period) of each stretch in which two or more different calls repeat in order."""
    numbers: dict[tuple[Any, ...], int] = {}
    sequence = [numbers.setdefault((call.request, call.result), len(numbers)) for call in calls]
    final = {call.request: call.result for call in calls}
    start = 0 if len(numbers) < len(sequence) else len(sequence)
    while start < len(sequence):
        for period in range(2, LONGEST_CYCLE + 1):
            cycle = sequence[start : start + period]
            if cycle != sequence[start + period : start + 2 * period] or len(set(cycle)) < 2:
                continue
            end = start + 2 * period
            while end < len(sequence) and sequence[end] == sequence[end - period]:
                end += 1
            waited = (c for c in calls[start : start + period] if final[c.request] != c.result)
            if all(_went_wrong(call.span) for call in waited):
                yield start, end, period
            start = end - 1
            break
        start += 1


def _went_wrong(span: Span) -> bool:
    return span.failed or error_in(span) is not None


def _may_change(write: Span, read: Span) -> bool:
    """Whether `write` gave cause to `read` again: it changed something, and not plainly something else."""
    words = re.sub(r"_|(?<=[a-z])(?=[A-Z])", " ", write.name).lower()
    runs_anything = _RUNS_ANYTHING.search(words)
    changed_files = any(change.before != change.after for change in write.field("files") or ())
    if not (changed_files or runs_anything or _WRITES.search(words)):
        return False
    if write.name == read.name or _went_wrong(write):
        return False
    written, wanted = write.field("tool_input"), read.field("tool_input")
    shared = written.keys() & wanted.keys()
    if not shared or runs_anything:
        return True
    return any(wanted[key] == "." or str(written[key]).startswith(str(wanted[key])) for key in shared)


def _waste(calls: list[Call], needless: list[Call]) -> str:
    turns = len({call.span.trace_id for call in calls})
    tokens = sum(call.tokens for call in needless)
    return (f" over {turns} turns" if turns > 1 else "") + (
        f", wasting {tokens:,} tokens." if tokens else "."
    )
