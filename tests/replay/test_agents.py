"""Each kind of agent gives the same result again, and nothing really runs."""

import asyncio
import multiprocessing
import os
import shutil
import threading
import time
from itertools import product
from typing import Annotated

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware, wrap_tool_call
from langchain_classic.retrievers import EnsembleRetriever
from langchain_core.caches import InMemoryCache
from langchain_core.documents import Document
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import ToolMessage
from langchain_core.runnables import RunnableLambda, RunnableParallel
from langchain_core.tools import BaseTool, InjectedToolCallId, tool
from langchain_ollama import ChatOllama
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import InjectedState
from langgraph.types import Command, interrupt
from pydantic import BaseModel

import tracefence
from tests.model_server import ModelServer, calls, in_turn, says
from tests.replay import agents
from tests.replay.agents import Model, Policies, agent, answer, assert_replays, drained, ran, recorded, saved
from tests.support import ai, ask, call, cli, latest
from tracefence.demo.agent import run_demo
from tracefence.langchain import AgentLogHandler, GuardMiddleware, file_tools
from tracefence.replaying import ReplayError, ReplayMismatch

WAYS = {
    "invoke": lambda built: built.invoke(ask()),
    "ainvoke": lambda built: asyncio.run(built.ainvoke(ask())),
    "stream": lambda built: list(built.stream(ask())),
    "astream_events": lambda built: drained(built.astream_events(ask(), version="v2")),
}


@pytest.mark.parametrize(
    ("build", "way"),
    list(product([agent, agents.graph, agents.executor, agents.react], WAYS)),
)
def test_an_agent_replays_however_it_is_called(build, way):
    def run():
        WAYS[way](build())

    trace, _ = assert_replays(run)

    assert trace.answer == "It is sunny in both."
    assert trace.token_usage is None


def test_a_run_that_was_not_streamed_replays_as_a_stream_of_tokens():
    trace, _ = recorded(lambda: answer(agent()))

    with tracefence.replay(trace):
        tokens = [
            m.text
            for m, where in agent().stream(ask(), stream_mode="messages")
            if where["langgraph_step"] == 3
        ]

    assert "".join(tokens) == "It is sunny in both."
    assert len(tokens) > 4


@pytest.mark.filterwarnings("ignore:.*v3")
def test_the_event_protocol_replays():
    assert_replays(lambda: agent().stream_events(ask(), version="v3").output["messages"][-1].text)


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("client", ["openai", "ollama"])
def test_a_real_client_needs_neither_its_server_nor_a_key(client, stream, monkeypatch):
    def run():
        model = (
            ChatOpenAI(base_url=f"{server.url}/v1")
            if client == "openai"
            else ChatOllama(model="q", base_url=server.url)
        )
        built = create_agent(model, [agents.weather])
        return [m.text for m, _ in built.stream(ask(), stream_mode="messages")] if stream else answer(built)

    monkeypatch.setenv("OPENAI_API_KEY", "none")
    with ModelServer(in_turn(calls("weather", {"city": "北京"}), says("晴。"))) as server:
        trace, result = recorded(run)
    monkeypatch.delenv("OPENAI_API_KEY")

    with tracefence.replay(saved(trace)):
        assert "".join(run()) == "".join(result)
    assert ran == []
    assert "OPENAI_API_KEY" not in os.environ


def test_structured_output_comes_back_as_its_class():
    class Forecast(BaseModel):
        sky: str

    with ModelServer(in_turn(says('{"sky": "clear"}'))) as server:
        model = server.client().with_structured_output(Forecast)
        trace, _ = recorded(lambda: model.invoke("Oslo?"))

    with tracefence.replay(saved(trace)):
        assert model.invoke("Oslo?") == Forecast(sky="clear")


def test_parallel_branches_and_methods_bound_before_the_replay_are_answered():
    chain = RunnableParallel(
        found=RunnableLambda(Policies().invoke),
        said=RunnableLambda(Model(replies=["Yes."]).invoke) | (lambda m: m.text),
    )

    trace, result = recorded(lambda: chain.invoke("refund?"))

    with tracefence.replay(saved(trace)):
        assert (chain.invoke("refund?"), ran) == (result, [])
    assert result["found"] == [Document("45 days", id="p1", metadata={"source": "faults.md"})]


