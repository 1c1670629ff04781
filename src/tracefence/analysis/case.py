"""What a rule gets to look at: one run, the turns before it, and each tool's history."""

from collections.abc import Callable
from functools import cached_property
from itertools import islice

from tracefence.events.times import microseconds
from tracefence.store.query import Query
from tracefence.store.source import Source
from tracefence.traces.span import Span
from tracefence.traces.trace import Trace

EARLIER_TURNS = 20
HISTORY_CALLS = 200


class Case:
    def __init__(self, trace: Trace, source: Source, load: Callable[[str], Trace]) -> None:
        self.trace = trace
        self.tools = trace.of_kind("tool")
        self.models = trace.of_kind("llm")
        self.retrievers = trace.of_kind("retriever")
        self._source, self._load = source, load
        self._durations: dict[str, list[float]] = {}

    @cached_property
    def earlier(self) -> list[Trace]:
        """The latest turns of the same session before this one, oldest first."""
        if self.trace.session_id is None:
            return []
        ids = self._source.find(Query(session=(self.trace.session_id,)), before=self.trace.trace_id)
        return [self._load(trace_id) for trace_id in islice(ids, EARLIER_TURNS)][::-1]

    @cached_property
    def stopped(self) -> list[Span]:
        """The spans that did not succeed for a reason of their own."""
        return [span for span in self.trace.spans if span.is_origin]

    def durations(self, tool: str) -> list[float]:
        """Milliseconds of the tool's latest successful calls up to the end of this run, in order of size."""
        if tool not in self._durations:
            end = microseconds(self.trace.events[-1].ts)
            self._durations[tool] = sorted(self._source.durations(tool, end, HISTORY_CALLS))
        return self._durations[tool]
