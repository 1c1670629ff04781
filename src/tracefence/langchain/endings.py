"""How LangChain runs end. Its error hooks also carry interrupts, cancellations and plain control flow."""

from typing import Any, cast
from uuid import UUID

from tracefence.langchain import tool_calls
from tracefence.langchain.replies import read_result
from tracefence.langchain.runs import OpenRun
from tracefence.recorder.chain_span import ChainSpan
from tracefence.recorder.model_span import ModelSpan
from tracefence.recorder.outcome import status_of
from tracefence.recorder.spans import LiveSpan
from tracefence.recorder.tool_span import ToolSpan
from tracefence.recorder.unrun_calls import settle_unknown


def note_agent_finish(run: OpenRun, outputs: Any) -> None:
    """A graph never says that it was an agent. It was, if a model in it had the last word."""
    span = cast(ChainSpan, run.span)
    reply = span.run.last_reply
    if reply is None or reply is run.last_reply_before or span.run.requests or span.outcome.status:
        return
    above = span.parent
    while isinstance(above, ChainSpan):
        if above.node:
            return  # a subgraph: the answer is the outer graph's to give
        above = above.parent
    span.finish = outputs, reply.reasoning


def end_with_error(
    run: OpenRun, error: BaseException, kwargs: dict[str, Any], runs: dict[int, OpenRun]
) -> None:
    span, outcome = run.span, run.span.outcome
    kinds = {kind.__name__ for kind in type(error).__mro__}  # LangGraph need not be installed
    if "ParentCommand" in kinds:
        outcome.status = "success"
        if isinstance(span, ToolSpan):
            tool_calls.read_output(span, error.args[0])
        else:
            outcome.output = error.args[0]
    elif "GraphBubbleUp" in kinds:
        _interrupt(span, error)
    elif isinstance(span, ToolSpan):
        outcome.failed_phase = outcome.failed_phase or tool_calls.failed_phase(error)

    if isinstance(span, ModelSpan):
        if result := kwargs.get("response"):
            read_result(span, result)
        if (completion := vars(error).get("completion")) is not None:  # OpenAI's LengthFinishReasonError
            outcome.output = completion
        if run.tokens and not getattr(outcome.output, "content", outcome.output):
            outcome.output = "".join(run.tokens)
    elif isinstance(span, ChainSpan):
        span.late_input = kwargs.get("inputs")
        if span.node and span.raw_name == "tools" and not outcome.status and status_of(error) != "cancelled":
            tool_calls.settle_stopped(span, run.inputs, error)
        if span.parent is None:
            settle_unknown(span)
    if status_of(error) == "cancelled":
        _cancel_children(span, error, runs)
    span.end(error)


def _interrupt(span: LiveSpan, error: BaseException) -> None:
    """The graph above then ends as if all were well, so it is marked from here."""
    span.outcome.status = "interrupted"
    span.outcome.details["interrupt"] = error.args[0] if error.args else None
    if isinstance(span, ChainSpan) and span.node and span.parent:
        span.parent.outcome.status = "interrupted"


def _cancel_children(span: LiveSpan, error: BaseException, runs: dict[int, OpenRun]) -> None:
    """An inner stream that is dropped, not closed, would be reported late or never.

    A tool is left alone: in a thread it runs on, and its real end is worth more.
    """
    for child in [other for other in list(span.run.open.values()) if other.parent is span]:
        if (
            child.run_id
            and not isinstance(child, ToolSpan)
            and (run := runs.pop(UUID(child.run_id).int, None))
        ):
            end_with_error(run, error, {}, runs)
