"""Replay at the usual size and at ten times that, beside the run that it replays.

python -m benchmarks.replay_scale
"""

import os
import tempfile
import time
from pathlib import Path

from langchain.agents import create_agent
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver

import tracefence
from tests.support import Scripted, ai, ask, call, cli


def agent(replies, result, **options):
    @tool
    def page(number: int) -> str:
        """A page of orders."""
        return result(number)

    return create_agent(Scripted(replies=replies), [page], **options).with_config(recursion_limit=10_000)


def orders(number):
    return f"第{number}页，客户电话 138{number:08d}。" + "订单已发货, order 4711 is on its way. " * 50


def asks_for(number):
    return ai("Next.", call("page", f"call_{number}", number=number))


def turns(count):
    agent([*map(asks_for, range(count)), "Done."], orders).invoke(ask())


def conversation(count):
    chat = agent([f"Reply {number}." for number in range(count)], orders, checkpointer=InMemorySaver())
    for number in range(count):
        chat.invoke(ask(orders(number)), {"configurable": {"thread_id": "chat"}})


def parallel_calls(count):
    calls = [call("page", f"call_{number}", number=number) for number in range(count)]
    agent([ai("All.", *calls), "Done."], orders).invoke(ask())


def result_kilobytes(count):
    agent([asks_for(0), "Done."], lambda number: orders(number) * (count * 1000 // 2200)).invoke(ask())


def measure(scenario, size, folder):
    """Seconds of CPU for the recorded run, and for each kind of replay with the loading of its recording."""
    seconds, log, file = {}, folder / "log", folder / "run.json"

    def timed(name, during):
        began = time.process_time()
        with during(), tracefence.context(session_id="chat"):
            scenario(size)
        seconds[name] = time.process_time() - began

    os.environ["TRACEFENCE_KEY"] = "the key of the first machine"
    timed("recorded", lambda: tracefence.record(log))
    began = time.process_time()
    cli("replay", "--dir", log, "--session", "chat", "--save", file)
    seconds["saved"] = time.process_time() - began
    timed("from the log", lambda: tracefence.replay(session="chat", dir=log))
    timed("live model", lambda: tracefence.replay(session="chat", dir=log, live="model"))
    timed("live tools", lambda: tracefence.replay(session="chat", dir=log, live="tools"))
    os.environ["TRACEFENCE_KEY"] = "the key of another machine"
    timed("from a test's file", lambda: tracefence.replay(file, dir=log))
    return seconds


def main():
    for scenario, size in ((turns, 30), (conversation, 30), (parallel_calls, 30), (result_kilobytes, 100)):
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
            _, usual, large = (measure(scenario, n, Path(folder, str(n))) for n in (3, size, 10 * size))
        print(f"{scenario.__name__} {10 * size}:")
        for name, seconds in large.items():
            growth, share = seconds / usual[name], seconds / large["recorded"]
            print(
                f"  {name:<20}{seconds:6.2f} s, {growth:4.1f}x that of {size}, {share:.2f}x the recorded run"
            )


if __name__ == "__main__":
    main()
