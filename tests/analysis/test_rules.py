from contextlib import suppress
from pathlib import Path

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware, wrap_model_call
from langchain_core.language_models import GenericFakeChatModel
from langchain_core.runnables import RunnableLambda
from langchain_core.tools import ToolException, tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode
from langgraph.types import Command, interrupt

import tracefence
from tests.analysis.runs import agent_run, findings, model_call, retrieval, tool_call
from tests.support import Scripted, ai, ask, call, cli, cli_json, latest, raw_log

pytestmark = pytest.mark.usefixtures("recording")

READ = ("read", {"path": "a.md"}, "text")
LIST = ("list", {"path": "docs"}, "a.md")


def summary():
    return [(finding.rule, finding.severity) for finding in findings()]


def test_a_repeated_call_says_what_it_wasted():
    trace = agent_run(READ, READ, READ)

    (finding,) = findings()
    assert finding.message == 'read(path="a.md") was called 3 times with the same result, wasting 220 tokens.'
    assert (finding.span_ids, finding.steps) == ([record["span_id"] for record in trace.calls], [3, 5, 7])


@pytest.mark.parametrize(
    ("steps", "expected"),
    [
        ([READ, LIST], []),
        ([READ, READ], [("repeated-call", "info")]),
        ([("read", {"page": page}, "same") for page in range(4)], []),
        ([("status", {}, f"{percent}%") for percent in (10, 50, 100)], []),
        ([("status", {}, state) for state in ("pending", "pending", "pending", "done")], []),
        ([step for n in range(4) for step in (("status", {}, f"{n}%"), ("wait", {"s": 5}, "ok"))], []),
        ([step for n in range(4) for step in (("next_page", {}, "ok"), ("read", {}, f"page {n}"))], []),
        (
            [
                step
                for n in range(3)
                for step in (("edit", {"path": n}, "ok"), ("pytest", {"path": "t"}, "1 failing"))
            ],
            [],
        ),
        ([("read", {"n": n % 9}, "x") for n in range(18)], [("repeated-call", "info")]),
        (
            [
                READ,
                ("write", {"path": "a.md", "text": 1}, "ok"),
                READ,
                ("write", {"path": "a.md", "text": 2}, "ok"),
                READ,
            ],
            [],
        ),
        ([READ, ("write", {"path": "b.md"}, "ok"), READ, READ], [("repeated-call", "warning")]),
        ([READ, LIST] * 2, [("loop", "warning")]),
        ([READ, LIST] * 3, [("loop", "error"), ("repeated-call", "warning"), ("repeated-call", "warning")]),
        ([("read", {"a": 1, "b": 2}, "x"), ("read", {"b": 2, "a": 1}, "x")], [("repeated-call", "info")]),
        ([("read", {}, "word " * 900 + end) for end in "abc"], []),
    ],
)
def test_only_calls_that_bring_nothing_new_are_repeats(steps, expected):
    agent_run(*steps)

    assert summary() == expected


def test_a_repeat_across_turns_is_told_of_at_the_third():
    for expected in (
        [],
        [],
        ['read(path="a.md") was called 3 times with the same result over 3 turns, wasting 220 tokens.'],
    ):
        agent_run(READ, session="other")
        agent_run(READ, session="chat")
        assert [finding.message for finding in findings()] == expected


def test_the_same_call_for_different_people_of_a_batch_is_no_repeat():
    with tracefence.span("batch"):
        for user, steps in {"li": [READ], "wang": [READ], "zhao": [READ, READ]}.items():
            with tracefence.context(user_id=user):
                agent_run(*steps)

    assert [(finding.severity, len(finding.steps)) for finding in findings()] == [("info", 2)]


def test_a_persons_call_is_a_repeat_across_the_batches_of_a_session():
    for _ in range(3):
        with tracefence.span("batch"):
            for session in "ab":
                with tracefence.context(session_id=session):
                    agent_run(READ)

    log = tracefence.open_log()
    for trace, count in (log.trace(), 2), (next(log.parts(session="a")), 1):
        assert ["3 times" in finding.message for finding in log.checker()(trace)] == [True] * count


