"""One run, laid out as the rows of a tree with a time waterfall."""

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from itertools import zip_longest
from typing import NamedTuple

from tracefence.log import Log
from tracefence.traces.span import Span
from tracefence.traces.trace import Trace

_MILLISECOND = timedelta(milliseconds=1)


class Row(NamedTuple):
    span: Span
    depth: int
    is_parent: bool
    left: float  # per cent of the run's time
    width: float
    severity: str | None  # of the worst finding that names it


class Run:
    def __init__(self, log: Log, trace: Trace, step: str | None = None, *, wrappers: bool = False) -> None:
        self._log = log
        self.trace = trace
        self.findings = log.check(trace)
        self.selected = trace.step(step) if step else next(iter(trace.steps), None)
        self.wrappers = wrappers or bool(self.selected and not self.selected.number)
        self.total_ms = trace.duration_ms
        if self.total_ms is None:
            is_running = trace.status == "running"
            until = datetime.now(UTC) if is_running else datetime.fromisoformat(trace.events[-1].ts)
            self.total_ms = max((until - trace.start_time) / _MILLISECOND, 0)

    def rows(self) -> Iterator[Row]:
        worst = {span_id: found.severity for found in reversed(self.findings) for span_id in found.span_ids}
        tree, start = list(self.trace.tree(wrappers=self.wrappers)), self.trace.start_time
        scale = 100 / (self.total_ms or 1)
        for (depth, span), (next_depth, _) in zip_longest(tree, tree[1:], fillvalue=(0, None)):
            assert span
            left = min(max((span.start_time - start) / _MILLISECOND * scale, 0), 99)
            width = 100 if span.duration_ms is None else max(span.duration_ms * scale, 1)
            width = min(width, 100 - left)
            yield Row(
                span, depth, next_depth > depth, round(left, 2), round(width, 2), worst.get(span.span_id)
            )

    def turn(self, *, later: bool) -> Trace | None:
        """The run before or after this one in its conversation."""
        if (session := self.trace.session_id) is None:
            return None
        turns = self._log.traces(limit=1, oldest_first=later, before=self.trace.trace_id, session=session)
        return next(turns, None)
