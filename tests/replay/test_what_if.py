"""Part of a run live, or one result replaced."""

import asyncio

import pytest
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver

import tracefence
from tests.replay import agents
from tests.replay.agents import agent, answer, ran, recorded
from tests.support import ai, ask, call, cli
from tracefence.replaying import ReplayError, ReplayMismatch

# Steps: 1 the agent, 2 model, 3 weather, 4 model, 5 policy, 6 its retriever, 7 model.
REPLIES = [
    ai("", call("weather", city="Oslo")),
    ai("", call("policy", query="refund")),
    lambda messages: ai(" / ".join(message.text for message in messages if message.type == "tool")),
]
TOOLS = [agents.weather, agents.policy]


@pytest.fixture
def trace():
    return recorded(lambda: answer(agent(REPLIES, TOOLS)))[0]


def live_steps(trace):
    return [span.number for span in trace.steps if span.kind != "chain" and not span.replayed]


@pytest.mark.parametrize("is_async", [False, True])
@pytest.mark.parametrize(
    ("options", "really_ran", "steps"),
    [
        ({"live_from": 5}, ["policy", "retriever", "model"], [5, 6, 7]),
        ({"live_from": 4, "live": "model"}, ["model", "model"], [4, 7]),
        ({"live": "model"}, ["model"] * 3, [2, 4, 7]),
        ({"live": "tools"}, ["Oslo", "policy", "retriever"], [3, 5, 6]),
        ({"live": ["policy"]}, ["policy"], [5]),
    ],
)
def test_only_what_is_asked_for_is_live_and_only_that_is_counted(trace, options, really_ran, steps, is_async):
    built, log = agent(REPLIES, TOOLS), tracefence.open_log()

    with tracefence.replay(trace, **options) as replay:
        asyncio.run(built.ainvoke(ask())) if is_async else built.invoke(ask())

    assert (ran, live_steps(replay.trace)) == (really_ran, steps)
    assert replay.trace.roots[0].metadata["replay_of"] == trace.trace_id
    assert log.diff(trace, replay.trace).differences == []
    assert sum(row["model_calls"] for row in log.stats("model")) == 3 + really_ran.count("model")


@pytest.mark.parametrize("step", [3, "3", "weather"])
def test_a_replaced_result_reaches_a_live_model_and_shows_in_the_diff(trace, step):
    with tracefence.replay(trace, results={step: "hail"}, live="model") as replay:
        assert answer(agent(REPLIES, TOOLS)) == "hail / 45 days"

    first = tracefence.open_log().diff(trace, replay.trace).differences[0]
    assert (first.aspect, first.b, first.span_b.metadata["replaced"]) == ("result", "hail", True)
    assert live_steps(replay.trace) == [4, 7]


def test_a_result_can_be_replaced_by_an_error(trace):
    with pytest.raises(ConnectionError), tracefence.replay(trace, results={3: ConnectionError()}):
        answer(agent(REPLIES, TOOLS))


def test_a_replaced_result_does_not_make_the_model_live_unasked(trace):
    with (
        pytest.raises(ReplayMismatch, match="make 'model' live"),
        tracefence.replay(trace, results={3: "hail"}),
    ):
        answer(agent(REPLIES, TOOLS))
    assert ran == []


def test_a_difference_before_the_live_part_still_stops_the_run(trace):
    with pytest.raises(ReplayMismatch, match="step 2"), tracefence.replay(trace, live_from=5):
        answer(agent(REPLIES, TOOLS, system_prompt="Other."))
    assert ran == []


def test_a_live_model_may_skip_calls_but_not_make_new_ones_live(trace):
    with tracefence.replay(trace, live="model"):
        assert answer(agent([REPLIES[1], "Done."], TOOLS, system_prompt="Other.")) == "Done."

    with (
        pytest.raises(ReplayMismatch, match="make 'weather' live too"),
        tracefence.replay(trace, live="model"),
    ):
        answer(agent([ai("", call("weather", city="Rome"))], TOOLS))
    assert set(ran) == {"model"}


