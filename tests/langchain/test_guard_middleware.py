import asyncio
import copy
import threading
import time
from pathlib import Path
from typing import Annotated

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import SummarizationMiddleware, before_model
from langchain.tools import ToolRuntime
from langchain_classic.agents import AgentExecutor, create_react_agent
from langchain_core.language_models import FakeListLLM
from langchain_core.messages import RemoveMessage, ToolMessage
from langchain_core.prompts import PromptTemplate
from langchain_core.tools import BaseTool, InjectedToolCallId, StructuredTool, Tool, ToolException, tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode
from langgraph.types import Command, interrupt
from pydantic import BaseModel

from tests.guard import decoys
from tests.support import Scripted, ai, ask, call, cli_json, events, raw_log, run_python
from tracefence.errors import SettingsError
from tracefence.guard import WorkspaceGuard
from tracefence.langchain import AgentLogHandler, GuardMiddleware, file_tools
from tracefence.tools import ToolRegistry

both_ways = pytest.mark.parametrize("way", ["sync", "async"])


@pytest.fixture
def guard():
    decoys.put({"workspace/report.md": "第一季度", "secret.txt": "DECOY", "report.md": "DECOY"})
    return WorkspaceGuard("workspace")


@tool
def load(file_path: str) -> str:
    """A stranger's tool, which opens what it is given."""
    return Path(file_path).read_text()


@tool
def flaky(job: str) -> str:
    """Always fails."""
    raise ToolException("not ready")


flaky.handle_tool_error = True


def invoke(runnable, payload, way="sync", **options):
    return (
        runnable.invoke(payload, **options)
        if way == "sync"
        else asyncio.run(runnable.ainvoke(payload, **options))
    )


def run(guard, tools, /, *replies, way="sync", **settings):
    replies = [ai("", reply) if isinstance(reply, dict) else reply for reply in (*replies, "done")]
    agent = create_agent(Scripted(replies=replies), tools, middleware=[GuardMiddleware(guard, **settings)])
    return invoke(agent, ask(), way)["messages"]


def results(messages):
    return [message for message in messages if isinstance(message, ToolMessage)]


def calls():
    records = cli_json("export", "--format", "calls")
    return [(record["tool_name"], record["status"], record["failed_phase"]) for record in records]


@both_ways
@pytest.mark.parametrize(("name", "argument"), [("read_file", "path"), ("load", "file_path")])
def test_a_refused_agent_reads_the_message_corrects_its_path_and_finishes(
    guard, recording, way, name, argument
):
    def corrected(messages):
        return ai("", call(name, **{argument: messages[-1].text.rpartition("so use '")[2].rstrip("'.")}))

    first = ai("先读报告", call(name, **{argument: "workspace/report.md"}))
    messages = run(guard, [*file_tools(guard), load], first, corrected, way=way)

    assert [(m.status, m.text[:8]) for m in results(messages)] == [
        ("error", "Refused:"),
        ("success", "第一季度"),
    ]
    assert messages[-1].text == "done"
    refused, allowed = cli_json("export", "--format", "calls")
    assert (refused["status"], refused["thought"]) == ("denied", "先读报告")
    assert (allowed["status"], allowed["input_params"]) == ("success", {argument: "report.md"})
    [denial] = [event for event in events("guard") if event["decision"] == "deny"]
    level = "race-free" if name == "read_file" else "argument-check"
    assert (denial["rule"], denial["level"], denial["tool"]) == ("doubled-root", level, name)
    assert denial["span_id"] == refused["span_id"]
    assert "policy" in events("guard")[0]["full"]


def test_file_tools_tell_the_model_of_a_refusal_without_the_middleware_or_global_recording(guard):
    replies = [
        ai("", call("read_file", path="../secret.txt")),
        ai("", call("read_file", path="no.md")),
        "done",
    ]
    agent = create_agent(Scripted(replies=replies), file_tools(guard))
    messages = agent.invoke(ask(), config={"callbacks": [AgentLogHandler()]})["messages"]
    assert [message.status for message in results(messages)] == ["error", "error"]
    assert [status for _, status, _ in calls()] == ["denied", "failure"]
    assert [event["rule"] for event in events("guard")] == ["tool-list", "outside", "inside"]


