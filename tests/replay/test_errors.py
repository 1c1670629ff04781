"""Recorded errors are raised again, and a recording cannot make code run."""

import asyncio
import json
import sys
from pathlib import Path

import httpx
import openai
import pytest
from langchain.agents.middleware import ModelRetryMiddleware
from langchain_core.tools import ToolException, tool
from pydantic import BaseModel, Field, ValidationError

import tracefence
from tests.replay import agents
from tests.replay.agents import Model, agent, answer, assert_replays, ran, recorded, saved
from tests.support import ai, call, cli
from tracefence.replaying import ReplayMismatch


class OutOfStock(Exception):
    def __init__(self, item, *, shop):
        ran.append("constructor")
        self.item, self.shop = item, shop

    def __str__(self):
        return f"no {self.item} in {self.shop}"


def failing(error, **options):
    @tool
    def buy() -> str:
        """Buys."""
        ran.append("buy")
        raise error

    return buy.model_copy(update=options)


@pytest.mark.parametrize(
    "error",
    [
        ValueError("坏的"),
        ValueError(),
        KeyError("id"),
        FileNotFoundError(2, "No such file", "a.md"),
        TimeoutError("slow"),
        ToolException("no"),
        httpx.ConnectError("refused"),
    ],
    ids=repr,
)
def test_the_model_is_shown_the_same_error_again(error):
    built = agents.graph([ai("", call("buy")), "Sorry."], [failing(error)], handle_tool_errors=True)

    assert_replays(lambda: [message.text for message in built.invoke({"messages": "Buy"})["messages"]])


def test_an_error_that_the_tool_handles_and_arguments_that_it_rejects_replay():
    tools = [failing(ToolException("sold out"), handle_tool_error=True), agents.weather]
    broken = {"name": "weather", "args": "{city", "id": "c", "error": None}
    replies = [
        ai("", call("buy")),
        ai("", call("weather", town=1)),
        ai("", call("teleport")),
        ai("", invalid_tool_calls=[broken]),
    ]

    trace, _ = assert_replays(lambda: answer(agent(replies, tools)))

    assert [record["failed_phase"] for record in trace.calls] == [
        "execution",
        "parameters",
        "selection",
        "parameters",
    ]


def test_a_validation_error_inside_a_tool_is_a_real_one_again():
    class Stock(BaseModel):
        count: int
        price: int = Field(gt=0)

    with pytest.raises(ValidationError) as caught:
        Stock(count="many", price=0)
    built = agent([ai("", call("buy")), "Sorry."], [failing(caught.value)])
    trace, _ = recorded(lambda: answer(built))

    with tracefence.replay(trace):
        assert (answer(built), ran) == ("Sorry.", [])


def test_an_error_of_the_users_own_class_is_caught_by_its_except_without_its_constructor():
    def run():
        with pytest.raises(OutOfStock, match=r"^no tea in Oslo"):
            buy.invoke({})

    buy = failing(OutOfStock("tea", shop="Oslo"))
    assert_replays(run)


def test_a_model_that_failed_and_was_retried_does_so_again():
    response = httpx.Response(429, request=httpx.Request("POST", "http://127.0.0.1"))
    outcomes = iter([openai.RateLimitError("Slow down", response=response, body=None), "Fine."])
    retry = ModelRetryMiddleware(
        retry_on=lambda error: error.status_code == 429, initial_delay=0, jitter=False
    )

    trace, _ = assert_replays(lambda: answer(agent([lambda _: next(outcomes)], middleware=[retry])))

    assert [span.status for span in trace.of_kind("llm")] == ["failure", "success"]


@pytest.mark.parametrize(
    "path", ["trap.Sprung", "os.system", "builtins.SystemExit", "builtins.exec", "", "a.b\0"]
)
def test_nothing_that_a_recording_names_is_imported_or_called(path, monkeypatch):
    Path("trap.py").write_text("open('sprung', 'w')")
    monkeypatch.syspath_prepend(".")
    buy = failing(ValueError("touch sprung"))
    with tracefence.record(), pytest.raises(ValueError, match="touch sprung"):
        buy.invoke({})
    file = saved(tracefence.open_log().trace())
    data = json.loads(file.read_text())
    data["calls"][0]["error_type"] = path or "."
    file.write_text(json.dumps(data))

    with pytest.raises(Exception, match="touch sprung"), tracefence.replay(file):
        buy.invoke({})

    assert "trap" not in sys.modules
    assert not Path("sprung").exists()


def test_a_call_that_the_agents_own_timeout_cancelled_times_out_again():
    @tool
    async def hang() -> str:
        """Hangs."""
        ran.append("hang")
        await asyncio.sleep(60)

    async def run():
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(hang.ainvoke({}), 0.1)

    assert assert_replays(lambda: asyncio.run(run()))[0].status == "cancelled"


def test_a_stream_that_was_closed_early_replays_as_far_as_it_was_read():
    def first_word():
        stream = Model(replies=["One two three."]).stream("Count")
        word = next(stream).text.strip()
        stream.close()
        return word

    trace, _ = recorded(first_word)

    with tracefence.replay(trace):
        assert first_word() == "One"


def test_a_run_that_was_killed_replays_up_to_the_call_that_never_ended():
    recorded(lambda: answer(agent([ai("", call("weather", city="Oslo")), "Sunny."])))
    lines = cli("export", tracefence.open_log().trace().trace_id).stdout.splitlines(keepends=True)
    end = next(i for i, line in enumerate(lines) if '"tool_end"' in line)
    Path("killed.jsonl").write_text("".join(lines[:end]))

    with (
        pytest.raises(ReplayMismatch, match=r"\(tool weather\): there the call was unfinished"),
        tracefence.replay("killed.jsonl"),
    ):
        answer(agent())
    assert ran == []


def test_a_group_of_errors_is_named_by_its_members_and_raised_again_with_them():
    def run():
        caught = []
        try:
            buy.invoke({})
        except* OutOfStock as group:
            caught.append(str(group.exceptions[0].exceptions[0]))
        except* KeyError as group:
            caught.append(repr(group))
        return caught

    inner = ExceptionGroup("shops", [OutOfStock("tea", shop="Oslo")])
    buy = failing(ExceptionGroup("in a TaskGroup", [inner, KeyError("库存")]))

    trace, _ = assert_replays(run)

    assert trace.step(1).error.endswith("(2 sub-exceptions): OutOfStock: no tea in Oslo; KeyError: '库存'")


class Failures(ExceptionGroup):
    def __str__(self):
        return f"{self.count} failed"


def nested_group(depth):
    error = ValueError("bad")
    for _ in range(depth):
        error = ExceptionGroup("outer", [error])
    return error


@pytest.mark.parametrize("shape", ["deep", "wide", "own text"])
def test_a_group_that_cannot_be_made_whole_again_keeps_its_text(shape):
    def run():
        with pytest.raises(Exception) as caught:  # noqa: PT011 - its text is what is compared
            buy.invoke({})
        return str(caught.value)

    own = Failures("all", [ValueError()])
    own.count = 1
    wide = ExceptionGroup("all", [ValueError(f"number {n}") for n in range(20_000)])
    buy = failing({"deep": nested_group(500), "wide": wide, "own text": own}[shape])
    trace, text = recorded(run)

    with tracefence.replay(trace.trace_id):
        assert run() == text
    assert ran == []
