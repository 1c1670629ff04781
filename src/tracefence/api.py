"""The top-level functions that wire the layers together, loading a framework only when one is there."""

import importlib.util
import os
from pathlib import Path
from typing import Any, Self

# `@trace` and `span` are loaded now: a child forked while another thread first imports them would hang.
from tracefence.recorder import current, decorator  # noqa: F401
from tracefence.recorder.core import Recorder, recorder_for
from tracefence.settings import load_settings


class Recording:
    """Recording, turned on. `stop`, or leaving the `with` block, puts back what was there before."""

    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder
        self._on = True
        current.turned_on.append(recorder)

    @property
    def dir(self) -> Path:
        return self._recorder.settings.dir

    def flush(self) -> None:
        """Wait until every line so far is in the log. Only `write="background"` needs it."""
        self._recorder.flush()

    def stop(self) -> None:
        was_on, self._on = self._on, False
        if was_on and self._recorder in current.turned_on:
            del current.turned_on[-1 - current.turned_on[::-1].index(self._recorder)]
        if self._recorder in current.turned_on:
            self._recorder.flush()
        else:
            self._recorder.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop()


def record(dir: str | os.PathLike[str] | None = None, **settings: Any) -> Recording:
    """Record every LangChain and LangGraph run, and every `span`, in all threads of this process.

    `settings` are those of tracefence.toml. A second call replaces the first; nothing is recorded twice.
    """
    recorder = recorder_for(load_settings(dir=dir, **settings))
    if importlib.util.find_spec("langchain_core"):
        from tracefence.langchain.hook import install

        install()
    return Recording(recorder)
