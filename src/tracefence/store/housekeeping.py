"""Upkeep of the log folder, off the agent's path, whenever a writer opens a segment or has sat idle."""

import os
import threading
import weakref
from collections.abc import Callable, Iterator
from contextlib import suppress
from importlib import import_module
from pathlib import Path

from tracefence.errors import TracefenceError, warn
from tracefence.settings import Settings
from tracefence.store.compress import compress
from tracefence.store.durable import tidying
from tracefence.store.segments import Segment

PATIENCE_AT_EXIT = 2.0


def uncompressed_closed_segments(folder: Path) -> list[Segment]:
    """Whoever wrote them: this process, one that ended, or one that was killed."""
    plain = (Segment(folder, name) for name in sorted(n for n in os.listdir(folder) if n.endswith(".jsonl")))
    return [s for s in plain if s.writer and os.access(s.plain_path, os.R_OK) and s.is_closed()]


class Housekeeper:
    """Runs a thread only while there is work, so most processes never have one to fork with.

    Under an age limit there is always work to come, so a timer then waits for it.
    """

    def __init__(self, settings: Settings, rotate_if_due: Callable[[], None]) -> None:
        self._settings = settings
        self._rotate_if_due = weakref.WeakMethod(rotate_if_due)
        self._thread: threading.Thread | None = None
        self._timer: threading.Timer | None = None
        self._mutex = threading.RLock()
        self._asked = self._stopping = False
        self._warned: set[str] = set()
        self._prunes = bool(settings.keep or settings.max_size)

    def wake(self) -> None:
        with self._mutex:
            self._asked, self._stopping = True, False
            with suppress(RuntimeError):  # the interpreter is shutting down; the next writer will do it
                self._set_timer()
                if self._thread is None and self._may_have_work():
                    thread = threading.Thread(target=self._run, name="tracefence-housekeeping", daemon=True)
                    thread.start()
                    self._thread = thread

    def stop(self) -> None:
        """Give the work in hand a moment to finish. What is left falls to the next writer."""
        if thread := self._thread:
            thread.join(PATIENCE_AT_EXIT)
        self._stopping = True

    def _set_timer(self) -> None:
        self.cancel_timer()
        if age := self._settings.keep and self._settings.keep.seconds:
            wait = min(age, self._settings.segment_age)
            self._timer = threading.Timer(wait, Housekeeper._on_timer, [weakref.ref(self)])
            self._timer.name, self._timer.daemon = "tracefence-retention", True
            self._timer.start()

    def cancel_timer(self) -> None:
        with self._mutex:
            if self._timer:
                self._timer.cancel()
            self._timer = None

    @staticmethod
    def _on_timer(reference: "weakref.ref[Housekeeper]") -> None:
        """A writer that was dropped takes its housekeeper with it, and the timer is not set again."""
        if keeper := reference():
            with suppress(OSError):  # the folder is gone, which the writer reports
                keeper._look_again()

    def _look_again(self) -> None:
        with self._mutex:
            if self._timer is not threading.current_thread():
                return
            self.wake()
        if rotate := self._rotate_if_due():  # outside this lock, which the writer takes inside its own
            rotate()

    def _may_have_work(self) -> bool:
        endings = (".jsonl", ".zst") if self._prunes else ".jsonl"
        return sum(name.endswith(endings) for name in os.listdir(self._settings.dir)) > 1

    def _run(self) -> None:
        while self._take_request():
            try:
                self._tidy()
            except (OSError, TracefenceError) as error:
                self._warn_once("be tidied", error)

    def _take_request(self) -> bool:
        with self._mutex:
            asked, self._asked = self._asked, False
            if not asked:
                self._thread = None
            return asked

    def _tidy(self) -> None:
        # Before the lock is taken: in a child that was forked during this import, it never returns.
        import_module("pyzstd")
        with tidying(self._settings.dir, wait=False) as ours:
            if ours:
                for _ in self._steps():
                    if self._stopping:
                        return

    def _steps(self) -> Iterator[object]:
        try:
            yield from map(compress, uncompressed_closed_segments(self._settings.dir))
        except OSError as error:  # on a full disk, it is pruning that helps
            self._warn_once("be compressed", error)
        if self._prunes:
            from tracefence.store.retention import Retention

            for removal in Retention(self._settings).apply():
                if removal.reason:
                    self._warn_once("all be pruned", f"{removal.segment} stays, as {removal.reason}")
                yield removal

    def _warn_once(self, failure: str, cause: Exception | str) -> None:
        """A file that is not found went with the log folder, which the writer reports."""
        if failure not in self._warned and not isinstance(cause, FileNotFoundError):
            self._warned.add(failure)
            warn(f"closed segments in {self._settings.dir} cannot {failure} for now: {cause}")
