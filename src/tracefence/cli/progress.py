"""Progress on stderr, shown only once the work has turned out to be long."""

import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

from tracefence.events.text import size

PATIENCE = 0.5
SECONDS_BETWEEN_BARS = 0.1
SECONDS_BETWEEN_LINES = 5
BAR_WIDTH = 20

_is_drawn = False


class _Meter:
    def __init__(self, title: str) -> None:
        self._title = title
        self._due: float | None = None

    def is_due(self) -> bool:
        if self._due is None:
            self._due = time.monotonic() + PATIENCE
            return False
        return time.monotonic() >= self._due

    def show(self, figure: str, bar: str = "") -> None:
        if sys.stderr.isatty():
            self._due = time.monotonic() + SECONDS_BETWEEN_BARS
            _draw(f"{self._title} {bar}{figure}")
        else:
            self._due = time.monotonic() + SECONDS_BETWEEN_LINES
            print(f"{self._title}: {figure}", file=sys.stderr)

    def update(self, done: int, total: int) -> None:
        if done >= total:
            make_way()
            self._due = None
        elif self.is_due():
            self.show(f"{done / total:.0%}", f"[{'#' * (BAR_WIDTH * done // total):-<{BAR_WIDTH}}] ")


@contextmanager
def progress_bar(title: str) -> Iterator[Callable[[int, int], None]]:
    """Yields a function to call with how much is done, and of how much."""
    try:
        yield _Meter(title).update
    finally:
        make_way()


def counting_bytes(title: str, chunks: Iterable[bytes]) -> Iterator[bytes]:
    """For output whose size is known only at its end."""
    meter, done = _Meter(title), 0
    try:
        for chunk in chunks:
            yield chunk
            done += len(chunk)
            if meter.is_due():
                meter.show(size(done))
    finally:
        make_way()


def make_way() -> None:
    """Wipe the bar off the terminal, so that results can be printed while the work goes on."""
    if _is_drawn:
        _draw("")


def _draw(bar: str) -> None:
    global _is_drawn
    sys.stdout.flush()
    print(f"\r\x1b[K{bar}", end="", file=sys.stderr, flush=True)
    _is_drawn = bool(bar)
