import agents
import pytest
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from tests.otel.frameworks import instrumented
from tracefence.otel import AgentLogProcessor

agents.set_trace_processors([])  # its default one uploads every trace


@pytest.fixture
def provider(isolated):
    provider = TracerProvider(shutdown_on_exit=False)
    provider.add_span_processor(AgentLogProcessor())
    return provider


@pytest.fixture
def tracer(provider):
    return provider.get_tracer("tests")


@pytest.fixture
def exported(provider):
    """Gives the spans as an exporter gets them."""
    exporter = InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    return exporter.get_finished_spans


@pytest.fixture(params=["pydantic-ai", "openai-agents+openinference", "openai-agents+genai"])
def framework(request, provider, monkeypatch):
    with instrumented(request.param, provider, monkeypatch) as framework:
        yield framework
