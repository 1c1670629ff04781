"""When a text model starts in async code, LangChain calls only the inline handlers, if there are any.

The recorder is inline, or each async event would hop to an executor. It must not hide the user's handlers.
"""

import sys
from collections.abc import Callable
from types import FrameType
from typing import Any

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.callbacks.manager import ahandle_event


def telling_hidden_handlers(callback: Callable[..., None]) -> Any:
    """For `on_llm_start`. It queues the calls that LangChain would have made with no recorder there."""

    def on_llm_start(self: BaseCallbackHandler, *args: Any, **kwargs: Any) -> None:
        start = _variables_of_async_start()
        inline, queued = start.get("inline_handlers", []), start.get("non_inline_tasks", [])
        is_first_of_only_recorders = inline[:1] == [self] and all(map(_is_recorder, inline))
        hidden = start.get("non_inline_handlers")
        if is_first_of_only_recorders and hidden and len(queued) < len(start.get("inline_tasks", ())):
            queued.append(ahandle_event(hidden, "on_llm_start", "ignore_llm", *args, **kwargs))
        callback(self, *args, **kwargs)

    def _is_recorder(handler: BaseCallbackHandler) -> bool:
        return type(handler).on_llm_start is on_llm_start

    return on_llm_start


def _variables_of_async_start() -> dict[str, Any]:
    frame: FrameType | None = sys._getframe(2)
    while frame and frame.f_globals is ahandle_event.__globals__:
        if frame.f_code.co_qualname == "AsyncCallbackManager.on_llm_start":
            return frame.f_locals
        frame = frame.f_back
    return {}
