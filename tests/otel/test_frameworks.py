"""What holds for every framework and convention."""

import asyncio
import gc
import signal
from contextlib import suppress

import pytest

import tracefence
from tests.model_server import calls, says
from tests.otel.frameworks import QUESTION, instrumented, together, weather
from tests.support import cli, cli_json, events, latest, raw_log, run_python
from tracefence.errors import Denied
from tracefence.events.times import microseconds
from tracefence.otel import processor
from tracefence.recorder.manual import guard_decision
from tracefence.recorder.run import Run

LOOK_UP = calls("weather", {"city": "Oslo"}, "I need the forecast.")
NAMES = ["pydantic-ai", "openai-agents+openinference", "openai-agents+genai"]


def rules_found():
    return {finding["rule"] for finding in cli_json("check", "--json", status=1)}


@pytest.mark.parametrize("stream", [False, True])
def test_a_run_has_its_question_decisions_results_and_answer(framework, stream):
    assert framework.run(calls("weather", {"city": "Oslo"}), says("Sunny."), stream=stream) == "Sunny."
    trace = latest()
    assert (trace.status, trace.question, trace.answer) == ("success", QUESTION, "Sunny.")
    assert trace.session_id == "s-1"
    assert [span.kind for span in trace.steps if span.kind != "chain"] == ["llm", "tool", "llm"]
    first, second = trace.of_kind("llm")
    (tool,) = trace.of_kind("tool")
    assert (tool.name, tool.input, tool.output) == ("weather", {"city": "Oslo"}, "Sunny in Oslo")
    assert (tool.field("tool_call_id"), tool.action.decided_by) == ("call_1", first.span_id)
    assert (tool.parent.name, tool.label("session_id")) == ("forecaster", "s-1")
    assert [message["role"] for message in second.messages] == ["system", "user", "assistant", "tool"]
    assert second.messages[-1]["name"] == "weather"
    assert second.field("model") == "gpt-4o"
    assert [event["final_output"] for event in events("agent_finish")] == ["Sunny."]
    assert all(span.is_whole for span in trace.spans)
    assert "sampled" not in trace.roots[0].metadata
    cli("check")


def test_show_gives_the_thought_before_the_call(framework):
    framework.run(LOOK_UP, says("Sunny."))
    shown = cli("show").stdout
    order = [QUESTION, "thought: I need the forecast.", 'weather(city="Oslo")', "→ Sunny in Oslo", "Answer"]
    assert sorted(order, key=shown.index) == order
    assert "turn" not in shown.split()


def test_tokens_are_counted_once_with_their_details(framework):
    usage = {
        "prompt_tokens": 100,
        "completion_tokens": 20,
        "total_tokens": 120,
        "prompt_tokens_details": {"cached_tokens": 60},
    }
    framework.run(LOOK_UP | {"usage": usage}, says("Sunny.", usage=usage))
    spent = latest().token_usage
    assert (spent.input, spent.output) == (200, 40)
    assert spent.cached == (0 if "openinference" in framework.name else 120)  # it does not report them


def test_ids_and_times_are_opentelemetrys(framework, exported):
    framework.run(LOOK_UP, says("Sunny."))
    theirs = {f"{span.context.span_id:016x}": span for span in exported()}
    for span in latest().spans:
        twin = theirs[span.span_id]
        assert span.trace_id == f"{twin.context.trace_id:032x}"
        assert microseconds(span.start_ts) == twin.start_time // 1000
        assert microseconds(span.end.ts) == twin.end_time // 1000
        assert span.duration_ms == pytest.approx((twin.end_time - twin.start_time) / 1e6, abs=0.001)


def test_calls_in_parallel_keep_their_own_arguments_and_ids(framework):
    cities = {"c1": "Oslo", "c2": "北京", "c3": "Lima"}
    asked = [calls("weather", {"city": city}, call_id=key) for key, city in cities.items()]
    framework.run(together(*asked), says("All sunny."))
    made = {tool.field("tool_call_id"): (tool.input, tool.output) for tool in latest().of_kind("tool")}
    assert made == {key: ({"city": city}, f"Sunny in {city}") for key, city in cities.items()}


