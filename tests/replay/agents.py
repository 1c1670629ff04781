"""Agents whose model, tools and retriever note each time that they really run."""

import asyncio
from pathlib import Path

from langchain.agents import create_agent
from langchain_classic.agents import AgentExecutor, create_react_agent, create_tool_calling_agent
from langchain_core.documents import Document
from langchain_core.language_models import FakeListLLM
from langchain_core.prompts import ChatPromptTemplate, PromptTemplate
from langchain_core.retrievers import BaseRetriever
from langchain_core.tools import tool
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition

import tracefence
from tests.support import Streaming, ai, ask, call, cli

ran = []

REPLIES = [
    ai("I need both.", call("weather", "a", city="北京"), call("weather", "b", city="Oslo")),
    ai("It is sunny in both."),
]


class Model(Streaming):
    def next_reply(self, messages):
        ran.append("model")
        return super().next_reply(messages)


class TextModel(FakeListLLM):
    def _call(self, *args, **kwargs):
        ran.append("model")
        return super()._call(*args, **kwargs)


class Policies(BaseRetriever):
    def _get_relevant_documents(self, query):
        ran.append("retriever")
        return [Document("45 days", id="p1", metadata={"source": "faults.md"})] if "refund" in query else []


@tool
def weather(city: str) -> str:
    """The weather in a city."""
    ran.append(city)
    return f"{city}: sunny"


@tool
def policy(query: str) -> str:
    """Search the policies."""
    ran.append("policy")
    return " ".join(document.page_content for document in Policies().invoke(query))


def agent(replies=REPLIES, tools=(weather,), **options):
    return create_agent(Model(replies=replies), tools, **{"system_prompt": "Be brief."} | options)


def answer(runnable, question="What is the weather?", **config):
    return runnable.invoke(ask(question), config)["messages"][-1].text


def graph(replies=REPLIES, tools=(weather,), **options):
    model = Model(replies=replies).bind_tools(tools)
    built = StateGraph(MessagesState)
    built.add_node("think", lambda state: {"messages": [model.invoke(state["messages"])]})
    built.add_node("tools", ToolNode(tools, **options))
    built.add_edge(START, "think").add_conditional_edges("think", tools_condition).add_edge("tools", "think")
    return built.compile()


def executor(replies=REPLIES, tools=(weather,)):
    prompt = ChatPromptTemplate([("placeholder", "{messages}"), ("placeholder", "{agent_scratchpad}")])
    return AgentExecutor(agent=create_tool_calling_agent(Model(replies=replies), tools, prompt), tools=tools)


def react():
    prompt = PromptTemplate.from_template("{tools} {tool_names}\n{messages}\nThought:{agent_scratchpad}")
    responses = [
        "no format at all",
        "Action: forecast\nAction Input: Oslo",
        "Action: weather\nAction Input: Oslo",
        "Final Answer: It is sunny in both.",
    ]
    built = create_react_agent(TextModel(responses=responses), [weather], prompt)
    return AgentExecutor(agent=built, tools=[weather], handle_parsing_errors=True)


def drained(stream):
    async def drain():
        return [item async for item in stream]

    return asyncio.run(drain())


def recorded(run, **settings):
    """The trace of `run()`, and what it returned."""
    with tracefence.record(**settings):
        result = run()
    ran.clear()
    return tracefence.open_log().trace(), result


def saved(trace, name="run.json"):
    cli("replay", trace.trace_id, "--save", name)
    return Path(name)


def assert_replays(run):
    """From the log and from a test's file: the same result, no difference, and nothing really run."""
    trace, result = recorded(run)
    for source in (trace.trace_id, saved(trace)):
        with tracefence.replay(source) as replay:
            assert run() == result
        assert ran == []
        differences = [each.summary() for each in tracefence.open_log().diff(trace, replay.trace).differences]
        assert not differences, differences
        assert all(span.replayed for span in replay.trace.spans if span.kind != "chain")
    return replay.trace, result
