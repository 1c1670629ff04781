"""A process pool forks inside whichever request first uses it, and then works for all the others too."""

import os
import sys
from collections.abc import Callable

_POOLS = ("concurrent.futures.process", "multiprocessing.pool")

_resets: list[Callable[[], object]] = []
in_each_pool_worker = _resets.append  # for forgetting that request


def _after_fork() -> None:
    """Only in its own later hook does `multiprocessing` know what the process is for."""
    if util := sys.modules.get("multiprocessing.util"):
        util.register_after_fork(_reset_in_a_pool, _reset_in_a_pool)


def _reset_in_a_pool(_: object) -> None:
    target = getattr(sys.modules["multiprocessing"].current_process(), "_target", None)
    if getattr(target, "__module__", None) in _POOLS:
        for reset in _resets:
            reset()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
