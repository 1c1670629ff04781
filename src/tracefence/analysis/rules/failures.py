"""Steps that did not succeed."""

from collections.abc import Iterator

from tracefence.analysis.case import Case
from tracefence.analysis.findings import Found, rule
from tracefence.analysis.rules.wording import called, grouped
from tracefence.errors import did_you_mean
from tracefence.events.lines import GuardDecision, ToolLateEnd
from tracefence.events.text import duration, one_line
from tracefence.traces.span import Span

_DENIAL_HINTS = {
    "doubled-root": "The model put the workspace's own name before a relative path. Tell it that paths are "
    "relative to the workspace: `guard.prompt()` says so.",
}


def _failed_in(case: Case, *phases: str) -> list[Span]:
    return [span for span in case.tools if span.status == "failure" and span.field("failed_phase") in phases]


@rule("unknown-tool", "error", "Check that the prompt and the tool descriptions name only tools that exist.")
def unknown_tool(case: Case) -> Iterator[Found]:
    def describe(span: Span) -> str:
        decision = case.trace.span(span.action.decided_by) if span.action else None
        offered = decision.field("tools") if decision else None
        return f"The model called {span.name}, which does not exist.{did_you_mean(span.name, offered or ())}"

    return grouped(_failed_in(case, "selection"), describe)


@rule("invalid-arguments", "error", "Describe each parameter in the tool's schema, with an example value.")
def invalid_arguments(case: Case) -> Iterator[Found]:
    def describe(span: Span) -> str:
        if span.field("failed_phase") == "intent":
            return one_line(span.error, 200)
        return f"{called(span)} has arguments that the tool cannot take: {one_line(span.error, 160)}"

    return grouped(_failed_in(case, "intent", "parameters"), describe)


@rule("tool-error", "error", "See the arguments and the traceback with `show --step`.")
def tool_error(case: Case) -> Iterator[Found]:
    failed = _failed_in(case, "execution", "parsing", "injection")
    failed += [span for span in case.retrievers if span.status == "failure"]
    return grouped(failed, lambda span: f"{span.name} failed: {one_line(span.error, 200)}")


@rule("run-error", "error", "See the input and the traceback with `show --step`.")
def run_error(case: Case) -> Iterator[Found]:
    """A model call, a node or the run itself failed, and not because a step inside it did."""
    failed = [span for span in case.trace.spans if span.status == "failure" and span.kind in ("llm", "chain")]
    own = [span for span in failed if span.is_origin or not _passes_on_error(span)]
    return grouped(own, lambda span: f"{called(span)} failed: {one_line(span.error, 200)}")


def _passes_on_error(span: Span) -> bool:
    return any(child.error == span.error for child in span.children)


@rule("timeout", "error", "Raise the timeout if the work is that long; if not, find what it waits for.")
def timeout(case: Case) -> Iterator[Found]:
    for span in case.stopped:
        if span.status == "timeout":
            late = next((event for event in span.events if isinstance(event, ToolLateEnd)), None)
            sequel = (
                f" It ran on, and ended in {late.status} after {duration(late.duration_ms)}." if late else ""
            )
            yield Found(f"{called(span)} timed out after {duration(span.duration_ms)}.{sequel}", span)


@rule(
    "unfinished", "error", "Look for a kill, a crash or an out-of-memory end. Its effects may be half done."
)
def unfinished(case: Case) -> Iterator[Found]:
    cut_off = [span for span in case.stopped if span.status == "unfinished"]
    return grouped(cut_off, lambda span: f"{called(span)} never ended: its process was gone first.")


@rule("denied", "warning", "If the agent should have this, allow it; if not, tell the model what it may use.")
def denied(case: Case) -> Iterator[Found]:
    refusals: dict[tuple[str, str | None], list[Span]] = {}
    for span in case.trace.spans:
        decisions = [e for e in span.events if isinstance(e, GuardDecision) and e.decision == "deny"]
        if decisions or (span.status == "denied" and span.is_origin):
            cause = (decisions[-1].reason or decisions[-1].rule) if decisions else span.error
            hint = _DENIAL_HINTS.get(decisions[-1].rule) if decisions else None
            refusals.setdefault((f"{called(span)} was refused: {one_line(cause, 240)}", hint), []).append(
                span
            )
    for (message, hint), spans in refusals.items():
        yield Found(message, spans, hint)