def test_calls_that_never_ran_say_why():
    @tool
    def read_file(path: str) -> str:
        """Reads."""
        raise OSError("disk on fire")

    replies = [
        ai("", call("readfile")),
        ai("", call("read_file", name="a")),
        ai("", call("read_file", path="a")),
    ]
    with pytest.raises(OSError, match="fire"):
        create_agent(Scripted(replies=replies), [read_file]).invoke(ask())

    unknown, invalid, failed = findings()
    assert unknown.message == "The model called readfile, which does not exist. Did you mean 'read_file'?"
    assert invalid.rule == "invalid-arguments"
    assert invalid.message.endswith("the tool cannot take: path: Field required")
    assert (failed.rule, failed.message) == ("tool-error", "read_file failed: OSError: disk on fire")


@pytest.mark.parametrize(
    ("error", "rule"), [(ConnectionError("refused"), "run-error"), (TimeoutError(), "timeout")]
)
def test_a_failed_model_call_is_one_finding(error, rule):
    with pytest.raises(type(error)):
        create_agent(Scripted(replies=[error])).invoke(ask())

    assert [(finding.rule, finding.steps) for finding in findings()] == [(rule, [2])]


ERRORS = [
    "Error: payment method not found",
    "ERROR - Error while reading the file",
    "[ERROR] no route",
    "Error executing query: syntax error at line 1",
    "FileNotFoundError: [Errno 2] No such file or directory: 'a'",
    "Traceback (most recent call last):\n  File x\nKeyError: 'a'",
    "An error occurred while fetching the page.",
    "404 Not Found",
    "Failed to connect to the database",
    "Request failed with status 502",
    "User not found.",
    "cat: a.md: No such file or directory",
    "HTTP 500",
    "Timeout after 30s",
    "Command exited with code 1",
    "Something went wrong",
    "未找到该订单",
    "系统异常",
    '{"code": 1001, "msg": "余额不足"}',
    '{"status": "0", "info": "INVALID_USER_KEY"}',
    "错误：文件不存在",
    "查询失败，请稍后重试",
    "调用天气接口出错：连接超时",
    "无法连接到数据库",
    "文件 a.md 不存在",
    '{"error": "quota exceeded"}',
    '{"error": {"code": 429, "message": "slow down"}}',
    "{'success': False, 'message': 'no stock'}",
    '{"errcode": 40001, "errmsg": "invalid credential"}',
    '{"code": 500, "msg": "系统繁忙"}',
    '{"status": "error", "detail": "x"}',
    '{"stdout": "", "stderr": "boom", "exit_code": 2}',
]
NOT_ERRORS = [
    "No errors found.",
    "Errors: 0",
    "12 passed, 0 failed",
    "Error handling in Python\n\nUse try and except.",
    "The standard error of the mean is 0.3.",
    "ERROR: disk full\nINFO: retrying\nINFO: recovered\n",
    "404",
    "[]",
    "",
    "失败是成功之母，这句话流传很广。",
    "检查完毕，未发现异常。",
    "无异常",
    "肝功能异常",
    "无法无天 (2012电影)",
    "Can't Help Falling in Love",
    '{"ticket": "T1", "message": "Cannot log in"}',
    '{"code": 10000, "msg": "Success"}',
    "错误码对照表如下",
    '{"error": null, "data": [1]}',
    '{"errors": [], "ok": true}',
    '{"errcode": 0, "errmsg": "ok"}',
    '{"code": 200, "msg": "成功"}',
    '{"payment_id": "p1", "status": "failed"}',
    '{"value": 1.5, "error": 0.02}',
]


@pytest.mark.parametrize("output", ERRORS + NOT_ERRORS)
def test_an_error_as_a_result_is_told_from_talk_of_errors(output):
    tool_call("t", output)

    assert summary() == [("error-in-output", "warning")] * (output in ERRORS)


def test_an_empty_retrieval_names_its_query():
    retrieval(query="退款")

    assert [finding.message for finding in findings()] == ['kb found nothing for "退款".']


def test_a_credential_counts_when_a_result_carries_it_to_the_model():
    key = "sk-" + "a1B2" * 12
    agent_run(("read", {"key": key}, "mail me at bob@example.com"))
    assert findings() == []

    agent_run(("read", {}, "word " * 900 + key))
    assert summary() == [("secret-exposed", "error")]

    with tracefence.span("run"):
        tool_call("read", key)
        model_call("a prompt from which it was removed")
    assert findings() == []


def test_a_reply_cut_at_its_limit_is_found():
    Scripted(replies=[ai("Half a", response_metadata={"finish_reason": "length"})]).invoke("q")

    assert summary() == [("truncated-reply", "warning")]


