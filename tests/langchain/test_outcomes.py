"""What the log says came of a run: its answer, its calls, and whether it got over a failure."""

from contextlib import suppress
from typing import Annotated, TypedDict

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware, ModelRetryMiddleware, ToolRetryMiddleware
from langchain.agents.structured_output import ToolStrategy
from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.runnables import RunnableLambda
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph, add_messages
from langgraph.prebuilt import InjectedState, ToolNode, ToolRuntime
from langgraph.types import Command, RetryPolicy, Send
from openai import LengthFinishReasonError
from pydantic import BaseModel, Field, ValidationError

import tracefence
from tests.model_server import ModelServer, in_turn, says
from tests.support import Scripted, ai, ask, call, latest, raw_log

pytestmark = pytest.mark.usefixtures("recording")

THREAD = {"configurable": {"thread_id": "t"}}


@tool
def refund(order: str) -> str:
    """Refunds an order."""
    return "refunded"


def findings():
    return [(finding.rule, finding.severity) for finding in tracefence.open_log().check(latest())]


def failing_once(error):
    errors = [error]

    def attempt(_):
        if errors:
            raise errors.pop()
        return "Fine."

    return attempt


@pytest.mark.parametrize("reuses_id", [False, True])
def test_each_of_parallel_subgraphs_resumes_with_its_own_decision(reuses_id):
    def request(messages):
        order = messages[0].text
        return ai(f"Refund {order}.", call("refund", "call_1" if reuses_id else order, order=order))

    approval = HumanInTheLoopMiddleware({"refund": True})
    worker = create_agent(Scripted(replies=[request, "Done."]), [refund], middleware=[approval])
    graph = StateGraph(MessagesState).add_node("worker", worker)
    graph.add_conditional_edges(START, lambda _: [Send("worker", ask(order)) for order in "ABC"])
    graph = graph.compile(checkpointer=InMemorySaver())

    decisions = {}
    for pause in graph.invoke(ask(), THREAD)["__interrupt__"]:
        is_a = pause.value["action_requests"][0]["args"] == {"order": "A"}
        decisions[pause.id] = {"decisions": [{"type": "approve" if is_a else "reject"}]}
    graph.invoke(Command(resume=decisions), THREAD)

    assert sorted((c["input_params"]["order"], c["status"], c["thought"]) for c in latest().calls) == [
        ("A", "success", "Refund A."),
        ("B", "denied", "Refund B."),
        ("C", "denied", "Refund C."),
    ]


def test_a_graph_in_a_tool_that_is_handed_the_conversation_adds_no_call():
    inner = StateGraph(MessagesState).add_node("look", lambda state: {}).add_edge(START, "look").compile()

    @tool
    def delegate(state: Annotated[dict, InjectedState]) -> str:
        """Delegates."""
        create_agent(Scripted(replies=[ai("", call("refund", "in", order="A")), "Ok."]), [refund]).invoke(
            ask()
        )
        inner.invoke({"messages": state["messages"]})
        return "done"

    create_agent(Scripted(replies=[ai("", call("delegate")), "Done."]), [delegate]).invoke(ask())

    assert [record["tool_name"] for record in latest().calls] == ["delegate", "refund"]


def test_a_resumed_call_that_a_node_runs_on_a_pydantic_state_is_recorded_as_inferred():
    class State(BaseModel):
        messages: Annotated[list, add_messages]

    graph = StateGraph(State).add_node(
        "pay", lambda _: {"messages": ToolMessage("paid", tool_call_id="call_1")}
    )
    graph = graph.add_edge(START, "pay").compile(InMemorySaver(), interrupt_before=["pay"])
    graph.invoke({"messages": [ai("", call("refund", order="A"))]}, THREAD)
    graph.invoke(None, THREAD)

    assert [(c["tool_name"], c["metadata"]["inferred"]) for c in latest().calls] == [("refund", True)]


@pytest.mark.parametrize(
    ("state", "answer"),
    [
        ({"draft": "The model's words.", "response": "Sorry, I cannot say."}, "Sorry, I cannot say."),
        ({"messages": [AIMessage("The model's words.")], "result": "old rows"}, "The model's words."),
        ({"messages": [("user", "Report.")], "final_report": "The report."}, "The report."),
        ({"topic": "tea", "poem": "The model's words."}, "The model's words."),
        ({"topic": "tea", "poem": "Edited."}, '{"topic":"tea","poem":"Edited."}'),
    ],
)
def test_the_answer_is_what_the_run_gave_and_not_just_the_models_last_words(state, answer):
    model = Scripted(replies=["The model's words."])
    RunnableLambda(lambda question: model.invoke(question) and state).invoke("Hello.")

    assert latest().answer == answer


def test_a_structured_answer_that_its_schema_rejects_is_a_call_with_invalid_arguments():
    class Weather(BaseModel):
        degrees: int = Field(lt=60)

    replies = [ai("", call("Weather", degrees=99)), ai("", call("Weather", "again", degrees=25))]
    create_agent(Scripted(replies=replies), [], response_format=ToolStrategy(Weather)).invoke(ask())

    assert findings() == [("invalid-arguments", "error")]


