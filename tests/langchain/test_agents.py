"""Each kind of agent, through each way of calling it."""

import asyncio
import json

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import (
    HumanInTheLoopMiddleware,
    ModelFallbackMiddleware,
    ToolCallLimitMiddleware,
    ToolRetryMiddleware,
    before_model,
    wrap_tool_call,
)
from langchain.agents.structured_output import ToolStrategy
from langchain_classic.agents import AgentExecutor, create_react_agent, create_tool_calling_agent
from langchain_core.documents import Document
from langchain_core.language_models import FakeListLLM
from langchain_core.messages import ToolMessage
from langchain_core.output_parsers import StrOutputParser
from langchain_core.prompts import ChatPromptTemplate, PromptTemplate
from langchain_core.retrievers import BaseRetriever
from langchain_core.runnables import RunnableLambda, RunnablePassthrough
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition
from langgraph.types import Command, Send
from pydantic import BaseModel

import tracefence
from tests.support import Scripted, Streaming, ai, ask, call, cli, events, latest
from tracefence.events.lines import TokenUsage

pytestmark = pytest.mark.usefixtures("recording")

REPLIES = [ai("I need the weather.", call("weather", city="北京")), ai("It is sunny.")]


@tool
def weather(city: str) -> str:
    """The weather in a city."""
    return f"{city}: sunny"


weather.metadata = {"tool_version": "2.1"}


async def drain(stream):
    return [item async for item in stream]


WAYS = {
    "invoke": lambda agent, request: agent.invoke(request),
    "ainvoke": lambda agent, request: asyncio.run(agent.ainvoke(request)),
    "stream": lambda agent, request: list(agent.stream(request)),
    "astream": lambda agent, request: asyncio.run(drain(agent.astream(request))),
    "astream_events": lambda agent, request: asyncio.run(drain(agent.astream_events(request, version="v2"))),
    "batch": lambda agent, request: agent.batch([request]),
    "abatch": lambda agent, request: asyncio.run(agent.abatch([request])),
}


def built_in_agent(replies=REPLIES):
    return create_agent(Streaming(replies=replies), [weather], system_prompt="Be brief."), ask()


def hand_built_graph(replies=REPLIES):
    model = Streaming(replies=replies).bind_tools([weather])
    graph = StateGraph(MessagesState)
    graph.add_node("think", lambda state: {"messages": [model.invoke(state["messages"])]})
    graph.add_node("tools", ToolNode([weather]))
    graph.add_edge(START, "think").add_conditional_edges("think", tools_condition).add_edge("tools", "think")
    return graph.compile(), ask()


def graph_with_subgraph(replies=REPLIES):
    graph = StateGraph(MessagesState).add_node("forecaster", hand_built_graph(replies)[0])
    return graph.add_edge(START, "forecaster").compile(), ask()


def executor(replies=REPLIES):
    prompt = ChatPromptTemplate([("user", "{input}"), ("placeholder", "{agent_scratchpad}")])
    agent = create_tool_calling_agent(Streaming(replies=replies), [weather], prompt)
    return AgentExecutor(agent=agent, tools=[weather]), {"input": "What is the weather?"}


def react_executor(*responses):
    prompt = PromptTemplate.from_template(
        "{tools} {tool_names}\nQuestion: {input}\nThought:{agent_scratchpad}"
    )
    agent = create_react_agent(FakeListLLM(responses=list(responses)), [weather], prompt)
    return AgentExecutor(agent=agent, tools=[weather], handle_parsing_errors=True)


AGENTS = [built_in_agent, hand_built_graph, graph_with_subgraph, executor]


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("build", AGENTS)
def test_a_run_says_what_was_asked_thought_called_and_answered(build, way):
    WAYS[way](*build())

    (trace,) = tracefence.open_log().traces()
    assert (trace.status, trace.question, trace.answer) == ("success", "What is the weather?", "It is sunny.")
    assert trace.token_usage == TokenUsage(20, 10)
    assert {span.status for span in trace.spans} == {"success"}
    (record,) = trace.calls
    assert record["tool_name"] == "weather"
    assert (record["input_params"], record["output_result"]) == ({"city": "北京"}, "北京: sunny")
    assert (record["thought"], record["tool_version"]) == ("I need the weather.", "2.1")
    assert list(record["phases"]) == ["intent+parameters+selection", "execution"]
    first, second = trace.of_kind("llm")
    assert first.field("tools") == ["weather"]
    assert first.value("tools")[0]["function"]["description"] == "The weather in a city."
    assert second.messages[-1]["content"] == "北京: sunny"
    assert [event["tool"] for event in events("agent_action")] == ["weather"]
    assert [event["final_output"] for event in events("agent_finish")] == ["It is sunny."]


