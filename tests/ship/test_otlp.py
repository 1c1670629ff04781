import gzip
import json
from contextlib import suppress
from pathlib import Path

import pytest
from langchain.agents import create_agent
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import (
    ExportTraceServiceRequest,
    ExportTraceServiceResponse,
)
from opentelemetry.sdk.trace import TracerProvider

import tracefence
from tests.ship.sample import call_tool, record_runs, run
from tests.ship.servers import HANG_UP
from tests.support import Scripted, ai, ask, call, cli, latest, run_python
from tracefence import span
from tracefence.settings.shipping import ShippingSettings
from tracefence.ship.otlp.environment import read_environment

CAPTURE = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"


@pytest.fixture
def collector(serve):
    return serve(lambda request: (200, b""))


def resources(collector):
    return [
        r for q in collector.requests for r in ExportTraceServiceRequest.FromString(q.body).resource_spans
    ]


def spans(collector):
    return [
        span for resource in resources(collector) for scope in resource.scope_spans for span in scope.spans
    ]


def attributes(message):
    return {pair.key: getattr(pair.value, pair.value.WhichOneof("value")) for pair in message.attributes}


def weather(city: str) -> str:
    """The weather in a city."""
    return f"{city}晴. Call 13812345678."


def run_agent():
    model = Scripted(replies=[ai("Looking.", call("weather", city="北京")), "Sunny."], model_name="gpt-4o")
    with tracefence.record():
        create_agent(model, [weather], name="forecaster").invoke(ask(), {"configurable": {"thread_id": "t1"}})


def test_a_run_arrives_once_as_genai_spans_under_its_own_ids(collector):
    run_agent()
    cli("ship", "--otlp", collector.url)
    cli("ship", "--otlp", collector.url)
    ids = [(s.trace_id.hex(), s.span_id.hex(), s.parent_span_id.hex() or None) for s in spans(collector)]
    assert sorted(ids) == sorted((s.trace_id, s.span_id, s.parent_span_id) for s in latest().spans)
    named = {span.name: span for span in reversed(spans(collector))}
    agent, chat, tool = (named[n] for n in ("invoke_agent forecaster", "chat gpt-4o", "execute_tool weather"))
    assert attributes(agent)["gen_ai.operation.name"] == "invoke_agent"
    assert (attributes(chat)["gen_ai.usage.input_tokens"], chat.kind) == (10, chat.SPAN_KIND_CLIENT)
    assert attributes(tool)["gen_ai.tool.call.id"] == "call_1"
    assert attributes(tool)["gen_ai.conversation.id"] == "t1"
    recorded = latest().of_kind("tool")[0]
    assert tool.end_time_unix_nano - tool.start_time_unix_nano == round(recorded.duration_ms * 1e6)
    assert {span.status.code for span in spans(collector)} == {0}
    [request] = collector.requests
    assert (request.path, len(resources(collector))) == ("/v1/traces", 1)
    assert "北京".encode() not in request.body


def test_content_is_sent_masked_when_asked_for(collector, monkeypatch):
    monkeypatch.setenv(CAPTURE, "true")
    run_agent()
    cli("ship", "--otlp", collector.url)
    named = {span.name: attributes(span) for span in spans(collector)}
    assert json.loads(named["execute_tool weather"]["gen_ai.tool.call.arguments"]) == {"city": "北京"}
    assert "[phone:" in named["execute_tool weather"]["gen_ai.tool.call.result"]
    prompt = json.loads(named["chat gpt-4o"]["gen_ai.input.messages"])
    kinds = [[part["type"] for part in message["parts"]] for message in prompt]
    assert kinds == [["text"], ["text", "tool_call"], ["tool_call_response"]]
    assert b"13812345678" not in collector.requests[0].body


def test_failures_are_errors_and_a_cancelled_step_is_not(collector, recording):
    call_tool("refund", "No such order", fails=True)
    with suppress(GeneratorExit), span("docs", kind="retriever", input="q"):
        tracefence.note("stopping")
        raise GeneratorExit
    cli("ship", "--otlp", collector.url)
    failed, cancelled = spans(collector)
    assert (failed.status.code, attributes(failed)["error.type"]) == (2, "builtins.LookupError")
    assert "No such order" in failed.status.message
    assert (cancelled.name, cancelled.status.code) == ("retrieval docs", 0)
    assert [event.name for event in cancelled.events] == ["tracefence.note"]


