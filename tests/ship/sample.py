"""Runs to ship. As a program, it records the log that the reader tests share."""

import os
import time
from contextlib import contextmanager, suppress
from unittest import mock

import tracefence
from tracefence import context, span


def call_tool(name="lookup", output="ok", *, fails=False, version=None, **arguments):
    with suppress(LookupError), span(name, kind="tool", input=arguments, version=version) as step:
        if fails:
            raise LookupError(output)
        step.output = output


def run(question="Where is my order?", *outputs, **labels):
    with context(**labels), span("agent", input=question) as root:
        for number, output in enumerate(outputs or ["ok"]):
            call_tool(output=output, page=number)
        root.output = "Done."
        return tracefence.current_trace_id()


def record_runs(count=1, **settings):
    with tracefence.record(**settings):
        return [run(f"Question {number}") for number in range(count)]


@contextmanager
def days_ago(days):
    real = time.time_ns
    with mock.patch("time.time_ns", side_effect=lambda: real() - int(days * 86_400e9)):
        yield


def converse():
    """A real agent. Its later turns name messages that only the first one wrote."""
    from langchain.agents import create_agent
    from langchain_core.tools import tool
    from langgraph.checkpoint.memory import InMemorySaver

    from tests.support import Scripted, ai, ask, call

    @tool
    def weather(city: str) -> str:
        """The weather in a city."""
        return f"{city}今天晴，气温二十度。" + "No clouds. " * 300 + "Visibility unlimited."

    replies = [
        reply
        for city in ("北京", "上海", "北京")
        for reply in (ai("I will look.", call("weather", city=city), tokens=(9000, 20)), ai("Sunny."))
    ]
    model = Scripted(replies=replies, model_name="gpt-4o")
    agent = create_agent(model, [weather], system_prompt="You forecast. " * 50, checkpointer=InMemorySaver())
    for question in ("北京天气怎么样？ Is it Zanzibar-hot?", "And in Shanghai?", "And again?"):
        with context(user_id="li@example.com"):
            agent.invoke(ask(question), {"configurable": {"thread_id": "chat-1"}})


def main():
    with tracefence.record(), days_ago(2):
        run("An old question", "Order A-17 was refunded", user_id="wang", tags=["beta"])
    with tracefence.record(segment_size="40kB"):
        converse()
        run("Call 13812345678", 'He said "yes"\nthen left', "Привет", session_id="s2", user_id="wang")
        run("Long ones", "x" * 5000 + "buried" + "y" * 5000, "z " * 50_000 + "far-end")
        with suppress(RuntimeError), context(user_id="zhao"), span("agent", input="This one fails"):
            for version in ("1", "1", "2"):
                call_tool("refund", "No such order", fails=True, version=version, order="B2")
            with context(tags=["inner"]), span("summarise", kind="tool"), span("gpt-4o", kind="llm") as model:
                model.output, model.token_usage = "Nothing.", {"input": 100, "output": 7}
            raise RuntimeError("gave up")
        with span("agent", input="退款要多久？") as root:
            with span("policies", kind="retriever", input="退款") as found:
                found.output = [{"id": "p1", "text": "退款在七个工作日内到账。"}]
            root.output = "不知道。"
    for labels, name in (({"user_id": "upstream"}, "lookup"), ({}, "billing")):  # two services, one trace
        with tracefence.record(output_chars=len(name) * 100), context(trace_id="ab" * 16, **labels):
            call_tool(name)
    tracefence.record()
    with span("agent", input="This one is killed"), span("hang", kind="tool", input={"for": "ever"}):
        os._exit(0)


if __name__ == "__main__":
    main()