def test_what_a_tool_did_inside_is_in_the_new_trace_too():
    trace, _ = assert_replays(
        lambda: answer(agent([ai("", call("policy", query="tea")), "None."], [agents.policy]))
    )

    assert [finding.rule for finding in tracefence.open_log().check(trace)] == ["empty-retrieval"]


@pytest.mark.parametrize("way", ["invoke", "ainvoke"])
def test_a_retriever_that_combines_others_in_its_own_invoke_replays(way):
    ensemble = EnsembleRetriever(retrievers=[Policies(), Policies()])

    _, found = assert_replays(
        lambda: ensemble.invoke("refund") if way == "invoke" else asyncio.run(ensemble.ainvoke("refund"))
    )

    assert [document.page_content for document in found] == ["45 days"]


def test_equal_calls_get_their_answers_in_order_even_with_one_call_id():
    @tool
    def poll() -> str:
        """The state of the job."""
        ran.append("poll")
        return f"{ran.count('poll')}0%"

    trace, _ = assert_replays(lambda: answer(agent([ai("", call("poll"))] * 3 + ["Done."], [poll])))

    assert [record["output_result"] for record in trace.calls] == ["10%", "20%", "30%"]


def test_each_prompt_of_a_batch_gets_its_own_answer():
    chat, text = (
        Model(replies=[lambda messages: messages[0].text.upper()]),
        agents.TextModel(responses=["1", "2", "3"]),
    )

    def run():
        with tracefence.span("batches"):
            return [reply.text for reply in chat.batch(list("abcdef"))], text.batch(["a", "b", "a"])

    with tracefence.replay(saved(recorded(run)[0])):
        assert (run(), ran) == ((list("ABCDEF"), ["1", "2", "3"]), [])


def test_equal_parallel_calls_each_get_their_own_answer():
    @tool
    def roll(call_id: Annotated[str, InjectedToolCallId]) -> str:
        """Rolls a die."""
        return f"rolled for {call_id}"

    @wrap_tool_call
    def last_first(request, handler):
        time.sleep(0.05 * (is_replay and request.tool_call["id"] == "a"))
        return handler(request)

    built = agent([ai("", call("roll", "a"), call("roll", "b")), "Done."], [roll], middleware=[last_first])
    is_replay = False
    trace, _ = recorded(lambda: answer(built))
    is_replay = True

    with tracefence.replay(trace):
        assert [m.text for m in built.invoke(ask())["messages"][2:4]] == ["rolled for a", "rolled for b"]


def test_an_artifact_and_a_result_that_is_none_come_back():
    @tool(response_format="content_and_artifact")
    def find():
        """Finds."""
        return "one hit", [Document("45 days", id="p1")]

    @tool
    def notify():
        """Returns nothing."""

    def run():
        with tracefence.span("both"):
            return find.invoke(call("find") | {"type": "tool_call"}).artifact, notify.invoke({})

    assert assert_replays(run)[1] == ([Document("45 days", id="p1")], None)


def test_a_handoff_does_not_double_the_history():
    @tool
    def hand_over(state: Annotated[dict, InjectedState], call_id: Annotated[str, InjectedToolCallId]):
        """Passes the conversation on."""
        ran.append("hand_over")
        messages = [*state["messages"], ToolMessage("Over to you.", tool_call_id=call_id)]
        return Command(goto="second", graph=Command.PARENT, update={"messages": messages})

    team = StateGraph(MessagesState).add_edge(START, "first")
    team.add_node("first", agent([ai("", call("hand_over", "x7"))], [hand_over])).add_node(
        "second", agent(["", "Hi."])
    )

    _, texts = assert_replays(lambda: [message.text for message in team.compile().invoke(ask())["messages"]])

    assert texts == ["What is the weather?", "", "Over to you.", "Hi."]


