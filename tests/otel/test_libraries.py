"""What is particular to one framework, and frameworks inside one another."""

import asyncio
import json
from functools import partial

import agents
import httpx2
import pydantic_ai
import pytest
from langchain.agents import create_agent
from langchain_core.documents import Document
from langchain_core.retrievers import BaseRetriever
from openai import AsyncOpenAI, OpenAI
from opentelemetry.instrumentation.genai.openai import OpenAIInstrumentor
from pydantic import BaseModel

import tracefence
from tests.model_server import ModelServer, calls, in_turn, says
from tests.otel.frameworks import (
    CAPTURE,
    QUESTION,
    PydanticAI,
    instrumented,
    instrumenting,
    openinference,
    weather,
)
from tests.support import Scripted, ai, ask, call, cli_json, events, latest
from tracefence.langchain import AgentLogHandler

LOOK_UP = calls("weather", {"city": "Oslo"}, reasoning_content="I need the forecast.")
OPENAI_AGENTS = ["openai-agents+openinference", "openai-agents+genai"]


def counts():
    return len(events("llm_end")), len(events("tool_end")), len(cli_json("ls", "--json"))


@pytest.mark.parametrize("framework", ["pydantic-ai", "openai-agents+openinference"], indirect=True)
def test_reasoning_is_the_thought(framework):
    framework.run(LOOK_UP, says("Sunny."))
    assert latest().of_kind("tool")[0].thought == "I need the forecast."


def test_a_structured_answer_and_the_attempt_that_did_not_fit(provider):
    class Forecast(BaseModel):
        degrees: int

    replies = calls("final_result", {"degrees": "warm"}), calls("final_result", {"degrees": 21}, call_id="c2")
    PydanticAI("pydantic-ai", provider).run(*replies, output_type=Forecast)
    trace = latest()
    assert trace.answer == '{"degrees":21}'
    assert [(c.input, c.field("failed_phase")) for c in trace.of_kind("tool")] == [
        ({"degrees": "warm"}, "parameters")
    ]


@pytest.mark.parametrize(
    ("error", "status"),
    [
        (pydantic_ai.ApprovalRequired(), "interrupted"),
        (pydantic_ai.ModelRetry("Spell it out."), "failure"),
    ],
)
def test_pydantic_ais_ways_out_of_a_tool(provider, error, status):
    def weather(city: str) -> str:
        raise error

    PydanticAI("pydantic-ai", provider).run(
        LOOK_UP, says("Sorry."), tools=[weather], output_type=[str, pydantic_ai.DeferredToolRequests]
    )
    assert [tool.status for tool in latest().of_kind("tool")] == [status]


def test_a_picture_in_the_prompt_is_not_stored(provider):
    picture = pydantic_ai.BinaryContent(bytes(range(256)) * 40, media_type="image/png")
    PydanticAI("pydantic-ai", provider).run(says("A ramp."), question=["What is this?", picture])
    blocks = latest().of_kind("llm")[0].messages[-1]["content"]
    assert blocks[0]["text"] == "What is this?"
    assert "image/png" in blocks[1]["data"]
    assert len(blocks[1]["data"]) < 200


def test_a_model_call_reported_by_framework_and_client_counts_once(provider, monkeypatch):
    with instrumented("pydantic-ai+client", provider, monkeypatch) as framework:
        framework.run(LOOK_UP, says("Sunny."))
    assert counts() == (2, 1, 1)


@pytest.mark.parametrize("framework", OPENAI_AGENTS, indirect=True)
def test_a_handoff_is_one_call_by_the_agent_that_hands_over(framework):
    framework.run(calls("transfer_to_expert", {}), says("Sunny."), handoff="expert")
    trace = latest()
    (tool,) = trace.of_kind("tool")
    assert (tool.name, tool.status, tool.parent.name) == ("transfer_to_expert", "success", "forecaster")
    assert (trace.of_kind("llm")[-1].parent.name, trace.answer) == ("expert", "Sunny.")


