"""Steps that did not succeed."""

import re
from collections.abc import Callable, Iterator
from difflib import get_close_matches
from itertools import filterfalse

from tracefence.analysis.case import Case
from tracefence.analysis.fallbacks import Fallbacks
from tracefence.analysis.findings import Found, Phrase, rule
from tracefence.analysis.offers import not_offered
from tracefence.analysis.rules.effects import went_wrong
from tracefence.analysis.rules.wording import called, counted, followed, grouped, say
from tracefence.events.lines import AgentFinish, GuardDecision, ToolLateEnd
from tracefence.events.text import duration, one_line
from tracefence.traces.span import Span

# What LangChain's agents answer, as a success, when they meet a limit.
_GAVE_UP = re.compile(
    r"Agent stopped due to|Sorry, need more steps|.{0,40}(Model|[Tt]ool) call limits? (exceeded|reached)"
)
_NO_MODEL = re.compile(r"Model call failed after \d+ attempt")  # ModelRetryMiddleware's answer
# Pydantic gives each field's fault on two lines, with the whole input and a link after it.
_FIELD_FAULT = re.compile(r"^(\S+)\n  (.+?) \[type=", re.MULTILINE)
_DENIAL_HINTS = {
    "doubled-root": "The model put the workspace's own name before a relative path. Tell it that paths are "
    "relative to the workspace: `guard.prompt()` says so.",
}


def _failed_in(case: Case, *phases: str) -> list[Span]:
    return [span for span in case.tools if span.status == "failure" and span.field("failed_phase") in phases]


@rule("unknown-tool", "error", "Check that the prompt and the tool descriptions name only tools that exist.")
def unknown_tool(case: Case) -> Iterator[Found]:
    asked: dict[Phrase, list[Span]] = {}
    for span, name, reply in _unknown_calls(case):
        nearest = get_close_matches(name, (reply and reply.field("tools")) or (), n=1)
        advice = say("Did you mean {tool!r}?", tool=nearest[0]) if nearest else None
        message = followed(say("The model called {tool}, which does not exist.", tool=name), advice)
        asked.setdefault(message, []).append(span)
    return counted(asked)


def _unknown_calls(case: Case) -> Iterator[tuple[Span, str, Span | None]]:
    """The step to show, the tool's name, and the reply that asked for it."""
    recorded = _failed_in(case, "selection")
    for span in recorded:
        yield span, span.name, case.trace.span(span.action.decided_by) if span.action else None
    # A loop of the user's own may leave no step for such a call, and then only the reply shows it.
    replies = [(reply, name) for reply in case.models for name in not_offered(reply)]
    for name in dict.fromkeys(name for _, name in replies):
        calls = (span for span in case.tools if span.name == name)
        if not any(span in recorded or span.status == "denied" or not went_wrong(span) for span in calls):
            yield from ((reply, name, reply) for reply, asked in replies if asked == name)


@rule("invalid-arguments", "error", "Describe each parameter in the tool's schema, with an example value.")
def invalid_arguments(case: Case) -> Iterator[Found]:
    def describe(span: Span) -> Phrase:
        if span.field("failed_phase") == "intent":
            return say("{error}", error=one_line(span.error, 200))
        faults = "; ".join(map(": ".join, _FIELD_FAULT.findall(span.error or "")))
        error = one_line(faults or span.error, 160)
        return say("{call} has arguments that the tool cannot take: {error}", call=called(span), error=error)

    return _graded(_failed_in(case, "intent", "parameters"), describe, Fallbacks(case.trace).made_up_for)


@rule("tool-error", "error", "See the arguments and the traceback with `show --step`.")
def tool_error(case: Case) -> Iterator[Found]:
    failed = _failed_in(case, "execution", "parsing", "injection")
    failed += [span for span in case.retrievers if span.status == "failure"]
    if failed:
        yield from _failures(failed, lambda span: span.name, _got_over(case))


def _got_over(case: Case) -> Callable[[Span], bool]:
    """Whether a retry or a fallback made up for a step."""
    # A middleware's retry has the same call id, and the model never sees the failures before it.
    calls = [*case.tools, *case.retrievers]
    succeeded = {_request(span): span.start_ts for span in calls if span.status == "success"}
    fell_back = Fallbacks(case.trace).made_up_for
    gave_up = _NO_MODEL.match(case.trace.answer or "")
    left_without_model = {
        event.span_id
        for event in case.trace.events
        if isinstance(event, AgentFinish) and _NO_MODEL.match(event.final_output)
    }

    def got_over(span: Span) -> bool:
        if span.kind in ("llm", "chain"):
            if gave_up or any(above.span_id in left_without_model for above in span.ancestors()):
                return False
            # If it brought a tool down, the question is whether that call was made up for.
            ends = (s for s in span.ancestors() if s.status == "success" or s.kind in ("tool", "retriever"))
            return (end := next(ends, None)) is not None and (end.status == "success" or got_over(end))
        was_retried = (request := _request(span)) is not None and succeeded.get(request, "") >= span.start_ts
        return was_retried or fell_back(span)

    return got_over


