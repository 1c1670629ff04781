"""Recording and reading at the usual size and at ten times that. Neither should grow faster than the input.

python -m benchmarks.scale
"""

import asyncio
import gc
import tempfile
import time

from langchain.agents import create_agent
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver

import tracefence
from benchmarks.overhead.workload import Spec, Workload
from tests.support import Scripted, Streaming, ai, ask, call, cli
from tracefence.langchain import AgentLogHandler
from tracefence.langchain.handler import RecordingHandler


def turns(count, callbacks):
    workload = Workload(Spec(count, 2000))
    workload.agent = workload.agent.with_config(recursion_limit=10_000)
    workload.run(callbacks)


def conversation(count, callbacks):
    model = Scripted(replies=[f"Answer {number}. " * 40 for number in range(count)])
    agent = create_agent(model, [], system_prompt="Be brief.", checkpointer=InMemorySaver())
    for number in range(count):
        agent.invoke(ask(f"Question {number}?"), {"callbacks": callbacks, "configurable": {"thread_id": "t"}})


def large_result(megabytes, callbacks):
    text = "订单已发货, order 4711 is on its way. " * (megabytes * 1_000_000 // 44)
    dump = tool("dump", description="Dumps.")(lambda: text)
    create_agent(Scripted(replies=[ai("", call("dump")), "Done."]), [dump]).invoke(
        ask(), {"callbacks": callbacks}
    )


def concurrent_runs(count, callbacks):
    workload = Workload(Spec(2, 2000))

    async def together():
        await asyncio.gather(*(workload.arun(callbacks) for _ in range(count)))

    asyncio.run(together())


def streamed_tokens(count, callbacks):
    for _ in Streaming(replies=["word " * count]).stream("q", {"callbacks": callbacks}):
        pass


class TimedHandler(AgentLogHandler):
    """Counts only its own CPU: at these sizes, the framework's swings by more than all of that."""

    seconds = 0.0


def timed(callback):
    def measured(self, *args, **kwargs):
        began = time.thread_time()
        callback(self, *args, **kwargs)
        self.seconds += time.thread_time() - began

    return measured


for name in [name for name in vars(RecordingHandler) if name.startswith("on_")]:
    setattr(TimedHandler, name, timed(getattr(RecordingHandler, name)))


def measure(scenario, size):
    """Milliseconds to record and for all the rest, bytes written, and milliseconds to index and show."""
    gc.collect()
    gc.disable()  # or the framework's garbage is collected on the recorder's time
    with tempfile.TemporaryDirectory() as folder:
        handler = TimedHandler(folder)
        began = time.process_time()
        scenario(size, [handler])
        framework = time.process_time() - began - handler.seconds
        gc.enable()
        began = time.process_time()
        cli("show", "--dir", folder)
        read = time.process_time() - began
        written = tracefence.open_log(folder).size()["bytes_uncompressed"]
        return handler.seconds * 1e3, framework * 1e3, written, read * 1e3


if __name__ == "__main__":
    sizes = {turns: 30, conversation: 30, large_result: 1, concurrent_runs: 100, streamed_tokens: 2000}
    for scenario, size in sizes.items():
        measure(scenario, size)  # warms up
        usual, large = measure(scenario, size), measure(scenario, 10 * size)
        texts = "record {:.0f} ms", "LangChain {:.0f} ms", "{:,} bytes", "show {:.0f} ms"
        figures = zip(texts, usual, large, strict=True)
        print(
            f"{scenario.__name__} {10 * size}:",
            ", ".join(f"{text.format(b)} ({b / a:.1f}x)" for text, a, b in figures),
        )
