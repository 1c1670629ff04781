"""LangChain's callbacks, turned into spans."""

import asyncio
import functools
import os
import sys
from collections.abc import Callable
from typing import Any, TypeVar, cast
from uuid import UUID

import msgspec
from langchain_core.agents import AgentAction, AgentFinish
from langchain_core.callbacks import AsyncCallbackManager, BaseCallbackHandler
from langchain_core.messages import AIMessage
from langchain_core.outputs import LLMResult

from tracefence.langchain import tool_calls
from tracefence.langchain.endings import end_with_error, note_agent_finish
from tracefence.langchain.labels import configured_session, is_node, new_labels, users_labels
from tracefence.langchain.replies import parameters_of, read_result
from tracefence.langchain.runs import OpenRun, open_runs
from tracefence.recorder import current
from tracefence.recorder.core import Recorder, recorder_for
from tracefence.recorder.labels import NO_LABELS, Labels
from tracefence.recorder.model_span import ModelSpan
from tracefence.recorder.retriever_span import RetrieverSpan
from tracefence.recorder.spans import ChainSpan, LiveSpan
from tracefence.recorder.tool_span import ToolSpan
from tracefence.recorder.unrun_calls import settle_unknown
from tracefence.settings import load_settings

S = TypeVar("S", bound=LiveSpan)

_as_text = functools.partial(msgspec.to_builtins, enc_hook=str)  # a UUID's own __str__ is slow
_ASYNC_TEXT_START = getattr(AsyncCallbackManager.on_llm_start, "__code__", None)


def starts(kind: type[S]) -> Callable[[Callable[[Any, S, Any, dict[str, Any]], None]], Any]:
    """A start callback: the decorated method gets the new span, the payload and the other arguments."""

    def decorate(method: Callable[[Any, S, Any, dict[str, Any]], None]) -> Any:
        def callback(
            self: "RecordingHandler", serialized: Any, payload: Any, *, run_id: UUID, **kwargs: Any
        ) -> None:
            if run_id.int in self._runs:
                return
            try:
                run = self._open(kind, serialized, run_id, kwargs)
                method(self, run.span, payload, kwargs)  # type: ignore[arg-type]  # it is a `kind`
                self._runs[run_id.int], run.inputs = run, payload
            except Exception as error:  # noqa: BLE001
                self._recorder.fault(error, starts=True)

        return callback

    return decorate


def during(*, ends: bool) -> Callable[[Callable[[Any, Any, Any, dict[str, Any]], None]], Any]:
    """Any later callback: the decorated method gets the open run, the payload and the other arguments."""

    def decorate(method: Callable[[Any, Any, Any, dict[str, Any]], None]) -> Any:
        def callback(self: "RecordingHandler", payload: Any = None, *, run_id: UUID, **kwargs: Any) -> None:
            run = self._runs.get(run_id.int)
            if run is None or run.owner is not self:
                return
            if ends:
                self._runs.pop(run_id.int, None)
            try:
                method(self, run, payload, kwargs)
            except Exception as error:  # noqa: BLE001
                self._recorder.fault(error)

        return callback

    return decorate