def test_context_growth_names_the_largest_result():
    with tracefence.span("run"):
        model_call(tokens={"input": 900})
        tool_call("dump", "word " * 30_000)
        model_call(tokens={"input": 38_000})

    expected = (
        "The prompt grew from 900 to 38,000 tokens. The largest result was 150,000 characters, from dump."
    )
    assert [finding.message for finding in findings()] == [expected]


def test_a_growing_conversation_is_told_of_once_for_each_doubling():
    told = []
    for size in (1000, 15_000, 21_000, 25_000, 39_000, 41_000):
        with tracefence.context(session_id="s"):
            model_call(tokens={"input": size})
        told += [size] * len(findings())

    assert told == [21_000, 41_000]


def test_a_prompt_that_was_always_large_did_not_grow():
    with tracefence.span("run"):
        model_call(tokens={"input": 50_000})
        model_call(tokens={"input": 60_000})

    assert findings() == []


def test_the_log_fed_back_to_the_model_is_found():
    agent_run(READ)
    agent_run(("read", {}, "word " * 900 + raw_log().decode()[:3000]))

    assert [finding.message for finding in findings("log-in-prompt")] == [
        "Lines of a tracefence log were fed to the model in the result of read."
    ]


def test_slow_is_by_the_tools_own_history():
    for number in range(20):
        tool_call("quick", ms=20 + number)
        tool_call("heavy", ms=3000 + number)
    tool_call("heavy", ms=4000)
    assert findings() == []

    tool_call("quick", ms=900)
    assert [finding.message for finding in findings()] == [
        "quick() took 900ms; its median over 20 other calls is 30ms."
    ]


OWN_RULE = """
import tracefence

@tracefence.rule("no-markdown", severity="error", hint="Use plain text.")
def no_markdown(case):
    for span in case.tools:
        if span.input["path"].endswith(".md"):
            yield "Markdown was read.", span
"""


def test_users_add_and_silence_rules():
    agent_run(READ, READ, READ)
    Path("mine.py").write_text(OWN_RULE)
    Path("tracefence.toml").write_text('[check]\nrules = ["mine.py"]\nignore = ["repeated-call:read"]')

    assert {(finding.rule, finding.hint) for finding in findings()} == {("no-markdown", "Use plain text.")}
    cli("check", "--ignore", "no-markdown")
    assert "Did you mean 'no-markdown'?" in cli("check", "--ignore", "nomarkdown", status=2).stderr


def test_a_rule_that_raises_is_named():
    tool_call("t")
    Path("mine.py").write_text(OWN_RULE)

    assert "Rule 'no-markdown' failed on trace" in cli("check", "--rules", "mine.py", status=2).stderr


def test_check_gates_by_severity():
    first = agent_run(READ, READ, READ)
    agent_run(READ)

    assert cli("check").stdout == "No findings in 1 run.\n"
    (row,) = cli_json("check", "--all", "--json", status=1)
    assert row.keys() >= {"rule", "severity", "trace_id", "span_ids", "message", "hint"}
    assert "1 warning in 1 run." in cli("check", first.trace_id[:8], "--fail-on", "error").stdout
    assert "nothing was checked" in cli("check", "--session", "none", status=2).stderr
    assert [row["findings"] for row in cli_json("ls", "--json")] == [0, 1]
    shown = cli("show", first.trace_id).stdout
    assert shown.index("repeated-call") < shown.index("Question")


@tool
def weather(city: str) -> str:
    """The weather."""
    return "sunny"


THREAD = {"configurable": {"thread_id": "chat"}}


def forecaster(cities, **options):
    """It looks up one city in each turn."""
    turns = [(ai("", call("weather", f"call_{n}", city=city)), "Done.") for n, city in enumerate(cities)]
    model = Scripted(replies=[reply for turn in turns for reply in turn])
    return create_agent(model, [weather], system_prompt="Be brief.", checkpointer=InMemorySaver(), **options)


@pytest.mark.parametrize("node", ["model", "tools"])
@pytest.mark.parametrize("edits", [False, True])
def test_forks_from_one_checkpoint_do_not_repeat_each_other(node, edits):
    agent = forecaster(["Oslo"])
    agent.invoke(ask(), THREAD)
    *_, fork = (state.config for state in agent.get_state_history(THREAD) if state.next == (node,))

    for _ in range(3):
        agent.invoke(None, agent.update_state(fork, {"messages": []}) if edits else fork)
        assert (len(latest().calls), findings()) == (1, [])