@rule("run-error", "error", "See the input and the traceback with `show --step`.")
def run_error(case: Case) -> Iterator[Found]:
    """A model call, a node or the run itself failed, or the run gave up."""
    failed = [span for span in case.trace.spans if span.status == "failure" and span.kind in ("llm", "chain")]
    if _failed_in(case, "intent"):  # `invalid-arguments` tells of it
        failed = [span for span in failed if not (span.error or "").startswith("OutputParserException")]
    if failed:
        yield from _failures(failed, called, _got_over(case))
    if case.trace.roots and _GAVE_UP.match(answer := case.trace.roots[-1].field("answer") or ""):
        hint = (
            "It met its limit of steps or time. Look for calls that brought it nothing, or raise the limit."
        )
        yield Found(
            say("The agent gave up: {answer}", answer=one_line(answer, 160)), case.trace.roots[-1], hint
        )


def _failures(
    spans: list[Span], name: Callable[[Span], str | Phrase], recovered: Callable[[Span], bool]
) -> Iterator[Found]:
    """One finding for each fault, at the span where it began."""

    def describe(span: Span) -> Phrase | None:
        if any(child.error == span.error for child in span.children):
            return None
        values = {"call": name(span), "error": one_line(span.error, 200)}
        if recovered(span):
            return say("{call} failed, and the run got over it: {error}", **values)
        return say("{call} failed: {error}", **values)

    return _graded(spans, describe, recovered)


def _graded(
    spans: list[Span], describe: Callable[[Span], Phrase | None], recovered: Callable[[Span], bool]
) -> Iterator[Found]:
    """What the run got over is only `info`."""
    yield from grouped(filterfalse(recovered, spans), describe)
    for found in grouped(filter(recovered, spans), describe):
        yield found._replace(severity="info")


def _request(span: Span) -> tuple[str | None, str] | None:
    call_id = span.field("tool_call_id")
    if not span.action and span.start and span.start.run_id:  # the graph's own code made the call
        return span.name, repr(span.field("tool_input") or span.field("query"))
    return (span.action.decided_by, call_id) if span.action and call_id else None


@rule("cancelled", "info", "Look for a timeout around the run, or a client that went away.")
def cancelled(case: Case) -> Iterator[Found]:
    stopped = [span for span in case.stopped if span.status == "cancelled"]
    if case.trace.status == "cancelled" and stopped:
        yield Found(say("The run was cancelled in {step}.", step=stopped[0].title), stopped)


@rule("timeout", "error", "Raise the timeout if the work is that long; if not, find what it waits for.")
def timeout(case: Case) -> Iterator[Found]:
    def describe(span: Span) -> Phrase:
        late = next((event for event in span.events if isinstance(event, ToolLateEnd)), None)
        sequel = say("It ran on, and ended in {status}.", status=say(late.status)) if late else None
        time = duration(float(f"{span.duration_ms:.2g}"))  # rounded, so that like timeouts are one finding
        return followed(say("{call} timed out after {time}.", call=called(span), time=time), sequel)

    if late := [span for span in case.stopped if span.status == "timeout"]:
        yield from _graded(late, describe, _got_over(case))


@rule(
    "unfinished", "error", "Look for a kill, a crash or an out-of-memory end. Its effects may be half done."
)
def unfinished(case: Case) -> Iterator[Found]:
    cut_off = [span for span in case.stopped if span.status == "unfinished"]
    return grouped(
        cut_off, lambda span: say("{call} never ended: its process was gone first.", call=called(span))
    )


@rule("denied", "warning", "If the agent should have this, allow it; if not, tell the model what it may use.")
def denied(case: Case) -> Iterator[Found]:
    refusals: dict[tuple[Phrase, str | None], list[Span]] = {}
    for span in case.trace.spans:
        decisions = [e for e in span.events if isinstance(e, GuardDecision) and e.decision == "deny"]
        if decisions or (span.status == "denied" and span.is_origin):
            cause = (decisions[-1].reason or decisions[-1].rule) if decisions else span.error
            hint = _DENIAL_HINTS.get(decisions[-1].rule) if decisions else None
            message = say("{call} was refused: {cause}", call=called(span), cause=one_line(cause, 240))
            refusals.setdefault((message, hint), []).append(span)
    for (message, hint), spans in refusals.items():
        yield Found(message, spans, hint)
