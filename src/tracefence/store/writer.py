"""Appends one process's lines to its own segments, each line chained to the one before."""

import os
import platform
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

from tracefence import __version__
from tracefence.errors import warn
from tracefence.events.codec import FIRST_PREV, encode, line_hash
from tracefence.events.lines import FORMAT, Content, Gap, Line, SegmentEnd, SegmentStart
from tracefence.events.times import now
from tracefence.settings import Settings
from tracefence.store import locks
from tracefence.store.content import Stored, add_content_lines
from tracefence.store.housekeeping import Housekeeper
from tracefence.store.segments import prepare_folder, segment_name, sync_folder

Listener = Callable[[Sequence[Line], list[bytes]], None]


class Writer:
    """Never raises a write error: it counts what was lost, and writes a `gap` when it can."""

    def __init__(
        self, settings: Settings, key_id: str, described: dict[str, Any], listener: Listener | None
    ) -> None:
        self.id = os.urandom(8).hex()
        self._settings = settings
        self._listener = listener
        self._header: dict[str, Any] = {"format": FORMAT, "writer": self.id, "key_id": key_id}
        self._header |= {
            "host": platform.node(),
            "pid": os.getpid(),
            "version": __version__,
            "settings": described,
        }
        self._housekeeper = Housekeeper(settings, self._rotate_if_due)
        self._size_limit = int(settings.segment_size)
        self._strict = settings.write == "strict"
        self._mutex = threading.RLock()
        self._busy = False
        self._nested: list[tuple[Sequence[Line], Sequence[Stored]]] = []
        self._seq, self._prev = 0, FIRST_PREV
        self._fd: int | None = None
        self._number = -1
        self._size = self._events = 0
        self._deadline = self._next_look = 0.0
        self._written: set[str] = set()
        self._gap: Gap | None = None
        self._warned: set[str] = set()

    def append(
        self, events: Sequence[Line], values: Sequence[Stored] = (), new_run: bool = False
    ) -> str | None:
        """Write `events`, after the `values` that they name, in one system call. Returns why it could not."""
        with self._mutex:
            if self._busy:  # a finalizer or signal handler broke into this thread's own append
                self._nested.append((events, values))
                return None
            self._busy = True
            try:
                if new_run or self._size >= self._size_limit or time.monotonic() >= self._next_look:
                    self._prepare_segment()
                if values:
                    lines: list[Line] = []
                    add_content_lines(values, self._written, lines, events[0].ts)
                    lines += events
                    self._write(lines)
                else:
                    self._write(events)
                self._events += len(events)
                return None
            except OSError as error:
                reason = error.strerror or type(error).__name__
                self.lose(sum(event.seq < 0 for event in events), reason)
                return reason
            finally:
                self._busy = False
                if self._nested:
                    self._append_nested()

    def lose(self, count: int, reason: str) -> None:
        with self._mutex:
            if self._gap is None:
                self._gap = Gap(lost=0, since=now(), reason=reason)
            self._gap.lost += count
            self._next_look = 0
            if reason in self._warned:
                return
            self._warned.add(reason)
        outcome = "Strict mode refuses new steps" if self._strict else "The agent goes on"
        warn(f"cannot record to {self._settings.dir}: {reason}. {outcome}; the log will count what was lost.")

    def flush(self) -> None:
        """Every line is already with the kernel."""

    def close(self, exiting: bool = False) -> None:
        """End the segment, and give housekeeping a moment. A later line starts a new segment."""
        self.discard()
        self._housekeeper.stop()

    def discard(self) -> None:
        with self._mutex:
            if self._gap:
                self.append(())
            if self._fd is not None and not self._busy:
                self._end_segment()
                self._let_go()
        self._housekeeper.cancel_timer()

    def _rotate_if_due(self) -> None:
        """Only closed segments are pruned, so an idle writer's last events would outlive `keep`."""
        with self._mutex:
            if self._fd is not None and self._events:
                self.append(())

    def _append_nested(self) -> None:
        nested, self._nested = self._nested, []
        for events, values in nested:
            self.append(events, values)

    def _prepare_segment(self) -> None:
        """Runs for each new run, each second, and whenever the segment is closed, full or has a gap."""
        clock, self._next_look = time.monotonic(), 0
        if self._fd is not None and os.fstat(self._fd).st_nlink == 0:
            self.lose(self._events, "the open segment was deleted")
            self._let_go()
        if self._fd is None or (self._size and (clock >= self._deadline or self._size >= self._size_limit)):
            self._open_segment()
        if not self._size:
            self._write([SegmentStart(ts=now(), segment=self._number, **self._header)])
        if self._gap:
            self._gap.ts = now()
            self._write([self._gap])
            self._gap = None
        self._next_look = min(clock + 1, self._deadline)

    def _let_go(self) -> None:
        if self._fd is not None:
            locks.release(self._fd)
        self._fd, self._next_look = None, 0

    def _open_segment(self) -> None:
        """Lock the new segment before letting go of the old, so that the writer never looks dead."""
        folder, age = self._settings.dir, self._settings.segment_age
        prepare_folder(folder)
        path = folder / segment_name(now(), self.id, self._number + 1)
        fd = locks.acquire(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL | os.O_APPEND, wait=True)
        if self._fd is not None:
            self._end_segment()
            locks.release(self._fd)
        self._fd, self._number, self._size, self._events = fd, self._number + 1, 0, 0
        self._written.clear()
        self._deadline = time.monotonic() + age - time.time() % age
        if self._strict:
            sync_folder(folder)
        self._housekeeper.wake()

    def _end_segment(self) -> None:
        if self._size:
            with suppress(OSError):  # the chain holds without it
                self._write([SegmentEnd(ts=now(), segment=self._number, **self._header)])

    def _write(self, lines: Sequence[Line]) -> None:
        assert self._fd is not None
        size, first, prev = self._size, self._seq, self._prev
        seq, encoded = first, []
        try:
            for line in lines:
                line.seq, line.prev = seq, prev
                encoded.append(data := encode(line))
                prev = line_hash(data)
                seq += 1
            data = b"\n".join([*encoded, b""])
            done = os.write(self._fd, data)
            while done < len(data):
                done += os.write(self._fd, data[done:])
            self._size, self._seq, self._prev = size + done, seq, prev
        except BaseException:
            self._keep_whole_lines(lines, encoded, size, first)
            raise
        if self._strict:
            os.fsync(self._fd)
        if self._listener:
            self._listener(lines, encoded)

    def _keep_whole_lines(self, lines: Sequence[Line], encoded: list[bytes], size: int, seq: int) -> None:
        """After a full disk or Ctrl-C, carry the chain on from the last line that is whole on disk."""
        assert self._fd is not None
        on_disk, kept = os.fstat(self._fd).st_size, 0
        for data in encoded:
            if size + len(data) >= on_disk:
                break
            size, kept, self._prev = size + len(data) + 1, kept + 1, line_hash(data)
        self._size, self._seq = size, seq + kept
        for line in lines[kept:]:
            line.seq = -1
            if isinstance(line, Content):
                self._written.discard(line.hash)
        if on_disk > size:
            try:
                os.ftruncate(self._fd, size)
            except OSError:  # leave the torn line as this segment's last
                self._let_go()
