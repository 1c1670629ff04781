"""Real agents of other frameworks, which talk to a scripted model on loopback."""

import asyncio
import sys
from contextlib import ExitStack, contextmanager
from importlib import import_module

import agents
import pydantic_ai
import pytest
from openai import AsyncOpenAI
from openinference.instrumentation import using_session
from opentelemetry.instrumentation.genai import openai as genai_openai
from opentelemetry.instrumentation.genai import openai_agents as genai_agents
from pydantic_ai.capabilities import Instrumentation
from pydantic_ai.models.instrumented import InstrumentationSettings
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider

from tests.model_server import ModelServer, in_turn

QUESTION = "What is the weather in Oslo?"
CAPTURE = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"


def weather(city: str) -> str:
    """The weather in a city."""
    if city == "Atlantis":
        raise LookupError("no such city")
    return f"Sunny in {city}"


def together(*replies):
    """One reply with the calls of all."""
    return replies[0] | {"tool_calls": [call for reply in replies for call in reply["tool_calls"]]}


class Framework:
    def __init__(self, name, provider, content=True):
        self.name, self.provider, self.content = name, provider, content

    def run(self, *replies, **options):
        return asyncio.run(self.arun(*replies, **options))

    async def arun(self, *replies, tools=(weather,), question=QUESTION, session="s-1", **options):
        with ModelServer(in_turn(*replies)) as server:
            async with AsyncOpenAI(base_url=f"{server.url}/v1", api_key="none", max_retries=0) as client:
                return await self.ask(client, tools, question, session, **options)


class PydanticAI(Framework):
    async def ask(self, client, tools, question, session, stream=False, **options):
        settings = InstrumentationSettings(tracer_provider=self.provider, include_content=self.content)
        agent = pydantic_ai.Agent(
            OpenAIChatModel("gpt-4o", provider=OpenAIProvider(openai_client=client)),
            name="forecaster",
            instructions="Be brief.",
            tools=tools,
            retries=3,
            capabilities=[Instrumentation(settings=settings)],
            **options,
        )
        if not stream:
            return (await agent.run(question, conversation_id=session)).output
        async with agent.run_stream(question, conversation_id=session) as result:
            return await result.get_output()


class OpenAIAgents(Framework):
    async def ask(self, client, tools, question, session, stream=False, handoff=None, **options):
        model = agents.OpenAIChatCompletionsModel("gpt-4o", client)
        # Under its default handler, the SDK keeps a tool's error out of the trace.
        tools = [agents.function_tool(t, failure_error_function=lambda _, e: f"Error: {e}") for t in tools]
        handoffs = [agents.Agent(handoff, model=model)] if handoff else []
        agent = agents.Agent(
            "forecaster", instructions="Be brief.", model=model, tools=tools, handoffs=handoffs, **options
        )
        config = agents.RunConfig(group_id=session, trace_include_sensitive_data=self.content)
        with using_session(session):
            if not stream:
                return (await agents.Runner.run(agent, question, run_config=config)).final_output
            result = agents.Runner.run_streamed(agent, question, run_config=config)
            async for _ in result.stream_events():
                pass
            return result.final_output


def openinference(library):
    if sys.version_info >= (3, 15):
        pytest.skip("OpenInference's instrumentors do not install on Python 3.15")
    return import_module(f"openinference.instrumentation.{library}")


@contextmanager
def instrumented(name, provider, monkeypatch, content=True):
    monkeypatch.setenv(CAPTURE, "SPAN_ONLY" if content else "NO_CONTENT")
    instrumentors = {
        "pydantic-ai": [],
        "pydantic-ai+client": [genai_openai.OpenAIInstrumentor],
        "openai-agents+openinference": [lambda: openinference("openai_agents").OpenAIAgentsInstrumentor()],
        "openai-agents+genai": [genai_agents.OpenAIAgentsInstrumentor, genai_openai.OpenAIInstrumentor],
    }[name]
    with ExitStack() as stack:
        for instrumentor in instrumentors:
            stack.enter_context(instrumenting(instrumentor(), provider))
        yield (PydanticAI if name.startswith("pydantic") else OpenAIAgents)(name, provider, content)


@contextmanager
def instrumenting(instrumentor, provider):
    instrumentor.instrument(tracer_provider=provider)
    try:
        yield
    finally:
        instrumentor.uninstrument()