def test_a_live_tool_whose_result_changed_stops_the_recorded_model(trace, monkeypatch):
    monkeypatch.setattr(agents.weather, "func", lambda city: "fog")

    with (
        pytest.raises(ReplayMismatch, match=r"(?s)step 4.*\+ tool: fog"),
        tracefence.replay(trace, live="tools"),
    ):
        answer(agent(REPLIES, TOOLS))


@pytest.mark.parametrize(
    "settings",
    [{}, {"mask": "partial"}, {"masking": {"fields": {"to": lambda number: number[:3] + "…"}}}],
)
def test_a_live_tool_is_never_called_with_a_masked_argument(settings):
    @tool
    def text(to: str) -> str:
        """Sends a text."""
        ran.append(to)
        return "sent"

    built = agents.graph([ai("", call("text", to="13812345678")), "Sent."], [text], handle_tool_errors=True)
    trace, _ = recorded(lambda: answer(built), **settings)

    with (
        pytest.raises(ReplayError, match="was not called"),
        tracefence.record(**settings),
        tracefence.replay(trace, live="tools"),
    ):
        answer(built)
    assert ran == []


def test_a_masked_label_does_not_keep_a_tool_from_being_live():
    def run():
        with tracefence.context(user_id="li@example.com"):
            agents.weather.invoke({"city": "Oslo"})

    with tracefence.replay(recorded(run)[0], live="tools"):
        run()
    assert ran == ["Oslo"]


def test_a_live_model_gets_each_persons_own_recorded_result_under_another_key(monkeypatch):
    def run(*order):
        replies = [*(ai("", call("weather", city=phone)) for phone in order), REPLIES[2]]
        return answer(
            agent(replies, system_prompt=str(len(order[0]) + int(order[0][-1]))),
            "13812345678 or 13987654321?",
        )

    monkeypatch.setattr(agents.weather, "func", lambda city: f"ends in {city[-1]}")
    trace, _ = recorded(lambda: run("13812345678", "13987654321"))
    monkeypatch.setenv("TRACEFENCE_KEY", "another machine's key")

    with tracefence.replay(trace, live="model"):
        assert run("13987654321", "13812345678") == "ends in 1 / ends in 8"


def test_a_step_of_a_conversation_is_named_with_its_trace():
    def run():
        built = agent(["One.", "Two."], checkpointer=InMemorySaver())
        return [answer(built, text, configurable={"thread_id": "chat"}) for text in ("a", "b")]

    last, _ = recorded(run)

    with pytest.raises(ReplayError, match="TRACE:STEP"):
        tracefence.replay(session="chat", live_from=2)
    with tracefence.replay(session="chat", live_from=f"{last.trace_id[:8]}:1") as replay:
        run()
    assert [live_steps(trace) for trace in replay.traces] == [[], [2]]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"live": "modle"}, "Did you mean 'model'"),
        ({"live_from": 70}, "last call is step 7"),
        ({"results": {2: "x"}}, r"The choices are: step 3 \(tool weather\), step 5"),
        ({"results": {"wether": "x"}}, "The choices are"),
    ],
)
def test_a_plan_that_does_not_fit_the_recording_is_refused(trace, options, message):
    with pytest.raises(ReplayError, match=message):
        tracefence.replay(trace, **options)


def test_a_result_too_large_for_the_log_can_be_live_or_replaced_but_is_never_served_in_part():
    @tool
    def dump() -> str:
        """All orders."""
        return "order " * 400_000

    def run():
        with tracefence.span("report"):
            return len(dump.invoke({})), answer(agent(["Many."]))

    trace, result = recorded(run)

    with pytest.raises(ReplayError, match=r"only the beginning.*make 'dump' live"):
        tracefence.replay(trace)
    with pytest.raises(ReplayError, match="only the beginning"):
        tracefence.replay(trace, live_from=3)
    assert "only the beginning" in cli("replay", "--save", "run.json", status=2).stderr
    with tracefence.replay(trace, live="dump"):
        assert run() == result == (2_400_000, "Many.")
    with tracefence.replay(trace, results={"dump": "none"}):
        assert run() == (4, "Many.")
    assert ran == []