def test_a_tool_that_asks_a_person_is_held_to_their_answer():
    @tool
    def refund() -> str:
        """Refunds."""
        ran.append("refund")
        return "refunded" if interrupt("Refund?") == "yes" else "kept"

    def run(reply="yes"):
        built = agent([ai("", call("refund")), "Done."], [refund], checkpointer=InMemorySaver())
        config = {"configurable": {"thread_id": "t"}}
        asked = built.invoke(ask(), config)["__interrupt__"][0].value
        return asked, built.invoke(Command(resume=reply), config)["messages"][-2].text

    recorded(run)
    with tracefence.replay(session="t"):
        assert run() == ("Refund?", "refunded")
    with pytest.raises(ReplayMismatch, match="the resume value differs"), tracefence.replay(session="t"):
        run("no")
    assert ran == []


def test_an_approved_call_replays_across_the_interrupt():
    def run():
        built = agent(middleware=[HumanInTheLoopMiddleware({"weather": True})], checkpointer=InMemorySaver())
        config = {"configurable": {"thread_id": "t"}}
        built.invoke(ask(), config)
        decisions = [{"type": "approve"}, {"type": "reject", "message": "No."}]
        return [m.text for m in built.invoke(Command(resume={"decisions": decisions}), config)["messages"]]

    _, result = recorded(run)

    with tracefence.replay(session="t"):
        assert run() == result
    assert ran == []


def test_a_session_replays_again_and_again_and_stays_as_it_was():
    def run():
        built = agent(["One.", "Two."], checkpointer=InMemorySaver())
        return [answer(built, text, configurable={"thread_id": "chat"}) for text in ("a", "b")]

    recorded(run)
    sources = [trace.trace_id for trace in tracefence.open_log().traces(oldest_first=True)]

    for _ in range(2):
        with tracefence.replay(session="chat") as replay:
            assert run() == ["One.", "Two."]
        assert [trace.roots[0].metadata["replay_of"] for trace in replay.traces] == sources
    assert len(list(tracefence.open_log().traces(session="chat"))) == 2
    with pytest.raises(ReplayMismatch, match="replay its whole session"), tracefence.replay(sources[1]):
        answer(agent(), "b")


def test_the_turns_of_a_conversation_share_its_history_and_outlast_their_log():
    def run():
        built = agent(["One.", "Two.", "Three."], checkpointer=InMemorySaver())
        return [answer(built, text * 500, configurable={"thread_id": "chat"}) for text in "abc"]

    recorded(run)
    with tracefence.replay(session="chat") as replay:
        run()
    traces = replay.traces
    shutil.rmtree(".tracefence")

    first, _, last = (trace.of_kind("llm")[0].input for trace in traces)
    assert [message["content"][0] for message in last] == list("BaObTc")
    assert first[1] is last[1]


def test_several_runs_under_one_upstream_id_do_not_add_to_their_source():
    def run():
        with tracefence.context(trace_id="request-7", session_id="s"):
            return answer(agent()), answer(agent(["Fine."]), "And you?")

    source, result = recorded(run)

    with tracefence.replay(source.trace_id) as replay:
        assert run() == result
    assert len(replay.trace.roots) == 2
    assert len(tracefence.open_log().trace(source.trace_id).roots) == 2
    assert len(list(tracefence.open_log().traces(session="s"))) == 1


def test_a_users_own_spans_and_labels_need_not_match():
    trace, result = recorded(lambda: answer(agent(), tags=["prod"]))

    with tracefence.replay(trace), tracefence.context(user_id="u"), tracefence.span("wrapper"):
        assert answer(agent(), tags=["test"]) == result


def test_a_tool_that_only_a_span_marks_is_not_run_unasked():
    @tracefence.trace(kind="tool")
    def send_mail():
        ran.append("send_mail")

    run = tracefence.trace(lambda: (answer(agent()), send_mail()))
    trace, _ = recorded(run)

    with pytest.raises(ReplayError, match="make 'send_mail' live"):
        tracefence.replay(trace)
    with tracefence.replay(trace, live="send_mail"):
        run()
    assert ran == ["send_mail"]