def test_runs_at_the_same_time_stay_apart(framework):
    async def all_at_once():
        runs = [
            framework.arun(calls("weather", {"city": city}), says(city), question=city, session=city)
            for city in "ABC"
        ]
        await asyncio.gather(*runs)

    asyncio.run(all_at_once())
    traces = [tracefence.open_log().trace(row["trace_id"]) for row in cli_json("ls", "--json")]
    seen = {(t.question, t.session_id, t.of_kind("tool")[0].input["city"], t.answer) for t in traces}
    assert seen == {(city,) * 4 for city in "ABC"}


def test_a_tool_that_raises_is_a_finding(framework):
    with suppress(LookupError):
        framework.run(calls("weather", {"city": "Atlantis"}), says("Sorry."))
    (tool,) = latest().of_kind("tool")
    assert (tool.status, tool.error.removeprefix("LookupError: ")) == ("failure", "no such city")
    assert rules_found() == {"tool-error"}


@pytest.mark.parametrize("arguments", [{"town": "Oslo"}, '{"city": '])
def test_arguments_that_do_not_fit_are_a_finding(framework, arguments):
    framework.run(calls("weather", arguments), says("Sorry."))
    assert len(latest().calls) == 1
    assert rules_found() == {"invalid-arguments"}


def test_an_unknown_tool_is_a_finding_though_it_has_no_span(framework):
    with suppress(Exception):
        framework.run(calls("wether", {"city": "Oslo"}), says("Sorry."))
    (tool,) = latest().of_kind("tool")
    assert (tool.name, tool.input, tool.parent.name) == ("wether", {"city": "Oslo"}, "forecaster")
    assert "unknown-tool" in rules_found()


def test_a_model_that_fails_fails_the_run(framework):
    with pytest.raises(Exception, match="Connection error"):
        framework.run()  # with no reply to give, the server hangs up
    trace = latest()
    assert (trace.status, trace.answer, trace.of_kind("llm")[0].status) == ("failure", None, "failure")
    assert "Connection error" in trace.error


def test_a_cancelled_run_is_no_success(framework):
    async def cancel():
        began = asyncio.Event()

        async def wait() -> str:
            began.set()
            await asyncio.sleep(60)

        task = asyncio.create_task(framework.arun(calls("wait", {}), tools=[wait]))
        await began.wait()
        task.cancel()
        with suppress(asyncio.CancelledError):
            await task

    asyncio.run(cancel())
    assert (latest().status, latest().of_kind("tool")[0].status) == ("cancelled", "cancelled")


def test_a_run_inside_an_except_block_is_not_blamed(framework):
    async def fall_back():
        try:
            raise RuntimeError("the first plan failed")
        except RuntimeError:
            await framework.arun(LOOK_UP, says("Sunny."))

    asyncio.run(fall_back())
    assert {span.status for span in latest().spans} == {"success"}


def test_a_tool_is_in_the_log_before_it_runs(framework):
    seen = []

    def weather(city: str) -> str:
        seen.extend((span.status, span.input) for span in latest().of_kind("tool"))
        return "Sunny"

    framework.run(LOOK_UP, says("Sunny."), tools=[weather])
    assert seen == [("running", {"city": "Oslo"})]


def test_a_killed_tool_is_unfinished():
    code = """
        import os, signal
        from opentelemetry.sdk.trace import TracerProvider
        from tracefence.otel import AgentLogProcessor

        provider = TracerProvider()
        provider.add_span_processor(AgentLogProcessor())
        span = provider.get_tracer("app").start_as_current_span
        call = {"gen_ai.tool.name": "wipe", "gen_ai.tool.call.arguments": '{"disk": 2}'}
        with span("agent", attributes={"gen_ai.operation.name": "invoke_agent"}):
            with span("tool", attributes={"gen_ai.operation.name": "execute_tool", **call}):
                os.kill(os.getpid(), signal.SIGKILL)
    """
    run_python(code, status=-signal.SIGKILL)
    (tool,) = latest().of_kind("tool")
    assert (tool.name, tool.input, tool.status) == ("wipe", {"disk": 2}, "unfinished")
    assert rules_found() == {"unfinished"}


def test_secrets_are_masked_by_shape_and_by_name(framework):
    def log_in(password: str) -> dict:
        return {"api_key": "q7Zt-81kLm0", "phone": "13812345678"}

    replies = calls("log_in", {"password": "correct horse"}), says("Call 13812345678.")
    assert framework.run(*replies, tools=[log_in], question="I am li@corp.cn") == "Call 13812345678."
    for secret in (b"correct horse", b"q7Zt-81kLm0", b"13812345678", b"li@corp.cn"):
        assert secret not in raw_log()
    assert latest().answer.startswith("Call [phone:")


