"""What takes the place of the working code of models, tools and retrievers during a replay."""

import functools
from collections.abc import AsyncIterator, Callable, Iterator
from contextvars import ContextVar
from pathlib import Path
from typing import Any
from uuid import UUID

from langchain_core.language_models import BaseLLM
from langchain_core.outputs import LLMResult
from langchain_core.tools import BaseTool

from tracefence.langchain import revival
from tracefence.langchain.runs import OpenRun, open_runs
from tracefence.recorder import current
from tracefence.recorder.core import log_folders
from tracefence.recorder.spans import LiveSpan
from tracefence.replaying.errors import ReplayError, Stopped
from tracefence.replaying.people import masks_in
from tracefence.replaying.recording import Call, title
from tracefence.replaying.requests import Request, model_request
from tracefence.replaying.stage import Stage
from tracefence.replaying.turn import Masking, Turn

Body = Callable[..., Any]

# An AgentExecutor answers an unknown name and a broken reply with tools of its own.
_EXECUTORS_TOOLS = ("invalid_tool", "_Exception")
# The call that began last here, and for a tool its call id. No turn means one that is let through.
_latest: ContextVar[tuple[Turn | None, str | None]] = ContextVar("tracefence_turn", default=(None, None))


class StandIns:
    """Each method that takes a `body` returns a function with the same use."""

    def __init__(self, stage: Stage) -> None:
        self._stage = stage
        self._waiting: dict[UUID, Turn] = {}  # model calls: a batch of them begins at once
        self._folders: dict[Any, dict[int, OpenRun]] = {}
        self._retired = False

    def retire(self) -> None:
        """A tool that was fenced during the replay keeps its stand-in, which must then step aside."""
        self._retired = True
        self._waiting.clear()
        _latest.set((None, None))

    def chain_started(self, run: Any, serialized: Any, inputs: Any, details: dict[str, Any]) -> None:
        if type(inputs).__name__ == "Command" and getattr(inputs, "resume", None) is not None:
            self._stage.resume_values[str(run.run_id)] = inputs.resume

    def model_started(self, runs: Any, serialized: Any, prompts: Any, details: dict[str, Any]) -> None:
        options = details.get("invocation_params") or {}
        for run, prompt in zip(runs, prompts, strict=True):
            request = functools.partial(_model_request, prompt, options)
            turn = self._stage.turn("llm", "", self._spans(run.run_id), request, prompt)
            self._waiting[run.run_id] = turn
            _latest.set((turn, None))

    def tool_started(self, run: Any, serialized: Any, text: Any, details: dict[str, Any]) -> None:
        name, arguments = (serialized or {}).get("name"), details.get("inputs")
        is_a_registrys = any(each.owner is None for each in self._open(run.run_id))  # it has had its turn
        turn = None
        if not (is_a_registrys or name in _EXECUTORS_TOOLS):
            arguments = text if arguments is None else arguments
            turn = self._stage.tool_turn(
                str(name), arguments, self._spans(run.run_id), details.get("tool_call_id")
            )
        _latest.set((turn, details.get("tool_call_id")))

    def retriever_started(self, run: Any, serialized: Any, query: Any, details: dict[str, Any]) -> None:
        name, spans = details.get("name") or "unnamed", self._spans(run.run_id)
        turn = self._stage.turn("retriever", name, spans, lambda mask: {"query": mask.value(query)}, query)
        _latest.set((turn, None))
        if self._stage.player.failure:  # at once, as some retrievers have an `invoke` of their own
            turn.take()

    def only_if_live(self, model: Any, value: Any) -> Any:
        turn = _latest.get()[0]
        return (
            value if self._stage.player.plan.allows_live("llm", "") and (not turn or turn.is_live) else None
        )

    def generate(self, model: Any, body: Body) -> Body:
        @functools.wraps(body)
        def stand_in(messages: Any, *args: Any, **kwargs: Any) -> Any:
            taken = self._take_model(messages, kwargs)
            return revival.chat_result(*taken) if taken else body(messages, *args, **kwargs)

        return stand_in

    def agenerate(self, model: Any, body: Body) -> Body:
        @functools.wraps(body)
        async def stand_in(messages: Any, *args: Any, **kwargs: Any) -> Any:
            if not (taken := self._take_model(messages, kwargs)):
                return await body(messages, *args, **kwargs)
            await taken[0].wait_if_cancelled()
            return revival.chat_result(*taken)

        return stand_in

    def stream(self, model: Any, body: Body) -> Body:
        @functools.wraps(body)
        def stand_in(prompt: Any, *args: Any, **kwargs: Any) -> Iterator[Any]:
            taken = self._take_model(prompt, kwargs)
            yield from _chunks(model, *taken, kwargs) if taken else body(prompt, *args, **kwargs)

        return stand_in

    def astream(self, model: Any, body: Body) -> Body:
        @functools.wraps(body)
        async def stand_in(prompt: Any, *args: Any, **kwargs: Any) -> AsyncIterator[Any]:
            if taken := self._take_model(prompt, kwargs):
                for chunk in _chunks(model, *taken, {}):
                    yield chunk
                await taken[0].wait_if_cancelled()
            else:
                async for chunk in body(prompt, *args, **kwargs):
                    yield chunk

        return stand_in

    def complete(self, model: Any, body: Body) -> Body:
        @functools.wraps(body)
        def stand_in(prompts: list[str], *args: Any, **kwargs: Any) -> Any:
            taken = [self._take_model(prompt, {}) for prompt in prompts]
            live = [prompt for prompt, each in zip(prompts, taken, strict=True) if each is None]
            return _completed(taken, body(live, *args, **kwargs) if live else None)

        return stand_in

    def acomplete(self, model: Any, body: Body) -> Body:
        @functools.wraps(body)
        async def stand_in(prompts: list[str], *args: Any, **kwargs: Any) -> Any:
            taken = [self._take_model(prompt, {}) for prompt in prompts]
            live = [prompt for prompt, each in zip(prompts, taken, strict=True) if each is None]
            return _completed(taken, await body(live, *args, **kwargs) if live else None)

        return stand_in

    def retrieve(self, retriever: Any, body: Body) -> Body:
        @functools.wraps(body)
        def stand_in(*args: Any, **kwargs: Any) -> Any:
            taken = self._take("retriever", retriever.get_name(), _latest.get()[0])
            return revival.documents(taken[0]) if taken else body(*args, **kwargs)

        return stand_in

    def aretrieve(self, retriever: Any, body: Body) -> Body:
        @functools.wraps(body)
        async def stand_in(*args: Any, **kwargs: Any) -> Any:
            if not (taken := self._take("retriever", retriever.get_name(), _latest.get()[0])):
                return await body(*args, **kwargs)
            await taken[0].wait_if_cancelled()
            return revival.documents(taken[0])

        return stand_in

    def parse(self, tool: BaseTool, body: Body) -> Body:
        """The tool's schema checks the arguments as ever, but is not to reject one for being a mask."""

        def stand_in(tool_input: Any, *args: Any, **kwargs: Any) -> Any:
            turn = _latest.get()[0]
            if turn is None or turn.is_live or self._retired:
                return body(tool_input, *args, **kwargs)
            try:
                return body(tool_input, *args, **kwargs)
            except Exception:
                call = turn.call
                if call and (call.never_ran or not (call.masked or masks_in(turn.raw))):
                    raise
                return ((), dict(tool_input)) if isinstance(tool_input, dict) else ((tool_input,), {})

        return stand_in

    def run(self, tool: BaseTool, body: Body) -> Body:
        @functools.wraps(body)  # LangChain reads the signature to see what to pass
        def stand_in(*args: Any, **kwargs: Any) -> Any:
            turn, call_id = _latest.get()
            taken = self._take("tool", tool.name, turn)
            return revival.tool_result(*taken, tool, call_id, kwargs) if taken else body(*args, **kwargs)

        return stand_in

    def arun(self, tool: BaseTool, body: Body) -> Body:
        @functools.wraps(body)
        async def stand_in(*args: Any, **kwargs: Any) -> Any:
            turn, call_id = _latest.get()
            if not (taken := self._take("tool", tool.name, turn)):
                return await body(*args, **kwargs)
            await taken[0].wait_if_cancelled()
            return revival.tool_result(*taken, tool, call_id, kwargs)

        return stand_in

    def _take_model(self, prompt: Any, kwargs: dict[str, Any]) -> tuple[Turn, Call] | None:
        """A model's code is not always told its run. Then its prompt, or the context, says which."""
        run_id = getattr(kwargs.get("run_manager"), "run_id", None)
        if run_id is None:
            waiting, latest = list(self._waiting.items()), _latest.get()[0]
            same = (id_ for id_, turn in waiting if _is_same_prompt(turn.raw, prompt))
            run_id = next(same, None) or next((id_ for id_, turn in waiting if turn is latest), None)
        return self._take("llm", "", self._waiting.pop(run_id, None) if run_id else None)

    def _take(self, kind: str, name: str, turn: Turn | None) -> tuple[Turn, Call] | None:
        """None lets the real code run."""
        if self._retired or name in _EXECUTORS_TOOLS:
            return None
        if turn and turn.kind == kind and not turn.taken:
            call = turn.take()
            return (turn, call) if call else None
        # Live code goes on to its own other methods. Anything else has gone round LangChain's callbacks.
        player = self._stage.player
        if player.plan.allows_live(kind, name) or (turn and turn.is_live and turn.kind == kind):
            return None
        reason = (
            f"The code of a {title(kind, name)} was reached without `invoke`, so no recording has the call."
        )
        player.fail(ReplayError(reason))
        raise Stopped(reason)

    def _open(self, run_id: UUID) -> list[OpenRun]:
        for folder in set(log_folders()) - self._folders.keys():
            self._folders[folder] = open_runs(Path(folder))
        return [run for runs in list(self._folders.values()) if (run := runs.get(run_id.int))]

    def _spans(self, run_id: UUID) -> list[LiveSpan]:
        """That of a handler that the agent passes comes first, as its masking rules made the recording."""
        spans = dict.fromkeys(run.span for run in self._open(run_id))
        return sorted(spans, key=lambda span: span.recorder is current.default_recorder())


def _model_request(prompt: Any, options: dict[str, Any], masking: Masking) -> Request:
    request = model_request(prompt, options.get("tools") or options.get("functions"), options)
    return {aspect: masking.value(value) for aspect, value in request.items()}


def _is_same_prompt(reported: Any, given: Any) -> bool:
    if isinstance(given, list) and isinstance(reported, list):
        return len(given) == len(reported) and all(a is b for a, b in zip(given, reported, strict=True))
    return given is reported


def _chunks(model: Any, turn: Turn, call: Call, kwargs: dict[str, Any]) -> Iterator[Any]:
    if not isinstance(model, BaseLLM):
        yield from revival.chat_chunks(turn, call)
        return
    for chunk in revival.completion_chunks(turn, call):
        if run := kwargs.get("run_manager"):  # a text model reports its own tokens
            run.on_llm_new_token(chunk.text, chunk=chunk)
        yield chunk


def _completed(taken: list[tuple[Turn, Call] | None], live: LLMResult | None) -> LLMResult:
    if live and not any(taken):
        return live
    answers = iter(live.generations if live else ())
    return LLMResult(generations=[revival.completions(*each) if each else next(answers) for each in taken])