@pytest.mark.parametrize("framework", OPENAI_AGENTS, indirect=True)
def test_the_responses_api(framework):
    summary = [{"type": "summary_text", "text": "Look it up."}]
    thought = {"type": "reasoning", "id": "r", "status": "completed", "summary": summary}
    asked = {"type": "function_call", "call_id": "c1", "name": "weather", "arguments": '{"city": "Oslo"}'}
    text = {"type": "output_text", "text": "Sunny.", "annotations": []}
    answer = {"type": "message", "id": "m", "role": "assistant", "status": "completed", "content": [text]}
    outputs = iter([[thought, asked], [answer]])

    def respond(request):
        sent = json.loads(request.content)
        body = {
            "id": "r",
            "object": "response",
            "created_at": 0,
            "status": "completed",
            "output": next(outputs),
        }
        return httpx2.Response(
            200, json=body | {key: sent[key] for key in ("model", "tools", "instructions")}
        )

    transport = httpx2.AsyncClient(transport=httpx2.MockTransport(respond))
    client = AsyncOpenAI(base_url="http://127.0.0.1/v1", api_key="none", http_client=transport)
    model, tools = agents.OpenAIResponsesModel("gpt-5", client), [agents.function_tool(weather)]
    agent = agents.Agent("forecaster", instructions="Be brief.", model=model, tools=tools)
    asyncio.run(agents.Runner.run(agent, QUESTION))
    trace = latest()
    (tool,) = trace.of_kind("tool")
    assert (trace.question, tool.thought, trace.answer) == (QUESTION, "Look it up.", "Sunny.")
    assert (tool.input, tool.field("tool_call_id")) == ({"city": "Oslo"}, "c1")
    assert trace.of_kind("llm")[0].field("tools") == ["weather"]
    assert trace.of_kind("llm")[1].messages[-1]["content"] == "Sunny in Oslo"


def test_a_loop_written_by_hand_links_its_tools_to_the_models_calls(provider, monkeypatch, recording):
    monkeypatch.setenv(CAPTURE, "SPAN_ONLY")
    reply = calls("weather", {"city": "Oslo"}, "I need the forecast.")
    with instrumenting(OpenAIInstrumentor(), provider), ModelServer(in_turn(reply)) as server:
        client = OpenAI(base_url=f"{server.url}/v1", api_key="none")
        with tracefence.span("loop"):
            client.chat.completions.create(model="gpt-4o", messages=ask()["messages"])
            with tracefence.span("weather", kind="tool", input={"city": "Oslo"}):
                pass
    model, tool = latest().roots[0].children
    assert (tool.thought, tool.action.decided_by) == ("I need the forecast.", model.span_id)


def langchain_agent(*tools):
    replies = [ai("I need the forecast.", call("weather", city="Oslo")), ai("Sunny.")]
    return create_agent(Scripted(replies=replies), tools or [weather])


@pytest.mark.parametrize("how", ["record", "handler"])
@pytest.mark.parametrize("is_async", [False, True])
def test_langchain_recorded_natively_and_instrumented_is_recorded_once(provider, monkeypatch, how, is_async):
    monkeypatch.setenv(CAPTURE, "SPAN_ONLY")
    config = {"callbacks": [AgentLogHandler()]} if how == "handler" else tracefence.record() and {}
    with (
        instrumenting(openinference("langchain").LangChainInstrumentor(), provider),
        instrumenting(OpenAIInstrumentor(), provider),
        ModelServer(in_turn(LOOK_UP, says("Sunny."))) as server,
    ):
        for runnable, given in ((create_agent(server.client(), [weather]), ask()), (server.client(), "Hi")):
            asyncio.run(runnable.ainvoke(given, config)) if is_async else runnable.invoke(given, config)
    assert counts() == (3, 1, 2)


def test_spans_that_tell_their_kind_only_as_they_end_form_one_tree(provider):
    class Notes(BaseRetriever):
        def _get_relevant_documents(self, query, *, run_manager):
            return [Document("Oslo is sunny.", metadata={"source": "oslo.md"})]

    def weather(city: str) -> str:
        """The weather in a city."""
        return Notes().invoke(city)[0].page_content

    with instrumenting(openinference("langchain").LangChainInstrumentor(), provider):
        langchain_agent(weather).invoke(ask())
    trace = latest()
    assert (len(trace.roots), trace.lost_beginning, trace.status) == (1, False, "success")
    assert [span.kind for span in trace.steps] == ["chain", "llm", "tool", "retriever", "llm"]
    (retriever,) = trace.of_kind("retriever")
    assert (retriever.input, retriever.parent.thought) == ("Oslo", "I need the forecast.")
    assert [(chunk.source, chunk.text) for chunk in retriever.chunks] == [("oslo.md", "Oslo is sunny.")]
    assert (trace.question, trace.answer) == ("What is the weather?", "Sunny.")
    assert cli_json("ls", "--json")[0]["status"] == "success"


def test_an_agent_inside_a_langchain_tool_joins_its_tree(provider, recording):
    def look_outside(city: str) -> str:
        tracefence.note("innermost")
        return "Sunny"

    def weather(city: str) -> str:
        """The weather in a city."""
        replies = calls("look_outside", {"city": city}), says("It is sunny.")
        return PydanticAI("pydantic-ai", provider).run(*replies, tools=[look_outside])

    langchain_agent(weather).invoke(ask(), {"configurable": {"thread_id": "outer"}})
    trace = latest()
    outer, inner = trace.of_kind("tool")
    assert (len(trace.roots), inner.scope, inner.label("session_id")) == (1, outer, "outer")
    assert ([note.text for note in inner.events], trace.answer) == (["innermost"], "Sunny.")


