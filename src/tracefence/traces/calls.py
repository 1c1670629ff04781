"""The call record: the auditor's view of one tool call. It is a projection of the log, not a second log."""

from typing import Any, TypedDict

from tracefence.events.lines import Line, ToolEnd
from tracefence.traces.span import Span
from tracefence.traces.span_stream import SpanStream

DECISION = "intent+parameters+selection"  # one model reply covers the three, so they share one figure
_BEFORE_EXECUTION = ("intent", "parameters", "selection")


class CallRecord(TypedDict):
    trace_id: str
    span_id: str
    parent_span_id: str | None
    tool_name: str
    tool_version: str | None
    input_params: Any
    output_result: str | None
    status: str
    error_detail: str | None
    start_time: str
    end_time: str | None
    duration_ms: float | None
    token_usage: dict[str, int] | None
    metadata: dict[str, Any]
    thought: str | None
    phases: dict[str, float]
    failed_phase: str | None


def call_record(span: Span) -> CallRecord:
    usage = span.token_usage
    labels = {
        "session_id": span.label("session_id"),
        "user_id": span.label("user_id"),
        "tags": span.tags,
        "replayed": span.replayed,
        "inferred": span.field("inferred"),
    }
    return {
        "trace_id": span.trace_id,
        "span_id": span.span_id,
        "parent_span_id": span.parent_span_id,
        "tool_name": span.name,
        "tool_version": span.field("tool_version"),
        "input_params": span.input,
        "output_result": span.field("tool_output"),
        "status": span.status,
        "error_detail": span.error,
        "start_time": span.start_ts,
        "end_time": span.end.ts if span.end else None,
        "duration_ms": span.duration_ms,
        "token_usage": {"input": usage.input, "output": usage.output} if usage else None,
        "metadata": span.metadata | {name: value for name, value in labels.items() if value},
        "thought": span.thought,
        "phases": phases_of(span),
        "failed_phase": span.field("failed_phase"),
    }


def phases_of(span: Span) -> dict[str, float]:
    """Milliseconds for the phases that were observed, and for no others."""
    phases: dict[str, float] = {}
    if span.action and span.action.decision_ms is not None:
        phases[DECISION] = span.action.decision_ms
    if isinstance(end := span.end, ToolEnd):
        phases.update(end.phases.items())
        ran = not span.field("inferred") and end.failed_phase not in _BEFORE_EXECUTION
        if ran and not end.phases:
            phases["execution"] = end.duration_ms
    return phases


class CallStream:
    """Call records from lines as they are written."""

    def __init__(self) -> None:
        self._spans = SpanStream()

    def add(self, line: Line) -> CallRecord | None:
        span = self._spans.add(line)
        return call_record(span) if span and isinstance(line, ToolEnd) else None
