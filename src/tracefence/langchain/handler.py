"""LangChain's callbacks, turned into spans."""

import asyncio
import functools
import os
from collections.abc import Callable
from typing import Any, TypeAlias, TypeVar, cast
from uuid import UUID

from langchain_core.agents import AgentAction, AgentFinish
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import AIMessage
from langchain_core.outputs import LLMResult
from msgspec import to_builtins

from tracefence.langchain import tool_calls
from tracefence.langchain.callers import is_paused, running_graph, telling_hidden_handlers
from tracefence.langchain.endings import end_with_error, note_agent_finish
from tracefence.langchain.labels import configured_session, is_node, new_labels, users_labels
from tracefence.langchain.replies import parameters_of, read_result
from tracefence.langchain.runs import OpenRun, open_runs
from tracefence.recorder import current
from tracefence.recorder.chain_span import ChainSpan
from tracefence.recorder.core import Recorder, recorder_for
from tracefence.recorder.labels import NO_LABELS, Labels
from tracefence.recorder.model_span import ModelSpan
from tracefence.recorder.retriever_span import RetrieverSpan
from tracefence.recorder.spans import LiveSpan
from tracefence.recorder.tool_span import ToolSpan
from tracefence.recorder.unrun_calls import settle_unknown
from tracefence.settings import load_settings

S = TypeVar("S", bound=LiveSpan)
Named: TypeAlias = dict[str, Any]


def starts(kind: type[S]) -> Callable[[Callable[[Any, S, Any, Named, Named], None]], Any]:
    """A start callback. Its method gets the new span, the payload, the metadata and the other arguments."""

    def decorate(method: Callable[[Any, S, Any, Named, Named], None]) -> Any:
        def callback(
            self: "RecordingHandler",
            serialized: Any,
            payload: Any,
            *,
            run_id: UUID,
            parent_run_id: UUID | None = None,
            name: Any = None,
            tags: list[str] | None = None,
            metadata: dict[str, Any] | None = None,
            **kwargs: Any,
        ) -> None:
            runs = self._runs
            if run_id.int in runs:
                return
            try:
                above = None if parent_run_id is None else runs.get(parent_run_id.int)
                parent = self._parent(above)
                if serialized and (kind is ToolSpan or not name):  # the name that the model called it by
                    name = serialized.get("name") or name or (serialized.get("id") or [None])[-1]
                given = users_labels(metadata, tags)
                labels = NO_LABELS if given is None else new_labels(given, above.labels if above else None)
                if parent is not None and parent.session_id is None and (session := configured_session()):
                    labels = labels.over(Labels(session))
                run_id_text = to_builtins(run_id) if type(run_id) is UUID else str(run_id)  # str() is slow
                span = kind(self._recorder, parent, name, labels, run_id_text)
                if above is not None:
                    above.last_child = span
                    if kind is ChainSpan and is_node(tags):
                        cast(ChainSpan, span).opens_graph = not above.is_graph
                        above.is_graph = span.node = True
                run = OpenRun(span, self, given, span.run.last_reply, payload)
                if kind is ChainSpan and not span.node:
                    run.graph = running_graph()
                method(self, span, payload, metadata or {}, kwargs)
                runs[run_id.int] = run
            except Exception as error:  # noqa: BLE001
                self._recorder.fault(error, starts=True)

        return callback

    return decorate


