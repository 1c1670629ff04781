"""Two things that LangChain tells no callback, read from the frames that called it.

Where a release names its variables otherwise, nothing is found and nothing is done.
"""

import sys
from collections.abc import Callable
from types import FrameType
from typing import Any

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.callbacks.manager import ahandle_event

_ON_THE_WAY = ("tracefence.", "langchain_core.callbacks.")
_OVERRIDES = ("on_chain_start", "on_llm_start")  # in a user's subclass of the handler


def running_graph() -> FrameType | None:
    """In `on_chain_start`: the frame of the LangGraph graph that is starting, if it is one."""
    return _caller("Pregel.stream", "Pregel.astream")


def is_paused(graph: FrameType) -> bool:
    """A graph that stops at `interrupt_before` or `interrupt_after` ends as if it were done.

    After its last node it is done, and then it has no tasks left.
    """
    loop = graph.f_locals.get("loop")
    is_stopped = getattr(loop, "status", None) in ("interrupt_before", "interrupt_after")
    return is_stopped and bool(getattr(loop, "tasks", None))


def telling_hidden_handlers(callback: Callable[..., None]) -> Any:
    """For `on_llm_start`. In async code LangChain calls only the inline handlers there, if there are any.

    The recorder is one, so this queues the calls that the user's handlers would have had without it.
    """

    def on_llm_start(self: BaseCallbackHandler, *args: Any, **kwargs: Any) -> None:
        start = frame.f_locals if (frame := _caller("AsyncCallbackManager.on_llm_start")) else {}
        inline, hidden = start.get("inline_handlers", []), start.get("non_inline_handlers")
        if hidden and inline[:1] == [self] and all(hasattr(each, "records_to_a_log") for each in inline):
            queued = start.get("non_inline_tasks", [])
            if len(queued) < len(start.get("inline_tasks", ())):
                queued.append(ahandle_event(hidden, "on_llm_start", "ignore_llm", *args, **kwargs))
        callback(self, *args, **kwargs)

    return on_llm_start


def _caller(*names: str) -> FrameType | None:
    """The function of one of these `names` that fired the callback."""
    frame: FrameType | None = sys._getframe(2)
    while frame and frame.f_code.co_qualname not in names:
        if not frame.f_globals.get("__name__", "").startswith(_ON_THE_WAY) and (
            frame.f_code.co_name not in _OVERRIDES
        ):
            return None
        frame = frame.f_back
    return frame
