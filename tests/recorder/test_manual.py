import asyncio
import contextvars
import functools
import gc
import math
import os
import time
import uuid
from datetime import timedelta

import openai
import pytest
from langchain_core.documents import Document
from langchain_core.runnables import RunnableLambda

import tracefence
from tests.model_server import ModelServer, in_turn, says
from tests.support import events, latest
from tracefence.events.lines import Chunk, TokenUsage
from tracefence.langchain import AgentLogHandler
from tracefence.recorder.draft import Draft


def shape():
    return [(depth, span.name, span.status) for depth, span in latest().tree()]


def test_with_recording_off_nothing_is_written(tmp_path):
    @tracefence.trace
    def double(n):
        tracefence.note("here")
        return 2 * n

    assert (double(2), tracefence.current_trace_id(), list(tmp_path.iterdir())) == (4, None, [])


def test_a_tool_span_carries_what_its_caller_supplies(recording):
    with tracefence.span(
        "pay", "tool", input={"sum": 3}, version="1.2", thought="Due.", metadata={"a": 1}
    ) as step:
        with step.phase("execution"):
            step.output = {"paid": True}
        step.token_usage = {"prompt_tokens": 3, "completion_tokens": 4}
        step.metadata["b"] = 2

    (record,) = latest().calls
    assert (record["tool_version"], record["thought"], record["metadata"]) == (
        "1.2",
        "Due.",
        {"a": 1, "b": 2},
    )
    assert (record["output_result"], latest().step(1).output) == ('{"paid":true}', {"paid": True})
    assert (record["token_usage"], list(record["phases"])) == ({"input": 3, "output": 4}, ["execution"])


def test_an_error_names_its_phase_and_keeps_one_traceback(recording):
    span = tracefence.span("t", "tool")
    with pytest.raises(KeyError), tracefence.span("outer"), span as step, step.phase("parsing"):
        raise KeyError("price")

    outer, inner = latest().spans
    assert (inner.error, latest().calls[0]["failed_phase"]) == ("KeyError: 'price'", "parsing")
    assert 'raise KeyError("price")' in inner.value("traceback")
    assert outer.value("traceback") is None


@pytest.mark.parametrize(
    ("error", "status"),
    [
        (TimeoutError(), "timeout"),
        (type("ReadTimeout", (Exception,), {})(), "timeout"),
        (ValueError("timed out"), "failure"),
        (PermissionError(), "failure"),
        (KeyboardInterrupt(), "cancelled"),
        (SystemExit(0), "success"),
    ],
)
def test_the_status_comes_from_the_errors_type(recording, error, status):
    with pytest.raises(type(error)), tracefence.span("s"):
        raise error

    assert latest().status == status


def test_functions_and_coroutines_nest(recording):
    class Shop:
        @tracefence.trace(kind="tool")
        async def price(self, item, currency="CNY", **more):
            return 5

    @tracefence.trace
    async def basket():
        return sum(await asyncio.gather(Shop().price("tea", size="L"), Shop().price("rice")))

    assert asyncio.run(basket()) == 10
    assert shape() == [(0, "basket", "success"), (1, "price", "success"), (1, "price", "success")]
    assert latest().calls[0]["input_params"] == {"item": "tea", "currency": "CNY", "size": "L"}


def test_a_generator_is_current_only_while_it_runs(recording):
    @tracefence.trace
    def words():
        with tracefence.span("held"):
            sent = yield "a"
            with tracefence.span("inside"):
                pass
        yield sent
        return "returned"

    with tracefence.span("root"):
        generator = words()
        next(generator)
        with tracefence.span("between"):
            pass
        assert generator.send("b") == "b"
        with pytest.raises(StopIteration, match="returned"):
            next(generator)

    assert [(depth, name) for depth, name, _ in shape()] == [
        (0, "root"),
        (1, "words"),
        (2, "held"),
        (3, "inside"),
        (1, "between"),
    ]
    assert latest().step(2).output == "ab"


