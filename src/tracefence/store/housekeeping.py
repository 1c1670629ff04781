"""Upkeep of the log folder, off the agent's path, whenever a writer opens a segment."""

import os
import threading
from pathlib import Path

from tracefence.errors import warn
from tracefence.settings import Settings
from tracefence.store import locks
from tracefence.store.compress import compress
from tracefence.store.segments import Segment

LOCK_NAME = ".housekeeping.lock"
PATIENCE_AT_EXIT = 2.0


def uncompressed_closed_segments(folder: Path) -> list[Segment]:
    """Whoever wrote them: this process, one that ended, or one that was killed."""
    plain = (Segment(folder, name) for name in sorted(n for n in os.listdir(folder) if n.endswith(".jsonl")))
    return [segment for segment in plain if segment.writer and segment.is_closed()]


class Housekeeper:
    """Runs a thread only while there is work, so most processes never have one to fork with."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._thread: threading.Thread | None = None
        self._mutex = threading.Lock()
        self._asked = self._stopping = self._warned = False

    def wake(self) -> None:
        with self._mutex:
            self._asked, self._stopping = True, False
            if self._thread is None and self._may_have_work():
                thread = threading.Thread(target=self._run, name="tracefence-housekeeping", daemon=True)
                try:
                    thread.start()
                except RuntimeError:
                    return  # the interpreter is shutting down; the next writer will do it
                self._thread = thread

    def stop(self) -> None:
        """Give the work in hand a moment to finish. What is left falls to the next writer."""
        if thread := self._thread:
            thread.join(PATIENCE_AT_EXIT)
        self._stopping = True

    def _may_have_work(self) -> bool:
        return sum(name.endswith(".jsonl") for name in os.listdir(self._settings.dir)) > 1

    def _run(self) -> None:
        while self._take_request():
            try:
                self._tidy()
            except OSError as error:
                if not self._warned and not isinstance(error, FileNotFoundError):
                    self._warned = True
                    warn(f"closed segments in {self._settings.dir} stay uncompressed for now: {error}")

    def _take_request(self) -> bool:
        with self._mutex:
            asked, self._asked = self._asked, False
            if not asked:
                self._thread = None
            return asked

    def _tidy(self) -> None:
        folder = self._settings.dir
        with locks.locked(folder / LOCK_NAME, wait=False) as ours:
            for segment in uncompressed_closed_segments(folder) if ours else ():
                if self._stopping:
                    return
                if os.access(segment.plain_path, os.R_OK):
                    compress(segment)
