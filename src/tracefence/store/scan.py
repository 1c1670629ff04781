"""Turns a stretch of a segment into rows for the index."""

from array import array
from codecs import BOM_UTF8
from dataclasses import dataclass, field
from datetime import datetime

from tracefence.events import lines as kinds
from tracefence.events.codec import BAD_LINE, decode_line
from tracefence.events.lines import FAILED, FORMAT, Content, Event, LlmEnd, SpanEnd, SpanStart, ToolEnd
from tracefence.events.times import microseconds
from tracefence.store.problems import describe_bad_line

NEARBY_CONTENT = 8192  # a content line up to this size is read with its trace; a larger one when asked for
SLOT = 15 * 60 * 1_000_000  # every time zone's day is a whole number of these
PRICE_TIER = 8000  # prices step up at multiples of this many input tokens

Subject = tuple[str, str, str, str, str]  # kind, tool, tool version, model, provider
_NO_USAGE = (None, None, 0, 0)


@dataclass(slots=True)
class Part:
    """What one stretch of one segment holds of one trace."""

    first: str
    last: str
    runs: "array[int]" = field(default_factory=lambda: array("q"))  # start, end, start, end, ... in bytes
    opened: int = 0  # root spans
    closed: int = 0
    status: str | None = None
    labels: set[str] = field(default_factory=set)
    row_id: int = 0

    def row(self) -> tuple[object, ...]:
        times = microseconds(self.first), microseconds(self.last)
        return (
            self.row_id,
            self.runs.tobytes(),
            *times,
            self.opened,
            self.closed,
            self.status,
            "".join(self.labels),
        )


class UnknownFormat(Exception):
    """A segment was written in a format later than this reader's."""


def content_key(content_hash: str) -> int:
    return int(content_hash[:15], 16)


def label(name: str, value: str) -> str:
    """Set off on both sides, so that a search for one label cannot match part of another."""
    return f"\x1f{name}={value}\x1e"


class Scan:
    def __init__(self, lines_before: int) -> None:
        self.line_count = lines_before
        self.parts: dict[str, Part] = {}
        self.contents: list[tuple[int, int, int]] = []
        self.calls: list[tuple[Subject, Part, tuple[int | str | None, ...]]] = []
        self.people: list[tuple[str, Part]] = []
        self.problems: list[tuple[int, str]] = []
        self.key_ids: set[str] = set()
        self.writers: set[str] = set()
        self.is_extract = False

    def feed(self, offset: int, block: bytes) -> None:
        """`block` is whole lines, beginning at `offset`."""
        if offset == 0 and block.startswith(BOM_UTF8):
            offset, block = len(BOM_UTF8), block[len(BOM_UTF8) :]
        run_start = offset
        for line in block.removesuffix(b"\n").split(b"\n"):
            self.line_count += 1
            end = offset + len(line) + 1
            try:
                decoded = decode_line(line)
                if type(decoded) is Content:
                    self.contents.append((content_key(decoded.hash), offset, len(line)))
                    if len(line) <= NEARBY_CONTENT:
                        offset = end
                        continue
                elif isinstance(decoded, Event):
                    self._add_event(decoded, run_start, end)
                else:
                    self._add_header(decoded)
            except (*BAD_LINE, OverflowError) as error:
                if line.strip():
                    self.problems.append((self.line_count, describe_bad_line(line, error)))
            run_start = offset = end

    def _add_header(self, line: kinds.Line) -> None:
        if isinstance(line, kinds.SegmentHeader | kinds.Extract) and line.format > FORMAT:
            raise UnknownFormat(line.format)
        if isinstance(line, kinds.SegmentStart):
            self.key_ids.add(line.key_id)
            self.writers.add(line.writer)
        elif isinstance(line, kinds.Extract):
            self.is_extract = True
            self.key_ids.update(line.key_ids)
        elif isinstance(line, kinds.Gap):
            message = f"{line.lost} events since {line.since} could not be written: {line.reason}"
            self.problems.append((self.line_count, message))

    def _add_event(self, event: Event, start: int, end: int) -> None:
        ts = event.ts
        datetime.fromisoformat(ts)  # a bad time must fail here, not in every later reader
        if event.trace_id is None:
            return
        began = microseconds(event.start_time) if isinstance(event, SpanEnd) else 0
        part = self.parts.get(event.trace_id)
        if part is None:
            part = self.parts[event.trace_id] = Part(ts, ts)
        elif ts > part.last:
            part.last = ts
        elif ts < part.first:
            part.first = ts
        if part.runs and part.runs[-1] == start:
            part.runs[-1] = end
        else:
            part.runs.extend((start, end))
        if isinstance(event, SpanEnd):
            self._add_end(event, part, began, end)
        elif isinstance(event, SpanStart):
            self._add_start(event, part)

    def _add_start(self, event: SpanStart, part: Part) -> None:
        part.opened += event.parent_span_id is None
        if type(event) is kinds.ToolStart:
            part.labels.add(label("tool", event.tool))
        if event.session_id is not None:
            self.people.append((label("session", event.session_id), part))
        if event.user_id is not None:
            self.people.append((label("user", event.user_id), part))
        for tag in event.tags:
            part.labels.add(label("tag", tag))

    def _add_end(self, event: SpanEnd, part: Part, began: int, position: int) -> None:
        if event.parent_span_id is None:
            part.closed, part.status = part.closed + 1, event.status
        if type(event) is ToolEnd:
            part.labels.add(label("tool", event.tool))
            subject = ("tool", event.tool, event.tool_version or "", "", "")
        elif type(event) is LlmEnd:
            model = event.model or event.name
            subject = ("llm", event.in_tool or "", event.in_tool_version or "", model, event.provider or "")
        else:
            return
        if not event.replayed:
            usage = event.token_usage
            tokens = (usage.input, usage.output, usage.cached, usage.cache_write) if usage else _NO_USAGE
            tier = (usage.input - 1) // PRICE_TIER if usage else -1
            duration = round(event.duration_ms * 1000)
            row = (began // SLOT, tier, position, began, event.status in FAILED, duration, *tokens)
            self.calls.append((subject, part, (*row, event.session_id, event.user_id)))
