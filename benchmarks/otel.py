"""What AgentLogProcessor adds to a Pydantic AI agent on an instant model, and to an ordinary span.

python benchmarks/otel.py
"""

import tempfile
import time

from opentelemetry.sdk.trace import TracerProvider
from pydantic_ai import Agent, InstrumentationSettings
from pydantic_ai.capabilities import Instrumentation
from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.function import FunctionModel
from pydantic_ai.usage import RequestUsage, UsageLimits

from tracefence.otel import AgentLogProcessor


async def read_page(number: int) -> str:
    return f"Page {number}, read at {time.time()}. " + "The quick brown fox jumps over the lazy dog. " * 40


def agent_run(provider, calls):
    async def reply(messages, info):
        turn = len(messages) // 2
        part = ToolCallPart("read_page", {"number": turn}) if turn < calls else TextPart("Done.")
        return ModelResponse([part], usage=RequestUsage(input_tokens=10, output_tokens=5))

    instrumentation = Instrumentation(settings=InstrumentationSettings(tracer_provider=provider))
    agent = Agent(FunctionModel(reply), tools=[read_page], capabilities=[instrumentation])
    return lambda: agent.run_sync("Read the book.", usage_limits=UsageLimits(request_limit=None))


def ordinary_spans(provider, count):
    def work():
        tracer = provider.get_tracer("app")
        with tracer.start_as_current_span("GET /"):
            for _ in range(count):
                tracer.start_span("SELECT").end()

    return work


def cpu_seconds(work):
    began = time.process_time()
    work()
    return time.process_time() - began


def main():
    with tempfile.TemporaryDirectory() as folder:
        plain, recorded = TracerProvider(), TracerProvider()
        recorded.add_span_processor(AgentLogProcessor(folder))
        for name, make, size in (
            ("tool calls", agent_run, 3),
            ("tool calls", agent_run, 100),
            ("ordinary spans", ordinary_spans, 5000),
        ):
            pair = make(plain, size), make(recorded, size)
            rounds = [[cpu_seconds(work) for work in pair] for _ in range(7)]
            without, with_it = map(min, zip(*rounds, strict=True))
            added = (with_it - without) / size * 1e3
            print(f"{size:>5} {name:<15} {with_it / without:.2f}x the CPU time, {added:.3f} ms more each")


if __name__ == "__main__":
    main()
