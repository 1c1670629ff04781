import asyncio
import threading
from functools import partial
from pathlib import Path

import pytest
from langchain.agents import create_agent
from langchain_core.tools import tool

import tracefence
from tests.guard import decoys
from tests.support import Scripted, ai, ask, call, cli_json, events, raw_log, run_python
from tracefence.guard import WorkspaceGuard
from tracefence.langchain import GuardMiddleware, file_tools
from tracefence.tools import ToolRegistry

both_ways = pytest.mark.parametrize("way", ["sync", "async"])


@pytest.fixture
def registry():
    registry = ToolRegistry()

    @registry.register(version="1.2.0", sensitive=["member_code"])
    def query_order(order_id: int, member_code: str = "") -> dict:
        """Look up an order.

        Args:
            order_id: Its number.
            member_code: Who asks.
        """
        return {"id": order_id, "note": "长" * 5000}

    @registry.register(sensitive=[], timeout=0.05)
    async def nap(seconds: float) -> float:
        return await asyncio.sleep(seconds, seconds)

    @registry.register(sensitive=[])
    def fail(kind):
        raise {"timeout": TimeoutError("no answer"), "words": ValueError("timeout timed out")}[kind]

    return registry


def invoke(registry, way, *arguments, **details):
    if way == "sync":
        return registry.invoke(*arguments, **details)
    return asyncio.run(registry.ainvoke(*arguments, **details))


def outcomes():
    return [(event["tool"], event["status"], event.get("failed_phase")) for event in events("tool_end")]


@both_ways
def test_the_caller_gets_the_whole_result_and_the_log_one_masked_record(registry, recording, way):
    details = {
        "thought": "查订单",
        "call_id": "c1",
        "metadata": {"a": 1},
        "token_usage": {"input": 3, "output": 4},
    }
    result = invoke(registry, way, "query_order", '{"order_id": 7, "member_code": "plum-orchard"}', **details)
    assert (result.ok, result.output) == (True, {"id": 7, "note": "长" * 5000})
    [record] = cli_json("export", "--format", "calls")
    assert (record["tool_version"], record["thought"], record["metadata"]) == ("1.2.0", "查订单", {"a": 1})
    assert (record["token_usage"], record["span_id"]) == ({"input": 3, "output": 4}, result.span_id)
    assert b"plum-orchard" not in raw_log()


@both_ways
def test_it_works_with_recording_off(registry, way):
    assert invoke(registry, way, "nap", {"seconds": 0}).output == 0
    assert not Path(".tracefence").exists()


@both_ways
def test_a_call_that_never_ran_is_a_recorded_failure_that_says_what_to_do(registry, recording, way):
    assert "Did you mean 'query_order'?" in invoke(registry, way, "query_oder", {"order_id": 1}).error
    assert "The tools are: query_order, nap, fail." in invoke(registry, way, "天气").error
    assert "Did you mean 'order_id'?" in invoke(registry, way, "query_order", {"orderid": 1}).error
    assert "JSON object" in invoke(registry, way, "nap", '{"seconds": ').error
    assert [(status, phase) for _, status, phase in outcomes()] == [
        *[("failure", "selection")] * 2,
        *[("failure", "parameters")] * 2,
    ]


@both_ways
def test_a_timeout_is_told_by_type_and_not_by_message(registry, way):
    results = [invoke(registry, way, "fail", {"kind": kind}) for kind in ("timeout", "words")]
    assert [(result.status, type(result.exception)) for result in results] == [
        ("timeout", TimeoutError),
        ("failure", ValueError),
    ]


@both_ways
def test_an_async_tool_is_cancelled(registry, recording, way):
    result = invoke(registry, way, "nap", {"seconds": 30})
    assert (result.status, "was cancelled" in result.error) == ("timeout", True)
    assert (outcomes(), events("tool_late_end")) == ([("nap", "timeout", "execution")], [])


@both_ways
def test_a_thread_runs_on_and_its_end_is_a_separate_event(registry, recording, way):
    release = threading.Event()
    registry.register(lambda: release.wait(10) and "late", name="slow", sensitive=[], timeout=0.2)
    result = invoke(registry, way, "slow")
    assert (result.status, result.output, "may still be running" in result.error) == ("timeout", None, True)
    release.set()
    for thread in [thread for thread in threading.enumerate() if thread.name == "tool slow"]:
        thread.join()
    [late] = events("tool_late_end")
    assert (late["span_id"], late["status"], late["tool_output"]) == (result.span_id, "success", "late")
    assert outcomes() == [("slow", "timeout", "execution")]


def test_a_tool_that_hangs_does_not_hold_up_the_exit():
    run_python("""
        import threading, tracefence
        registry = tracefence.ToolRegistry()
        registry.register(threading.Event().wait, sensitive=[], timeout=0.01)
        assert registry.invoke("wait").status == "timeout"
    """)


