"""A difference stops the run, at the right step, whatever the agent does about errors."""

import asyncio
import contextlib
import threading

import pytest
from langchain.agents.middleware import ModelFallbackMiddleware, wrap_tool_call
from langchain_core.callbacks import CallbackManager
from langchain_core.tools import tool

import tracefence
from tests.replay import agents
from tests.replay.agents import Model, Policies, agent, answer, ran, recorded, saved, weather
from tests.support import ai, ask, call
from tracefence.replaying import ReplayError, ReplayMismatch


@pytest.fixture
def trace():
    return recorded(lambda: answer(agent()))[0]


def mismatch(source, run, **options):
    with pytest.raises(ReplayMismatch) as caught, tracefence.replay(source, **options):
        run()
    assert ran == []
    return caught.value


@wrap_tool_call
def to_bergen(request, handler):
    arguments = {"city": request.tool_call["args"]["city"].replace("Oslo", "Bergen")}
    return handler(request.override(tool_call=request.tool_call | {"args": arguments}))


def test_another_system_prompt_is_shown_as_a_diff(trace):
    found = mismatch(trace, lambda: answer(agent(system_prompt="Be kind.")))

    assert str(found).splitlines()[:4] == [
        "The run parts from its recording at step 2 (model call): the prompt differs at message 1.",
        "  (- recorded, + now)",
        "  - system: Be brief.",
        "  + system: Be kind.",
    ]


def test_another_argument_is_reported_at_its_own_call_among_parallel_ones(trace):
    [oslo] = [span for span in trace.of_kind("tool") if span.input == {"city": "Oslo"}]

    for _ in range(5):
        found = mismatch(trace, lambda: answer(agent(middleware=[to_bergen])))
        assert (found.aspect, found.step) == ("arguments", oslo.number)
        assert '+   "city": "Bergen"' in str(found)


def test_another_schema_is_reported_where_the_model_is_first_shown_it(trace):
    @tool("weather")
    def with_days(city: str, days: int = 1) -> str:
        """The weather in a city."""

    found = mismatch(trace, lambda: answer(agent(tools=[with_days])))

    assert (found.aspect, found.step) == ("tools", 2)
    assert '"days"' in str(found)


def test_a_schema_that_now_rejects_a_call_is_reported_at_that_call():
    @tool("weather")
    def by_code(city: int) -> str:
        """The weather."""

    trace, _ = recorded(lambda: weather.invoke({"city": "Oslo"}))

    found = mismatch(trace, lambda: by_code.invoke({"city": "Oslo"}))

    assert (found.aspect, found.step) == ("outcome", 1)
    assert "valid integer" in str(found)


def test_a_change_far_into_a_long_line_is_shown_and_escape_codes_are_not_obeyed():
    trace, _ = recorded(lambda: answer(agent(system_prompt="word " * 999 + "30 days")))

    text = str(mismatch(trace, lambda: answer(agent(system_prompt="word " * 999 + "45 days\x1b[2J"))))

    assert "word 30 days" in text
    assert "word 45 days\\x1b[2J" in text
    assert len(text) < 500


def swallowing():
    with contextlib.suppress(BaseException):
        answer(agent(system_prompt="Other."))


@pytest.mark.parametrize(
    "run",
    [
        swallowing,
        lambda: answer(
            agent(system_prompt="Other.", middleware=[ModelFallbackMiddleware(Model(replies=["x"]))])
        ),
        lambda: Model(replies=["x"]).with_retry().with_fallbacks([Model(replies=["y"])]).invoke("Other."),
        lambda: asyncio.run(agent(system_prompt="Other.").abatch([ask()], return_exceptions=True)),
    ],
)
def test_the_agents_own_error_handling_does_not_hide_it(trace, run):
    assert mismatch(trace, run).aspect == "prompt"


def test_calls_left_unused_are_a_difference(trace):
    found = mismatch(trace, lambda: next(agent().stream(ask())))

    assert (found.aspect, found.step) in [("unused", 3), ("unused", 4)]
    assert "3 calls went unused" in str(found)


def test_a_call_past_the_end_or_out_of_turn_is_a_difference_and_leaves_no_span_open(trace):
    assert "does not have" in str(mismatch(trace, lambda: (answer(agent()), weather.invoke("Rome"))))
    assert "+ Policies(refund)" in str(mismatch(trace, lambda: Policies().invoke("refund")))
    assert tracefence.open_log().trace().status == "cancelled"


def test_going_round_invoke_is_not_a_way_to_a_live_call(trace):
    with pytest.raises(ReplayError, match="without `invoke`"), tracefence.replay(trace):
        Model(replies=["x"])._generate([])
    assert ran == []


def test_a_retriever_that_could_not_be_answered_for_is_not_passed_off_as_replayed():
    class OwnWay(Policies):
        def invoke(self, query):
            run = CallbackManager.configure().on_retriever_start(None, query, name="OwnWay")
            run.on_retriever_end([])

    trace, _ = recorded(lambda: OwnWay().invoke("refund"))

    with pytest.raises(ReplayError, match="has run"), tracefence.replay(trace) as replay:
        OwnWay().invoke("refund")
    assert not replay.trace.roots[0].replayed


def test_an_error_of_the_agents_own_is_not_replaced_by_unused_calls(trace):
    with pytest.raises(ZeroDivisionError), tracefence.replay(trace):
        raise ZeroDivisionError


