"""A span while it runs, and what all kinds of span write at their start and end."""

import os
import random
import threading
import time
import traceback
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from tracefence.events.lines import AgentFinish, ChainEnd, ChainStart, Event, SpanEnd, SpanStart
from tracefence.events.times import format_time
from tracefence.recorder.core import Recorder
from tracefence.recorder.draft import Draft
from tracefence.recorder.labels import NO_LABELS, Labels, current_labels, opentelemetry_ids
from tracefence.recorder.memo import Memo
from tracefence.recorder.objects import describe_error
from tracefence.recorder.outcome import Outcome, status_of
from tracefence.recorder.snapshot import Snapshot

if TYPE_CHECKING:
    from tracefence.recorder.model_span import Reply
    from tracefence.recorder.tool_span import Request

MAX_OPEN_REQUESTS = 1000

_ids = random.Random()  # not the program's own, which may be seeded; and cheaper than a system call
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_ids.seed)


class Run:
    """What the spans under one root share. It is freed with the last of them."""

    def __init__(self, trace_id: str | None) -> None:
        self.upstream_span_id: str | None
        upstream = None if trace_id else opentelemetry_ids()
        self.trace_id, self.upstream_span_id = upstream or (trace_id or os.urandom(16).hex(), None)
        self.memo = Memo()
        self.open: dict[str, LiveSpan] = {}
        self.requests: list[Request] = []  # calls that a model asked for and no tool has taken up
        self.taken: dict[
            str | None, Request
        ] = {}  # those of the latest reply, for a call that is tried again
        self.last_reply: Reply | None = None
        self.last_traced_error: int | None = None
        self._clock = ""
        self._mutex = threading.RLock()

    def take(self, request: "Request") -> bool:
        """Remove a request, unless another thread just did."""
        with self._mutex:
            before, self.taken[request.call_id] = len(self.requests), request
            self.requests[:] = [other for other in self.requests if other is not request]
            return len(self.requests) < before

    def ask(self, requests: "list[Request]") -> None:
        with self._mutex:
            self.taken.clear()
            self.requests += requests
            del self.requests[:-MAX_OPEN_REQUESTS]

    def now(self) -> str:
        """The time, held still if the clock steps back, so that a run's events sort in order."""
        self._clock = moment = max(format_time(time.time_ns() // 1000), self._clock)
        return moment


class LiveSpan:
    """Make one, call its kind's `start`, fill in its `outcome`, then call `end`."""

    name = ""  # masked, once it has started
    start_time = ""
    session_id: str | None = None
    user_id: str | None = None
    ended = False
    _began = 0.0

    def __init__(
        self,
        recorder: Recorder,
        parent: "LiveSpan | None",
        name: Any,
        labels: Labels = NO_LABELS,
        run_id: str | None = None,
    ) -> None:
        self.recorder = recorder
        self.parent = parent
        self.context = current_labels.get()
        self.run: Run = parent.run if parent else Run(self.context.trace_id)
        self.span_id = _ids.getrandbits(64).to_bytes(8).hex()
        self.raw_name = name
        self.run_id = run_id
        self.labels = labels
        self.outcome = Outcome()
        self._limit = recorder.settings.output_chars
        if parent is None:
            recorder.masker.notice_environment()

    def ancestors(self) -> "Iterator[LiveSpan]":
        span = self.parent
        while span:
            yield span
            span = span.parent

    def draft(self) -> Draft:
        return Draft(self.recorder.settings, self.recorder.masker, self.run.memo)

    def elapsed_ms(self) -> float:
        return int((time.perf_counter() - self._began) * 1e6) / 1000

    def write(self, draft: Draft, event: Event) -> None:
        """Write an event that happened inside this span."""
        event.ts = self.run.now()
        self.recorder.write([draft.complete(event)], draft.values)

    def end(self, error: BaseException | None = None, duration_ms: float | None = None) -> None:
        if self.ended:
            return
        self.ended = True
        duration = self.elapsed_ms() if duration_ms is None else duration_ms
        self.run.open.pop(self.span_id, None)
        outcome, parent, draft = self.outcome, self.parent, self.draft()
        fields: dict[str, Any] = {
            "trace_id": self.run.trace_id,
            "span_id": self.span_id,
            "parent_span_id": parent.span_id if parent else None,
            "name": self.name,
            "start_time": self.start_time,
            "duration_ms": duration,
            "status": "success",
            "error": None,
        }
        if error is not None or outcome.status or outcome.error:
            fields["status"], fields["error"] = self._verdict(draft, outcome, error)
        if outcome.replayed:
            fields["replayed"] = True
        if outcome.metadata:
            fields["metadata"] = draft.data("metadata", draft.capture(dict(outcome.metadata)), self._limit)
        for name, value in outcome.details.items():
            draft.keep(name, draft.capture(value))
        self.write(draft, self._end_event(draft, fields))
        if parent is None:
            self.recorder.end_run()

    def _end_event(self, draft: Draft, fields: dict[str, Any]) -> SpanEnd:
        raise NotImplementedError

    def _start_fields(self, draft: Draft) -> dict[str, Any]:
        """The labels go on the root, and on a later span only where they are new."""
        parent, labels = self.parent, self.labels
        self.name = draft.label(self.raw_name) or "unnamed"
        fields: dict[str, Any] = {
            "trace_id": self.run.trace_id,
            "span_id": self.span_id,
            "parent_span_id": parent.span_id if parent else None,
            "name": self.name,
            "run_id": self.run_id,
        }
        if parent:
            self.session_id, self.user_id = parent.session_id, parent.user_id
        else:
            fields["upstream_span_id"] = self.run.upstream_span_id
        if self.context is not (parent.context if parent else NO_LABELS):
            labels = self.context.over(labels)
        if labels is not NO_LABELS:
            fields["session_id"] = draft.label(labels.session_id)
            fields["user_id"] = draft.label(labels.user_id)
            self.session_id, self.user_id = (
                fields["session_id"] or self.session_id,
                fields["user_id"] or self.user_id,
            )
            fields["tags"] = [draft.label(tag) for tag in labels.tags[:100] if tag is not None]
            if labels.metadata:
                fields["metadata"] = draft.data("metadata", draft.capture(dict(labels.metadata)), self._limit)
        return fields

    def _begin(self, draft: Draft, event: SpanStart, decision: Event | None = None) -> None:
        """`draft.values` has the values that `decision` names too."""
        event.ts = self.start_time = self.run.now()
        events = [draft.complete(event)]
        if decision:
            decision.ts = event.ts
            events.insert(0, decision)
        self.recorder.write(events, draft.values, starts=True, new_run=self.parent is None)
        self.run.open[self.span_id] = self
        self._began = time.perf_counter()

    def _verdict(self, draft: Draft, outcome: Outcome, error: BaseException | None) -> tuple[Any, str | None]:
        """The status and the error's text. The traceback is kept once, where the error was first seen."""
        status = outcome.status or ("success" if error is None else status_of(error))
        message = outcome.error
        if error is not None and status not in ("success", "interrupted"):
            message = message or describe_error(error)
            draft.keep("error_type", draft.capture(f"{type(error).__module__}.{type(error).__qualname__}"))
            is_fault = status in ("failure", "timeout")
            if is_fault and error.__traceback__ and self.run.last_traced_error != id(error):
                self.run.last_traced_error = id(error)
                draft.keep("traceback", draft.capture("".join(traceback.format_exception(error, limit=-30))))
        return status, None if message is None else draft.text("error", draft.capture(message), self._limit)


class ChainSpan(LiveSpan):
    """An agent, a graph, a node or any stretch of a user's code."""

    node = False  # of a graph
    late_input: Any = None  # a streamed chain has its real input only at its end
    finish: tuple[Any, Any] | None = None  # an agent's final output, and the thought before it

    def start(self, input: Any = None) -> None:
        draft = self.draft()
        event = ChainStart(**self._start_fields(draft), node=self.node)
        self._put_input(draft, event, input)
        self._begin(draft, event)

    def _end_event(self, draft: Draft, fields: dict[str, Any]) -> SpanEnd:
        event = ChainEnd(**fields)
        if self.late_input is not None:
            self._put_input(draft, event, self.late_input)
        output = draft.capture(self.outcome.output)
        event.output = self._preview(draft, "output", output, "assistant")
        if self.parent is None and event.status == "success":
            event.answer = draft.gist("answer", output, "assistant", self._last_word)
        if self.finish and event.status == "success":
            self._write_finish(*self.finish)
        return event

    @property
    def _last_word(self) -> str:
        reply = self.run.last_reply
        return reply.text if reply and not reply.has_calls else ""

    def _put_input(self, draft: Draft, event: ChainStart | ChainEnd, value: Any) -> None:
        captured = draft.capture(value)
        event.input = self._preview(draft, "input", captured, "user")
        if self.parent is None:
            event.question = draft.gist("question", captured, "user")

    def _preview(self, draft: Draft, field: str, captured: Snapshot, role: str) -> Any:
        """Messages have their previews on the model and tool lines, so a node only names them."""
        if not captured.has_messages:
            return draft.data(field, captured, self._limit)
        draft.keep(field, captured)
        if self.recorder.settings.capture == "full":
            return None
        return draft.gist(field, captured, role)

    def _write_finish(self, output: Any, thought: Any) -> None:
        draft = self.draft()
        answer = draft.capture(output)
        draft.kinds |= answer.kinds
        final_output = draft.gist("final_output", answer, "assistant", self._last_word)
        if final_output is None:
            return
        event = AgentFinish(trace_id=self.run.trace_id, span_id=self.span_id, final_output=final_output)
        if thought:
            event.thought = draft.text(
                "thought", draft.capture(thought), self.recorder.settings.thought_chars
            )
        self.write(draft, event)