def test_a_question_that_is_asked_anew_from_a_checkpoint_repeats_only_its_own_branch():
    agent = forecaster(["Bern", "Oslo", "Oslo", "Oslo"])
    agent.invoke(ask(), THREAD)
    fork = agent.get_state(THREAD).config

    for wording in "abc":
        agent.invoke(ask(wording), fork)
        assert findings() == []
    for _ in range(2):
        agent.invoke(ask(), THREAD)
    assert ["3 times with the same result over 3 turns" in each.message for each in findings()] == [True]


@pytest.mark.parametrize("forks", [False, True])
def test_an_approval_repeats_those_before_it_unless_it_forks_from_the_same_pause(forks):
    agent = forecaster(["Oslo"] * 3, middleware=[HumanInTheLoopMiddleware({"weather": True})])
    for turn in range(3):
        if not (forks and turn):
            agent.invoke(ask(), THREAD)
            pause = agent.get_state(THREAD).config
        agent.invoke(Command(resume={"decisions": [{"type": "approve"}]}), pause)

    assert (len(latest().calls), summary()) == (1, [] if forks else [("repeated-call", "warning")])


def broken(error, **fields):
    @tool
    def primary(city: str) -> str:
        """Fails."""
        raise error

    return primary.model_copy(update=fields)


DOWN = broken(ConnectionError("down"))


@pytest.mark.parametrize(
    ("runnable", "expected"),
    [
        (DOWN.with_fallbacks([weather]), [("tool-error", "info")]),
        (DOWN.with_fallbacks([RunnableLambda(str)]), [("tool-error", "info")]),
        ((DOWN | str.upper).with_fallbacks([weather]), [("tool-error", "info")]),
        (broken(OSError()).with_fallbacks([DOWN, weather]), [("tool-error", "info")] * 2),
        (broken(TimeoutError()).with_fallbacks([weather]), [("timeout", "info")]),
        (
            tool("zip", description="Z.")(lambda code: "").with_fallbacks([weather]),
            [("invalid-arguments", "info")],
        ),
        (DOWN.with_fallbacks([broken(OSError())]), [("tool-error", "error")] * 2),
    ],
)
@pytest.mark.parametrize("nested", [False, True])
def test_a_tool_failure_is_only_info_if_a_fallback_made_up_for_it(runnable, expected, nested):
    with suppress(ConnectionError):
        (RunnableLambda(dict) | runnable if nested else runnable).invoke({"city": "Oslo"})

    assert [found for found in summary() if found[0] != "run-error"] == expected


def calling(runnable):
    return lambda state, config: {"messages": [runnable.invoke(state["messages"][-1].tool_calls[0], config)]}


@pytest.mark.parametrize(
    ("node", "severity"),
    [
        (calling(DOWN.with_fallbacks([weather])), "info"),
        (calling(broken(ToolException("no"), handle_tool_error=True).with_fallbacks([weather])), "error"),
        (ToolNode([DOWN]).with_fallbacks([RunnableLambda(lambda state: ask("Fix your mistake."))]), "error"),
    ],
)
def test_a_models_call_is_made_up_for_by_the_tools_fallback_and_not_by_an_error_message(node, severity):
    model = Scripted(replies=[ai("", call("primary", city="Oslo"))])
    graph = StateGraph(MessagesState).add_node("think", lambda state: {"messages": [model.invoke("q")]})
    graph.add_node("tools", node).add_edge(START, "think").add_edge("think", "tools").compile().invoke(ask())

    assert [finding.severity for finding in findings("tool-error")] == [severity]


OFFERED = [{"type": "function", "function": {"name": "weather", "parameters": {}}}]


def ask_in_a_span(name, tools=OFFERED):
    with tracefence.span("chat", "llm", input="q", tools=tools) as step:
        step.output = {"role": "assistant", "tool_calls": [{"function": {"name": name, "arguments": "{}"}}]}


def ask_anthropic(name):
    @tracefence.trace(kind="llm")
    def chat(messages, tools):
        content = [{"type": "tool_use", "id": "a", "name": name, "input": {}}]
        return {"role": "assistant", "content": content, "stop_reason": "tool_use", "usage": {}}

    chat("q", [{"name": "weather", "input_schema": {}}])