def test_an_open_span_waits_for_its_end_or_for_its_writers_death(collector):
    with tracefence.record(), tracefence.context(session_id="s1"), span("agent"):
        call_tool("first")
        cli("ship", "--otlp", collector.url)
        call_tool("second")
    run_python("import os, tracefence as t; t.record(); t.span('hang', kind='tool').begin(); os._exit(0)")
    cli("ship", "--otlp", collector.url)
    cli("ship", "--otlp", collector.url)
    found = [attributes(span) | {"name": span.name} for span in spans(collector)]
    assert sorted((a["name"], a["tracefence.status"], a.get("gen_ai.conversation.id")) for a in found) == [
        ("execute_tool first", "success", "s1"),
        ("execute_tool hang", "unfinished", None),
        ("execute_tool second", "success", "s1"),
        ("invoke_agent agent", "success", "s1"),
    ]


def test_a_run_inside_an_opentelemetry_span_takes_its_trace_id(collector):
    with TracerProvider().get_tracer("web").start_as_current_span("GET /chat") as request:
        run_agent()
    trace_id = f"{request.get_span_context().trace_id:032x}"
    cli("ship", "--otlp", collector.url)
    assert {span.trace_id.hex() for span in spans(collector)} == {trace_id}
    assert request.get_span_context().span_id.to_bytes(8) in {
        span.parent_span_id for span in spans(collector)
    }
    assert tracefence.open_log().trace(trace_id).answer == "Sunny."


def test_the_standard_variables_are_honoured(collector, monkeypatch):
    [trace_id] = record_runs()
    for name, value in {
        "EXPORTER_OTLP_ENDPOINT": f"{collector.url}/base/",
        "EXPORTER_OTLP_HEADERS": "x-team=a",
        "EXPORTER_OTLP_TRACES_HEADERS": "authorization=Bearer%20abc==, x-team = b",
        "EXPORTER_OTLP_COMPRESSION": "gzip",
        "EXPORTER_OTLP_PROTOCOL": "http/json",
        "RESOURCE_ATTRIBUTES": "service.name=other,region=cn",
        "SERVICE_NAME": "support",
    }.items():
        monkeypatch.setenv(f"OTEL_{name}", value)
    cli("ship", "--otlp")
    [request] = collector.requests
    assert request.path == "/base/v1/traces"
    assert (request.headers["authorization"], request.headers["x-team"]) == ("Bearer abc==", "b")
    [sent] = json.loads(gzip.decompress(request.body))["resourceSpans"]
    resource = {pair["key"]: pair["value"].get("stringValue") for pair in sent["resource"]["attributes"]}
    assert (resource["service.name"], resource["region"]) == ("support", "cn")
    assert [(s["traceId"], s["kind"]) for s in sent["scopeSpans"][0]["spans"]] == [(trace_id, 1)] * 2


def test_the_endpoint_is_the_standard_one_unless_another_is_named(monkeypatch):
    def endpoint(given=None):
        return read_environment(given, ShippingSettings()).url

    assert endpoint() == "http://localhost:4318/v1/traces"
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", "http://127.0.0.1:1/as-is")
    assert endpoint() == "http://127.0.0.1:1/as-is"
    assert (
        endpoint("http://127.0.0.1:2")
        == endpoint("http://127.0.0.1:2/v1/traces")
        == "http://127.0.0.1:2/v1/traces"
    )


@pytest.mark.parametrize(
    ("name", "value"), [("PROTOCOL", "grpc"), ("TIMEOUT", "10"), ("HEADERS", "Bearer secret")]
)
def test_a_variable_that_cannot_be_honoured_is_named(collector, monkeypatch, name, value):
    record_runs()
    monkeypatch.setenv(f"OTEL_EXPORTER_OTLP_{name}", value)
    said = cli("ship", "--otlp", collector.url, status=2).stderr
    assert f"OTEL_EXPORTER_OTLP_{name}" in said
    assert "secret" not in said


