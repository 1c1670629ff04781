"""What the spans of one agent share, and OpenTelemetry's clock."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from tracefence.events.times import format_time
from tracefence.recorder.run import Run
from tracefence.recorder.spans import LiveSpan

_moment: ContextVar[int | None] = ContextVar("tracefence_otel_moment", default=None)


@contextmanager
def at(nanoseconds: int | None) -> Iterator[None]:
    """Date the events written in the block by a span's own time, which may be long past."""
    token = _moment.set(nanoseconds)
    try:
        yield
    finally:
        _moment.reset(token)


class AgentRun(Run):
    """A run, or the part of one inside a tool. An agent's span may leave all this to the spans in it."""

    question: Any = None
    answer: Any = None
    session_id: Any = None
    last_caller: LiveSpan | None = None  # the span around the model call that gave `last_reply`
    lacks_content = False

    def __init__(self, trace_id: str, outer: Run | None) -> None:
        super().__init__(trace_id)
        self.outer = outer
        if outer:
            self.memo = outer.memo

    def now(self) -> str:
        moment = _moment.get()
        return super().now() if moment is None else format_time(moment // 1000)

    def share_requests(self, other: Run) -> None:
        self.requests = other.requests

    def note_missing_content(self) -> None:
        self.lacks_content = True
        if isinstance(self.outer, AgentRun):
            self.outer.note_missing_content()
