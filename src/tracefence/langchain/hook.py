"""Attaches a handler to every LangChain run while `record()` is on."""

from functools import cache, lru_cache
from typing import Any, cast

from langchain_core.tracers.context import register_configure_hook

from tracefence.langchain.handler import RecordingHandler
from tracefence.recorder import current
from tracefence.recorder.core import Recorder


class _ProcessWideVariable:
    """Stands in for the hook's ContextVar, whose value would not reach plain threads."""

    def get(self) -> RecordingHandler | None:
        recorder = current.default_recorder()
        return _handler_for(recorder) if recorder else None


@lru_cache(maxsize=1)
def _handler_for(recorder: Recorder) -> RecordingHandler:
    return RecordingHandler(recorder)


@cache
def install() -> None:
    register_configure_hook(cast(Any, _ProcessWideVariable()), inheritable=True)