def test_an_async_generator_closed_early_is_cancelled_and_cleans_up(recording):
    cleaned = []

    @tracefence.trace
    async def numbers():
        try:
            yield 1
            yield 2
        finally:
            cleaned.append(True)

    async def take_one():
        generator = numbers()
        await anext(generator)
        await generator.aclose()

    asyncio.run(take_one())

    assert (shape(), latest().step(1).output, cleaned) == ([(0, "numbers", "cancelled")], [1], [True])


def test_model_and_retriever_spans_take_plain_values(recording):
    with tracefence.span("agent"):
        with tracefence.span("kb", "retriever", input="q") as step:
            step.output = ["bare text", {"id": 7, "text": "t", "source": "a.md", "score": 1}]
        with tracefence.span("chat", "llm", model="m", input=[{"role": "user", "content": "q"}]) as step:
            step.output = "a"

    _, retrieval, model = latest().spans
    assert [(chunk.text, chunk.source, chunk.score) for chunk in retrieval.chunks] == [
        ("bare text", None, None),
        ("t", "a.md", 1.0),
    ]
    assert (model.field("prompt"), model.output, model.token_usage) == (
        "user: q",
        {"role": "assistant", "content": "a"},
        None,
    )


HEX = "0af7651916cd43dd8448eb211c80319c"


@pytest.mark.parametrize("given", [HEX, HEX.upper(), uuid.UUID(HEX), f"00-{HEX}-b7ad6b7169203331-01"])
def test_an_upstream_trace_id_is_taken_in_any_form(recording, given):
    with tracefence.context(trace_id=given):
        assert tracefence.current_trace_id() == HEX
        for name in ("first", "second"):
            with tracefence.span(name):
                pass

    assert (latest().trace_id, [root.name for root in latest().roots]) == (HEX, ["first", "second"])


def test_any_other_request_id_is_hashed_and_kept(recording):
    with tracefence.context(trace_id="req-42"), tracefence.span("s"):
        pass

    assert (len(latest().trace_id), latest().step(1).metadata) == (32, {"upstream_id": "req-42"})


def test_a_context_inside_a_run_labels_what_is_inside_it(recording):
    with tracefence.context(session_id="s", user_id="a"), tracefence.span("root"):
        with tracefence.context(user_id="b"), tracefence.span("t", "tool"):
            pass
        with tracefence.span("t", "tool"):
            pass

    assert [record["metadata"]["user_id"] for record in latest().calls] == ["b", "a"]
    assert len(list(tracefence.open_log().traces(user="b", session="s"))) == 1


def test_a_note_outside_any_run_is_kept(recording):
    tracefence.note("deployed")

    assert [(note["text"], note["trace_id"]) for note in events("note")] == [("deployed", None)]


def test_a_mistyped_kind_is_refused():
    with pytest.raises(
        ValueError, match="kind must be one of 'chain', 'llm', 'tool', 'retriever', not 'tol'"
    ):
        tracefence.trace(kind="tol")


def test_the_recorders_own_fault_is_counted_and_never_raised(recording, monkeypatch, caplog):
    with monkeypatch.context() as patch:
        patch.setattr(Draft, "label", lambda *arguments: 1 / 0)
        for _ in range(3):
            with tracefence.span("lost"):
                pass
    with tracefence.span("kept"):
        pass

    assert len(caplog.records) == 1
    assert [(gap["lost"], gap["reason"][:33]) for gap in events("gap")] == [
        (3, "internal fault (ZeroDivisionError")
    ]


def test_a_generators_blocks_do_not_outlive_it_in_its_consumer(recording):
    async def reply():
        with tracefence.context(user_id="alice"), tracefence.span("alice's"):
            yield

    async def serve():
        async for _ in reply():
            break  # the event loop closes it, in another context
        await asyncio.sleep(0.01)
        with tracefence.span("bob's"):
            pass

    asyncio.run(serve())

    assert [(trace.name, trace.user_id) for trace in tracefence.open_log().traces()] == [
        ("bob's", None),
        ("alice's", "alice"),
    ]


