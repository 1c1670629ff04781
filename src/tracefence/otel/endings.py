"""How a span ended. Its status alone does not say: OpenTelemetry takes a cancellation for a success."""

import asyncio

from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.trace import StatusCode

from tracefence.otel.attributes import Attributes
from tracefence.otel.libraries import is_openai_agents, status_text, withheld_approval
from tracefence.otel.steps import ChainStep, Step, ToolStep
from tracefence.recorder.objects import describe_error
from tracefence.recorder.outcome import status_of

_CANCELLATIONS = (asyncio.CancelledError, KeyboardInterrupt, SystemExit)


def read_ending(
    step: Step, span: ReadableSpan, attributes: Attributes, in_flight: BaseException | None
) -> BaseException | None:
    """Note a failure on the step. Returns `in_flight` if that exception is what ended the span."""
    recorded = next((e.attributes or {} for e in reversed(span.events) if e.name == "exception"), {})
    type_name = str(recorded.get("exception.type") or attributes["error_type"] or "").removeprefix("_OTHER")
    failed = span.status.status_code is StatusCode.ERROR
    outcome = step.outcome

    withheld = withheld_approval(span) if isinstance(step, ToolStep) else None
    if withheld == "interrupted":
        outcome.status, outcome.details["interrupt"] = withheld, "ApprovalRequired"
    elif withheld:
        outcome.fail(status_text(span) or "The call was not approved.", status=withheld, phase="selection")
    if in_flight and _was_ended_by(in_flight, step, span, type_name if failed else None):
        if outcome.status is None and status_of(in_flight) != "success":
            outcome.fail(describe_error(in_flight), status=status_of(in_flight))
        return in_flight
    if failed and outcome.status is None:
        name = type_name.rpartition(".")[2]
        message = str(recorded.get("exception.message") or status_text(span))
        text = message if message.startswith(name) else ": ".join(filter(None, (name, message)))
        status = status_of(type(name, (Exception,), {})()) if name.isidentifier() else "failure"
        outcome.fail(text or "The span gives no reason.", status=status)
        if type_name:
            outcome.details["error_type"] = type_name
        if trace := recorded.get("exception.stacktrace"):
            outcome.details["traceback"] = trace
    return None


def _was_ended_by(error: BaseException, step: Step, span: ReadableSpan, reported: str | None) -> bool:
    """A span may also be ended while an exception that is no failure is being handled."""
    if isinstance(error, _CANCELLATIONS):
        return True
    if reported is not None:
        return reported.rpartition(".")[2] in ("", type(error).__name__)
    # That SDK reports nothing on the workflow, nor on the agent, when most exceptions pass through.
    return isinstance(step, ChainStep) and is_openai_agents(span) and isinstance(error, Exception)
