"""Short ways to record the runs that the analyses are tested on."""

from langchain.agents import create_agent
from langchain_core.tools import StructuredTool

import tracefence
from tests.support import Scripted, ai, ask, call, latest
from tracefence.recorder import current


def tool_call(name, output="ok", ms=None, version=None, **arguments):
    with tracefence.span(name, "tool", input=arguments, version=version) as step:
        step.output = output
        if isinstance(output, Exception):
            step.output = None
            step.fail(str(output))
        if ms is not None:
            current.current_span().end(duration_ms=ms)


def model_call(prompt="q", output="a", model="m", tokens=None):
    with tracefence.span("chat", "llm", model=model, input=prompt) as step:
        step.output, step.token_usage = output, tokens


def retrieval(*documents, query="q"):
    with tracefence.span("kb", "retriever", input=query) as step:
        step.output = list(documents)


def agent_run(
    *steps, answer="Done.", system="Be brief.", question="Do it.", version=None, session=None, thought=""
):
    """Each step is (tool, arguments, result), made by a real agent."""
    results = iter([result for _, _, result in steps])
    tools = [
        StructuredTool(
            name=name,
            description=name,
            args_schema={"type": "object", "properties": {}},
            func=lambda **_: next(results),
            metadata={"tool_version": version},
        )
        for name in sorted({"read", "write", *(name for name, _, _ in steps)})
    ]
    replies = [ai(thought, call(name, **arguments), tokens=(100, 10)) for name, arguments, _ in steps]
    with tracefence.context(session_id=session):
        create_agent(Scripted(replies=[*replies, ai(answer)]), tools, system_prompt=system).invoke(
            ask(question)
        )
    return latest()


def findings(*rules):
    return [finding for finding in tracefence.open_log().check() if not rules or finding.rule in rules]