def test_a_structured_reply_that_was_cut_keeps_its_tokens_and_its_reason():
    class Story(BaseModel):
        text: str

    with ModelServer(in_turn(says('{"text": "Once', finish_reason="length"))) as server:  # noqa: SIM117
        with pytest.raises(LengthFinishReasonError):
            server.client().with_structured_output(Story).invoke("Tell one.")

    assert latest().token_usage.output > 0
    assert ("truncated-reply", "warning") in findings()


def test_the_input_that_a_validation_error_quotes_is_masked():
    class Login(BaseModel):
        region: str
        phone: str = Field(min_length=11)
        password: str = Field(min_length=12)
        api_key: str

    given = {"phone": "65432101", "password": "Zx9kLm22q", "api_key": "sk-" + "Qw8Er7Ty6Ui5Op4As3" * 2}
    with suppress(ValidationError):
        RunnableLambda(Login.model_validate).invoke(given)

    assert "region\n  Field required" in latest().error
    assert [part for part in ("65432101", "Zx9kLm22q", "Ui5Op4As3") if part.encode() in raw_log()] == []


def test_a_model_that_failed_every_attempt_is_an_error_though_the_agent_answers():
    retry = ModelRetryMiddleware(max_retries=1, initial_delay=0)
    create_agent(Scripted(replies=[lambda _: 1 / 0]), [], middleware=[retry]).invoke(ask())

    assert findings() == [("run-error", "error")]


def test_a_timeout_that_a_retry_got_over_is_no_error():
    retry = ModelRetryMiddleware(max_retries=1, initial_delay=0)
    create_agent(Scripted(replies=[failing_once(TimeoutError())]), [], middleware=[retry]).invoke(ask())

    assert findings() == [("timeout", "info")]


def test_a_tool_that_its_nodes_retry_got_over_is_no_error():
    class State(TypedDict):
        text: str

    attempt = failing_once(ConnectionError())
    fetch = tool("fetch", description="Fetches.")(lambda url: attempt(url))
    graph = StateGraph(State).add_node(
        "read",
        lambda _: {"text": fetch.invoke({"url": "a"})},
        retry_policy=RetryPolicy(initial_interval=0, jitter=False),
    )
    graph.add_edge(START, "read").compile().invoke({"text": ""})

    assert {severity for _, severity in findings()} == {"info"}


def test_a_generator_of_a_models_text_has_that_text_as_its_answer():
    @tracefence.trace
    def stream():
        yield from (AIMessage(text).text for text in ("Sunny ", "today."))

    assert "".join(stream()) == latest().answer == "Sunny today."


@pytest.mark.parametrize(("decision", "status"), [("approve", "success"), ("reject", "denied")])
def test_a_call_that_is_asked_for_and_resumed_in_one_span_has_one_record(decision, status):
    model = Scripted(replies=[ai("", call("refund", order="A")), "Done."])
    approval = HumanInTheLoopMiddleware({"refund": True})
    agent = create_agent(model, [refund], middleware=[approval], checkpointer=InMemorySaver())
    with tracefence.span("turn"):
        agent.invoke(ask(), THREAD)
        agent.invoke(Command(resume={"decisions": [{"type": decision}]}), THREAD)

    assert [record["status"] for record in latest().calls] == [status]


def test_a_call_that_one_subgraph_asks_for_and_the_next_runs_has_one_record():
    def graph(*nodes):
        return StateGraph(MessagesState).add_sequence(nodes).add_edge(START, nodes[0][0]).compile()

    model = Scripted(replies=[ai("", call("refund", order="A"))])
    plan = graph(("model", lambda state: {"messages": model.invoke(state["messages"])}))
    graph(("plan", plan), ("act", graph(("tools", ToolNode([refund]))))).invoke(ask())

    assert [record["tool_name"] for record in latest().calls] == ["refund"]


def test_a_report_that_the_run_was_given_is_not_its_answer():
    model = Scripted(replies=["In short."])
    RunnableLambda(lambda state: state | {"summary": model.invoke("Sum up.").text}).invoke(
        {"report": "Long."}
    )

    assert latest().answer == "In short."


def test_a_timeout_that_brought_a_tool_down_is_an_error_though_the_agent_answers():
    research = tool("research", description="Asks.")(
        lambda topic: Scripted(replies=[lambda _: TimeoutError()]).invoke(topic)
    )
    model = Scripted(replies=[ai("", call("research", topic="tea")), "I could not."])
    create_agent(model, [research], middleware=[ToolRetryMiddleware(max_retries=0)]).invoke(ask())

    assert findings() == [("timeout", "error")]


def test_a_model_that_always_timed_out_is_an_error_inside_a_span_too():
    retry = ModelRetryMiddleware(max_retries=0)
    with tracefence.span("job"):
        create_agent(Scripted(replies=[lambda _: TimeoutError()]), [], middleware=[retry]).invoke(ask())

    assert findings() == [("timeout", "error")]


def test_an_injected_argument_with_a_private_name_is_not_an_unknown_one():
    def look_up(order: str, _runtime: ToolRuntime) -> str:
        return "found"

    registry = tracefence.ToolRegistry()
    registry.register(look_up, sensitive=[])
    model = Scripted(replies=[ai("", call("look_up", order="A")), "Done."])
    create_agent(model, registry.to_langchain()).invoke(ask())

    assert [record["status"] for record in latest().calls] == ["success"]
