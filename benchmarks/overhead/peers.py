"""Set-up of each recorder under test, at default settings, aimed at a loopback stub.

    peer = setup("langfuse", url="http://127.0.0.1:PORT/TAG", path="logs")
    workload.run(peer.callbacks); peer.flush()

One peer per process: OpenInference and OpenLLMetry patch LangChain globally.
Call setup() before building the Workload. The server is stub.py; pins: requirements.txt.
"""

from __future__ import annotations

import os
import socket
import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any


@dataclass
class Peer:
    callbacks: list  # for config["callbacks"]; empty when the peer injects itself
    flush: Callable[[], Any] = lambda: None
    prepare: Callable[[Any], Any] = lambda workload: None  # not timed


def isolate() -> None:
    """Drop inherited vendor settings, switch telemetry off, refuse non-loopback sockets."""
    vendors = ("LANGSMITH_", "LANGCHAIN_", "LANGFUSE_", "OTEL_", "TRACELOOP_", "TRACEFENCE_")
    for key in list(os.environ):
        if key.startswith(vendors) or key.lower().endswith("_proxy"):
            del os.environ[key]
    os.environ.update(DO_NOT_TRACK="true", TRACELOOP_TELEMETRY="false")

    def check(host):
        if host != "127.0.0.1":
            print(f"BLOCKED non-loopback host {host!r}", file=sys.stderr)
            raise OSError(f"benchmark allows 127.0.0.1 only, not {host!r}")

    getaddrinfo, connect = socket.getaddrinfo, socket.socket.connect
    socket.getaddrinfo = lambda host, *a, **k: check(host) or getaddrinfo(host, *a, **k)
    socket.socket.connect = lambda self, address: check(address[0]) or connect(self, address)


def none(url, path):
    return Peer([])


def tracefence(url, path):
    from tracefence.langchain import AgentLogHandler

    os.environ.update(TRACEFENCE_KEY="benchmark")
    handler = AgentLogHandler(path)
    return Peer([handler])


def floor(url, path):
    from floor import Floor

    os.environ.update(TRACEFENCE_KEY="benchmark")
    handler = Floor(path)
    return Peer([handler], prepare=handler.prepare)


def langsmith(url, path):
    os.environ.update(LANGSMITH_ENDPOINT=url, LANGSMITH_API_KEY="stub", LANGSMITH_CONFIG_FILE=path + ".none")
    from langchain_core.tracers import LangChainTracer
    from langsmith import Client

    client = Client(api_url=url, api_key="stub")
    handler = LangChainTracer(client=client, project_name="bench")
    return Peer([handler], client.flush)


def langfuse(url, path):
    os.environ.update(LANGFUSE_BASE_URL=url, LANGFUSE_PUBLIC_KEY="pk-stub", LANGFUSE_SECRET_KEY="sk-stub")
    from langfuse import Langfuse
    from langfuse.langchain import CallbackHandler

    client = Langfuse(base_url=url)
    handler = CallbackHandler()
    return Peer([handler], client.flush)


def _otel(instrumentor, url):
    from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import BatchSpanProcessor

    provider = TracerProvider()
    provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter(endpoint=f"{url}/v1/traces")))
    instrumentor.instrument(tracer_provider=provider)
    return Peer([], provider.force_flush)


def openinference(url, path):
    from openinference.instrumentation.langchain import LangChainInstrumentor

    return _otel(LangChainInstrumentor(), url)


def openllmetry(url, path):
    from opentelemetry.instrumentation.langchain import LangchainInstrumentor

    return _otel(LangchainInstrumentor(), url)


PEERS = {f.__name__: f for f in (none, tracefence, floor, langsmith, langfuse, openinference, openllmetry)}


def setup(name: str, url: str, path: str) -> Peer:
    assert url.startswith("http://127.0.0.1:"), url
    isolate()
    return PEERS[name](url, path)