def test_the_time_limit_is_thirty_seconds_unless_set_and_none_runs_in_the_callers_thread():
    Path("tracefence.toml").write_text('[guard.timeouts]\nb = "1m"')
    registry = ToolRegistry()
    for name, details in (("a", {}), ("b", {"timeout": 5}), ("c", {"timeout": None})):
        registry.register(lambda: threading.current_thread(), name=name, sensitive=[], **details)
    assert [tool.timeout for tool in registry] == [30, 60, 0]
    assert registry.invoke("c").output is threading.current_thread()


def test_a_registration_that_is_unclear_is_an_error(registry):
    def pay(card_number): ...

    with pytest.raises(ValueError, match="already registered"):
        registry.register(pay, name="nap", sensitive=[])
    with pytest.raises(TypeError, match="sensitive"):
        registry.register(pay)
    with pytest.raises(ValueError, match="Did you mean 'card_number'"):
        registry.register(pay, sensitive=["card_nubmer"])
    assert "pay" not in registry


@both_ways
def test_a_chain_nests_each_step_under_the_last_and_stops_at_the_first_failure(registry, recording, way):
    steps = [
        ("query_order", {"order_id": 0}),
        ("nap", lambda order: {"seconds": order["id"] + len(order["note"]) - 5000}),
        ("query_order", lambda seconds: seconds["wrong"]),
        ("nap", {"seconds": 0}),
    ]
    results = registry.run_chain(steps) if way == "sync" else asyncio.run(registry.arun_chain(steps))
    assert [result.status for result in results] == ["success", "success", "failure"]
    [chain] = events("chain_end")
    parents = [event["parent_span_id"] for event in events("tool_end")]
    assert parents == [chain["span_id"], results[0].span_id, results[1].span_id]
    assert (chain["status"], outcomes()[-1][2]) == ("failure", "parameters")
    assert tracefence.current_trace_id() is None


def test_the_prompt_lists_the_tools(registry):
    assert registry.prompt().splitlines()[:2] == [
        "- query_order(order_id: int, member_code: str = ''): Look up an order.",
        "- nap(seconds: float)",
    ]


def test_a_guard_adds_its_paths_and_its_list_of_tools(recording):
    decoys.put({"ws/a.txt": "fine", "secret.txt": "DECOY"})
    registry = ToolRegistry(WorkspaceGuard("ws", tools=["load", "read_file"]))
    registry.register_file_tools()
    registry.register(lambda path: Path(path).read_text(), name="load", sensitive=[])
    for name in ("load", "read_file"):
        assert registry.invoke(name, {"path": "a.txt"}).output == "fine"
        assert registry.invoke(name, {"path": "../secret.txt"}).status == "denied"
    assert registry.invoke("delete", {"path": "a.txt"}).status == "denied"
    assert [phase for _, _, phase in outcomes()] == [None, "parameters", None, "execution", "selection"]
    assert "delete" not in registry.prompt()
    assert [tool.name for tool in registry.to_langchain()] == ["read_file", "load"]


@both_ways
@pytest.mark.parametrize("guarded", [False, True])
def test_as_langchain_tools_each_call_has_one_record_with_its_version_and_timeout(
    registry, recording, way, guarded
):
    replies = [
        ai("", call("query_order", order_id=1, member_code="plum-orchard")),
        ai("", call("nap", seconds=30)),
    ]
    middleware = [GuardMiddleware(WorkspaceGuard("ws"))] if guarded else []
    tools = registry.to_langchain()
    agent = create_agent(Scripted(replies=[*replies, "done"]), tools, middleware=middleware)
    assert invoke(agent, way, ask())["messages"][-1].text == "done"
    assert outcomes() == [("query_order", "success", None), ("nap", "timeout", "execution")]
    assert (events("tool_end")[0]["tool_version"], events("tool_late_end")) == ("1.2.0", [])
    assert tools[0].args["order_id"]["description"] == "Its number."
    assert b"plum-orchard" not in raw_log()


@both_ways
def test_a_langchain_tool_in_the_registry_has_one_record_and_keeps_its_children(recording, way):
    @tool
    def summarise(text: str, words: int = 3) -> list:
        """Asks a model."""
        return [Scripted(replies=["short"]).invoke(text).text, words]

    @tool
    async def echo(text: str) -> str:
        """Echoes."""
        return text

    registry = ToolRegistry()
    for each in (summarise, echo, *file_tools(WorkspaceGuard("ws"))):
        registry.register(each, sensitive=[])
    result = invoke(registry, way, "summarise", {"text": "long"})
    assert (result.output, events("llm_end")[0]["parent_span_id"]) == (["short", 3], result.span_id)
    assert invoke(registry, way, "echo", {"text": "a"}).output == "a"
    invoke(registry, way, "summarise", {"words": "many"})
    invoke(registry, way, "read_file", {"path": "../secret.txt"})
    assert outcomes() == [
        ("summarise", "success", None),
        ("echo", "success", None),
        ("summarise", "failure", "parameters"),
        ("read_file", "denied", "execution"),
    ]
    assert "- summarise(text: string, words: integer = 3): Asks a model." in registry.prompt()
    assert registry.to_langchain()[0].invoke({"text": "long"}) == ["short", 3]
    assert len(events("tool_end")) == 5


