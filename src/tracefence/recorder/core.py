"""The recorder of one log folder: its settings, its masker and its writer."""

import atexit
import logging  # noqa: F401 - `warn` needs it, and a fork must never catch its import half done
import os
import sys
import threading
import weakref
from collections import deque
from collections.abc import Callable, Sequence
from importlib import import_module
from typing import TYPE_CHECKING, Any

from tracefence.errors import RecordingError
from tracefence.events.lines import Event
from tracefence.masking import Masker
from tracefence.recorder.conversations import Conversations
from tracefence.recorder.draft import Draft
from tracefence.recorder.memo import Memo
from tracefence.recorder.snapshot import Snapshot
from tracefence.settings import Settings
from tracefence.store.content import Stored
from tracefence.store.writer import Writer

if TYPE_CHECKING:
    from tracefence.recorder.sink import Sink
    from tracefence.store.background import BackgroundWriter

_recorders: "weakref.WeakSet[Recorder]" = weakref.WeakSet()
_recent: "deque[Recorder]" = deque(maxlen=16)  # kept open with no handler, for the next request's
_folders: dict[os.PathLike[str], None] = {}
_mutex = threading.RLock()
_forked = False


class Recorder:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.masker = Masker(settings)
        self._parts = _optional_parts(settings)
        self.strict = settings.write == "strict"
        self.tool_sets: dict[bytes, tuple[Snapshot, list[str]]] = {}
        self.conversations = Conversations()
        self._writer: Writer | BackgroundWriter | None = None
        self._stop_shipping: Callable[[], None] | None = None

    def draft(self, memo: Memo) -> Draft:
        return Draft(self.settings, self.masker, memo)

    def write(self, draft: Draft, event: Event) -> None:
        (self._writer or self._open()).append([draft.complete(event)], draft.values)

    def write_start(self, events: Sequence[Event], values: Sequence[Stored], new_run: bool) -> None:
        """In strict mode, raises if the start cannot be put on disk."""
        failure = (self._writer or self._open()).append(events, values, new_run)
        if new_run and self.settings.ship and not self._stop_shipping:
            self._start_shipping()
        if failure and self.strict:
            raise RecordingError(f"Refused in strict mode: cannot record to {self.settings.dir}: {failure}")

    def fault(self, error: Exception, *, starts: bool = False) -> None:
        """The one boundary for the recorder's own faults. Outside strict mode none reaches the agent."""
        if isinstance(error, RecordingError):
            raise error
        reason = f"internal fault ({type(error).__name__} in {_where(error)})"  # its message is not masked
        (self._writer or self._open()).lose(1, reason)
        if starts and self.strict:
            raise RecordingError(f"Refused in strict mode: {reason}") from error

    def end_run(self) -> None:
        """A worker process may be ended with no exit handlers, so it waits for its queue after each run."""
        if self.settings.write == "background" and (_forked or _is_multiprocessing_worker()):
            self.flush()

    def flush(self) -> None:
        if self._writer:
            self._writer.flush()

    def close(self, exiting: bool = False) -> None:
        if self._writer:
            self._writer.close(exiting)
        if self._stop_shipping:
            stop, self._stop_shipping = self._stop_shipping, None
            stop()

    def _start_shipping(self) -> None:
        """The shipper is a reader of the log, so it is found by name and only when it is asked for."""
        with _mutex:
            if not self._stop_shipping:
                self._stop_shipping = lambda: None
                self._stop_shipping = import_module("tracefence.ship.background").start(self.settings)

    def _open(self) -> "Writer | BackgroundWriter":
        with _mutex:
            if self._writer is None:
                self._writer = self._new_writer()
                weakref.finalize(self, _discard, self._writer, os.getpid()).atexit = False
            return self._writer

    def _new_writer(self) -> "Writer | BackgroundWriter":
        described: dict[str, Any] = self.draft(Memo()).capture(self.settings.describe()).plain
        sink, background = self._parts
        listener = sink(self.settings) if sink else None
        writer = Writer(self.settings, self.masker.key_id, described, listener)
        if _is_multiprocessing_worker():
            from multiprocessing.util import Finalize

            Finalize(None, self.close, args=(True,), exitpriority=-100)  # such a worker skips atexit
        return background(writer) if background else writer


def recorder_for(settings: Settings) -> Recorder:
    """The process's one recorder with these settings, so that a handler per request opens no new segment."""
    wanted = Recorder(settings)
    with _mutex:
        alike = (r for r in _recorders if r.settings == settings and r.masker.key_id == wanted.masker.key_id)
        recorder = next(alike, wanted)
        _recorders.add(recorder)
        _folders[settings.dir] = None
        if recorder not in _recent:
            _recent.append(recorder)
    return recorder


def _optional_parts(settings: Settings) -> "tuple[type[Sink] | None, type[BackgroundWriter] | None]":
    """Imported only if asked for, but at once: not later, in a thread that a fork may catch half way."""
    sink = import_module("tracefence.recorder.sink").Sink if settings.sink is not None else None
    is_queued = settings.write == "background"
    return sink, import_module("tracefence.store.background").BackgroundWriter if is_queued else None


def _discard(writer: "Writer | BackgroundWriter", pid: int) -> None:
    if pid == os.getpid():  # after a fork it is the parent's
        writer.discard()


def log_folders() -> list[os.PathLike[str]]:
    """Every folder that this process records to."""
    return list(_folders)


def _is_multiprocessing_worker() -> bool:
    multiprocessing = sys.modules.get("multiprocessing")
    return multiprocessing is not None and multiprocessing.parent_process() is not None


def _where(error: Exception) -> str:
    frame = error.__traceback__
    while frame and frame.tb_next:
        frame = frame.tb_next
    return f"{os.path.basename(frame.tb_frame.f_code.co_filename)}:{frame.tb_lineno}" if frame else "?"


@atexit.register
def close_all(exiting: bool = True) -> None:
    for recorder in list(_recorders):
        recorder.close(exiting)


def _start_afresh_after_fork() -> None:
    """The child is a new writer. Whatever the parent had queued or locked is the parent's."""
    global _mutex, _forked
    _mutex, _forked = threading.RLock(), True
    for recorder in _recorders:
        recorder._writer = recorder._stop_shipping = None


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_start_afresh_after_fork)