def test_a_task_that_outlives_its_block_keeps_its_labels(recording):
    @tracefence.trace
    async def later():
        pass

    async def serve():
        with tracefence.context(user_id="alice"):
            task = asyncio.create_task(later())
        await task

    asyncio.run(serve())

    assert latest().user_id == "alice"


def test_a_traced_generator_keeps_its_labels_to_itself_in_any_context(recording):
    @tracefence.trace
    def stream():
        with tracefence.context(user_id="alice"):
            yield
            with tracefence.span("hers", "tool"):
                yield

    generator = stream()
    next(generator)
    with tracefence.span("his", "tool"):
        pass
    contextvars.Context().run(list, generator)

    assert {call["tool_name"]: call["metadata"] for call in tracefence.open_log().calls()} == {
        "hers": {"user_id": "alice"},
        "his": {},
    }


def test_a_mistyped_status_or_phase_is_refused_and_the_step_still_ends(recording):
    with pytest.raises(ValueError, match="status must be one of"), tracefence.span("t", "tool") as step:
        step.fail("no", status="error")
    with (
        pytest.raises(ValueError, match="phase must be one of"),
        tracefence.span("t", "tool") as step,
        step.phase("download"),
    ):
        pass

    assert [trace.status for trace in tracefence.open_log().traces()] == ["failure", "failure"]


def test_a_clients_whole_response_and_scored_documents_are_understood(recording):
    with ModelServer(in_turn(says("Hi.", finish_reason="length"))) as server, tracefence.span("run"):
        client = openai.OpenAI(base_url=server.url, api_key="none")
        with tracefence.span("chat", "llm") as step:
            step.output = client.chat.completions.create(
                model="m", messages=[{"role": "user", "content": "q"}]
            )
        with tracefence.span("kb", "retriever") as step:
            step.output = [(Document("text", id="d1", metadata={"source": "a.md"}), 0.5)]

    _, model, retrieval = latest().spans
    assert (model.field("output"), model.field("finish_reason"), model.token_usage.total > 0) == (
        "Hi.",
        "length",
        True,
    )
    assert retrieval.chunks == [Chunk("d1", "a.md", 1, 0.5, "text")]


def test_a_handler_for_each_request_leaves_few_files_open():
    before = len(os.listdir("/dev/fd"))
    for number in range(60):
        RunnableLambda(str).invoke(1, {"callbacks": [AgentLogHandler(f"log{number}")]})
    gc.collect()

    assert len(os.listdir("/dev/fd")) - before <= 16
    assert events(folder="log0")[-1]["event"] == "segment_end"


def test_a_step_lies_inside_its_parent_however_slow_the_parents_start_is_to_write():
    def slow_disk(line):
        time.sleep(0.05 if line.get("name") == "outer" and line["event"] == "chain_start" else 0)

    with tracefence.record(sink=slow_disk), tracefence.span("outer"), tracefence.span("inner"):
        pass

    outer, inner = latest().spans
    assert outer.start_time <= inner.start_time < outer.start_time + timedelta(milliseconds=outer.duration_ms)


QUESTION = [{"role": "user", "content": "q"}]


def test_a_status_that_the_log_does_not_have_is_not_written(recording):
    with tracefence.span("step") as step:
        step.status = "ok"

    assert latest().status == "success"


def test_a_coroutine_behind_a_plain_wrapper_is_recorded_to_its_end(recording):
    @tracefence.trace
    async def fail():
        raise KeyError

    async def ask(url):
        async with openai.AsyncOpenAI(base_url=url, api_key="none") as client:
            await tracefence.trace(kind="llm")(client.chat.completions.create)(model="m", messages=QUESTION)

    with ModelServer(in_turn(says("Hi."))) as server:
        asyncio.run(ask(server.url))
    assert (latest().answer, latest().token_usage.total > 0) == ("Hi.", True)

    with pytest.raises(KeyError):
        asyncio.run(tracefence.trace("outer")(lambda: fail())())
    assert shape() == [(0, "outer", "failure"), (1, "fail", "failure")]