def test_a_note_in_langchain_inside_another_frameworks_tool_lands_on_langchains_tool(provider, recording):
    def weather(city: str) -> str:
        """The weather in a city."""
        tracefence.note("innermost")
        return "Sunny"

    def delegate() -> str:
        return langchain_agent(weather).invoke(ask())["messages"][-1].text

    PydanticAI("pydantic-ai", provider).run(calls("delegate", {}), says("Done."), tools=[delegate])
    assert [(tool.name, len(tool.events)) for tool in latest().of_kind("tool")] == [
        ("delegate", 0),
        ("weather", 1),
    ]


def test_a_pydantic_ai_run_that_stops_for_approval_is_interrupted_and_has_no_answer(provider):
    tools = [pydantic_ai.Tool(weather, requires_approval=True)]
    PydanticAI("pydantic-ai", provider).run(
        LOOK_UP, tools=tools, output_type=[str, pydantic_ai.DeferredToolRequests]
    )
    trace = latest()
    assert (trace.status, trace.answer, trace.calls) == ("interrupted", None, [])
    assert trace.roots[0].value("interrupt") == [{"name": "weather", "args": {"city": "Oslo"}}]


def with_a_payer(run):
    """Awaits `run(new_agent, pay)`. Each agent calls its first tool, if it has one, and then answers."""

    def reply(request):
        if request.get("tools") and request["messages"][-1]["role"] == "user":
            name = request["tools"][0]["function"]["name"]
            return calls(name, {"input": "5"}, call_id=name)
        return says("Done.")

    @agents.function_tool(needs_approval=True)
    def pay(input: str) -> str:
        """Pays."""
        return "paid"

    async def main(url):
        async with AsyncOpenAI(base_url=f"{url}/v1", api_key="none") as client:
            await run(partial(agents.Agent, model=agents.OpenAIChatCompletionsModel("gpt-4o", client)), pay)

    with ModelServer(reply) as server:
        asyncio.run(main(server.url))


@pytest.mark.parametrize("framework", OPENAI_AGENTS, indirect=True)
def test_an_openai_agents_workflow_that_was_approved_succeeds_with_no_further_model_call(framework):
    async def run(new_agent, pay):
        agent = new_agent("payer", tools=[pay], tool_use_behavior="stop_on_first_tool")
        with agents.trace("workflow"):
            paused = await agents.Runner.run(agent, "Pay.")
            state = paused.to_state()
            state.approve(paused.interruptions[0])
            await agents.Runner.run(agent, state)

    with_a_payer(run)

    assert (latest().status, [call["status"] for call in latest().calls]) == (
        "success",
        ["interrupted", "success"],
    )


@pytest.mark.parametrize("framework", OPENAI_AGENTS, indirect=True)
def test_an_approval_inside_an_agent_that_is_a_tool_interrupts_the_outer_run(framework):
    async def run(new_agent, pay):
        delegate = new_agent("payer", tools=[pay]).as_tool("delegate", "Delegates.")
        await agents.Runner.run(new_agent("boss", tools=[delegate]), "Pay.")

    with_a_payer(run)

    assert (latest().status, [call["status"] for call in latest().calls]) == (
        "interrupted",
        ["interrupted"] * 2,
    )


@pytest.mark.parametrize("framework", OPENAI_AGENTS, indirect=True)
@pytest.mark.parametrize(("decision", "statuses"), [("approve", ["success"] * 2), ("reject", ["denied"])])
def test_an_openai_agents_call_is_no_success_until_it_is_approved(framework, decision, statuses):
    def refund(order: str) -> None:
        """Returns nothing, as a call that waits does."""

    async def run(url):
        async with AsyncOpenAI(base_url=f"{url}/v1", api_key="none") as client:
            model = agents.OpenAIChatCompletionsModel("gpt-4o", client)
            agent = agents.Agent(
                "shop", model=model, tools=[agents.function_tool(refund, needs_approval=True)]
            )
            paused = await agents.Runner.run(agent, "Refund A17.")
            state = paused.to_state()
            getattr(state, decision)(paused.interruptions[0], **{f"always_{decision}": True})
            with agents.trace("resumed"):
                await agents.Runner.run(agent, state)

    refunds = [calls("refund", {"order": order}, call_id=order) for order in ("A17", "B22")]
    with ModelServer(in_turn(*refunds, says("Done."))) as server:
        asyncio.run(run(server.url))

    resumed, paused = tracefence.open_log().traces()
    assert (paused.status, [call["status"] for call in paused.calls]) == ("interrupted", ["interrupted"])
    assert (resumed.status, [call["status"] for call in resumed.calls]) == ("success", statuses)
