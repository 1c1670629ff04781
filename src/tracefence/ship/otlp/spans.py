"""A writer's lines as OTLP spans, under the log's own ids. A span is sent once, when it ends."""

from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from opentelemetry.proto.common.v1.common_pb2 import AnyValue, ArrayValue, InstrumentationScope, KeyValue
from opentelemetry.proto.resource.v1.resource_pb2 import Resource
from opentelemetry.proto.trace.v1 import trace_pb2

from tracefence import __version__
from tracefence.events.lines import SegmentStart, SpanEnd
from tracefence.events.times import microseconds
from tracefence.ship.destination import Record
from tracefence.ship.open_spans import OpenSpans
from tracefence.ship.otlp.conventions import Attributes, describe, describe_event, is_error
from tracefence.ship.otlp.environment import Exporting
from tracefence.store.segments import Segment
from tracefence.traces.span import Span

_SCOPE = InstrumentationScope(name="tracefence", version=__version__)
_CLIENT, _INTERNAL = trace_pb2.Span.SPAN_KIND_CLIENT, trace_pb2.Span.SPAN_KIND_INTERNAL


class OtlpSpans:
    def __init__(self, exporting: Exporting) -> None:
        self.spans = OpenSpans()
        self._exporting = exporting
        self._resource = self._resource_of(None)
        self._last_ts = ""

    def begin(self, segment: Segment) -> None:
        self.spans.begin(segment)

    def read(self, offset: int, block: bytes, is_new: bool) -> list[Record]:
        ended = []
        for _, _, line, span in self.spans.read(offset, block):
            self._last_ts = line.ts if line else self._last_ts
            if isinstance(line, SegmentStart):
                self._resource = self._resource_of(line)
            elif is_new and span and isinstance(line, SpanEnd):
                ended.append(span)
        return self._records(ended)

    def marks(self, closed: bool) -> list[Record]:
        return []

    def abandon(self) -> list[Record]:
        return self._records(self.spans.abandon())

    def _records(self, spans: Iterable[Span]) -> list[Record]:
        records = []
        for span in spans:
            with suppress(ValueError):  # an id or a time that no recorder wrote
                scope = trace_pb2.ScopeSpans(scope=_SCOPE, spans=[self._span(span)])
                data = trace_pb2.TracesData(
                    resource_spans=[trace_pb2.ResourceSpans(resource=self._resource, scope_spans=[scope])]
                )
                records.append(Record(f"span {span.trace_id}-{span.span_id}", data.SerializeToString()))
        return records

    def _span(self, span: Span) -> trace_pb2.Span:
        with_content = self._exporting.with_content
        described, began = describe(span, with_content), microseconds(span.start_ts) * 1000
        # A span that never ended lasts until the last that was heard of its writer.
        ended = began + round(span.end.duration_ms * 1e6) if span.end else microseconds(self._last_ts) * 1000
        message = trace_pb2.Span(
            trace_id=bytes.fromhex(span.trace_id),
            span_id=bytes.fromhex(span.span_id),
            parent_span_id=bytes.fromhex(span.parent_span_id or span.field("upstream_span_id") or ""),
            name=described.name,
            kind=_CLIENT if described.is_client else _INTERNAL,
            start_time_unix_nano=began,
            end_time_unix_nano=max(ended, began),
            attributes=_key_values(described.attributes),
        )
        for event in span.events:
            if about := describe_event(event, with_content):
                when = microseconds(event.ts) * 1000
                message.events.add(time_unix_nano=when, name=about[0], attributes=_key_values(about[1]))
        if is_error(span):
            message.status.code = trace_pb2.Status.STATUS_CODE_ERROR
            message.status.message = span.error or span.status
        return message

    def _resource_of(self, header: SegmentStart | None) -> Resource:
        own = {"host.name": header.host, "process.pid": header.pid} if header else {}
        return Resource(attributes=_key_values({"service.name": "agent"} | own | self._exporting.resource))


def _key_values(attributes: Attributes) -> list[KeyValue]:
    return [KeyValue(key=key, value=_value(value)) for key, value in attributes.items() if value is not None]


def _value(value: Any) -> AnyValue:
    if isinstance(value, bool):
        return AnyValue(bool_value=value)
    if isinstance(value, int) and abs(value) < 2**63:
        return AnyValue(int_value=value)
    if isinstance(value, float):
        return AnyValue(double_value=value)
    if isinstance(value, list):
        return AnyValue(array_value=ArrayValue(values=map(_value, value)))
    return AnyValue(string_value=str(value))