def test_plain_threads_are_replayed_too():
    trace, _ = recorded(lambda: answer(agent()))

    with tracefence.replay(trace) as replay:
        thread = threading.Thread(target=answer, args=(agent(),))
        thread.start()
        thread.join()

    assert (ran, replay.trace.roots[0].metadata["replay_of"]) == ([], trace.trace_id)


def test_a_spawned_worker_is_refused_as_its_calls_would_be_live():
    trace, _ = recorded(lambda: answer(agent()))

    with pytest.raises(ReplayError, match="new process"), tracefence.replay(trace):
        multiprocessing.get_context("spawn").Process(target=print).start()


def test_a_handler_of_the_agents_own_marks_its_spans_too():
    handler = AgentLogHandler("own", masking={"patterns": {"city": "Oslo"}})
    answer(agent(), "Oslo?", callbacks=[handler])
    trace = latest("own")

    with tracefence.replay(trace):
        answer(agent(), "Oslo?", callbacks=[handler])

    assert [span.replayed for span in latest("own").of_kind("tool")] == [True, True]


def test_the_models_cache_is_neither_read_nor_written():
    model = Model(replies=["Call 13812345678."], cache=InMemoryCache())
    trace, _ = recorded(lambda: model.invoke("Who?"))
    model.cache.clear()

    with tracefence.replay(trace):
        model.invoke("Who?")

    assert model.invoke("Who?").text == "Call 13812345678."


def test_langchain_is_as_it_was_afterwards_also_for_a_tool_fenced_meanwhile(tmp_path):
    before = dict(vars(BaseTool)), dict(vars(BaseChatModel))
    trace, _ = recorded(lambda: agents.weather.invoke("Oslo"))

    with tracefence.replay(trace):
        [fenced] = GuardMiddleware(tracefence.WorkspaceGuard(tmp_path)).wrap_tools([agents.weather])
        agents.weather.invoke("Oslo")
        with pytest.raises(ReplayError, match="cannot nest"), tracefence.replay(trace):
            pass

    assert (vars(BaseTool).keys(), vars(BaseChatModel).keys()) == tuple(each.keys() for each in before)
    assert (fenced.invoke({"city": "Rome"}), ran) == ("Rome: sunny", ["Rome"])


@pytest.mark.parametrize("way", ["invoke", "ainvoke"])
@pytest.mark.parametrize("kind", ["middleware", "executor"])
def test_a_guarded_agent_replays_its_refusals_and_timeouts_and_touches_no_file(tmp_path, kind, way):
    @tool
    def slow() -> str:
        """Hangs."""
        time.sleep(0.6)

    (folder := tmp_path / "workspace").mkdir()
    guard = tracefence.WorkspaceGuard(folder)
    write = call("write_file", path="a.md", content="hi")
    steps = [
        write,
        call("read_file", path="../x"),
        call("read_file", path="b.md"),
        call("read_file"),
        call("slow"),
    ]
    replies = [*(ai("", step) for step in steps), "Done."]

    def run():
        middleware, tools = GuardMiddleware(guard, timeouts={"slow": 0.3}), [*file_tools(guard), slow]
        is_executor = kind == "executor"
        WAYS[way](
            agents.executor(replies, middleware.wrap_tools(tools))
            if is_executor
            else agent(replies, tools, middleware=[middleware])
        )
        written.append((folder / "a.md").exists())
        (folder / "a.md").unlink(missing_ok=True)

    written = []
    trace, _ = assert_replays(run)

    assert [record["status"] for record in trace.calls] == [
        "success",
        "denied",
        "failure",
        "failure",
        "timeout",
    ]
    assert written == [True, False, False]


def test_the_demo_replays_with_its_findings_and_adds_nothing_to_the_statistics():
    recorded(run_demo)
    log = tracefence.open_log()
    cli("export", "-o", "demo.jsonl")
    findings, statistics = [f.message for f in log.check()], (log.stats("tool"), log.stats("model"))

    with tracefence.replay("demo.jsonl") as replay:
        run_demo()

    assert [finding.message for finding in log.check(replay.trace)] == findings != []
    assert (log.stats("tool"), log.stats("model")) == statistics