def test_notes_decisions_and_own_spans_land_on_the_tool(framework, tracer):
    def weather(city: str) -> str:
        tracefence.note("cache miss")
        with tracer.start_as_current_span("GET /forecast"), tracefence.span("parse"):
            tracefence.note("parsing")
        guard_decision("deny", "outside", "enforced", path="/etc/passwd")
        raise Denied(f"outside the workspace, in {tracefence.current_trace_id()}")

    with suppress(Denied):
        framework.run(LOOK_UP, says("Sorry."), tools=[weather])
    (tool,) = latest().of_kind("tool")
    assert [event.event for event in tool.events] == ["note", "guard"]
    assert [(span.name, span.events[0].text) for span in tool.children] == [("parse", "parsing")]
    assert tool.trace_id in tool.error
    assert "denied" in rules_found()


def test_a_guards_refusal_is_a_finding_on_the_tool(framework, tmp_path):
    (tmp_path / "workspace").mkdir()
    guard = tracefence.WorkspaceGuard("workspace")

    def read(path: str) -> str:
        with guard.open(path) as file:
            return file.read()

    with suppress(PermissionError):
        framework.run(calls("read", {"path": "../notes.txt"}), says("Sorry."), tools=[read])
    (tool,) = latest().of_kind("tool")
    assert [event.decision for event in tool.events] == ["deny"]
    assert "denied" in rules_found()
    # The OpenAI Agents SDK catches the exception inside the span, and reports only its text.
    assert tool.status == ("denied" if framework.name == "pydantic-ai" else "failure")


def test_why_tells_a_fact_that_the_model_ignored_from_one_that_it_never_had(framework):
    framework.run(LOOK_UP, says("It rains."))
    verdicts = [cli_json("why", "--json", "-e", fact, status=1)[0] for fact in ("Sunny in Oslo", "Snow")]
    assert [verdict["verdict"] for verdict in verdicts] == ["not-in-answer", "never-retrieved"]


def test_ordinary_spans_neither_clutter_nor_orphan_a_sub_agent(framework, tracer):
    async def ask_expert() -> str:
        with tracer.start_as_current_span("POST /expert"):
            return await framework.arun(LOOK_UP, says("Sunny."), question="Oslo?", session="other")

    with tracer.start_as_current_span("GET /chat"):
        framework.run(calls("ask_expert", {}), says("The expert says sunny."), tools=[ask_expert, weather])
    trace = latest()
    assert (len(trace.roots), trace.lost_beginning) == (1, False)
    assert (trace.question, trace.answer) == (QUESTION, "The expert says sunny.")
    outer, inner = trace.of_kind("tool")
    assert (inner.scope, inner.label("session_id")) == (outer, "s-1")
    assert not [span for span in trace.spans if "/" in span.name]


def test_the_users_labels_win(framework):
    with tracefence.context(session_id="mine", user_id="u-7", trace_id="ab" * 16):
        framework.run(LOOK_UP, says("Sunny."))
    trace = latest()
    assert (trace.trace_id, trace.user_id) == ("ab" * 16, "u-7")
    assert {span.label("session_id") for span in trace.spans} == {"mine"}
    assert len(trace.roots[0].metadata["otel_trace_id"]) == 32


@pytest.mark.parametrize("name", NAMES)
def test_a_run_without_content_is_marked_incomplete(name, provider, monkeypatch, caplog):
    with instrumented(name, provider, monkeypatch, content=False) as framework:
        framework.run(LOOK_UP, says("Sunny."))
    trace = latest()
    (tool,) = trace.of_kind("tool")
    assert (tool.name, tool.status, tool.end.truncated) == (
        "weather",
        "success",
        ["tool_input", "tool_output"],
    )
    assert not any(span.is_whole for span in trace.of_kind("llm"))
    assert trace.roots[0].metadata["content_missing"] is True
    assert ["marked incomplete" in record.getMessage() for record in caplog.records] == [True]


def test_nothing_is_kept_after_a_run(framework):
    def kept():
        gc.collect()
        gc.collect()  # the first frees the spans, and so lets go of their nodes
        return len(processor._nodes), sum(issubclass(type(found), Run) for found in gc.get_objects())

    before = kept()
    framework.run(LOOK_UP, says("Sunny."))
    assert kept() <= before