@pytest.mark.parametrize("build", AGENTS)
def test_an_invented_tool_gets_a_call_record(build):
    WAYS["invoke"](*build([ai("Trying.", call("forecast", days=3)), ai("Sorry.")]))

    (record,) = latest().calls
    assert (record["tool_name"], record["input_params"], record["thought"]) == (
        "forecast",
        {"days": 3},
        "Trying.",
    )
    assert (record["status"], record["failed_phase"]) == ("failure", "selection")
    assert record["start_time"]
    assert "execution" not in record["phases"]


def test_arguments_that_the_schema_rejects_fail_in_the_parameters_phase():
    WAYS["invoke"](*built_in_agent([ai("", call("weather", town="x")), ai("Sorry.")]))

    (record,) = latest().calls
    assert (record["status"], record["failed_phase"]) == ("failure", "parameters")


def test_a_text_based_agent_has_its_thoughts_and_its_bare_input():
    react_executor(
        " I should look.\nAction: weather\nAction Input: 上海",
        " Perhaps this.\nAction: forecast\nAction Input: 3 days",
        "no format at all",
        " Now I know.\nFinal Answer: Sunny.",
    ).invoke({"input": "Weather?"})

    good, invented, unparsed = latest().calls
    assert (good["input_params"], good["thought"]) == ({"input": "上海"}, "I should look.")
    assert (invented["tool_name"], invented["input_params"]) == ("forecast", {"input": "3 days"})
    assert (invented["failed_phase"], unparsed["failed_phase"]) == ("selection", "intent")
    (finish,) = events("agent_finish")
    assert (finish["final_output"], finish["thought"]) == ("Sunny.", "Now I know.")
    assert "Observation: 上海: sunny" in latest().of_kind("llm")[1].input


def test_a_node_that_runs_plain_functions_still_has_its_calls_recorded():
    model = Scripted(replies=REPLIES).bind_tools([weather])

    def act(state):
        return {"messages": [ToolMessage("dry", tool_call_id=state["messages"][-1].tool_calls[0]["id"])]}

    graph = StateGraph(MessagesState).add_node("act", act)
    graph.add_node("think", lambda state: {"messages": [model.invoke(state["messages"])]})
    graph.add_edge(START, "think").add_edge("think", "act").compile().invoke(ask())

    (record,) = latest().calls
    assert (record["tool_name"], record["status"], record["output_result"]) == ("weather", "success", "dry")
    assert "execution" not in record["phases"]


def test_a_structured_answer_is_no_tool_call():
    class Forecast(BaseModel):
        sky: str

    model = Scripted(replies=[ai("", call("Forecast", sky="clear"))])
    create_agent(model, [weather], response_format=ToolStrategy(Forecast)).invoke(ask())

    assert (latest().calls, json.loads(latest().answer)) == ([], {"sky": "clear"})


def test_a_reused_call_id_keeps_each_call_with_its_own_thought():
    replies = [
        ai("one", call("weather", city="a")),
        ai("two", call("nope", city="b")),
        ai("three", call("weather", city="c")),
    ]
    WAYS["invoke"](*built_in_agent([*replies, ai("done")]))

    got = [(record["thought"], record["input_params"]["city"], record["status"]) for record in latest().calls]
    assert got == [("one", "a", "success"), ("two", "b", "failure"), ("three", "c", "success")]


