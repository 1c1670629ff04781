"""Spans made by hand, as the conventions describe them."""

import gc
import json
import re
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from openinference.instrumentation import OITracer, TraceConfig
from opentelemetry.sdk.trace import SpanLimits, TracerProvider, sampling
from opentelemetry.trace import StatusCode, set_span_in_context
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

import tracefence
from tests.model_server import ModelServer, calls, in_turn, says
from tests.otel.frameworks import instrumented, openinference
from tests.support import ROOT, cli, cli_json, events, latest, raw_log, run_python
from tracefence.otel import AgentLogProcessor, processor, steps
from tracefence.otel.attributes import FIELDS, KINDS

AGENT = {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": "helper"}
TOOL = {
    "gen_ai.operation.name": "execute_tool",
    "gen_ai.tool.name": "add",
    "gen_ai.tool.call.arguments": '{"a": 1}',
}


def provider_with(*processors, **options):
    provider = TracerProvider(shutdown_on_exit=False, **options)
    for one in processors or [AgentLogProcessor()]:
        provider.add_span_processor(one)
    return provider


def emit(tracer, attributes, name="step", **options):
    tracer.start_span(name, attributes=attributes, **options).end()


def chat(*parts):
    return {
        "gen_ai.operation.name": "chat",
        "gen_ai.input.messages": json.dumps([{"role": "user", "parts": [{"type": "text", "content": "Hi"}]}]),
        "gen_ai.output.messages": json.dumps([{"role": "assistant", "parts": parts}]),
    }


def asks_to_add(a):
    return {"type": "tool_call", "id": f"call_{a}", "name": "add", "arguments": {"a": a}}


def test_ordinary_spans_write_nothing(tracer):
    with tracer.start_as_current_span("GET /"):
        emit(tracer, {"db.system.name": "sqlite"})
        emit(tracer, {"gen_ai.operation.name": "embeddings"})
    assert not Path(".tracefence").exists()


@pytest.mark.parametrize(
    "attributes",
    [
        {
            "gen_ai.operation.name": "retrieval",
            "gen_ai.retrieval.query.text": "refunds",
            "gen_ai.retrieval.documents": json.dumps(
                [{"id": f"d{n}", "score": 1 / (n + 1), "content": f"text {n}"} for n in range(12)]
            ),
        },
        {"openinference.span.kind": "RETRIEVER", "input.value": "refunds"}
        | {
            f"retrieval.documents.{n}.document.{key}": value
            for n in reversed(range(12))
            for key, value in {"id": f"d{n}", "score": 1 / (n + 1), "content": f"text {n}"}.items()
        },
    ],
)
def test_a_retrieval_has_its_documents_in_order(tracer, attributes):
    emit(tracer, attributes)
    (span,) = latest().spans
    assert span.input == "refunds"
    assert [(c.id, c.score, c.text) for c in span.chunks] == [
        (f"d{n}", 1 / (n + 1), f"text {n}") for n in range(12)
    ]


def test_a_tool_that_the_provider_ran_is_neither_a_request_nor_the_answer(tracer):
    search = {"type": "server_tool_call", "name": "web_search", "server_tool_call": {"query": "news"}}
    emit(tracer, chat(search, {"type": "text", "content": "No news."}))
    (span,) = latest().spans
    assert (latest().answer, span.field("tool_calls")) == ("No news.", [])
    assert span.output["extra"] == {"server_tools": [search]}


def test_calls_that_run_out_of_order_end_with_their_real_arguments(tracer):
    with tracer.start_as_current_span("loop"):
        emit(tracer, chat(asks_to_add(1), asks_to_add(2)))
        for a in (2, 1):
            with tracer.start_as_current_span("add", attributes={"openinference.span.kind": "TOOL"}) as span:
                span.set_attribute("input.value", json.dumps({"a": a}))
    made = [(tool.input, tool.field("tool_call_id")) for tool in latest().of_kind("tool")]
    assert made == [({"a": 2}, "call_2"), ({"a": 1}, "call_1")]


def test_a_tool_reported_again_by_its_transport_counts_once(tracer):
    with tracer.start_as_current_span("execute_tool add", attributes=TOOL):
        emit(tracer, TOOL, "tools/call add")
    assert len(latest().calls) == 1


def test_a_span_may_say_what_it_is_after_it_began(tracer):
    with tracer.start_as_current_span("agent") as span:
        span.set_attributes(AGENT | {"tenant": "acme", "user.id": "u-1"})
        emit(tracer, TOOL)
        span.set_attribute("outcome", "solved")
    root, tool = latest().spans
    assert (root.name, tool.parent, latest().user_id) == ("helper", root, "u-1")
    assert root.metadata == {"tenant": "acme", "outcome": "solved"}


def test_a_child_that_begins_after_its_parent_ended_still_hangs_under_it(tracer):
    with tracer.start_as_current_span("agent", attributes=AGENT) as span:
        context = set_span_in_context(span)
    emit(tracer, TOOL, context=context)
    assert latest().of_kind("tool")[0].parent.name == "helper"


def test_a_span_dropped_without_an_end_is_not_kept(tracer):
    key = processor._key(tracer.start_span("agent", attributes=AGENT).context)
    gc.collect()
    assert key not in processor._nodes
    assert latest().roots[0].end is None


def test_an_error_known_only_from_the_span(tracer):
    span = tracer.start_span("add", attributes=TOOL | {"error.type": "httpx.ReadTimeout"})
    span.set_status(StatusCode.ERROR, "after 5 s")
    span.end()
    assert (latest().status, latest().error) == ("timeout", "ReadTimeout: after 5 s")


@pytest.mark.parametrize(
    ("sampler", "remote", "is_sampled"),
    [
        (None, False, False),
        (None, True, True),
        (sampling.ALWAYS_ON, True, False),
        (sampling.TraceIdRatioBased(1.0), True, False),
        (sampling.ParentBasedTraceIdRatio(1.0), False, False),
        (sampling.TraceIdRatioBased(1 - 1e-12), False, True),
        (sampling.ParentBasedTraceIdRatio(1 - 1e-12), False, True),
        (
            sampling.ParentBased(
                sampling.ALWAYS_ON, local_parent_sampled=sampling.TraceIdRatioBased(1 - 1e-12)
            ),
            False,
            True,
        ),
    ],
)
def test_a_run_is_marked_when_the_sampler_can_drop_spans(sampler, remote, is_sampled):
    tracer = provider_with(sampler=sampler).get_tracer("tests")
    headers = {"traceparent": f"00-{'ab' * 16}-{'cd' * 8}-01"} if remote else {}
    with tracer.start_as_current_span("GET /", TraceContextTextMapPropagator().extract(headers)):
        emit(tracer, AGENT)
    assert latest().roots[0].metadata == ({"sampled": True} if is_sampled else {})
    assert not latest().lost_beginning


@pytest.mark.parametrize(
    ("sampler", "attributes", "shortfalls"),
    [
        (None, TOOL, []),
        (sampling.TraceIdRatioBased(1 - 1e-12), TOOL, ["sampled"]),
        (None, {"gen_ai.operation.name": "execute_tool"}, ["clipped"]),
    ],
)
def test_the_audit_says_what_is_incomplete(sampler, attributes, shortfalls, caplog):
    emit(provider_with(sampler=sampler).get_tracer("tests"), attributes)
    (coverage,) = cli_json("audit", "--json")
    assert [shortfall["kind"] for shortfall in coverage["shortfalls"]] == shortfalls


def test_a_value_cut_by_the_provider_is_marked(caplog):
    tracer = provider_with(span_limits=SpanLimits(max_attribute_length=40)).get_tracer("tests")
    emit(tracer, TOOL | {"gen_ai.tool.call.result": "x" * 100})
    assert events("tool_end")[0]["truncated"] == ["tool_output"]


def test_a_value_hidden_by_openinference_is_marked(tracer, caplog):
    hiding = OITracer(tracer, TraceConfig(hide_inputs=True))
    with hiding.start_as_current_span("add", openinference_span_kind="tool") as span:
        span.set_input({"a": 1})
        span.set_output("2")
    (end,) = events("tool_end")
    assert (end["tool_input"], end["tool_output"], end["truncated"]) == ({}, "2", ["tool_input"])


def test_a_history_past_the_limit_on_attributes_is_whole(provider, exported, monkeypatch):
    history = [{"role": "user", "content": f"message {n}"} for n in range(100)]
    with instrumented("openai-agents+openinference", provider, monkeypatch) as framework:
        framework.run(says("Sunny."), question=history)
    (model,) = latest().of_kind("llm")
    assert (model.messages[1:], latest().answer, model.is_whole) == (history, "Sunny.", True)
    assert model.token_usage.input > 0
    assert len(exported()[0].attributes) == 128


def test_other_attributes_lost_to_that_limit_are_marked(caplog):
    tracer = provider_with(span_limits=SpanLimits(max_span_attributes=3)).get_tracer("tests")
    emit(tracer, TOOL | {"tenant": "acme"})
    assert "attributes" in events("tool_end")[0]["truncated"]


def test_several_candidates_stay_apart(tracer):
    replies = [{"role": "assistant", "parts": [{"type": "text", "content": text}]} for text in "AB"]
    emit(tracer, chat() | {"gen_ai.output.messages": json.dumps(replies), "gen_ai.request.choice.count": 2})
    assert latest().answer == "A"
    assert latest().spans[0].value("alternatives") == [{"role": "assistant", "content": "B"}]


def test_with_no_settings_it_follows_record(tracer):
    with tracefence.record("elsewhere", mask="partial"):
        emit(tracer, TOOL | {"gen_ai.tool.call.result": "13812345678"})
    assert (latest("elsewhere").answer, raw_log()) == ("138****5678", b"")


def test_two_processors_record_once_in_each_folder():
    provider = provider_with(AgentLogProcessor("a"), AgentLogProcessor("a"), AgentLogProcessor("b"))
    tracer = provider.get_tracer("tests")
    with tracer.start_as_current_span("agent", attributes=AGENT):
        emit(tracer, TOOL)
    assert [len(events("tool_end", folder)) for folder in "ab"] == [1, 1]
    assert [len(latest(folder).roots) for folder in "ab"] == [1, 1]


def test_a_flush_waits_for_the_background_writer():
    provider = provider_with(AgentLogProcessor(write="background"))
    emit(provider.get_tracer("tests"), TOOL)
    assert provider.force_flush()
    assert len(events("tool_end")) == 1


@pytest.mark.parametrize("method", ["open", "close"])
def test_a_fault_does_not_reach_the_agent(tracer, monkeypatch, caplog, method):
    monkeypatch.setattr(steps.ToolStep, method, lambda *_, **__: 1 / 0)
    with tracer.start_as_current_span("agent", attributes=AGENT):
        with tracer.start_as_current_span("add", attributes=TOOL):
            tracefence.note("still here")
        emit(tracer, chat({"type": "text", "content": "Done."}))
    assert (latest().status, latest().answer) == ("success", "Done.")
    assert "ZeroDivisionError" in events("gap")[0]["reason"]


KEYS = [
    "role",
    "parts",
    "type",
    "content",
    "name",
    "id",
    "arguments",
    "response",
    "message",
    "contents",
    "tool_calls",
    "object",
    "output",
]
WORDS = [
    "assistant",
    "tool",
    "text",
    "tool_call",
    "tool_call_response",
    "blob",
    "response",
    "message",
    "function_call",
]
SHAPES = st.recursive(
    st.none() | st.integers(0, 9) | st.sampled_from(WORDS),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(KEYS), inner, max_size=4),
    max_leaves=10,
)
NAMES = [n + "0.message.role" * n.endswith(".") for names in FIELDS.values() for n in names[:2]]