@pytest.mark.parametrize("kind", ["chain", "llm", "retriever"])
def test_sensitive_arguments_are_masked_in_every_kind_of_step(recording, kind):
    @tracefence.sensitive("address")
    @tracefence.trace("lookup", kind=kind)
    def find(address):
        return f"寄到{address}"

    find("杭州市西湖区五号")

    assert "西湖" not in str(events())


def test_a_prompt_or_a_query_is_found_by_its_name(recording):
    with tracefence.span("run"):
        tracefence.trace(kind="llm")(lambda model, messages: "a")("gpt-4o", QUESTION)
        tracefence.trace(kind="retriever")(lambda index, query: [])("faq", "退款")

    assert (latest().step(2).messages, latest().step(3).input) == (QUESTION, "退款")


@pytest.mark.parametrize(
    ("given", "written"),
    [
        ({"input_tokens": 100, "input_tokens_details": {"cached_tokens": 60}}, 0),
        ({"input_tokens": 10, "cache_read_input_tokens": 60, "cache_creation_input_tokens": 30}, 30),
        ({"prompt_tokens": 100, "prompt_cache_hit_tokens": 60}, 0),
    ],
)
def test_cached_tokens_are_read_in_each_providers_terms(recording, given, written):
    with tracefence.span("chat", "llm") as step:
        step.token_usage = given

    assert latest().token_usage == TokenUsage(100, 0, 60, written)


def test_a_reply_of_the_responses_api_is_understood(recording):
    output = [
        {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Hi."}]},
        {"type": "function_call", "call_id": "c", "name": "dial", "arguments": "{}"},
    ]
    with tracefence.span("chat", "llm") as step:
        step.output = openai.types.responses.Response.construct(object="response", output=output)

    assert (latest().answer, latest().step(1).field("tool_calls")[0]["name"]) == ("Hi.", "dial")


@pytest.mark.parametrize("thing", [type("Agent", (), {}), property(lambda self: 1)])
def test_a_class_or_a_property_is_refused_rather_than_broken(thing):
    with pytest.raises(TypeError, match="takes a function"):
        tracefence.trace(thing)


def test_a_span_around_a_recorded_model_call_does_not_double_its_tokens(recording):
    reply = says("Hi.", usage={"prompt_tokens": 1000, "completion_tokens": 10, "total_tokens": 1010})
    with ModelServer(in_turn(reply)) as server, tracefence.span("chat", "llm", model="gpt-4o") as step:
        step.token_usage = server.client().invoke("q").usage_metadata

    (row,) = tracefence.open_log().stats("model")
    assert (latest().token_usage.input, row["input_tokens"], row["cost_usd"]) == (1000, 1000, 0.0026)


def test_a_coroutine_behind_a_plain_wrapper_can_be_closed_before_it_begins(recording, recwarn):
    coroutine = tracefence.trace("nap")(lambda: asyncio.sleep(0))()
    coroutine.close()
    name = coroutine.__name__
    del coroutine

    assert (name, latest().status, recwarn.list) == ("sleep", "cancelled", [])


def test_the_error_in_a_response_is_kept(recording):
    with tracefence.span("chat", "llm") as step:
        step.output = {"object": "response", "output": [], "usage": None, "error": {"code": "server_error"}}

    assert latest().step(1).value("response_metadata") == {"error": {"code": "server_error"}}


@pytest.mark.parametrize(("builtin", "result"), [(max, 5), (math.log, math.log(2, 5)), (pow, 32)])
def test_a_builtin_can_be_traced(recording, builtin, result):
    assert tracefence.trace(builtin, kind="tool")(2, 5) == result
    assert (latest().name, latest().roots[0].output) == (builtin.__name__, result)


def test_a_cached_function_keeps_its_methods(recording):
    traced = tracefence.trace(functools.lru_cache(lambda n: n))

    assert (traced(1), traced(1), traced.cache_info().hits) == (1, 1, 1)
    traced.cache_clear()
    assert traced.cache_info().currsize == 0
