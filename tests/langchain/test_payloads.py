"""Whatever an agent passes, the line is whole and the agent is undisturbed."""

import base64
import datetime
import hashlib
import json
import subprocess
import threading

import pytest
from langchain.agents import create_agent
from langchain_core.caches import InMemoryCache
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from langchain_core.runnables import RunnableLambda
from langchain_core.tools import StructuredTool, ToolException, tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Command

import tracefence
from tests.model_server import ModelServer, calls, in_turn, says
from tests.support import Scripted, ai, ask, call, events, latest, raw_log, segment_paths
from tracefence.events.lines import TokenUsage

pytestmark = pytest.mark.usefixtures("recording")


@tool
def echo(text: str, loud: bool = False) -> str:
    """Says it back."""
    return text


def run_with(tools, *replies):
    return create_agent(Scripted(replies=[*replies, ai("done")]), tools).invoke(ask())


def through_a_chain(value):
    RunnableLambda(lambda given: given).invoke(value)
    return latest().roots[0].output


def test_a_run_with_no_serialized_form_is_named():
    RunnableLambda(lambda x: x, name="tidy").invoke(1)

    assert latest().name == "tidy"


def test_a_nodes_command_keeps_update_and_goto_apart():
    graph = StateGraph(MessagesState).add_node("last", lambda state: {})
    graph.add_node("first", lambda state: Command(update={"messages": [AIMessage("hi")]}, goto="last"))
    graph.add_edge(START, "first").compile().invoke(ask())

    assert latest().step(2).output == {
        "update": {"messages": [{"role": "assistant", "content": "hi"}]},
        "goto": "last",
    }


def test_a_tools_command_keeps_its_message_as_the_result():
    @tool
    def hand_over():
        """Moves on."""
        return Command(update={"messages": [ToolMessage("moved", tool_call_id="call_1")]}, goto="model")

    run_with([hand_over], ai("", call("hand_over")))

    (span,) = latest().of_kind("tool")
    assert (span.output, span.field("tool_call_id"), span.value("command")["goto"]) == (
        "moved",
        "call_1",
        "model",
    )


def test_an_artifact_is_kept_apart_from_the_content():
    @tool(response_format="content_and_artifact")
    def table():
        """Makes a table."""
        return "2 rows", {"rows": [1, 2]}

    run_with([table], ai("", call("table")))

    (span,) = latest().of_kind("tool")
    assert (span.status, span.output, span.value("artifact")) == ("success", "2 rows", {"rows": [1, 2]})


def test_arguments_are_an_object_not_a_repr():
    arguments = {"text": 'it\'s "so"\nsaid', "loud": True}
    run_with([echo], ai("", call("echo", **arguments)))

    assert events("tool_end")[0]["tool_input"] == arguments


def test_a_handled_tool_exception_is_a_failure():
    def refuse():
        raise ToolException("no such order")

    run_with(
        [StructuredTool.from_function(refuse, description="d", handle_tool_error=True)],
        ai("", call("refuse")),
    )

    (record,) = latest().calls
    assert (record["status"], record["error_detail"], record["failed_phase"]) == (
        "failure",
        "no such order",
        "execution",
    )


def test_parallel_calls_that_end_in_reverse_order_stay_apart():
    second_ended = threading.Event()

    @tool
    def wait(n: int) -> str:
        """The first waits for the second."""
        if n == 1:
            assert second_ended.wait(30)
        return f"result {n}"

    with tracefence.record(sink=lambda line: line["event"] == "tool_end" and second_ended.set()):
        run_with([wait], ai("", call("wait", "a", n=1), call("wait", "b", n=2)))

    got = [(end["tool_call_id"], end["tool_input"], end["tool_output"]) for end in events("tool_end")]
    assert got == [("b", {"n": 2}, "result 2"), ("a", {"n": 1}, "result 1")]


def test_broken_json_arguments_are_recorded_raw():
    with ModelServer(in_turn(calls("echo", '{"text": oops', "Here goes."), says("Sorry."))) as server:
        create_agent(server.client(), [echo]).invoke(ask())

    (record,) = latest().calls
    assert (record["tool_name"], record["input_params"]) == ("echo", {"input": '{"text": oops'})
    assert (record["status"], record["failed_phase"], record["thought"]) == (
        "failure",
        "parameters",
        "Here goes.",
    )
    assert "JSON" in record["error_detail"]


def test_usage_on_a_streams_last_chunk_counts_as_unstreamed_usage_does():
    usage = {"prompt_tokens": 1000, "completion_tokens": 7, "total_tokens": 1007}
    with ModelServer(
        in_turn(says("A long reply.", usage=usage | {"prompt_tokens_details": {"cached_tokens": 900}}))
    ) as server:
        server.client().invoke("hi")
        list(server.client(stream_usage=True).stream("hi"))
        list(server.client(stream_usage=False).stream("hi"))

    whole, streamed, silent = events("llm_end")
    assert whole["token_usage"] == streamed["token_usage"] == {"input": 1000, "output": 7, "cached": 900}
    assert silent["token_usage"] is None
    assert whole["output"] == streamed["output"] == "A long reply."
    assert 0 < streamed["first_token_ms"] <= streamed["duration_ms"]


@pytest.mark.parametrize("tokens", [(10, 5), None])
def test_a_reply_from_the_cache_spends_nothing(tokens):
    model = Scripted(replies=[ai("hi", tokens=tokens)], cache=InMemoryCache())
    model.invoke("q")
    model.invoke("q")

    assert [end.get("cached", False) for end in events("llm_end")] == [False, True]
    assert latest().token_usage == TokenUsage(0, 0)