def during(*, ends: bool) -> Callable[[Callable[[Any, Any, Any, Named], None]], Any]:
    """Any later callback: the decorated method gets the open run, the payload and the other arguments."""

    def decorate(method: Callable[[Any, Any, Any, Named], None]) -> Any:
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
    run_inline = records_to_a_log = True
    ignore_chain = ignore_llm = ignore_chat_model = ignore_agent = False  # cheaper than the base's properties

    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder
        self._runs = open_runs(recorder.settings.dir)
        self.raise_error = recorder.strict

    def __deepcopy__(self, memo: object) -> "RecordingHandler":
        return self

    def _parent(self, above: OpenRun | None) -> LiveSpan | None:
        """LangChain's own parent, unless a span of the user's lies between. It must be in this log."""
        parent = current.innermost(current.framework_span() if above is None else above.span)
        if parent is None or parent.recorder is self._recorder:
            return parent
        if open_runs(parent.recorder.settings.dir) is self._runs:
            return parent
        return above.span if above else None

    @starts(ChainSpan)
    def on_chain_start(self, span: ChainSpan, inputs: Any, metadata: Named, kwargs: Named) -> None:
        span.start(inputs)
        # Parallel subgraphs each resume with calls of their own.
        if span.node and (span.opens_graph or (span.run.last_reply is None and not span.run.requests)):
            tool_calls.note_resumed_requests(span, inputs)

    @during(ends=True)
    def on_chain_end(self, run: OpenRun, outputs: Any, kwargs: Named) -> None:
        span: Any = run.span
        span.outcome.output, span.late_input = outputs, kwargs.get("inputs")
        # A streamed chain that is closed early reports success, while the step that fed it is still open.
        if "inputs" in kwargs and run.last_child and not run.last_child.ended:
            end_with_error(run, GeneratorExit(), kwargs, self._runs)
            return
        if run.graph is not None and is_paused(run.graph):
            span.outcome.status = "interrupted"
        if span.run.requests:
            tool_calls.settle_answered(span, outputs)
            if span.parent is None:
                settle_unknown(span)
        if run.is_graph:
            note_agent_finish(run, outputs)
        span.end()

    @starts(ModelSpan)
    def on_chat_model_start(
        self, span: ModelSpan, messages: list[list[Any]], metadata: Named, kwargs: Named
    ) -> None:
        prompt = list(messages[0]) if messages else []
        if span.run.requests and span.parent:
            tool_calls.settle_answered(span.parent, prompt)
        _start_model(span, prompt, metadata, kwargs)

    @telling_hidden_handlers
    @starts(ModelSpan)
    def on_llm_start(self, span: ModelSpan, prompts: list[str], metadata: Named, kwargs: Named) -> None:
        _start_model(span, prompts[0] if prompts else "", metadata, kwargs)

    def on_llm_new_token(self, token: Any, *, run_id: UUID, **kwargs: Any) -> None:
        """Kept only for a stream that is cut short, so it must cost next to nothing."""
        run = self._runs.get(run_id.int)
        if run and run.owner is self and isinstance(run.span, ModelSpan):
            if run.span.first_token_ms is None:
                run.span.first_token_ms = run.span.elapsed_ms()
            if type(token) is str:
                run.tokens.append(token)

    @during(ends=True)
    def on_llm_end(self, run: OpenRun, result: LLMResult, kwargs: Named) -> None:
        span: Any = run.span
        read_result(span, result)
        span.end()
        if isinstance(span.outcome.output, AIMessage) and span.reply and span.reply.has_calls:
            tool_calls.note_requests(span, span.outcome.output, span.reply)

    @starts(ToolSpan)
    def on_tool_start(self, span: ToolSpan, text: str, metadata: Named, kwargs: Named) -> None:
        span.call_id = kwargs.get("tool_call_id")
        span.version = metadata.get("tool_version", span.labels.metadata.get("version"))
        arguments = kwargs.get("inputs")  # `text` is only their repr, unless they were a bare string
        tool_calls.start_tool(span, text if arguments is None else arguments)

    @during(ends=True)
    def on_tool_end(self, run: OpenRun, output: Any, kwargs: Named) -> None:
        tool_calls.read_output(cast(ToolSpan, run.span), output)
        run.span.end()

    @starts(RetrieverSpan)
    def on_retriever_start(self, span: RetrieverSpan, query: str, metadata: Named, kwargs: Named) -> None:
        span.start(query)
        if task := _current_task():  # LangChain does not report a retriever that is cancelled
            on_done = functools.partial(self._end_abandoned, UUID(span.run_id))
            task.add_done_callback(on_done)
            span.forget = functools.partial(task.remove_done_callback, on_done)

    def _end_abandoned(self, run_id: UUID, task: object) -> None:
        self.on_retriever_error(asyncio.CancelledError(), run_id=run_id)

    @during(ends=True)
    def on_retriever_end(self, run: OpenRun, documents: Any, kwargs: Named) -> None:
        run.span.outcome.output = documents
        run.span.end()

    @during(ends=False)
    def on_agent_action(self, run: OpenRun, action: AgentAction, kwargs: Named) -> None:
        tool_calls.note_action(run.span, action)

    @during(ends=False)
    def on_agent_finish(self, run: OpenRun, finish: AgentFinish, kwargs: Named) -> None:
        cast(ChainSpan, run.span).finish = finish.return_values, tool_calls.react_thought(finish.log)

    @during(ends=True)
    def on_chain_error(self, run: OpenRun, error: BaseException, kwargs: Named) -> None:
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


def _start_model(span: ModelSpan, prompt: Any, metadata: Named, kwargs: Named) -> None:
    invocation = kwargs.get("invocation_params") or {}
    span.model = metadata.get("ls_model_name") or invocation.get("model") or invocation.get("model_name")
    span.provider = metadata.get("ls_provider")
    span.start(prompt, invocation.get("tools") or invocation.get("functions"), parameters_of(invocation))


def _current_task() -> "asyncio.Task[Any] | None":
    try:
        return asyncio.current_task()
    except RuntimeError:
        return None
