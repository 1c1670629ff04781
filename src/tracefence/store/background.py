"""`write="background"`: a thread does the writing, for slow or network disks."""

import queue
import threading
from collections.abc import Sequence

from tracefence.events.lines import Line
from tracefence.store.content import Stored
from tracefence.store.writer import Writer

QUEUE_LENGTH = 4096


class BackgroundWriter:
    """Drops nothing: when the queue is full, the caller waits."""

    def __init__(self, writer: Writer) -> None:
        self._writer = writer
        self.lose = writer.lose
        # Unlike Queue, a SimpleQueue may be used from a finalizer that interrupts its own `put`.
        self._queue: queue.SimpleQueue[tuple[Sequence[Line], Sequence[Stored], bool] | threading.Event | None]
        self._queue = queue.SimpleQueue()
        self._thread = threading.Thread(target=self._run, name="tracefence-writer", daemon=True)
        self._closed = False
        self._thread.start()

    def append(
        self, events: Sequence[Line], values: Sequence[Stored] = (), new_run: bool = False
    ) -> str | None:
        self._queue.put((events, values, new_run))
        if self._closed or self._queue.qsize() >= QUEUE_LENGTH:
            self.flush()
        return None

    def flush(self) -> None:
        if threading.current_thread() is not self._thread:
            done = threading.Event()
            self._queue.put(done)
            done.wait()

    def close(self, exiting: bool = False) -> None:
        """Once `exiting`, no later flush will come, so each further append waits for the disk."""
        self._closed = exiting
        self.flush()
        self._writer.close()

    def discard(self) -> None:
        self._queue.put(None)

    def _run(self) -> None:
        while (item := self._queue.get()) is not None:
            if isinstance(item, threading.Event):
                item.set()
                continue
            try:
                self._writer.append(*item)
            except BaseException as error:  # noqa: BLE001 - if this thread died, every flush would hang
                self.lose(len(item[0]), f"internal fault ({type(error).__name__})")
            del item
        self._writer.discard()