def test_a_busy_receiver_is_waited_for_as_long_as_it_asks(serve, monkeypatch):
    record_runs()
    pauses, answers = [], [(200, b""), HANG_UP, (502, b""), (429, b"", {"Retry-After": "7"})]
    monkeypatch.setattr(
        "tracefence.ship.patience.Patience.sleep", lambda self, seconds: pauses.append(seconds)
    )
    cli("ship", "--otlp", serve(lambda request: answers.pop()).url)
    assert (answers, pauses[0], len(pauses)) == ([], 7, 3)


@pytest.mark.parametrize("status", [400, 500])
def test_a_refused_batch_is_not_retried_but_can_be_resent(serve, status):
    record_runs()
    server = serve(lambda request: (200, b"") if 0 < len(request.body) < 20 else (status, b"no"))
    cli("ship", "--otlp", server.url, status=1)
    server.answer = lambda request: (200, b"")
    cli("ship", "--otlp", server.url, "--resend")
    first, _, second = server.requests
    assert first.body == second.body


@pytest.mark.parametrize("statuses", [(500, 500, 500), (400, 429), (400, 400, 503)])
def test_a_receiver_that_fails_whatever_it_is_sent_is_waited_for(serve, statuses):
    record_runs()
    answers = [(status, b"") for status in (200, *reversed(statuses))]
    cli("ship", "--otlp", serve(lambda request: answers.pop()).url)
    assert answers == []


@pytest.mark.parametrize(("to_bad", "to_empty"), [(400, 400), (500, 400), (500, 500), (400, 422)])
def test_a_bad_batch_is_set_aside_though_the_receiver_refuses_an_empty_request_too(serve, to_bad, to_empty):
    taken = []

    def answer(request):
        sent = ExportTraceServiceRequest.FromString(request.body).resource_spans
        names = [span.name for resource in sent for span in resource.scope_spans[0].spans]
        if not names or "bad" in str(names):
            return to_bad if names else to_empty, b""
        taken.extend(names)
        return 200, b""

    with tracefence.record(), span("bad"):
        pass
    with tracefence.record(), span("good"):
        pass
    Path("tracefence.toml").write_text("[shipping]\nbatch_records = 1")

    assert "refused 1 record" in cli("ship", "--otlp", serve(answer).url, status=1).stderr
    assert "good" in taken[-1]


def test_a_receiver_that_takes_no_json_has_the_protocol_named(serve, monkeypatch):
    record_runs()
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_PROTOCOL", "http/json")
    server = serve(lambda request: (415, b"Unsupported content type"))
    assert "OTEL_EXPORTER_OTLP_PROTOCOL" in cli("ship", "--otlp", server.url, status=2).stderr


def test_a_cluster_named_as_a_receiver_has_nothing_set_aside_and_holds_back_no_retention(cluster):
    record_runs()
    assert "4318" in cli("ship", "--otlp", cluster.url, status=2).stderr
    assert not [*Path(".tracefence").glob("shipped-*"), *Path(".tracefence").glob("refused-*")]


def test_rejected_spans_are_reported_and_final(serve):
    record_runs()
    partly = ExportTraceServiceResponse(partial_success={"rejected_spans": 1, "error_message": "too old"})
    server = serve(lambda request: (200, partly.SerializeToString()))
    assert "rejected 1 span for good: too old" in cli("ship", "--otlp", server.url, status=1).stderr
    cli("ship", "--otlp", server.url)
    assert len(server.requests) == 1


@pytest.mark.parametrize(
    "answer", [(200, b"<!doctype html><title>Jaeger UI</title>"), (404, b""), (401, b"")]
)
def test_nothing_counts_as_sent_to_a_server_that_is_no_receiver(serve, recording, answer):
    run()
    server = serve(lambda request: answer)
    cli("ship", "--otlp", server.url, status=2)
    assert "behind" in cli("ship", "--otlp", server.url, "--status").stdout