@settings(max_examples=60)
@given(
    st.sampled_from(sorted(KINDS)),
    st.dictionaries(st.sampled_from(NAMES[2:]), SHAPES.map(json.dumps) | st.integers(-1, 9), max_size=25),
)
def test_attributes_of_any_shape_are_recorded(operation, attributes):
    quiet = AgentLogProcessor()
    quiet._warned = True
    tracer = provider_with(quiet).get_tracer("tests")
    with tracer.start_as_current_span("odd", attributes=attributes | {"gen_ai.operation.name": operation}):
        trace_id = tracefence.current_trace_id()
    assert tracefence.open_log().trace(trace_id).roots[0].end


@pytest.mark.parametrize("heading", ["Pydantic AI", "OpenAI Agents SDK"])
def test_the_examples_in_the_docs_run(heading, monkeypatch):
    if heading == "OpenAI Agents SDK":
        openinference("openai_agents")  # skips where it does not install
    page = (ROOT / "docs/otel.md").read_text()
    setup, example = (
        re.search(r"```python\n(.*?)```", part, re.DOTALL)[1]
        for part in (page, page.split(f"## {heading}")[1])
    )
    with ModelServer(in_turn(calls("weather", {"city": "Oslo"}), says("Sunny."))) as server:
        monkeypatch.setenv("OPENAI_BASE_URL", f"{server.url}/v1")
        monkeypatch.setenv("OPENAI_API_KEY", "none")
        run_python(setup + example)
    assert "→ Sunny in Oslo" in cli("show").stdout
