"""An OTLP/HTTP receiver as a destination."""

import base64
import gzip
import os
import time
from collections.abc import Callable, Iterable, Iterator, Sequence

from google.protobuf import json_format  # type: ignore[import-untyped]
from google.protobuf.message import DecodeError  # type: ignore[import-untyped]
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import (
    ExportTraceServiceRequest,
    ExportTraceServiceResponse,
)

from tracefence.errors import TracefenceError
from tracefence.events.codec import encode
from tracefence.events.lines import Tombstone
from tracefence.events.text import plural
from tracefence.settings.shipping import ShippingSettings
from tracefence.ship.destination import Record, Refusal, TooLarge
from tracefence.ship.http import Reply, Server
from tracefence.ship.otlp.environment import read_environment
from tracefence.ship.otlp.spans import OtlpSpans
from tracefence.ship.patience import Unavailable

_RETRYABLE = (429, 502, 503, 504)
_TO_CHECK = {
    401: "OTEL_EXPORTER_OTLP_HEADERS",
    403: "OTEL_EXPORTER_OTLP_HEADERS",
    415: "OTEL_EXPORTER_OTLP_PROTOCOL and OTEL_EXPORTER_OTLP_COMPRESSION",
}


class OtlpDestination:
    def __init__(self, url: str | None, settings: ShippingSettings, report: Callable[[str], None]) -> None:
        self._exporting = exporting = read_environment(url, settings)
        self.url = self.name = exporting.url
        self.rejected = 0
        self._server = Server(exporting.url, exporting.headers, exporting.tls, exporting.timeout)
        self._report = report
        self._has_taken_spans = False

    def prepare(self) -> None:
        """A receiver needs nothing."""

    def translator(self, following: bool) -> OtlpSpans:
        return OtlpSpans(self._exporting)

    def pruned(self, tombstones: Iterable[Tombstone]) -> list[Record]:
        return []

    def post(self, records: Sequence[Record]) -> list[Refusal]:
        reply = self._send(request := _merged(records))
        if reply.status < 300:
            self._read_success(reply.body)
            self._has_taken_spans = True
            return []
        said = self._server.quote(bytes(byte for byte in reply.body[:2000] if byte >= 32))  # may be protobuf
        answer = f"answered {reply.status}" + f": {said}" * bool(said)
        if reply.status in _RETRYABLE:
            raise Unavailable(f"{self.url} {answer}", reply.retry_after)
        if reply.status == 413:
            raise TooLarge
        if (reply.status == 400 or reply.status >= 500) and self._takes_other_requests(request, reply):
            return [Refusal(record, f"the receiver {answer}") for record in records]
        if reply.status >= 500:
            raise Unavailable(f"{self.url} {answer}", reply.retry_after)
        advice = _TO_CHECK.get(reply.status, "the URL: OTLP/HTTP is often on port 4318")
        raise TracefenceError(f"{self.url} {answer}. Check {advice}.")

    def settle(self) -> None:
        """A receiver needs nothing."""

    def close(self) -> None:
        self._server.close()

    def _takes_other_requests(self, refused: ExportTraceServiceRequest, refusal: Reply) -> bool:
        """Only then are the spans to blame."""
        if self._has_taken_spans and refusal.status == 400:
            return True
        for trial in _trials(refused):
            if (reply := self._send(trial)).status in _RETRYABLE:
                raise Unavailable(f"{self.url} answered {reply.status}", reply.retry_after)
            if reply.status < 300:
                return True
        return False

    def _send(self, request: ExportTraceServiceRequest) -> Reply:
        body = _as_json(request) if self._exporting.as_json else request.SerializeToString()
        headers = {
            "Content-Type": "application/json" if self._exporting.as_json else "application/x-protobuf"
        }
        if self._exporting.gzip:
            body, headers["Content-Encoding"] = gzip.compress(body, 3), "gzip"
        return self._server.request("POST", "", body, headers)

    def _read_success(self, body: bytes) -> None:
        response = ExportTraceServiceResponse()
        try:
            if body.lstrip().startswith(b"{"):
                json_format.Parse(body, response, ignore_unknown_fields=True)
            elif body.strip().upper() != b"OK":
                response.ParseFromString(body)
        except (DecodeError, json_format.ParseError, UnicodeDecodeError):
            # A tracing UI answers 200, with its front page, to any path.
            raise TracefenceError(
                f"{self.url} does not answer like an OTLP receiver. Is that its port?"
            ) from None
        if count := response.partial_success.rejected_spans:
            self.rejected += count
            said = self._server.quote(response.partial_success.error_message)
            self._report(f"{self.url} rejected {plural(count, 'span')} for good: {said}.")


def _trials(refused: ExportTraceServiceRequest) -> Iterator[ExportTraceServiceRequest]:
    """First one that leaves nothing in the backend, though it has a body. Some receivers insist on a span."""
    trial = ExportTraceServiceRequest()
    scope = trial.resource_spans.add().scope_spans.add()
    yield trial
    trial.resource_spans[0].resource.CopyFrom(refused.resource_spans[0].resource)
    now = time.time_ns()
    ids = {"trace_id": os.urandom(16), "span_id": os.urandom(8)}
    scope.spans.add(**ids, name="tracefence.probe", start_time_unix_nano=now, end_time_unix_nano=now)
    yield trial


def _merged(records: Sequence[Record]) -> ExportTraceServiceRequest:
    """Each record is a whole request for one span. Here those of one process share its description."""
    request = ExportTraceServiceRequest()
    for one in ExportTraceServiceRequest.FromString(b"".join(r.payload for r in records)).resource_spans:
        if request.resource_spans and request.resource_spans[-1].resource == one.resource:
            request.resource_spans[-1].scope_spans[0].spans.extend(one.scope_spans[0].spans)
        else:
            request.resource_spans.append(one)
    return request


def _as_json(request: ExportTraceServiceRequest) -> bytes:
    """OTLP's JSON differs from protobuf's own: ids are hex, and enums are numbers."""
    data = json_format.MessageToDict(request, use_integers_for_enums=True)
    for resource in data.get("resourceSpans", ()):
        for span in resource["scopeSpans"][0].get("spans", ()):
            for name in span.keys() & {"traceId", "spanId", "parentSpanId"}:
                span[name] = base64.b64decode(span[name]).hex()
    return encode(data)
