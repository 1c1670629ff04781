"""A ToolRegistry's calls, with or without LangChain."""

import asyncio
import time
from dataclasses import dataclass

import pytest

import tracefence
from tests.replay.agents import agent, answer, assert_replays, ran, recorded, weather
from tests.support import run_python
from tracefence.replaying import ReplayMismatch


@dataclass
class Price:
    item: str
    yuan: int


def price(item: str) -> Price:
    ran.append("price")
    return Price(item, 42)


async def order(yuan: int) -> dict:
    ran.append("order")
    if yuan > 100:
        raise ValueError("too dear")
    return {"paid": yuan}


@pytest.fixture
def registry(tmp_path):
    (tmp_path / "workspace").mkdir()
    tools = tracefence.ToolRegistry(tracefence.WorkspaceGuard(tmp_path / "workspace"))
    for function in (price, order, weather):
        tools.register(function, sensitive=[])
    tools.register(lambda: time.sleep(0.4), name="slow", timeout=0.2, sensitive=[])
    tools.register_file_tools()
    return tools


CALLS = [
    ("price", {"item": "tea"}, "success"),
    ("order", '{"yuan": 42}', "success"),
    ("order", {"yuan": 420}, "failure"),
    ("order", {"dollars": 1}, "failure"),
    ("weather", {"city": "Oslo"}, "success"),
    ("weather", {}, "failure"),
    ("teleport", {}, "failure"),
    ("read_file", {"path": "../secret"}, "denied"),
    ("slow", {}, "timeout"),
]


@pytest.mark.parametrize("is_async", [False, True])
def test_every_outcome_comes_back_with_its_type(registry, is_async):
    def invoke(name, arguments):
        return (
            asyncio.run(registry.ainvoke(name, arguments)) if is_async else registry.invoke(name, arguments)
        )

    def run():
        with tracefence.span("calls"):
            results = [invoke(name, arguments) for name, arguments, _ in CALLS]
        return [(result.status, result.output, result.error) for result in results]

    _, results = assert_replays(run)

    assert [status for status, *_ in results] == [status for *_, status in CALLS]
    assert results[0][1] == Price("tea", 42)


def test_each_step_of_a_chain_is_answered_and_compared(registry):
    def run(markup=0):
        steps = [("price", {"item": "tea"}), ("order", lambda found: {"yuan": found.yuan + markup})]
        return registry.run_chain(steps)[-1].output

    trace, result = assert_replays(run)

    assert result == {"paid": 42}
    with (
        pytest.raises(ReplayMismatch, match=r"step 3 \(tool order\): the arguments"),
        tracefence.replay(trace),
    ):
        run(markup=1)


def test_a_live_langchain_tool_in_a_registry_runs_once(registry):
    trace, _ = recorded(lambda: registry.invoke("weather", {"city": "Oslo"}))

    with tracefence.replay(trace, live="weather") as replay:
        assert registry.invoke("weather", {"city": "Oslo"}).output == "Oslo: sunny"

    assert (ran, [span.replayed for span in replay.trace.spans]) == (["Oslo"], [False])


def test_a_registrys_tools_replay_in_an_agent(registry):
    assert_replays(lambda: answer(agent(tools=registry.to_langchain())))


def test_it_needs_no_framework():
    code = """
        import sys
        sys.modules["langchain_core"] = None
        import tracefence

        def add(a, b):
            print("ran")
            return a + b

        tools = tracefence.ToolRegistry()
        tools.register(add, sensitive=[])
        with tracefence.record():
            tools.invoke("add", {"a": 1, "b": 2})
        with tracefence.replay():
            print(tools.invoke("add", {"a": 1, "b": 2}).output)
    """

    assert run_python(code).stdout.split() == ["ran", "3"]


@dataclass
class Sale:
    item: str


@dataclass
class Refund:
    amount: int


def test_a_result_has_its_type_in_a_union_and_beside_a_name_that_is_not_imported():
    def settle(amount: "Decimal") -> "Sale | Refund":  # noqa: F821
        return Refund(amount)

    registry = tracefence.ToolRegistry()
    registry.register(settle, sensitive=[])

    assert assert_replays(lambda: registry.invoke("settle", {"amount": 3}).output)[1] == Refund(3)


@pytest.mark.parametrize("result", [{"amount": 3, "note": "late"}, {"item": "tea"}, 3])
def test_a_plain_result_stays_as_it_was_though_a_class_of_the_union_would_take_it(result):
    def settle() -> Sale | Refund | dict[str, str] | float:
        return result

    registry = tracefence.ToolRegistry()
    registry.register(settle, sensitive=[])

    assert_replays(lambda: repr(registry.invoke("settle").output))
