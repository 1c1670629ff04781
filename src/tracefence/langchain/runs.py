"""The LangChain runs that are under way, each with its span."""

from pathlib import Path
from types import FrameType
from typing import Any

import msgspec
from langchain_core.runnables.config import var_child_runnable_config

from tracefence.langchain.labels import Given
from tracefence.recorder import current
from tracefence.recorder.pools import in_each_pool_worker
from tracefence.recorder.spans import LiveSpan


class OpenRun(msgspec.Struct):
    span: LiveSpan
    owner: object  # the handler that saw it first; any other one on the same folder leaves it alone
    labels: Given | None
    last_reply_before: object
    inputs: Any = None
    last_child: LiveSpan | None = None
    graph: FrameType | None = None
    is_graph: bool = False
    tokens: list[str] = []


# By run id as an integer, since a UUID hashes in Python.
_by_folder: dict[Path, dict[int, OpenRun]] = {}


def open_runs(folder: Path) -> dict[int, OpenRun]:
    return _by_folder.setdefault(folder.resolve(), {})


def current_run_span() -> LiveSpan | None:
    """The span of the run whose code is executing now."""
    config = var_child_runnable_config.get()
    run_id = getattr(config.get("callbacks"), "parent_run_id", None) if config else None
    if run_id is not None:
        for runs in list(_by_folder.values()):
            if run := runs.get(run_id.int):
                return run.span
    return None


def _forget_open_runs() -> None:
    for runs in _by_folder.values():
        runs.clear()


current.framework_spans.append(current_run_span)
in_each_pool_worker(_forget_open_runs)