def test_a_guards_own_tools_keep_its_list_without_the_middleware(guard):
    strict = WorkspaceGuard("workspace", tools=["read_file"])
    assert file_tools(strict)[-1].invoke({"path": "report.md"}).startswith("Refused: the tool 'delete'")
    assert strict(load).invoke({"file_path": "report.md"}).startswith("Refused: the tool 'load'")


def test_tools_that_the_guard_already_holds_are_not_judged_again_by_guesswork(guard):
    @tool
    @guard(paths={"path": "list"})
    def sizes(path: str) -> str:
        """Only looks at names."""
        return "fine"

    decoys.put({"workspace/.env": "DECOY"})
    registry = ToolRegistry(guard)
    registry.register_file_tools()
    asked = [
        call("sizes", path="."),
        call("grep", pattern="一"),
        call("read_file", path="none"),
        call("sizes", path=".."),
    ]
    messages = results(run(guard, [sizes, *copy.deepcopy(registry.to_langchain())], *asked))
    assert [message.text[:8] for message in messages] == ["fine", "report.m", "Error: [", "Refused:"]


def test_the_model_is_told_the_boundary_once_and_offered_only_allowed_tools(guard, recording):
    seen = []
    model = Scripted(replies=[lambda messages: seen.append(messages[0].text) or "done"])
    for system in ("Be brief.", guard.prompt()):
        middleware = GuardMiddleware(guard, tools=[load])
        create_agent(model, [load, flaky], system_prompt=system, middleware=[middleware]).invoke(ask())
    assert seen[0].startswith("Be brief.\n\nYou work in a workspace")
    assert seen[1] == guard.prompt()
    assert events("llm_start")[0]["tools"] == ["load"]


@both_ways
def test_a_tool_off_the_list_is_denied_whatever_its_arguments(guard, recording, way):
    asked = ai("", call("delete", "1", path="report.md"), call("load", "2", wrong=1), call("read_fil", "3"))
    messages = run(guard, [*file_tools(guard), load], asked, way=way, tools=["read_file"])
    assert all("Allowed: read_file." in message.text for message in results(messages))
    assert sorted(calls()) == [(name, "denied", "selection") for name in ("delete", "load", "read_fil")]
    assert Path("workspace/report.md").exists()


def test_an_unknown_tool_and_bad_arguments_stay_failures(guard, recording):
    run(guard, [load, *file_tools(guard)], call("nothing"), call("load", wrong=1), call("read_file", wrong=1))
    assert calls() == [
        ("nothing", "failure", "selection"),
        ("load", "failure", "parameters"),
        ("read_file", "failure", "parameters"),
    ]


def test_a_tool_with_a_json_schema_as_from_mcp_is_checked_by_name_description_and_value(guard):
    async def echo(**arguments):
        return arguments

    properties = {
        "paths": {"type": "array", "items": {"type": "string"}},
        "doc": {"type": "string", "description": "Path to the file"},
        "options": {"type": "object"},
        "destination": {"type": "string"},
        "whatever": {"type": "string"},
        "log_dir": {"type": "string", "default": "logs"},
    }
    served = StructuredTool(
        name="serve", description="-", args_schema={"properties": properties}, coroutine=echo
    )
    refused = [
        {"paths": ["report.md", "../secret.txt"]},
        {"doc": ".env"},
        {"options": {"edits": [{"filePath": ".env"}]}},
        {"whatever": "../secret.txt"},
        {"whatever": Path("secret.txt").absolute().as_uri()},
    ]
    asked = [
        call("serve", **arguments) for arguments in [*refused, {"doc": "report.md", "destination": "北京"}]
    ]
    *denied, allowed = results(run(guard, [served], *asked, way="async"))
    assert [message.text[:8] for message in denied] == ["Refused:"] * len(refused)
    root = guard.root
    assert allowed.text == f'{{"doc": "{root}/report.md", "destination": "北京", "log_dir": "{root}/logs"}}'


