"""Checks closed segments on several cores. Each is checked by itself, and only the joints need them all."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import ExitStack, contextmanager

from tracefence.errors import LogError
from tracefence.store.chain import CheckedFile, Marks
from tracefence.store.segments import Segment


def check_in_processes(segments: Sequence[Segment], marks: Marks, count: int) -> Iterator[CheckedFile | None]:
    """In the order given, with None for a segment that was pruned meanwhile."""
    own_marks = [{s.writer or "": marks.get(s.writer or "", ())} for s in segments]
    pool = ProcessPoolExecutor(count, multiprocessing.get_context("spawn"), initializer=_end_with_parent)
    try:
        with _interrupt_held():
            results = pool.map(_check, segments, own_marks, chunksize=1 + len(segments) // 200)
        yield from results
    except BrokenProcessPool:
        raise LogError("A process that was checking segments died, perhaps for lack of memory.") from None
    finally:
        pool.shutdown(cancel_futures=True)


@contextmanager
def _interrupt_held() -> Iterator[None]:
    """Ctrl-C waits until the workers have been started. They inherit the mask, and so never see it."""
    heard: list[int] = []
    with ExitStack() as restore:
        if threading.current_thread() is threading.main_thread():  # another thread may take the signal
            handler = signal.signal(signal.SIGINT, lambda number, _: heard.append(number))
            restore.callback(signal.signal, signal.SIGINT, handler)
        if hasattr(signal, "pthread_sigmask"):
            mask = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
            restore.callback(signal.pthread_sigmask, signal.SIG_SETMASK, mask)
        yield
    if heard:
        signal.raise_signal(signal.SIGINT)


def _check(segment: Segment, marks: Marks) -> CheckedFile | None:
    try:
        return CheckedFile(segment, marks)
    except FileNotFoundError:
        return None


def _end_with_parent() -> None:
    def watch() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle
    threading.Thread(target=watch, daemon=True).start()
