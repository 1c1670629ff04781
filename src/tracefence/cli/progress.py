"""Progress on stderr, shown only once the work has turned out to be long."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

PATIENCE = 0.5
SECONDS_BETWEEN_BARS = 0.1
SECONDS_BETWEEN_LINES = 5
BAR_WIDTH = 20

_is_drawn = False


@contextmanager
def progress_bar(title: str) -> Iterator[Callable[[int, int], None]]:
    """Yields a function to call with how much is done, and of how much."""
    due: float | None = None

    def update(done: int, total: int) -> None:
        nonlocal due
        now = time.monotonic()
        if done >= total:
            make_way()
            due = None
        elif due is None:
            due = now + PATIENCE
        elif now >= due and sys.stderr.isatty():
            due = now + SECONDS_BETWEEN_BARS
            _draw(f"{title} [{'#' * (BAR_WIDTH * done // total):-<{BAR_WIDTH}}] {done / total:.0%}")
        elif now >= due:
            due = now + SECONDS_BETWEEN_LINES
            print(f"{title}: {done / total:.0%}", file=sys.stderr)

    try:
        yield update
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
