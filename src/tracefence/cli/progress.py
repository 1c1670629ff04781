"""Progress on stderr, shown only once the work has turned out to be long."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import click

PATIENCE = 0.5
SECONDS_BETWEEN_LINES = 5


class _Bar:
    def __init__(self, title: str) -> None:
        self._title = title
        self._due: float | None = None
        self._display: Any = None

    def update(self, done: int, total: int) -> None:
        now = time.monotonic()
        if done >= total:
            self.close()
        elif self._due is None:
            self._due = now + PATIENCE
        elif now >= self._due and sys.stderr.isatty():
            self._display = self._display or click.progressbar(
                length=1000, label=self._title, file=sys.stderr
            )
            self._display.update(1000 * done // total - self._display.pos)
        elif now >= self._due:
            self._due = now + SECONDS_BETWEEN_LINES
            print(f"{self._title}: {done / total:.0%}", file=sys.stderr)

    def close(self) -> None:
        if self._display:
            self._display.update(1000 - self._display.pos)
            self._display.render_finish()
        self._due = self._display = None


@contextmanager
def progress_bar(title: str) -> Iterator[Callable[[int, int], None]]:
    """Yields a function to call with how much is done, and of how much."""
    bar = _Bar(title)
    try:
        yield bar.update
    finally:
        bar.close()
