"""Why a replay cannot begin, or cannot go on."""

from tracefence.errors import TracefenceError
from tracefence.events.text import printable


class ReplayError(TracefenceError):
    """The recording cannot be replayed as asked."""


class ReplayMismatch(TracefenceError, AssertionError):
    """The run parted from its recording.

    `aspect` is prompt, tools, options, arguments, query, resume value, outcome, call or unused. `step` is
    that of the recorded call, in the trace `trace_id`. Both are None past the end of the recording.
    """

    def __init__(
        self,
        message: str,
        aspect: str = "call",
        step: int | None = None,
        trace_id: str | None = None,
        recorded: str = "",
        now: str = "",
    ) -> None:
        super().__init__(printable(message))
        self.aspect, self.step, self.trace_id, self.recorded, self.now = aspect, step, trace_id, recorded, now


class Stopped(BaseException):
    """Unwinds the agent. It is no `Exception`, so retries, fallbacks and error messages do not take it."""
