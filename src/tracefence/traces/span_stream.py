"""Spans from one writer's lines, in the order that they were written."""

from collections.abc import Callable

from tracefence.events.lines import AgentAction, Event, Line, SpanEnd, SpanStart
from tracefence.traces.contents import Contents
from tracefence.traces.span import Span


class SpanStream:
    """It holds a span only while that is open. Each has `Contents` of its own, which are freed with it."""

    def __init__(self, fetch: Callable[[str], bytes | None] = lambda _: None) -> None:
        self._fetch = fetch
        self._open: dict[str | None, Span] = {}
        self._action: AgentAction | None = None

    @property
    def open(self) -> list[Span]:
        return list(self._open.values())

    def add(self, line: Line) -> Span | None:
        """The span that the line begins or ends."""
        if isinstance(line, SpanStart):
            return self._begin(line)
        if isinstance(line, SpanEnd):
            span = self._open.pop(line.span_id, None) or Span(line, Contents(self._fetch), live=True)
            span.add(line)
            return span
        if isinstance(line, AgentAction):
            self._action = line  # its call's start is the next line
        elif isinstance(line, Event) and line.span_id in self._open:
            self._open[line.span_id].add(line)
        return None

    def abandon(self) -> list[Span]:
        """The open spans, which from now on read as unfinished."""
        spans, self._open = self.open, {}
        for span in spans:
            span.live = False
        return spans

    def _begin(self, start: SpanStart) -> Span:
        span = self._open[start.span_id] = Span(start, Contents(self._fetch), live=True)
        span.add(start)
        if self._action and self._action.span_id == start.span_id:
            span.action, self._action = self._action, None
        if parent := self._open.get(start.parent_span_id):
            span.parent = parent
            if any(outer.kind == "tool" for outer in span.ancestors()):  # for that tool's token usage
                parent.children.append(span)
        return span
