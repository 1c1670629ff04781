"""A span while it runs, and what all kinds of span write at their start and end."""

import os
import time
import traceback
from collections.abc import Iterator
from typing import Any, Protocol, get_args

from tracefence.events.lines import Event, SpanEnd, SpanStart, Status
from tracefence.recorder import failures
from tracefence.recorder.core import Recorder
from tracefence.recorder.draft import Draft
from tracefence.recorder.labels import NO_LABELS, Labels, current_labels
from tracefence.recorder.outcome import Outcome, status_of
from tracefence.recorder.run import Run

MAX_TAGS = 100
_STATUSES = get_args(Status)

_spare_ids: list[str] = []  # made many at a time, which is four times cheaper
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_spare_ids.clear)


def _new_span_id() -> str:
    while True:
        try:
            return _spare_ids.pop()
        except IndexError:
            _spare_ids.extend(os.urandom(2048).hex(" ", 8).split())


class Watcher(Protocol):
    """Sees every span in the process, and may change what it will write."""

    def made(self, span: "LiveSpan") -> None: ...

    def ending(self, span: "LiveSpan", error: BaseException | None) -> None: ...


watchers: list[Watcher] = []


class LiveSpan:
    """Make one, call its kind's `start`, fill in its `outcome`, then call `end`."""

    name = ""  # masked, once it has started
    start_time = ""
    session_id: str | None = None
    user_id: str | None = None
    node = False  # whether it is one of a graph's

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
        self.span_id = _new_span_id()
        self.raw_name = name
        self.run_id = run_id
        self.labels = labels
        self.outcome = Outcome()
        self.ended = False
        if parent is None:
            self.run = Run(self.context.trace_id)
            recorder.masker.notice_environment()
            if not recorder.masker.custom.finds:  # a user's own function may answer otherwise by now
                recorder.conversations.resume(self.context.session_id or labels.session_id, self.run.memo)
        else:
            self.run = parent.run
        if watchers:
            for watcher in watchers.copy():
                watcher.made(self)

    def ancestors(self) -> "Iterator[LiveSpan]":
        span = self.parent
        while span:
            yield span
            span = span.parent

    def draft(self) -> Draft:
        recorder = self.recorder
        return Draft(recorder.settings, recorder.masker, self.run.memo)

    def elapsed_ms(self) -> float:
        return (time.perf_counter_ns() - self._began) // 1000 / 1000

    def end(self, error: BaseException | None = None, duration_ms: float | None = None) -> None:
        if self.ended:
            return
        self.ended = True
        if watchers:
            for watcher in watchers[::-1]:
                watcher.ending(self, error)
        duration = self.elapsed_ms() if duration_ms is None else duration_ms
        self.run.open.pop(self.span_id, None)
        outcome, draft = self.outcome, self.draft()
        fields: dict[str, Any] = {
            "ts": self.run.now(),
            "trace_id": self.run.trace_id,
            "span_id": self.span_id,
            "parent_span_id": None if self.parent is None else self.parent.span_id,
            "name": self.name,
            "status": "success",
            "start_time": self.start_time,
            "duration_ms": duration,
            "error": None,
        }
        if error is not None or outcome.status or outcome.error:
            fields["status"], fields["error"] = self._verdict(draft, outcome, error)
        if outcome.replayed:
            fields["replayed"] = True
        if outcome.metadata:
            fields["metadata"] = draft.data("metadata", draft.capture(dict(outcome.metadata)))
        if outcome.details:
            for name, value in outcome.details.items():
                draft.keep(name, draft.capture(value))
        self.recorder.write(draft, self._end_event(draft, fields))
        if self.parent is None:
            self.recorder.end_run()
            self.recorder.conversations.keep(self.run.memo)

    def _end_event(self, draft: Draft, fields: dict[str, Any]) -> SpanEnd:
        raise NotImplementedError

    def _start_fields(self, draft: Draft) -> dict[str, Any]:
        """The labels go on the root, and on a later span only where they are new."""
        parent = self.parent
        self.name = draft.label(self.raw_name) or "unnamed"
        fields: dict[str, Any] = {
            "trace_id": self.run.trace_id,
            "span_id": self.span_id,
            "parent_span_id": None if parent is None else parent.span_id,
            "name": self.name,
            "run_id": self.run_id,
        }
        if parent is None:
            fields["upstream_span_id"] = self.run.upstream_span_id
        else:
            self.session_id, self.user_id = parent.session_id, parent.user_id
        if self.context is not (NO_LABELS if parent is None else parent.context):
            fields |= self._label_fields(draft, self.context.over(self.labels))
        elif self.labels is not NO_LABELS:
            fields |= self._label_fields(draft, self.labels)
        return fields

    def _label_fields(self, draft: Draft, labels: Labels) -> dict[str, Any]:
        session_id, user_id = draft.label(labels.session_id), draft.label(labels.user_id)
        self.session_id, self.user_id = session_id or self.session_id, user_id or self.user_id
        tags = [draft.label(tag) for tag in labels.tags[:MAX_TAGS] if tag is not None]
        metadata = draft.data("metadata", draft.capture(dict(labels.metadata))) if labels.metadata else {}
        return {"session_id": session_id, "user_id": user_id, "tags": tags, "metadata": metadata}

    def _begin(self, draft: Draft, event: SpanStart, decision: Event | None = None) -> None:
        """`draft.values` has the values that `decision` names too."""
        event.ts = self.start_time = self.run.now()
        self._began = time.perf_counter_ns()
        events = [draft.complete(event)]
        if decision is not None:
            decision.ts = event.ts
            events.insert(0, decision)
        self.recorder.write_start(events, draft.values, self.parent is None)
        self.run.open[self.span_id] = self

    def _verdict(self, draft: Draft, outcome: Outcome, error: BaseException | None) -> tuple[Any, str | None]:
        """The status and the error's text. The traceback is kept once, where the error was first seen."""
        told = outcome.status if outcome.status in _STATUSES else None  # a user can set it to anything
        status = told or ("success" if error is None else status_of(error))
        message = outcome.error
        if error is not None and status not in ("success", "interrupted"):
            message = message or failures.text_of(error)
            draft.keep("error_type", draft.capture(failures.path_of(type(error))))
            if isinstance(error, BaseExceptionGroup):
                draft.keep("error_group", draft.capture(failures.group_of(error)))
            is_fault = status in ("failure", "timeout")
            if is_fault and error.__traceback__ and self.run.last_traced_error != id(error):
                self.run.last_traced_error = id(error)
                draft.keep("traceback", draft.capture("".join(traceback.format_exception(error, limit=-30))))
        return status, None if message is None else draft.text("error", draft.capture(message))