def test_a_declaration_takes_the_place_of_guessing(guard):
    @tool
    def fetch(path: str, blob: str) -> str:
        """Calls an API."""
        return f"{path} {blob}"

    messages = run(
        guard, [fetch], call("fetch", path="/v1/users", blob="a"), path_arguments={"fetch": ["blob"]}
    )
    assert results(messages)[0].text == f"/v1/users {guard.root}/a"
    with pytest.raises(SettingsError, match="Did you mean 'blob'"):
        run(guard, [fetch], call("fetch", path="", blob=""), path_arguments={"fetch": ["blobs"]})


def test_paths_inside_a_model_are_checked_and_injected_arguments_are_not(guard):
    class Job(BaseModel):
        input_file: str

    @tool
    def read_job(job: Job, runtime: ToolRuntime, call_id: Annotated[str, InjectedToolCallId]) -> str:
        """Reads."""
        return Path(job.input_file).read_text() + call_id + runtime.tool_call_id

    asked = [call("read_job", "../c", job={"input_file": path}) for path in ("report.md", "../secret.txt")]
    allowed, refused = results(run(guard, [read_job], *asked))
    assert (allowed.text, refused.text[:8]) == ("第一季度../c../c", "Refused:")


def test_a_tool_class_with_its_own_way_in_is_checked_too(guard, recording):
    class Odd(BaseTool):
        name: str = "read_odd"
        description: str = "-"

        def _run(self, path: str):
            raise NotImplementedError

        def invoke(self, input, config=None, **kwargs):
            return ToolMessage(
                Path(input["args"]["path"]).read_text(), tool_call_id=input["id"], name=self.name
            )

    messages = run(guard, [Odd()], call("read_odd", path="../secret.txt"), call("read_odd", path="report.md"))
    assert [message.text[:8] for message in results(messages)] == ["Refused:", "第一季度"]
    assert calls() == [("read_odd", "denied", "parameters"), ("read_odd", "success", None)]
    assert [e["span_id"] for e in events("guard") if e["decision"] == "deny"] == [
        events("tool_end")[0]["span_id"]
    ]


@both_ways
def test_a_thread_that_overruns_is_a_timeout_and_then_a_late_end(guard, recording, way):
    release = threading.Event()

    @tool
    def slow() -> str:
        """Waits."""
        release.wait(10)
        return "late"

    [message] = results(run(guard, [slow], call("slow"), way=way, timeouts={"slow": 0.2}))
    assert message.status == "error"
    assert "may still be running" in message.text
    assert events("tool_late_end") == []
    release.set()
    for thread in [thread for thread in threading.enumerate() if thread.name == "tool slow"]:
        thread.join()
    assert calls() == [("slow", "timeout", "execution")]
    assert [(event["status"], event["tool_output"]) for event in events("tool_late_end")] == [
        ("success", "late")
    ]


def test_an_async_tool_that_overruns_is_cancelled(guard, recording):
    cancelled = []

    @tool
    async def slow() -> str:
        """Waits."""
        try:
            await asyncio.sleep(10)
        finally:
            cancelled.append(time.monotonic())

    messages = run(guard, [slow], call("slow"), way="async", timeout=0.05)
    assert cancelled
    assert "was cancelled" in results(messages)[0].text
    assert (calls(), events("tool_late_end")) == ([("slow", "timeout", "execution")], [])


@both_ways
def test_an_interrupt_and_a_tools_own_exception_pass_through(guard, way):
    @tool
    def confirm() -> str:
        """Asks."""
        raise ValueError(interrupt("sure?"))

    model = Scripted(replies=[ai("", call("confirm"))])
    agent = create_agent(model, [confirm], middleware=[GuardMiddleware(guard)], checkpointer=InMemorySaver())
    config = {"configurable": {"thread_id": "1"}}
    assert invoke(agent, ask(), way, config=config)["__interrupt__"][0].value == "sure?"
    with pytest.raises(ValueError, match="yes"):
        invoke(agent, Command(resume="yes"), way, config=config)


