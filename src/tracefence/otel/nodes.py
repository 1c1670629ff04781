"""OpenTelemetry's tree of spans, and the steps among them."""

import sys
import threading
import weakref
from collections.abc import Iterator
from typing import Any

from opentelemetry.sdk.trace import ReadableSpan, Span

from tracefence.events.lines import Kind
from tracefence.otel import libraries
from tracefence.otel.attributes import Attributes, kind_of
from tracefence.otel.endings import read_ending
from tracefence.otel.overflow import watch_attributes
from tracefence.otel.runs import AgentRun, at
from tracefence.otel.sampling import may_drop_spans
from tracefence.otel.steps import STEPS, ModelStep, Step, ToolStep
from tracefence.recorder.chain_span import ChainSpan
from tracefence.recorder.core import Recorder
from tracefence.recorder.labels import NO_LABELS, Labels, current_labels
from tracefence.recorder.spans import LiveSpan


class Node:
    """One span. An ordinary one has no `step`, and only leads the way from its children to a step above."""

    step: Step | None = None
    kind: Kind | None = None
    left_out = False
    is_native = False
    is_named = False  # by another line of the log, so that it has to be written
    _shared_run: AgentRun | None = None

    def __init__(
        self,
        recorder: Recorder,
        span: Span,
        parent: "Node | None",
        host: LiveSpan | None,
        other_framework: LiveSpan | None,
    ) -> None:
        """`host` is the nearest span around this one that did not come from OpenTelemetry."""
        self.recorder, self.parent, self.host, self.other_framework = recorder, parent, host, other_framework
        self.name = span.name
        self._span = weakref.ref(span)
        self._context = current_labels.get()
        self._handling = id(sys.exception())
        self._remote: bool = parent._remote if parent else bool(span.parent and span.parent.is_remote)
        self._sampled = False
        self._longest = getattr(getattr(span, "_limits", None), "max_span_attribute_length", None)
        self._all_attributes = watch_attributes(span) if libraries.is_openinference(span) else None
        self._mutex = threading.RLock()

    def advance(self) -> None:
        """Write the start if the span's attributes now allow it."""
        if self.left_out or (self.step and self.step.start_time) or not (span := self._span()):
            return
        with self._mutex:
            self._classify(span)
            step = self.step
            if step and self.kind and not step.start_time and not step.ended:
                attributes = Attributes(span.attributes or {}, self._longest)
                if step.can_open(attributes):
                    self._open(step, span, attributes)

    def end(self, span: ReadableSpan) -> bool:
        """Write the end, after the start if that is still due. Returns whether a good step lacked content."""
        with self._mutex:
            self._classify(span)
            step, self.left_out = self.step, self.step is None
            if step is None or not (self.kind or self.is_named):
                return False
            evicted = self._all_attributes if span.dropped_attributes else {}
            attributes = Attributes({**(evicted or {}), **(span.attributes or {})}, self._longest)
            if not step.start_time:
                self._open(step, span, attributes)
            in_flight = sys.exception()
            error = read_ending(
                step, span, attributes, None if id(in_flight) == self._handling else in_flight
            )
            step.outcome.metadata |= _new_metadata(_metadata_of(attributes), step)
            step.lacks(attributes=evicted is None)
            with at(span.end_time):
                step.close(attributes, succeeded=step.outcome.status in (None, "success"))
                step.end(error, round(max((span.end_time or 0) - (span.start_time or 0), 0) / 1e6, 3))
            step.closed()
            return bool(step.missing) and step.outcome.status is None

    def nearest(self) -> LiveSpan | None:
        """The span that whatever happens inside this one belongs to."""
        for node in self._lineage():
            node.advance()
            if node.step:
                node.is_named = True
                return node.step
        return self.host

    def _lineage(self) -> Iterator["Node"]:
        """This span and those around it, as far as the host."""
        node: Node | None = self
        while node and node.host is self.host:
            yield node
            node = node.parent

    def _classify(self, span: ReadableSpan) -> None:
        if self.kind or self.left_out:
            return
        kind = kind_of(span.attributes or {})
        # All of OpenInference's spans are steps, though some say of what kind only as they end.
        if kind is None and (self.step or not libraries.is_openinference(span)):
            return
        inside_native = bool(self.parent and self.parent.is_native)
        if not self.step and libraries.is_native_langchain(span, kind, self.recorder, inside_native):
            self.is_native = self.left_out = True
            return
        above = self.parent.nearest() if self.parent and self.parent.host is self.host else self.host
        if not self.step and self._repeats(span, kind, above):
            self.left_out = True
            return
        self.kind, self.step = kind, self._new_step(span, kind, above)

    def _repeats(self, span: ReadableSpan, kind: Kind | None, above: LiveSpan | None) -> bool:
        """A framework and the client library under it may both report one call."""
        if kind == "llm":
            return isinstance(above, ModelStep)
        if kind == "tool" and isinstance(above, ToolStep):
            return bool(Attributes(span.attributes or {})["tool"] == above.raw_name)
        return libraries.is_bookkeeping(span, kind, self.parent.name if self.parent else None)

    def _new_step(self, span: ReadableSpan, kind: Kind | None, above: LiveSpan | None) -> Step:
        """Until its kind is known, a chain holds the span's place."""
        span_id, held = f"{span.context.span_id:016x}", self.step
        step = STEPS[kind or "chain"](self.recorder, above, span.name, run_id=span_id)
        step.span_id, step.context = span_id, self._context
        if held:
            step.run, step.outcome = held.run, held.outcome
        else:
            step.run = self._run_for(span, kind, above)
            self._sampled = not isinstance(above, Step) and may_drop_spans(span, self._remote)
        return step

    def _run_for(self, span: ReadableSpan, kind: Kind | None, above: LiveSpan | None) -> AgentRun:
        agent = above
        while type(agent) is ChainSpan and agent.run_id is None:  # a span of the user's own
            agent = agent.parent
        if isinstance(agent, Step) and not (isinstance(agent, ToolStep) and kind != "tool"):
            return agent.run
        trace_id = above.run.trace_id if above else self._context.trace_id or _trace_id(span)
        run = AgentRun(trace_id, above.run if above else None)
        # In a loop written by hand, the calls have only the span around them in common.
        if kind in ("llm", "tool") and above and above.run_id is None:
            run.share_requests(above.run)
        elif kind in ("llm", "tool") and self.parent:
            shared = self.parent._shared_run
            if shared and (shared.trace_id, shared.outer) == (run.trace_id, run.outer):
                return shared
            self.parent._shared_run = run
        return run

    def _open(self, step: Step, span: ReadableSpan, attributes: Attributes) -> None:
        step.raw_name = span.name
        metadata = _metadata_of(attributes)
        if self._sampled:
            metadata["sampled"] = True
        if not isinstance(step.parent, Step) and step.run.trace_id != _trace_id(span):
            metadata["otel_trace_id"] = _trace_id(span)
        step.run.session_id = step.run.session_id or attributes["session_id"]
        tags, known = attributes["tags"], _inherited(step)
        labels = Labels(
            step.run.session_id if known.session_id is None else None,
            attributes["user_id"] if known.user_id is None else None,
            tuple(tag for tag in tags if tag not in known.tags) if isinstance(tags, list) else (),
            _new_metadata(metadata, step),
        )
        step.labels = labels if any(labels) else NO_LABELS
        with at(span.start_time):
            step.open(attributes)


def _trace_id(span: ReadableSpan) -> str:
    return f"{span.context.trace_id:032x}"


def _metadata_of(attributes: Attributes) -> dict[str, Any]:
    given = attributes.json("metadata")
    return attributes.own() | (given if isinstance(given, dict) else {})


def _new_metadata(metadata: dict[str, Any], step: Step) -> dict[str, Any]:
    known = _inherited(step).metadata if metadata else {}
    return {key: value for key, value in metadata.items() if key not in known or known[key] != value}


def _inherited(step: LiveSpan) -> Labels:
    """The labels that the log has for a step already. Instrumentation repeats them on every span."""
    known, span = step.context.over(step.labels), step.parent
    while span:
        if span.labels is not NO_LABELS:
            known = known.over(span.labels)
        span = span.parent
    return known
