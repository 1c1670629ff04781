"""OpenTelemetry's span hooks, turned into steps."""

import os
import weakref
from typing import Any

from opentelemetry.context import Context
from opentelemetry.sdk.trace import ReadableSpan, Span, SpanProcessor
from opentelemetry.trace import SpanContext, get_current_span

from tracefence.errors import warn
from tracefence.otel.nodes import Node
from tracefence.otel.steps import Step
from tracefence.recorder import current
from tracefence.recorder.core import Recorder, recorder_for
from tracefence.recorder.spans import LiveSpan
from tracefence.settings import load_settings

# A span's nodes, one per processor. They go when the span is freed, not when it ends: a background
# task may start a child after that, and a span that is dropped without an end must not leak.
_nodes: dict[tuple[int, int], dict["AgentLogProcessor", Node]] = {}


class AgentLogProcessor(SpanProcessor):
    """Records GenAI and OpenInference spans: `provider.add_span_processor(AgentLogProcessor())`.

    It takes the settings of `tracefence.record`. Given none, it follows `record()` while that is on.
    """

    def __init__(self, dir: str | os.PathLike[str] | None = None, **settings: Any) -> None:
        self._own = recorder_for(load_settings(dir=dir, **settings))
        self._follows = dir is None and not settings
        self._warned = False

    def on_start(self, span: Span, parent_context: Context | None = None) -> None:
        parent = self._node_of(span.parent)
        recorder = parent.recorder if parent and parent.step else self._recorder()
        try:
            nodes = _nodes.get(key := _key(span.context))
            if nodes is None:
                nodes = _nodes[key] = {}
                weakref.finalize(span, _nodes.pop, key, None).atexit = False
            if any(_same_log(node.recorder, recorder) for node in nodes.values()):
                return  # another processor records it there
            other = _other_frameworks_span()
            node = nodes[self] = Node(recorder, span, parent, _host(recorder, parent, other), other)
            node.advance()
        except Exception as error:  # noqa: BLE001
            recorder.fault(error, starts=True)

    def on_end(self, span: ReadableSpan) -> None:
        if not (node := self._node_of(span.context)):
            return
        try:
            if node.end(span) and not self._warned:
                self._warned = True
                warn(
                    "a span came without all of its content, so its run is marked incomplete. Turn on the "
                    "instrumentation's capture of content, and check the provider's SpanLimits."
                )
        except Exception as error:  # noqa: BLE001
            node.recorder.fault(error)

    def force_flush(self, timeout_millis: int = 30_000) -> bool:
        self._recorder().flush()
        return True

    def shutdown(self) -> None:
        """The recorder stays open: others may share it, and it closes as the process exits."""
        self.force_flush()

    def _recorder(self) -> Recorder:
        return (self._follows and current.default_recorder()) or self._own

    def _node_of(self, context: SpanContext | None) -> Node | None:
        return _nodes.get(_key(context), {}).get(self) if context else None


def _key(context: SpanContext) -> tuple[int, int]:
    return context.trace_id, context.span_id


def _same_log(one: Recorder, other: Recorder) -> bool:
    return one.settings.dir == other.settings.dir


def _host(recorder: Recorder, parent: Node | None, other: LiveSpan | None) -> LiveSpan | None:
    """The innermost span of the user's own or of another framework, unless it is in another log."""
    here = current.current_span() if other or current.scope.get() else None
    if here is None or isinstance(here, Step) or not _same_log(here.recorder, recorder):
        return parent.host if parent else None
    return here


def _other_frameworks_span() -> LiveSpan | None:
    found = (find() for find in current.framework_spans if find is not _current_step)
    return next(filter(None, found), None)


def _current_step() -> LiveSpan | None:
    """The step whose code is executing now, unless another framework has begun a run inside it."""
    for node in _nodes.get(_key(get_current_span().get_span_context()), {}).values():
        try:
            if node.other_framework is _other_frameworks_span() and isinstance(step := node.nearest(), Step):
                return step
        except Exception as error:  # noqa: BLE001
            node.recorder.fault(error)
    return None


current.framework_spans.insert(0, _current_step)