def test_volatile_text_can_be_ignored():
    def run(day):
        return answer(
            agent(system_prompt=f"Today is 2027-01-{day}.\nBe brief."), f"Ask 13812345678 on day {day}"
        )

    trace, result = recorded(lambda: run(11))

    assert mismatch(trace, lambda: run(12)).aspect == "prompt"
    with tracefence.replay(trace, ignore=[r"Today is \S+", r"\d+"]):
        assert run(12) == result
    with pytest.raises(ReplayError, match="no regular expression"):
        tracefence.replay(trace, ignore="(")


ALICE, BOB, CAROL = "13812345678", "13987654321", "13700001111"


@tool
def balance(phone: int) -> str:
    """A customer's balance."""
    ran.append(phone)
    return "rich" if str(phone) == ALICE else "poor"


def two_customers(*asked):
    with tracefence.span("both"):
        Model(replies=["Noted."]).invoke(f"First {ALICE}, then {BOB}.")
        return [balance.invoke({"phone": phone}) for phone in asked]


@pytest.mark.parametrize("as_file", [False, True])
@pytest.mark.parametrize("key", ["the key of the test suite", "another machine's key"])
def test_under_any_key_people_keep_their_own_answers(key, as_file, monkeypatch):
    trace, _ = recorded(lambda: two_customers(ALICE, BOB))
    source = saved(trace) if as_file else trace
    monkeypatch.setenv("TRACEFENCE_KEY", key)

    with tracefence.replay(source):
        assert two_customers(BOB, ALICE) == ["poor", "rich"]
    for other in (ALICE, CAROL):
        assert "masked value is not the one" in str(mismatch(source, lambda: two_customers(ALICE, other)))  # noqa: B023


def test_under_the_same_key_another_person_is_a_difference_at_once():
    trace, _ = recorded(lambda: balance.invoke({"phone": ALICE}))

    assert mismatch(trace, lambda: balance.invoke({"phone": BOB})).aspect == "arguments"


def test_people_whose_calls_raced_are_not_guessed_at(monkeypatch):
    async def both():
        with tracefence.span("both"):
            return await asyncio.gather(*(balance.ainvoke({"phone": phone}) for phone in (ALICE, BOB)))

    barrier = threading.Barrier(2)
    monkeypatch.setattr(balance, "func", lambda phone: str(barrier.wait(5) * 0 + phone % 10))
    trace, result = recorded(lambda: asyncio.run(both()))

    with tracefence.replay(trace):
        assert asyncio.run(both()) == result
    monkeypatch.setenv("TRACEFENCE_KEY", "another machine's key")
    with pytest.raises(ReplayError, match="whose is whose"), tracefence.replay(trace):
        asyncio.run(both())


def test_a_mask_does_not_fail_the_tools_schema_and_stays_a_mask(monkeypatch):
    replies = [
        ai("", call("balance", "a", phone=int(ALICE)), call("balance", "b", phone=int(BOB))),
        f"{ALICE} is rich.",
    ]
    trace, _ = recorded(lambda: answer(agent(replies, [balance]), f"{ALICE} or {BOB}?"))
    expected = tracefence.redact(f"{ALICE} is rich.")
    monkeypatch.setenv("TRACEFENCE_KEY", "another machine's key")

    for question in (f"{ALICE} or {BOB}?", trace.question):
        with tracefence.replay(trace):
            assert answer(agent(replies, [balance]), question) == expected
    assert ran == []


def test_a_secret_that_only_the_recording_machine_knew_still_matches(monkeypatch):
    def run():
        return answer(agent(system_prompt="Sign in with Zq81-xk29-Lm4v and be brief."))

    monkeypatch.setenv("SHOP_DB_PASSWORD", "Zq81-xk29-Lm4v")
    trace, result = recorded(run)
    monkeypatch.delenv("SHOP_DB_PASSWORD")
    monkeypatch.setenv("TRACEFENCE_KEY", "another machine's key")

    assert "[password:" in trace.of_kind("llm")[0].messages[0]["content"]
    with tracefence.replay(trace):
        assert run() == result


def test_a_field_declared_sensitive_replays_over_several_turns():
    @tracefence.sensitive("address")
    @tool
    def ship_parcel(address: str) -> str:
        """Ships."""
        return f"on its way to {address}"

    replies = [ai("", call("ship_parcel", address="1 Elm Street")), "Sent to 1 Elm Street."]

    def run():
        with tracefence.span("chat"):
            answer(agent(replies, [ship_parcel]), "Ship to 1 Elm Street")
            return answer(agents.graph(["Yes."]), "Was it 1 Elm Street?")

    trace, _ = recorded(run)
    with tracefence.replay(trace):
        assert run() == "Yes."


@pytest.mark.parametrize(
    ("settings", "question", "reason"),
    [({"capture": "preview"}, "Hi", 'capture="full"'), ({}, "a " * 600_000, "past a limit")],
    ids=["preview", "too long"],
)
def test_a_recording_without_full_values_is_refused_with_the_reason(settings, question, reason):
    trace, _ = recorded(lambda: answer(agent(), question), **settings)

    with pytest.raises(ReplayError, match=f"step 2 .*{reason}"):
        tracefence.replay(trace)


@pytest.mark.parametrize(("session", "advice"), [("chat", "whole session, 'chat'"), (None, "an export")])
def test_a_program_of_several_runs_is_told_that_one_was_replayed(session, advice):
    def run():
        with tracefence.context(session_id=session):
            return [answer(agent(["Yes."]), question) for question in ("First?", "Second?")]

    recorded(run)

    for trace in list(tracefence.open_log().traces()):
        assert advice in str(mismatch(trace, run))


def test_a_changed_prompt_is_not_taken_for_another_run(trace):
    assert "one run" not in str(mismatch(trace, lambda: answer(agent(system_prompt="Be kind."))))