def total(scale: int, *numbers: int) -> int:
    return scale * sum(numbers)


def power(base: int = 2, exponent: int = 2, /) -> int:
    return base**exponent


def fetch(key: str, city: "str", days: int = 1) -> str:
    """Fetch a forecast.

    Args:
        key: Ours.
        city: Where.
        days: How many.
    """
    return f"{key} {city} {days}"


async def fetch_async(key: str, city: str) -> str:
    return fetch(key, city)


def launch(args: list[str], kwargs: str = "none") -> str:
    return f"{args} {kwargs}"


def find(text: str, **filters: int) -> dict:
    return filters


class Doubler:
    def __call__(self, n: int) -> int:
        return 2 * n


@pytest.mark.parametrize(
    ("function", "arguments", "result", "offered"),
    [
        (total, {"scale": 2, "numbers": [1, 2]}, 6, "scale numbers"),
        (total, {"scale": 2}, 0, "scale numbers"),
        (lambda *args: len(args), {"args": [1, 2]}, 2, "args"),
        (power, {"base": 3}, 9, "base exponent"),
        (power, {"exponent": 5}, 32, "base exponent"),
        (partial(fetch, "k"), {"city": "Oslo"}, "k Oslo 1", "city days"),
        (partial(fetch, key="k"), {"city": "Oslo", "days": "2"}, "k Oslo 2", "city days"),
        (partial(fetch_async, key="k"), {"city": "Oslo"}, "k Oslo 1", "city"),
        (tracefence.trace(partial(fetch, key="k")), {"city": "Oslo"}, "k Oslo 1", "city days"),
        (launch, {"args": ["-l"]}, "['-l'] none", "args kwargs"),
        (launch, {"args": [], "kwargs": "some"}, "[] some", "args kwargs"),
        (lambda args, *rest: [args, *rest], {"args": 1, "rest": [2]}, [1, 2], "args rest"),
        (find, {"text": "a"}, {}, "text filters"),
        (find, {"text": "a", "filters": {"year": 2020}}, {"year": 2020}, "text filters"),
        (find, {"text": "a", "year": 2020, "json": 1}, {"year": 2020, "json": 1}, "text filters"),
        (lambda **kwargs: kwargs, {"a": 1, "kwargs": {"b": 2}}, {"a": 1, "b": 2}, "kwargs"),
        (lambda **kwargs: kwargs, {"kwargs": {"a": 1}}, {"a": 1}, "kwargs"),
        (Doubler(), {"n": 2}, 4, "n"),
    ],
)
def test_any_callable_runs_the_same_as_a_langchain_tool(function, arguments, result, offered):
    registry = ToolRegistry()
    registry.register(function, name="work", sensitive=[])
    (converted,) = registry.to_langchain()

    assert list(converted.args) == offered.split()
    assert converted.invoke(arguments) == registry.invoke("work", arguments).output == result


def test_the_paths_in_star_args_are_checked():
    registry = ToolRegistry(WorkspaceGuard("ws"))
    registry.register(lambda *paths: len(paths), name="read_all", sensitive=[])

    results = [registry.invoke("read_all", {"paths": paths}) for paths in (["a"], ["a", "../b"], "ab")]
    assert [result.status for result in results] == ["success", "denied", "failure"]


@pytest.mark.parametrize(
    ("function", "arguments"),
    [
        (partial(fetch, key="hidden"), {"city": "Oslo", "key": "mine"}),
        (tracefence.trace(partial(fetch, key="hidden")), {"city": "Oslo", "key": "mine"}),
        (partial(find, key="hidden"), {"text": "a", "key": "mine"}),
        (partial(find, key="hidden"), {"text": "a", "filters": {"key": "mine"}}),
    ],
)
def test_a_model_can_neither_see_nor_change_what_a_partial_has_fixed(function, arguments):
    registry = ToolRegistry()
    registry.register(function, name="work", sensitive=[])

    result = registry.invoke("work", arguments)

    assert "unexpected keyword argument 'key'" in result.error
    assert "hidden" not in registry.prompt() + result.error


def test_the_paths_in_a_dict_of_keywords_are_checked():
    registry = ToolRegistry(WorkspaceGuard("ws"))
    registry.register(lambda **options: "read", name="read", sensitive=[])
    (converted,) = registry.to_langchain()

    assert converted.invoke({"options": {"path": "a"}}) == "read"
    assert converted.invoke({"options": {"path": "../a"}}).startswith("Refused")
