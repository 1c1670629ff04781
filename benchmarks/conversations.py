"""Plays real conversations through `create_agent` and `ChatOpenAI` with recording on, and checks the log.

    python -m benchmarks.conversations RUNS.jsonl --dir LOG

RUNS.jsonl has one conversation a line: an `id`, and `messages` in OpenAI's chat format. Each becomes a
session, and each of its turns a trace. A loopback server gives the model's replies.
"""

import argparse
import json
import re
from collections import Counter
from pathlib import Path

from langchain.agents import create_agent
from langchain_core.tools import StructuredTool
from langgraph.checkpoint.memory import InMemorySaver

import tracefence
from tests.model_server import ModelServer, says


def load(path):
    return [json.loads(line) for line in Path(path).read_text(encoding="utf-8").splitlines()]


def calls_in(conversation):
    return [
        call["function"] for message in conversation["messages"] for call in message.get("tool_calls") or []
    ]


def play(conversation, model, run_tool):
    """The answer to each of the user's turns. `run_tool(name, arguments)` stands for every tool."""

    def make_tool(name):
        schema = {"type": "object", "properties": {}, "additionalProperties": True}
        return StructuredTool(
            name=name, description=name, args_schema=schema, func=lambda **args: run_tool(name, args)
        )

    system, *messages = conversation["messages"]
    tools = [make_tool(name) for name in sorted({call["name"] for call in calls_in(conversation)})]
    agent = create_agent(
        model, tools, system_prompt=system["content"], checkpointer=InMemorySaver(), name="airline"
    )
    config = {"configurable": {"thread_id": conversation["id"]}}
    turns = [message for message in messages[:-1] if message["role"] == "user"]
    return [agent.invoke({"messages": [turn]}, config)["messages"][-1].content for turn in turns]


def play_live(conversations):
    """The answers of each conversation, with the model's replies and the tools' results taken from it."""
    pending = {}
    with ModelServer(lambda request: next(pending["assistant"], says("Goodbye."))) as server:
        model = server.client()
        for conversation in conversations:
            for role in ("assistant", "tool"):
                pending[role] = iter(
                    [message for message in conversation["messages"] if message["role"] == role]
                )
            yield play(conversation, model, lambda name, arguments: next(pending["tool"])["content"])
            server.requests.clear()


def check(conversations, folder):
    log = tracefence.open_log(folder)
    expected = [
        (call["name"], json.loads(call["arguments"])) for each in conversations for call in calls_in(each)
    ]
    exported = [(call["tool_name"], call["input_params"]) for call in log.calls()]
    right = sum(
        got == (name, tracefence.redact(args)) for got, (name, args) in zip(exported, expected, strict=True)
    )
    unchanged = sum(got == wanted for got, wanted in zip(exported, expected, strict=True))
    print(f"{right} of {len(expected)} calls have the right name and arguments; {unchanged} needed no mask")

    addresses = set(re.findall(r"[\w.]+@example\.com", json.dumps(conversations)))
    written = b"".join(log.export()).decode()
    print(
        f"{sum(address in written for address in addresses)} of {len(addresses)} e-mail addresses are in "
        "the log"
    )

    checker = log.checker()
    findings = [finding for trace in log.traces(oldest_first=True) for finding in checker(trace)]
    print("findings:", dict(Counter(finding.rule for finding in findings)))

    def spans_of(*rules):
        return {span_id for finding in findings if finding.rule in rules for span_id in finding.span_ids}

    errors = {call["span_id"] for call in log.calls() if call["output_result"].startswith("Error")}
    flagged = spans_of("error-in-output")
    print(
        f"{len(errors & flagged)} of {len(errors)} errors returned as text are found, and "
        f"{len(flagged - errors)} others"
    )
    alike = {}
    for call in log.calls():
        key = (
            call["metadata"]["session_id"],
            call["tool_name"],
            json.dumps(call["input_params"], sort_keys=True),
        )
        alike.setdefault(key, set()).add(call["span_id"])
    thrice = [ids for ids in alike.values() if len(ids) >= 3]
    print(
        f"{sum(ids <= spans_of('repeated-call') for ids in thrice)} of {len(thrice)} calls made three "
        "times are found"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("runs")
    parser.add_argument("--dir", required=True, help="a new log folder")
    arguments = parser.parse_args()
    conversations = load(arguments.runs)
    with tracefence.record(arguments.dir):
        list(play_live(conversations))
    check(conversations, arguments.dir)


if __name__ == "__main__":
    main()