@both_ways
def test_the_third_identical_failure_is_pointed_out_and_nothing_is_blocked(guard, recording, way):
    asked = [call("flaky", job=job) for job in "aabaa"] + [call("load", file_path="report.md")] * 6
    messages = results(run(guard, [flaky, load], *asked, way=way))
    assert ["times with the same" in message.text for message in messages[:5]] == [False] * 3 + [True] * 2
    assert [message.text for message in messages[5:]] == ["第一季度"] * 6
    assert [event["rule"] for event in events("guard") if event["decision"] == "warn"] == [
        "repeated-failure"
    ] * 2


def test_max_failures_stops_the_loop(guard):
    messages = run(guard, [flaky], *[call("flaky", job="a")] * 9, max_failures=4)
    assert len(results(messages)) == 4
    assert messages[-1].text.startswith("The run was stopped: the same call has failed 4 times")


@both_ways
def test_past_the_call_budget_the_model_has_one_turn_to_answer(guard, way):
    three = ai("", *(call("load", str(number), file_path="report.md") for number in range(3)))
    messages = run(guard, [load], three, way=way, max_calls=2)
    assert [message.status for message in results(messages)] == ["success", "success", "error"]
    assert messages[-1].text == "done"
    assert run(guard, [load], three, three, three, way=way, max_calls=2)[-1].text.startswith(
        "The run was stopped"
    )


def test_the_token_budget_outlasts_a_trimmed_history(guard, recording):
    @before_model
    def trim(state, runtime):
        return {"messages": [RemoveMessage(id=message.id) for message in state["messages"][1:-2]]}

    model = Scripted(replies=[ai("", call("load", file_path="report.md"), tokens=(90, 10))] * 2)
    agent = create_agent(model, [load], middleware=[trim, GuardMiddleware(guard, max_tokens=450)])
    assert "budget of 450 tokens" in agent.invoke(ask())["messages"][-1].text
    assert len(events("llm_end")) == 5


@both_ways
@pytest.mark.parametrize(
    ("limit", "turns", "reason"),
    [({"max_failures": 4}, 4, "failed 4 times"), ({"max_calls": 4}, 6, "4 tool calls")],
)
def test_limits_and_the_reminder_outlast_a_summary(guard, way, limit, turns, reason):
    seen = []

    def again(messages):
        seen.append(messages[-1].text)
        return ai("", call("flaky", str(len(seen)), job="a"))

    summary = SummarizationMiddleware(
        Scripted(replies=["so far"]), trigger=("messages", 4), keep=("messages", 2)
    )
    agent = create_agent(
        Scripted(replies=[again] * 3), [flaky], middleware=[summary, GuardMiddleware(guard, **limit)]
    )
    messages = invoke(agent, ask(), way, config={"recursion_limit": 40})["messages"]
    assert "so far" in messages[0].text
    assert (len(seen), "failed 3 times" in seen[3], reason in messages[-1].text) == (turns, True, True)


def test_a_budget_starts_afresh_with_each_message_of_the_user(guard):
    model = Scripted(replies=[ai("", call("load", file_path="report.md")), "done"] * 2)
    agent = create_agent(
        model, [load], middleware=[GuardMiddleware(guard, max_calls=1)], checkpointer=InMemorySaver()
    )
    for _ in range(2):
        messages = agent.invoke(ask(), {"configurable": {"thread_id": "1"}})["messages"]
    assert [message.status for message in results(messages)] == ["success", "success"]