def ask_langchain(name):
    Scripted(replies=[ai("", call(name))]).bind_tools([weather]).invoke("q")


@pytest.mark.parametrize("ask_for", [ask_in_a_span, ask_anthropic, ask_langchain])
@pytest.mark.parametrize(
    "then",
    [
        lambda: None,
        lambda: tool_call("wether", "Error: no such tool"),
        lambda: tracefence.ToolRegistry().invoke("wether"),
    ],
)
def test_a_loop_of_ones_own_is_told_once_of_a_tool_that_was_not_offered(ask_for, then):
    with tracefence.span("loop"):
        ask_for("weather")
        ask_for("wether")
        then()

    (finding,) = findings("unknown-tool")
    assert finding.message.startswith("The model called wether, which does not exist.")


def test_a_tool_that_ran_exists_though_it_was_not_offered():
    with tracefence.span("loop"):
        ask_in_a_span("forecast")
        tool_call("forecast")

    assert findings() == []


@pytest.mark.parametrize(
    "definition",
    [
        broken,
        DOWN,
        "primary(city): the weather",
        {"toolSpec": {"name": "primary"}},
        {"functionDeclarations": [{"name": "primary"}]},
        {"type": "custom", "custom": {"name": "primary"}},
        {"type": "namespace", "name": "crm", "tools": [{"type": "function", "name": "primary"}]},
        {"type": "mcp", "server_label": "crm"},
    ],
)
def test_a_tool_may_have_been_offered_in_a_form_whose_name_is_not_recorded(definition):
    ask_in_a_span("primary", [*OFFERED, definition])

    assert findings() == []


def test_a_fallback_does_not_make_up_for_another_step_that_failed_meanwhile():
    def node(state, config):
        def meanwhile(city):
            with suppress(ConnectionError):
                DOWN.invoke({"city": "Bern"}, config)
            return weather.invoke({"city": "Bern"}, config)

        return RunnableLambda(meanwhile).with_fallbacks([weather]).invoke("Oslo", config)

    RunnableLambda(node).invoke({})

    assert summary() == [("tool-error", "error")]


class InOrder(GenericFakeChatModel):
    """Its replies do not depend on how much of the history it is shown."""

    def bind_tools(self, tools, **kwargs):
        return self


def always_oslo(call_ids="abc", **options):
    replies = [reply for each in call_ids for reply in (ai("", call("weather", each, city="Oslo")), "Done.")]
    return create_agent(InOrder(messages=iter(replies)), [weather], **options)


def keeping_last(count):
    return wrap_model_call(lambda request, run: run(request.override(messages=request.messages[-count:])))


@pytest.mark.parametrize(("call_ids", "kept"), [("aaa", 99), ("abc", 3), ("abc", 2)])
@pytest.mark.parametrize("asks", [False, True])
def test_a_trimmed_history_or_a_reused_call_id_is_no_fork(call_ids, kept, asks):
    middleware = [keeping_last(kept), HumanInTheLoopMiddleware({"weather": asks})]
    agent = always_oslo(call_ids, middleware=middleware, checkpointer=InMemorySaver())
    for question in "123":
        agent.invoke(ask(question), THREAD)
        if asks:
            agent.invoke(Command(resume={"decisions": [{"type": "approve"}]}), THREAD)

    assert summary() == [("repeated-call", "warning")]


@pytest.mark.parametrize("opening", [[("ai", "Hello.")], [("user", "An example."), ("ai", "Its answer.")]])
def test_turns_that_all_open_with_the_same_messages_are_no_forks(opening):
    agent = always_oslo()
    for question in "123":
        agent.invoke({"messages": [*opening, ("user", question)]}, THREAD)

    assert summary() == [("repeated-call", "warning")]


def test_resuming_a_graph_that_has_no_model_is_no_fork():
    graph = StateGraph(MessagesState).add_node(
        "look", lambda state: weather.invoke(interrupt("Where?")) and {}
    )
    graph = graph.add_edge(START, "look").add_edge("look", "look").compile(InMemorySaver())
    graph.invoke(ask(), THREAD)
    for _ in range(3):
        graph.invoke(Command(resume="Oslo"), THREAD)

    assert summary() == [("repeated-call", "warning")]
