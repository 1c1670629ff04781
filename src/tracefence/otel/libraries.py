"""What is particular to one instrumentation library, such as spans that are best left out."""

import ast
import sys
import traceback
from collections.abc import Iterator
from types import FrameType
from typing import Any

from opentelemetry.sdk.trace import ReadableSpan

from tracefence.events.lines import Status
from tracefence.otel.attributes import parsed
from tracefence.recorder import current
from tracefence.recorder.core import Recorder
from tracefence.recorder.model_span import ModelSpan
from tracefence.recorder.spans import LiveSpan


def library_of(span: ReadableSpan) -> str:
    return span.instrumentation_scope.name if span.instrumentation_scope else ""


def is_openai_agents(span: ReadableSpan) -> bool:
    return library_of(span).endswith("openai_agents")


def is_openinference(span: ReadableSpan) -> bool:
    return library_of(span).startswith("openinference.instrumentation.")


def status_text(span: ReadableSpan) -> str:
    """The OpenAI Agents SDK's errors come as a heading and a printed dict, with the cause inside."""
    text = span.status.description or ""
    if not is_openai_agents(span):
        return text
    try:
        fields = ast.literal_eval(text[text.index("{") :])
        return str(fields.get("data", fields)["error"])
    except (ValueError, SyntaxError, LookupError, TypeError, AttributeError):
        return text


def withheld_approval(span: ReadableSpan) -> Status | None:
    """Why the OpenAI Agents SDK did not run the tool whose span is ending.

    The span of a call that waits is like that of one that returned None, so only the stack can tell.
    """
    for frame in _callers() if is_openai_agents(span) else ():
        if frame.f_code.co_name == "_run_single_tool":
            if (held := frame.f_locals.get("approval_result")) is None:
                return None
            return "interrupted" if getattr(held.run_item, "type", "") == "tool_approval_item" else "denied"
    return None


def deferred_calls(output: Any) -> list[Any]:
    """Those that a Pydantic AI run has stopped for. They have no span, and are given as its output."""
    groups = [output.get("approvals"), output.get("calls")] if isinstance(output, dict) else []
    calls = [call for group in groups if isinstance(group, list) for call in group]
    return [
        {"name": call.get("tool_name"), "args": parsed(call.get("args"))}
        for call in calls
        if isinstance(call, dict) and call.get("part_kind") == "tool-call"
    ]


def is_bookkeeping(span: ReadableSpan, kind: str | None, parent_name: str | None) -> bool:
    """A handoff is recorded from the messages, under the name of the tool that the model called."""
    if not is_openai_agents(span):
        return False
    if kind == "tool":
        return span.name == "handoff" or span.name.startswith("handoff to ")
    is_plain = (span.attributes or {}).get("openinference.span.kind") == "CHAIN"
    return is_plain and span.name in ("turn", parent_name)


def is_native_langchain(span: ReadableSpan, kind: str | None, recorder: Recorder, inside: bool) -> bool:
    """Whether LangChain's own callbacks put this step in the same log. `inside` is the parent's verdict."""
    if "tracefence.langchain.runs" not in sys.modules:
        return False
    if "langchain" in library_of(span):
        everything = current.default_recorder()
        if inside or (everything and everything.settings.dir == recorder.settings.dir):
            return True
        return any(span.name.endswith(str(native.raw_name)) for native in _native_spans(recorder))
    # The model's client library may be instrumented too.
    return (
        kind == "llm"
        and _is_called_by_langchain_model()
        and any(isinstance(native, ModelSpan) for native in _native_spans(recorder))
    )


def _native_spans(recorder: Recorder) -> list[LiveSpan]:
    """Found by name, since neither integration may load the other's framework."""
    runs = sys.modules["tracefence.langchain.runs"].open_runs(recorder.settings.dir)
    return [run.span for run in list(runs.values())]


def _is_called_by_langchain_model() -> bool:
    """LangChain sets no context for a model call, so only the stack can tell."""
    modules = (frame.f_globals.get("__name__", "") for frame in _callers())
    return any(name.startswith("langchain_core.language_models.") for name in modules)


def _callers() -> Iterator[FrameType]:
    return (frame for frame, _ in traceback.walk_stack(sys._getframe(1)))