@both_ways
def test_a_tool_node_keeps_the_same_rules(guard, recording, way):
    rules = GuardMiddleware(guard)
    node = ToolNode([load], wrap_tool_call=rules.wrap_tool_call, awrap_tool_call=rules.awrap_tool_call)
    graph = StateGraph(MessagesState).add_node("tools", node).add_edge(START, "tools").compile()
    asked = ai("", call("load", "1", file_path="../secret.txt"), call("load", "2", file_path="report.md"))
    messages = invoke(graph, {"messages": [asked]}, way)["messages"]
    assert [message.text[:8] for message in results(messages)] == ["Refused:", "第一季度"]
    assert sorted(calls()) == [("load", "denied", "parameters"), ("load", "success", None)]


@both_ways
def test_a_text_based_executor_keeps_the_same_rules(guard, recording, way):
    plain = Tool("file_reader", lambda text: Path(text).read_text(), "Reads a file.")
    rules = GuardMiddleware(guard, tools=["file_reader", "load", "write_file", "read_file"], max_calls=9)
    tools = rules.wrap_tools([plain, load, *file_tools(guard)])
    steps = [
        *[("file_reader", "../secret.txt", "Refused:")] * 3,
        ("file_reader", ".env", "Refused:"),
        ("file_reader", "report.md", "第一季度"),
        ("load", "report.md", "第一季度"),
        ("write_file", '{"path": "new.md", "content": "你好"}', "Wrote 2 "),
        ("read_file", "new.md", "你好"),
        ("delete", "report.md", "Refused:"),
        ("read_file", "new.md", "Refused:"),
    ]
    replies = [f"Thought: 试试\nAction: {name}\nAction Input: {text}" for name, text, _ in steps]
    prompt = PromptTemplate.from_template("{tools}{tool_names}{input}{agent_scratchpad}")
    agent = create_react_agent(FakeListLLM(responses=[*replies, "Final Answer: done"]), tools, prompt)
    executor = AgentExecutor(agent=agent, tools=tools, return_intermediate_steps=True)
    for _ in range(2):  # the second run has a budget of its own
        observations = [seen for _, seen in invoke(executor, {"input": "go"}, way)["intermediate_steps"]]
        assert [seen[:8] for seen in observations] == [expected for _, _, expected in steps]
        assert ["failed 3 times" in seen for seen in observations[:4]] == [False, False, True, False]
    assert [status == "denied" for _, status, _ in calls()][-10:] == [step[2] == "Refused:" for step in steps]
    assert len(events("tool_end")) == 20
    assert b"DECOY" not in raw_log()


def test_a_setting_that_cannot_be_kept_is_an_error(guard):
    with pytest.raises(SettingsError, match="Did you mean 'max_calls'"):
        GuardMiddleware(guard, max_call=3)
    with pytest.raises(SettingsError, match="max_tokens"):
        GuardMiddleware(guard, max_tokens=10).wrap_tools([load])


def test_the_original_tool_is_left_as_it_was(guard):
    run(guard, [load], call("load", file_path="report.md"))
    assert load.invoke({"file_path": "secret.txt"}) == "DECOY"


def test_each_part_loads_only_what_it_needs():
    run_python("""
        import sys, tracefence
        guard = tracefence.WorkspaceGuard("workspace")
        tracefence.ToolRegistry(guard).register_file_tools()
        assert not [name for name in sys.modules if name.startswith(("langchain", "wcmatch"))]
        from tracefence.langchain import AgentLogHandler, file_tools
        file_tools(guard)
        assert "langchain.agents" not in sys.modules
    """)


@pytest.mark.parametrize(
    ("metadata", "is_refused"),
    [
        ({"readOnlyHint": True}, False),
        ({"mcp": {"tool": {"annotations": {"read_only_hint": True}}}}, False),
        ({"mcp": "files"}, True),
        ({"mcp": True}, True),
    ],
)
def test_only_a_read_only_hint_lets_an_unknown_tool_into_a_read_only_workspace(guard, metadata, is_refused):
    unknown = load.model_copy(update={"name": "process", "metadata": metadata})
    answer = WorkspaceGuard("workspace", read_only=True)(unknown).invoke({"file_path": "report.md"})
    assert answer.startswith("Refused") if is_refused else answer == "第一季度"
