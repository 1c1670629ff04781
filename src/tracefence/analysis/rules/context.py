"""What goes into the prompt."""

import re
from collections.abc import Iterator

from tracefence.analysis.case import Case
from tracefence.analysis.findings import Found, rule
from tracefence.analysis.rules.wording import followed, say
from tracefence.events.messages import text_of
from tracefence.traces.span import Span
from tracefence.traces.trace import Trace

LARGE_TOKENS = 20_000
GROWTH = 3
CHARACTERS_PER_TOKEN = 4

# The head of a line of this log, or a call record: as it is, or quoted inside other JSON.
_LOG_LINE = re.compile(
    r"""event\W{3,8}\w+\W{3,8}seq\W{2,5}\d+\W{2,5}ts\W{3,8}\d{4}-|"""
    r"""trace_id\W{3,8}[0-9a-f]{32}\W{3,8}span_id\W{3,8}[0-9a-f]{16}\W{3,8}parent_span_id"""
)


def _prompt_tokens(span: Span) -> int:
    if usage := span.field("token_usage"):
        return int(usage.input)
    return (span.start.clipped.get("prompt", 0) if span.start else 0) // CHARACTERS_PER_TOKEN


def _own_calls(trace: Trace) -> list[Span]:
    return [span for span in trace.of_kind("llm") if span.scope is None and not span.field("cached")]


@rule(
    "context-growth",
    "warning",
    "Every later call pays for it again. Page or trim large results, or summarise the history.",
)
def context_growth(case: Case) -> Iterator[Found]:
    own = _own_calls(case.trace)
    peak = max(own, key=_prompt_tokens, default=None)
    if peak is None or (size := _prompt_tokens(peak)) < LARGE_TOKENS:
        return
    before = [_prompt_tokens(span) for trace in case.earlier for span in _own_calls(trace)]
    first = before[0] if before else _prompt_tokens(own[0])
    threshold = max(LARGE_TOKENS, GROWTH * first)
    # A long conversation is told of when it passes the threshold, and then each time that it doubles.
    if (size // threshold).bit_length() <= (max(before, default=0) // threshold).bit_length():
        return
    start = say("{n:,}", n=first) if peak.field("token_usage") else say("about {n:,}", n=first)
    turns = say(" over {n} turns", n=len(case.earlier) + 1) if before else ""
    message = say(
        "The prompt grew from {start} to {size:,} tokens{turns}.", start=start, size=size, turns=turns
    )
    results = [(span.end.clipped.get("tool_output", 0), span) for span in case.tools if span.end]
    length, largest = max(results, key=lambda result: result[0], default=(0, peak))
    if length > size // 4:
        cause = say("The largest result was {n:,} characters, from {tool}.", n=length, tool=largest.name)
        yield Found(followed(message, cause), [largest, peak])
    else:
        yield Found(message, peak)


@rule(
    "log-in-prompt",
    "warning",
    "The agent is reading its own log, which grows with each look. Keep the log folder out of its reach, "
    "as WorkspaceGuard does.",
)
def log_in_prompt(case: Case) -> Iterator[Found]:
    for span, message in case.trace.first_sightings():
        text = text_of(message)
        if ("seq" in text or "span_id" in text) and _LOG_LINE.search(text):
            if message.get("name"):
                origin = say("the result of {tool}", tool=message["name"])
            else:
                origin = say("a {role} message", role=message["role"])
            yield Found(
                say("Lines of a tracefence log were fed to the model in {origin}.", origin=origin), span
            )
            return