def test_a_call_approved_in_a_later_run_keeps_its_thought():
    approval = HumanInTheLoopMiddleware({"weather": True})
    agent = create_agent(
        Scripted(replies=REPLIES), [weather], middleware=[approval], checkpointer=InMemorySaver()
    )
    config = {"configurable": {"thread_id": "t"}}
    agent.invoke(ask(), config)
    assert (latest().status, latest().calls) == ("interrupted", [])

    agent.invoke(Command(resume={"decisions": [{"type": "approve"}]}), config)

    assert [record["thought"] for record in latest().calls] == ["I need the weather."]


def test_a_sub_agent_spends_its_tokens_inside_its_tool():
    inner, _ = built_in_agent()

    @tool
    def delegate(task: str) -> str:
        """Ask a colleague."""
        return inner.invoke(ask(task))["messages"][-1].content

    create_agent(Scripted(replies=[ai("", call("delegate", task="t")), ai("ok")]), [delegate]).invoke(ask())

    outer_call, inner_call = latest().calls
    assert (outer_call["token_usage"], inner_call["token_usage"]) == ({"input": 20, "output": 10}, None)
    assert latest().token_usage == TokenUsage(40, 20)


class Shelf(BaseRetriever):
    def _get_relevant_documents(self, query, *, run_manager):
        return [
            Document("退款期限为30天。" * 100, id="own-id", metadata={"source": "退款.md", "score": 0.9}),
            Document("Shipping is free.", metadata={"source": "shipping.md"}),
        ]


def rag_chain():
    prompt = ChatPromptTemplate([("user", "{context} {question}")])
    inputs = {"context": Shelf() | (lambda found: found[0].page_content), "question": RunnablePassthrough()}
    return inputs | prompt | Streaming(replies=[ai("30 days.")]) | StrOutputParser()


@pytest.mark.parametrize("way", WAYS)
def test_a_plain_chain_records_its_chunks(way):
    WAYS[way](rag_chain(), "How long?")

    trace = latest()
    assert (trace.question, trace.answer) == ("How long?", "30 days.")
    (retrieval,) = trace.of_kind("retriever")
    own, derived = retrieval.chunks
    assert (own.id, own.source, own.rank, own.score, own.text) == (
        "own-id",
        "退款.md",
        1,
        0.9,
        "退款期限为30天。" * 100,
    )
    assert (derived.source, derived.rank, derived.score) == ("shipping.md", 2, None)
    assert [span.kind for span in trace.steps] == ["chain", "retriever", "llm"]
    assert events("agent_finish") == []


def test_a_chunk_with_no_id_gets_the_same_one_every_time():
    Shelf().invoke("a")
    Shelf().invoke("b")

    first, second = (event["documents"][1]["id"] for event in events("retriever_end"))
    assert first == second != "own-id"


def test_a_users_labels_are_kept_and_the_frameworks_are_not():
    agent, request = built_in_agent()
    with tracefence.context(user_id="u7", tags=["beta"], region="cn"):
        agent.invoke(
            request, {"configurable": {"thread_id": "t1"}, "metadata": {"plan": "pro"}, "tags": ["web"]}
        )

    labels = {"session_id": "t1", "user_id": "u7", "tags": ["web", "beta"], "plan": "pro", "region": "cn"}
    assert latest().calls[0]["metadata"] == labels


def test_spans_nest_both_ways():
    @tool
    def outer() -> str:
        """Calls back into LangChain."""
        tracefence.note("in the tool")
        with tracefence.span("mine"):
            return RunnableLambda(lambda _: tracefence.current_trace_id(), name="theirs").invoke(0)

    with tracefence.span("request"):
        trace_id = outer.invoke({})

    trace = latest()
    assert trace.trace_id == trace_id
    assert [(depth, span.name) for depth, span in trace.tree()] == list(
        enumerate(["request", "outer", "mine", "theirs"])
    )
    assert [event.text for event in trace.step(2).events] == ["in the tool"]


def test_wrappers_are_folded_but_a_users_nodes_are_not():
    WAYS["invoke"](*hand_built_graph())

    assert [span.name for span in latest().steps] == [
        "LangGraph",
        "think",
        "Streaming",
        "weather",
        "think",
        "Streaming",
    ]
    assert "tools_condition" not in cli("show").stdout
    assert "tools_condition" in cli("show", "--all").stdout


