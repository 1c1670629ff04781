"""One writer's spans, put together as its lines are read, and held only while they are open."""

from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from tracefence.events.codec import BAD_LINE, decode_line, encode
from tracefence.events.lines import Content, Line, SpanEnd, SpanEvent
from tracefence.events.times import microseconds
from tracefence.store.pages import Pages
from tracefence.store.segments import DamagedSegment, Segment
from tracefence.traces.span import Span
from tracefence.traces.span_stream import SpanStream


class Read(NamedTuple):
    offset: int
    raw: bytes
    line: Line | None  # None for a line that is not ours
    span: Span | None  # the one that the line begins or ends


class OpenSpans(SpanStream):
    """Full values stay in the segment, and are fetched by their place when a span asks for one."""

    def __init__(self) -> None:
        super().__init__(self._content_line)
        self._segment: Segment | None = None
        self._places: dict[str, tuple[int, int]] = {}
        self._restored: dict[str, bytes] = {}
        self._pages = Pages()

    def begin(self, segment: Segment) -> None:
        self._segment, self._places = segment, {}

    def read(self, offset: int, block: bytes) -> Iterator[Read]:
        for raw in block.removesuffix(b"\n").split(b"\n"):
            try:
                line = decode_line(raw)
                if isinstance(line, SpanEvent):
                    microseconds(line.start_time if isinstance(line, SpanEnd) else line.ts)
            except (*BAD_LINE, OverflowError):
                yield Read(offset, raw, None, None)
            else:
                if isinstance(line, Content):
                    self._places[line.hash] = offset, offset + len(raw)
                yield Read(offset, raw, line, self.add(line))
            offset += len(raw) + 1

    def carry_over(self) -> bytes:
        """The lines that `restore` needs. Making them also has each span fetch, and keep, its values."""
        spans = {outer.span_id: outer for span in self.open for outer in (span, *span.ancestors())}
        inner = [child for span in spans.values() for child in span.children]
        while inner:  # they count towards the token usage of an open tool
            span = inner.pop()
            spans[span.span_id] = span
            inner += span.children
        events = [(e, s) for s in spans.values() for e in (s.action, s.start, *s.events, s.end) if e]
        lines = (
            line
            for event, span in sorted(events, key=lambda pair: pair[0].seq)
            for line in (*span.contents.lines_named_by(event.full, set()), encode(event))
        )
        return b"\n".join(dict.fromkeys(lines))

    def restore(self, carried: bytes) -> None:
        reads = self.read(0, carried)
        self._restored = {read.line.hash: read.raw for read in reads if isinstance(read.line, Content)}

    def _content_line(self, content_hash: str) -> bytes | None:
        if self._segment and content_hash in self._places:
            with suppress(FileNotFoundError, DamagedSegment):
                return self._pages.read(self._segment, "", [self._places[content_hash]])[0]
        return self._restored.get(content_hash)
