"""Waiting for a server that is busy or away, and knowing when to stop."""

import math
import random
import threading
import time
from collections.abc import Callable
from typing import TypeVar

from tracefence.errors import TracefenceError

T = TypeVar("T")

FIRST_DELAY, LONGEST_DELAY = 0.1, 10.0


class Unavailable(TracefenceError):
    """The same request may succeed later."""

    def __init__(self, message: str, retry_after: float = 0, answered: bool = True) -> None:
        super().__init__(message)
        self.retry_after, self.answered = retry_after, answered


class Patience:
    """Backs off for up to `seconds` of failure in a row. Another thread may `hurry` it."""

    def __init__(self, seconds: float = math.inf, on_wait: Callable[[str], None] | None = None) -> None:
        self.seconds = seconds
        self._on_wait = on_wait
        self._hurried = threading.Event()
        self._deadline = math.inf

    @property
    def is_hurried(self) -> bool:
        return self._hurried.is_set()

    def hurry(self, seconds: float) -> None:
        """Cut the present wait short, and allow only `seconds` more for everything."""
        self._deadline = time.monotonic() + seconds
        self._hurried.set()

    def sleep(self, seconds: float) -> None:
        self._hurried.wait(seconds)

    def check_deadline(self) -> None:
        if time.monotonic() > self._deadline:
            raise Unavailable("The time for shipping ran out")

    def keep_trying(self, attempt: Callable[[], T]) -> T:
        give_up, delay, told = math.inf, FIRST_DELAY, False
        while True:
            was_hurried = self.is_hurried
            try:
                return attempt()
            except Unavailable as error:
                give_up = min(give_up, time.monotonic() + self.seconds, self._deadline)
                left = give_up - time.monotonic()
                # An exiting agent waits for a server that is busy, but not for one that is gone.
                if left <= error.retry_after or (was_hurried and not error.answered):
                    raise
                if self._on_wait and delay >= 1 and not told:
                    told = True
                    self._on_wait(f"{error}. Trying again.")
                pause = min(max(delay * random.uniform(0.5, 1), error.retry_after), left)
                if was_hurried:  # and so `sleep` would return at once
                    time.sleep(min(pause, max(error.retry_after, 0.5)))
                else:
                    self.sleep(pause)
                delay = min(delay * 2, LONGEST_DELAY)