def test_a_tool_that_returns_directly_gives_the_answer():
    direct = weather.model_copy(update={"return_direct": True})
    create_agent(Scripted(replies=REPLIES), [direct]).invoke(ask())

    assert latest().answer == events("agent_finish")[0]["final_output"] == "北京: sunny"


def test_a_turn_that_says_nothing_does_not_get_an_earlier_turns_answer():
    stop = before_model(can_jump_to=["end"])(lambda state, runtime: {"jump_to": "end"})
    create_agent(Scripted(replies=[]), middleware=[stop]).invoke(
        {"messages": [("user", "a"), ("ai", "old"), ("user", "b")]}
    )

    assert (latest().question, latest().answer) == ("b", None)


def test_a_state_with_no_answer_in_it_has_the_models_last_word():
    model = Scripted(replies=["No idea. " * 400])
    RunnableLambda(lambda state: state | {"report": model.invoke("q").content}).invoke({"notes": "45 days"})

    assert latest().answer == "No idea. " * 400


@pytest.mark.parametrize("exit_behavior", ["continue", "end"])
def test_a_call_that_a_middleware_blocks_is_denied(exit_behavior):
    limit = ToolCallLimitMiddleware(run_limit=1, exit_behavior=exit_behavior)
    replies = [ai("", call("weather", city="a")), ai("", call("weather", city="b")), ai("ok")]
    create_agent(Scripted(replies=replies), [weather], middleware=[limit]).invoke(ask())

    assert [(record["input_params"]["city"], record["status"]) for record in latest().calls] == [
        ("a", "success"),
        ("b", "denied"),
    ]


def test_a_call_whose_middleware_raises_has_its_record():
    agent = create_agent(
        Scripted(replies=REPLIES), [weather], middleware=[wrap_tool_call(lambda request, run: 1 / 0)]
    )
    with pytest.raises(ZeroDivisionError):
        agent.invoke(ask())

    assert [(record["tool_name"], record["error_detail"][:12]) for record in latest().calls] == [
        ("weather", "ZeroDivision")
    ]


def test_retries_and_fallbacks_that_work_are_only_remarks():
    attempts = iter([ConnectionError("reset"), ConnectionError("reset"), "ok"])

    @tool
    def flaky() -> str:
        """Works the third time."""
        if isinstance(outcome := next(attempts), Exception):
            raise outcome
        return outcome

    spare = Scripted(replies=[ai("Try it.", call("flaky")), ai("done")])
    middleware = [ToolRetryMiddleware(initial_delay=0), ModelFallbackMiddleware(spare)]
    create_agent(Scripted(replies=[OSError("503")] * 2), [flaky], middleware=middleware).invoke(ask())

    assert [record["thought"] for record in latest().calls] == ["Try it."] * 3
    assert {(f.rule, f.severity) for f in tracefence.open_log().check()} == {
        ("tool-error", "info"),
        ("run-error", "info"),
    }


def test_an_agent_that_gives_up_is_a_finding():
    agent = react_executor(" Again.\nAction: weather\nAction Input: 上海")
    agent.max_iterations = 1
    agent.invoke({"input": "Weather?"})

    assert [finding.message[:32] for finding in tracefence.open_log().check()] == [
        "The agent gave up: Agent stopped"
    ]


def test_parallel_workers_do_not_repeat_each_other():
    graph = StateGraph(MessagesState).add_node("worker", built_in_agent()[0])
    graph.add_conditional_edges(START, lambda state: [Send("worker", ask())] * 3).compile().invoke(ask())

    assert (len(latest().calls), tracefence.open_log().check()) == (3, [])


def test_a_session_under_configurable_is_found():
    rag_chain().invoke("q", {"configurable": {"session_id": "s5"}})

    assert [trace.session_id for trace in tracefence.open_log().traces(session="s5")] == ["s5"]


def test_trace_and_tool_together_give_one_record():
    def price(item: str) -> int:
        """The price."""
        return 1

    tool(tracefence.trace(kind="tool")(price)).invoke("tea")
    tracefence.trace(tool(price)).invoke("rice")

    assert [record["input_params"] for record in tracefence.open_log().calls()] == [
        {"input": "tea"},
        {"input": "rice"},
    ]