class RecordingHandler(BaseCallbackHandler):
    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder
        self._runs = open_runs(recorder.settings.dir)
        self.raise_error = recorder.strict

    @property
    def run_inline(self) -> bool:  # type: ignore[override]
        """Yes, or each async event would hop to an executor.

        But when a text model starts in async code, LangChain calls only the inline handlers if there
        are any. There this one is inline only if another is, so that it neither hides them nor is hidden.
        """
        caller = sys._getframe(1)
        if caller.f_code.co_name == "<listcomp>" and caller.f_back:  # Python 3.11
            caller = caller.f_back
        if caller.f_code is not _ASYNC_TEXT_START:
            return True
        handlers = caller.f_locals["self"].handlers
        return any(other.run_inline for other in handlers if not isinstance(other, RecordingHandler))

    def __deepcopy__(self, memo: object) -> "RecordingHandler":
        return self

    def _open(self, kind: type[LiveSpan], serialized: Any, run_id: UUID, kwargs: dict[str, Any]) -> OpenRun:
        parent_id = kwargs.get("parent_run_id")
        above = self._runs.get(parent_id.int) if parent_id else None
        parent = current.innermost(above.span if above else current.framework_span())
        if parent and parent.recorder is not self._recorder and not self._shares_log(parent.recorder):
            parent = above.span if above else None
        name = kwargs.get("name")
        if serialized and (kind is ToolSpan or not name):  # a tool goes by the name that the model called
            name = serialized.get("name") or name or (serialized.get("id") or [None])[-1]
        given = users_labels(kwargs.get("metadata"), kwargs.get("tags"))
        labels = given and new_labels(given, above.labels if above else None)
        if parent and parent.session_id is None and (session_id := configured_session()):
            labels = (labels or NO_LABELS).over(Labels(session_id))
        span = kind(self._recorder, parent, name, labels or NO_LABELS, _as_text(run_id))
        if above:
            above.last_child = span
            if kind is ChainSpan and is_node(kwargs.get("tags")):
                above.is_graph = cast(ChainSpan, span).node = True
        return OpenRun(span, self, given, span.run.last_reply)

    def _shares_log(self, recorder: Recorder) -> bool:
        return open_runs(recorder.settings.dir) is self._runs

    @starts(ChainSpan)
    def on_chain_start(self, span: ChainSpan, inputs: Any, kwargs: dict[str, Any]) -> None:
        span.start(inputs)
        if span.node and span.run.last_reply is None and not span.run.requests:
            tool_calls.note_resumed_requests(span, inputs)

    @during(ends=True)
    def on_chain_end(self, run: OpenRun, outputs: Any, kwargs: dict[str, Any]) -> None:
        span = cast(ChainSpan, run.span)
        span.outcome.output, span.late_input = outputs, kwargs.get("inputs")
        # A streamed chain that is closed early reports success, while the step that fed it is still open.
        if "inputs" in kwargs and run.last_child and not run.last_child.ended:
            end_with_error(run, GeneratorExit(), kwargs, self._runs)
            return
        if span.run.requests:
            tool_calls.settle_answered(span, outputs)
            if span.parent is None:
                settle_unknown(span)
        if run.is_graph:
            note_agent_finish(run, outputs)
        span.end()

    @starts(ModelSpan)
    def on_chat_model_start(self, span: ModelSpan, messages: list[list[Any]], kwargs: dict[str, Any]) -> None:
        prompt = list(messages[0]) if messages else []
        if span.run.requests and span.parent:
            tool_calls.settle_answered(span.parent, prompt)
        _start_model(span, prompt, kwargs)

    @starts(ModelSpan)
    def on_llm_start(self, span: ModelSpan, prompts: list[str], kwargs: dict[str, Any]) -> None:
        _start_model(span, prompts[0] if prompts else "", kwargs)

    def on_llm_new_token(self, token: Any, *, run_id: UUID, **kwargs: Any) -> None:
        """Kept only for a stream that is cut short, so it must cost next to nothing."""
        run = self._runs.get(run_id.int)
        if run and run.owner is self and isinstance(run.span, ModelSpan):
            if run.span.first_token_ms is None:
                run.span.first_token_ms = run.span.elapsed_ms()
            if type(token) is str:
                run.tokens.append(token)

    @during(ends=True)
    def on_llm_end(self, run: OpenRun, result: LLMResult, kwargs: dict[str, Any]) -> None:
        span = cast(ModelSpan, run.span)
        read_result(span, result)
        span.end()
        if isinstance(span.outcome.output, AIMessage) and span.reply and span.reply.has_calls:
            tool_calls.note_requests(span, span.outcome.output, span.reply)

    @starts(ToolSpan)
    def on_tool_start(self, span: ToolSpan, text: str, kwargs: dict[str, Any]) -> None:
        metadata = kwargs.get("metadata") or {}
        span.call_id = kwargs.get("tool_call_id")
        span.version = metadata.get("tool_version", span.labels.metadata.get("version"))
        arguments = kwargs.get("inputs")  # `text` is only their repr, unless they were a bare string
        tool_calls.start_tool(span, text if arguments is None else arguments)

    @during(ends=True)
    def on_tool_end(self, run: OpenRun, output: Any, kwargs: dict[str, Any]) -> None:
        tool_calls.read_output(cast(ToolSpan, run.span), output)
        run.span.end()

    @starts(RetrieverSpan)
    def on_retriever_start(self, span: RetrieverSpan, query: str, kwargs: dict[str, Any]) -> None:
        span.start(query)
        if task := _current_task():  # LangChain does not report a retriever that is cancelled
            on_done = functools.partial(self._end_abandoned, UUID(span.run_id))
            task.add_done_callback(on_done)
            span.forget = functools.partial(task.remove_done_callback, on_done)

    def _end_abandoned(self, run_id: UUID, task: object) -> None:
        self.on_retriever_error(asyncio.CancelledError(), run_id=run_id)

    @during(ends=True)
    def on_retriever_end(self, run: OpenRun, documents: Any, kwargs: dict[str, Any]) -> None:
        run.span.outcome.output = documents
        run.span.end()

    @during(ends=False)
    def on_agent_action(self, run: OpenRun, action: AgentAction, kwargs: dict[str, Any]) -> None:
        tool_calls.note_action(run.span, action)

    @during(ends=False)
    def on_agent_finish(self, run: OpenRun, finish: AgentFinish, kwargs: dict[str, Any]) -> None:
        cast(ChainSpan, run.span).finish = finish.return_values, tool_calls.react_thought(finish.log)

    @during(ends=True)
    def on_chain_error(self, run: OpenRun, error: BaseException, kwargs: dict[str, Any]) -> None:
        end_with_error(run, error, kwargs, self._runs)

    on_llm_error = on_tool_error = on_retriever_error = on_chain_error


class AgentLogHandler(RecordingHandler):
    """Records the runs that it is passed to: `config={"callbacks": [AgentLogHandler()]}`.

    It takes the settings of `tracefence.record`, and any number of threads and tasks can share it.
    """

    def __init__(self, dir: str | os.PathLike[str] | None = None, **settings: Any) -> None:
        super().__init__(recorder_for(load_settings(dir=dir, **settings)))

    def flush(self) -> None:
        """Wait until every line so far is in the log. Only `write="background"` needs it."""
        self._recorder.flush()


def _start_model(span: ModelSpan, prompt: Any, kwargs: dict[str, Any]) -> None:
    metadata, invocation = kwargs.get("metadata") or {}, kwargs.get("invocation_params") or {}
    span.model = metadata.get("ls_model_name") or invocation.get("model") or invocation.get("model_name")
    span.provider = metadata.get("ls_provider")
    span.start(prompt, invocation.get("tools") or invocation.get("functions"), parameters_of(invocation))


def _current_task() -> "asyncio.Task[Any] | None":
    try:
        return asyncio.current_task()
    except RuntimeError:
        return None