@pytest.mark.parametrize(
    "fields",
    [
        {
            "content": [
                {"type": "thinking", "thinking": "Hmm.", "signature": "s"},
                {"type": "text", "text": "Yes."},
            ]
        },
        {"content": [{"type": "reasoning", "reasoning": "Hmm."}, {"type": "text", "text": "Yes."}]},
        {"content": [{"type": "reasoning", "summary": [{"type": "summary_text", "text": "Hmm."}]}, "Yes."]},
        {"content": "Yes.", "additional_kwargs": {"reasoning_content": "Hmm."}},
        {"content": "<think>\nHmm.\n</think>\n\nYes."},
    ],
)
def test_reasoning_is_the_thought_and_not_the_answer(fields):
    run_with([echo], AIMessage(**fields, tool_calls=[call("echo", text="x")]))

    assert (events("llm_end")[0]["thought"], events("llm_end")[0]["output"]) == ("Hmm.", "Yes.")
    assert latest().calls[0]["thought"] == "Hmm."


def test_objects_that_are_not_data_become_placeholders():
    class Hostile:
        def __repr__(self):
            raise AssertionError("a user's repr was run")

    itself = {"kept": 1}
    itself["me"] = itself["again"] = itself
    state = {"lock": threading.Lock(), "tools": [echo], "itself": itself, "hostile": Hostile(), "n": 5}

    assert through_a_chain(state) == {
        "lock": "<lock>",
        "tools": ["<StructuredTool echo>"],
        "itself": {"kept": 1, "me": "<cycle>", "again": "<cycle>"},
        "hostile": "<Hostile>",
        "n": 5,
    }


def test_values_that_json_lacks_leave_their_neighbours_intact():
    state = {
        "floats": [float("nan"), float("inf"), -float("inf"), 1.5],
        "bytes": ["文本".encode(), b"\xff\x00"],
        "ints": [2**70, 10**5000],
        "keys": {1: "a", (1, 2): "b", None: "c", "$content": "d"},
        "date": datetime.date(2027, 1, 2),
        "broken": "a\ud800b\u2028c\x85d\x00",
    }
    binary = f"<binary, 2 bytes, sha256 {hashlib.sha256(bytes([255, 0])).hexdigest()}>"

    assert through_a_chain(state) == {
        "floats": ["nan", "inf", "-inf", 1.5],
        "bytes": ["文本", binary],
        "ints": [str(2**70), "<int of 16610 bits>"],
        "keys": {"1": "a", "[1,2]": "b", "null": "c", "$content": "d"},
        "date": "2027-01-02",
        "broken": "a\ufffdb\u2028c\x85d\x00",
    }
    assert [line["event"] for line in events()][-1] == "chain_end"


@pytest.mark.parametrize("form", ["url", "block"])
def test_an_inline_image_is_stood_in_for(form):
    image = bytes(range(256)) * 40_000
    data = base64.b64encode(image).decode()
    block = {
        "url": {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{data}"}},
        "block": {"type": "image", "base64": data, "mime_type": "image/png"},
    }[form]
    agent = create_agent(Scripted(replies=["seen"] * 5), checkpointer=InMemorySaver())
    for content in ([{"type": "text", "text": "What is this?"}, block], "2", "3", "4", "5"):
        agent.invoke({"messages": [HumanMessage(content)]}, {"configurable": {"thread_id": "t"}})

    first = json.dumps(latest().of_kind("llm")[0].messages[0])
    assert f"<image/png, {len(image)} bytes, sha256 {hashlib.sha256(image).hexdigest()}>" in first
    assert "What is this?" in first
    assert len(raw_log()) < 50_000


def test_plain_grep_finds_chinese():
    run_with([echo], ai("先读文件", call("echo", text="报告/第一章.md")))

    (segment,) = segment_paths()
    assert subprocess.run(["grep", "-c", "报告/第一章.md", segment], capture_output=True).returncode == 0


def test_a_generator_and_a_secret_pass_through_untouched():
    secret = "sk-" + "a1B2" * 12
    result = RunnableLambda(lambda state: state).invoke({"numbers": (n for n in range(3)), "key": secret})

    assert (list(result["numbers"]), result["key"]) == ([0, 1, 2], secret)
    assert secret.encode() not in raw_log()


def test_a_message_that_is_changed_in_place_is_recorded_as_it_then_is():
    model = Scripted(replies=["ok"])
    messages = [HumanMessage("a"), HumanMessage([{"type": "text", "text": "b"}]), HumanMessage("c")]
    with tracefence.span("run"):
        model.invoke(messages)
        messages[1].content[0]["text"] = "changed"
        model.invoke(messages)

    assert [span.messages[1]["content"][0]["text"] for span in latest().of_kind("llm")] == ["b", "changed"]


@pytest.mark.parametrize("checkpointed", [True, False])
def test_a_conversation_costs_bytes_in_proportion_to_its_length(checkpointed):
    agent = create_agent(
        Scripted(replies=["Fine."] * 60), checkpointer=InMemorySaver() if checkpointed else None
    )
    history, sizes = [], []
    for turn in range(60):
        history = [
            *([] if checkpointed else history),
            {"role": "user", "content": f"{turn:03} " + "word " * 90},
        ]
        agent.invoke({"messages": history}, {"configurable": {"thread_id": "t"}})
        history.append({"role": "assistant", "content": "Fine."})
        sizes.append(len(raw_log()))

    assert sizes[59] - sizes[49] < 1.05 * (sizes[19] - sizes[9])
    assert len(latest().of_kind("llm")[0].messages) == 119
