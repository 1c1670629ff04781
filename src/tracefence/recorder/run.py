"""What the spans under one root share."""

import os
from typing import TYPE_CHECKING, Any

from tracefence.events.times import now
from tracefence.recorder.labels import opentelemetry_ids
from tracefence.recorder.memo import Memo

if TYPE_CHECKING:
    from tracefence.recorder.model_span import Reply
    from tracefence.recorder.spans import LiveSpan
    from tracefence.recorder.tool_span import Request

MAX_OPEN_REQUESTS = 1000


class Run:
    """It is freed with the last of its spans."""

    def __init__(self, trace_id: str | None) -> None:
        self.upstream_span_id: str | None
        upstream = None if trace_id else opentelemetry_ids()
        self.trace_id, self.upstream_span_id = upstream or (trace_id or os.urandom(16).hex(), None)
        self.memo = Memo()
        self.open: dict[str, LiveSpan] = {}
        self.requests: list[Request] = []  # calls that a model asked for and no tool has taken up
        self.taken: dict[str | None, Request] = {}  # of the latest reply, for a call that is tried again
        self.asked: dict[str | None, tuple[Any, Any]] = {}  # by call id: its message's id, and its arguments
        self.last_reply: Reply | None = None
        self.last_traced_error: int | None = None
        self._clock = ""

    def take(self, request: "Request") -> bool:
        """Remove a request, unless another thread just did."""
        self.taken[request.call_id] = request
        try:
            self.requests.remove(request)
        except ValueError:
            return False
        return True

    def ask(self, requests: "list[Request]") -> None:
        self.taken.clear()
        self.requests += requests
        del self.requests[:-MAX_OPEN_REQUESTS]

    def now(self) -> str:
        """The time, held still if the clock steps back, so that a run's events sort in order."""
        moment = now()
        if moment < self._clock:
            return self._clock
        self._clock = moment
        return moment
