"""One run, laid out as the rows of a tree with a time waterfall."""

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from tracefence.log import Log
from tracefence.traces.span import Span
from tracefence.traces.trace import Trace
from tracefence.viewer.language import words_in


class Row(NamedTuple):
    span: Span
    depth: int
    is_parent: bool
    left: float  # per cent of the run's time
    width: float
    severity: str | None  # of the worst finding that names it


class Run:
    def __init__(
        self, log: Log, trace: Trace, language: str, step: str | None = None, *, wrappers: bool = False
    ) -> None:
        self._log = log
        self.trace, self._start = trace, trace.start_time
        self.findings = log.checker(translate=words_in(language))(trace)
        self.selected = trace.step(step) if step else next(iter(trace.steps), None)
        self.wrappers = wrappers or bool(self.selected and not self.selected.number)
        ends = [self._since_start(span.start_time) + (span.duration_ms or 0) for span in trace.spans]
        if trace.status == "running":
            ends.append(self._since_start(datetime.now(UTC)))
        self.total_ms = max(ends, default=0)

    def rows(self) -> Iterator[Row]:
        worst = {span_id: found.severity for found in reversed(self.findings) for span_id in found.span_ids}
        tree = list(self.trace.tree(wrappers=self.wrappers))
        scale = 100 / (self.total_ms or 1)
        next_depths = [depth for depth, _ in tree[1:]] + [0]
        for (depth, span), next_depth in zip(tree, next_depths, strict=False):
            left = min(max(self._since_start(span.start_time) * scale, 0), 99)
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

    def _since_start(self, moment: datetime) -> float:
        return (moment - self._start) / timedelta(milliseconds=1)
