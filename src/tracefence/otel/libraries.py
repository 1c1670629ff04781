"""What is particular to one instrumentation library, such as spans that are best left out."""

import ast
import sys
from types import FrameType

from opentelemetry.sdk.trace import ReadableSpan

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
    frame: FrameType | None = sys._getframe()
    while frame:
        if frame.f_globals.get("__name__", "").startswith("langchain_core.language_models."):
            return True
        frame = frame.f_back
    return False
