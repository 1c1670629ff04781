"""All that a replay changes in LangChain. Each change is undone when the replay ends.

A call is matched when its start is reported, where the recorder sees it too. It is answered where
LangChain reaches for the code that does the work: `_generate`, `_stream`, `_run` and their like.
Each model and tool defines those for itself, and a bound `invoke` may have been put aside long ago,
so it is the look-up of those names that is changed.
"""

import functools
import inspect
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from langchain_core.callbacks import AsyncCallbackManager, CallbackManager
from langchain_core.language_models import BaseChatModel, BaseLLM
from langchain_core.retrievers import BaseRetriever
from langchain_core.tools import BaseTool

from tracefence.langchain.fenced_tool import _Runner
from tracefence.langchain.stand_ins import StandIns
from tracefence.replaying.stage import Stage
from tracefence.replaying.swapping import swapped

StandIn = Callable[[Any, Any], Any]  # from a model, tool or retriever and its own attribute


@contextmanager
def patched(stage: Stage) -> Iterator[None]:
    stand_ins = StandIns(stage)
    for_models: dict[str, StandIn] = {
        "_stream": stand_ins.stream,
        "_astream": stand_ins.astream,
        "cache": lambda model, cache: False,  # it would keep masked replies, and answer in our place
    }
    look_ups: dict[type, dict[str, StandIn]] = {
        BaseChatModel: for_models
        | {
            "_generate": stand_ins.generate,
            "_agenerate": stand_ins.agenerate,
            "rate_limiter": stand_ins.only_if_live,
            "require_finish_signal": stand_ins.only_if_live,
            "_stream_chat_model_events": stand_ins.only_if_live,
            "_astream_chat_model_events": stand_ins.only_if_live,
        },
        BaseLLM: for_models | {"_generate": stand_ins.complete, "_agenerate": stand_ins.acomplete},
        BaseRetriever: {
            "_get_relevant_documents": stand_ins.retrieve,
            "_aget_relevant_documents": stand_ins.aretrieve,
        },
        BaseTool: {
            "_to_args_and_kwargs": stand_ins.parse,
            "_run": _unless_fenced(stand_ins.run),
            "_arun": _unless_fenced(stand_ins.arun),
        },
    }
    starts = {
        "on_chain_start": stand_ins.chain_started,
        "on_chat_model_start": stand_ins.model_started,
        "on_llm_start": stand_ins.model_started,
        "on_tool_start": stand_ins.tool_started,
        "on_retriever_start": stand_ins.retriever_started,
    }
    changes: list[tuple[type, str, Any]] = [
        *((kind, "__getattribute__", _looking_up(names)) for kind, names in look_ups.items()),
        *(
            (manager, name, _reporting(getattr(manager, name), started))
            for manager in (CallbackManager, AsyncCallbackManager)
            for name, started in starts.items()
        ),
        (_Runner, "run_body", _behind_fence(_Runner.run_body, stand_ins.run)),
        (_Runner, "arun_body", _behind_fence(_Runner.arun_body, stand_ins.arun)),
    ]
    with ExitStack() as stack:
        stack.callback(stand_ins.retire)
        for change in changes:
            stack.enter_context(swapped(*change))
        yield


def _looking_up(stand_ins: dict[str, StandIn]) -> Callable[[Any, str], Any]:
    def __getattribute__(self: Any, name: str) -> Any:
        value = object.__getattribute__(self, name)
        return stand_ins[name](self, value) if name in stand_ins else value

    return __getattribute__


def _reporting(report: Callable[..., Any], started: Callable[..., None]) -> Callable[..., Any]:
    @functools.wraps(report)
    def sync(manager: Any, serialized: Any, *args: Any, **kwargs: Any) -> Any:
        runs = report(manager, serialized, *args, **kwargs)
        started(runs, serialized, args[0] if args else kwargs.get("inputs"), kwargs)
        return runs

    @functools.wraps(report)
    async def awaited(manager: Any, serialized: Any, *args: Any, **kwargs: Any) -> Any:
        runs = await report(manager, serialized, *args, **kwargs)
        started(runs, serialized, args[0] if args else kwargs.get("inputs"), kwargs)
        return runs

    return awaited if inspect.iscoroutinefunction(report) else sync


def _unless_fenced(stand_in: StandIn) -> StandIn:
    """A guard's checks and counts are part of the agent, so a guarded tool is answered behind them."""
    return lambda tool, body: body if "_fence" in vars(tool) else stand_in(tool, body)


def _behind_fence(run_body: Callable[..., Any], stand_in: StandIn) -> Callable[..., Any]:
    return lambda runner, body, *rest: run_body(runner, stand_in(runner._tool, body), *rest)
