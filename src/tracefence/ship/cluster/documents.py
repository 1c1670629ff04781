"""A writer's lines as bulk actions. Each has a fixed id, so sending it twice changes nothing."""

import math
import re
import time
from contextlib import suppress
from typing import Any

import msgspec

from tracefence.events.codec import BAD_LINE, as_text, content_hash, encode
from tracefence.events.lines import Content, Event, SegmentStart, SpanEnd, SpanEvent, Tombstone
from tracefence.events.times import microseconds
from tracefence.ship.cluster.client import Json
from tracefence.ship.cluster.indices import KEY_LENGTH, LONGEST_WORD, Indices, day_of
from tracefence.ship.destination import Record
from tracefence.ship.open_spans import OpenSpans, Read
from tracefence.store.problems import TORN
from tracefence.store.scan import Scan
from tracefence.store.segments import Segment
from tracefence.traces.calls import call_record
from tracefence.traces.contents import references
from tracefence.traces.span import Span

HEARTBEAT_SECONDS = 30
# How long an open segment's writer is taken for alive with no further word, by whether a shipper follows.
LIVE_SECONDS = {True: 4 * HEARTBEAT_SECONDS, False: 86_400}
BANDS_PER_E = 100  # durations in one band are within 1% of each other

_CALL_VERSIONS = {"running": 1, "unfinished": 2}
_ENDED = 3
_CALL_FIELDS = ("slot", "tier", "position", "began", "failed", "duration")
_TOKEN_FIELDS = ("input", "output", "cached", "cache_write")
_SPACE_ESCAPE = re.compile(r"\\[nrt\\]")
_WORDS = bytes(0x61 if bytes([code]).isalnum() else 0x20 for code in range(256))
_OVERLONG_WORD = b"a" * (LONGEST_WORD + 1)

# The parts of a trace may come from several hosts, in any order, and twice.
_MERGE = (
    "def t = ctx._source; def p = params;"
    "if (p.first < t.first) t.first = p.first;"
    "if (p.last > t.last) t.last = p.last;"
    "for (f in ['labels', 'days']) for (v in p[f]) if (!t[f].contains(v)) t[f].add(v);"
    "for (f in ['opened', 'closed']) for (v in p[f]) if (t[f].size() < 2 && !t[f].contains(v)) t[f].add(v);"
    "if (p.ending != null) t.ending = p.ending;"
    "t.status = t.opened.size() == 1 && t.closed.size() == 1 ? t.ending : null;"
)


def action(verb: str, index: str, id_: str, body: Json | None, **options: Any) -> Record:
    if not 0 < len(id_) <= 128:  # no recorder's, and it would have the whole request refused
        id_ = content_hash(id_.encode())
    head = encode({verb: {"_index": index, "_id": id_, **options}})
    return Record(f"{index}/{id_}", head + b"\n" if body is None else b"%b\n%b\n" % (head, encode(body)))


def tombstone_action(indices: Indices, stone: Tombstone, *, replace: bool) -> Record:
    """Takes the place of the segment's mark for good or, unless it may `replace`, only fills a gap."""
    body = {"segment": stone.file, "pruned": True, "tombstone": encode(stone).decode()}
    if not replace:
        return action("create", indices.segments, stone.file, body)
    return action("index", indices.segments, stone.file, body, version=2**62, version_type="external_gte")


class Documents:
    def __init__(self, indices: Indices, following: bool) -> None:
        self.spans = OpenSpans()
        self._indices, self._live_seconds = indices, LIVE_SECONDS[following]
        self._header: SegmentStart | None = None

    def begin(self, segment: Segment) -> None:
        self.spans.begin(segment)
        self._segment, self._day = segment, day_of(segment.name)
        self._id_prefix = f"{segment.writer}-{segment.number}-"
        self._size = self._line_count = self._last = 0
        self._marked, self._marked_at = -1, 0.0
        self._named_by: dict[str, list[str]] = {}
        self._used_by: dict[str, set[str]] = {}

    def read(self, offset: int, block: bytes, is_new: bool) -> list[Record]:
        scan = Scan(self._line_count)
        scan.feed(offset, block)
        first_number = self._line_count + 1
        self._line_count, self._size = scan.line_count, offset + len(block)
        self._last = max([self._last, *(microseconds(part.last) for part in scan.parts.values())])
        if not is_new:
            for read in self.spans.read(offset, block):
                self._follow(read)
            return []
        problems = dict(scan.problems)
        calls = {row[2]: (subject, row) for subject, _, row in scan.calls}
        records: list[Record] = []
        tools: dict[str, Span] = {}  # a call that begins and ends in this block is sent once
        roots: dict[tuple[str, bool], list[str]] = {}
        for number, read in enumerate(self.spans.read(offset, block), first_number):
            fields = self._follow(read)
            if not block.endswith(b"\n"):
                fields["unended"] = True
            if number in problems:
                is_torn = "unended" in fields and read.raw.startswith(b"{")
                fields |= {"problem": TORN if is_torn else problems[number], "number": number}
            if call := calls.get(read.offset + len(read.raw) + 1):
                fields["call"] = _call_fields(*call)
            if isinstance(line := read.line, SpanEvent) and line.parent_span_id is None:
                roots.setdefault((line.trace_id, isinstance(line, SpanEnd)), []).append(line.span_id)
            if read.span and read.span.kind == "tool":
                tools[read.span.span_id] = read.span
            records.append(self._line(read, fields))
        return [*records, *map(self._call, tools.values()), *self._traces(scan, roots)]

    def marks(self, closed: bool) -> list[Record]:
        version, clock = self._size * 2 + closed, time.time()
        if not self._size or (version == self._marked and clock - self._marked_at < HEARTBEAT_SECONDS):
            return []
        self._marked, self._marked_at = version, clock
        body = {
            "segment": self._segment.name,
            "writer": self._segment.writer,
            "key_id": self._header.key_id if self._header else None,
            "size": self._size,
            "last": self._last,
            "closed": closed,
            "sent_at": int(clock * 1e6),
            "live_until": 0 if closed else int((clock + self._live_seconds) * 1e6),
        }
        index, name = self._indices.segments, self._segment.name
        return [action("index", index, name, body, version=version, version_type="external_gte")]

    def abandon(self) -> list[Record]:
        return [self._call(span) for span in self.spans.abandon() if span.kind == "tool"]

    def _follow(self, read: Read) -> Json:
        """The fields by which a line is found: its trace and the content that it uses, or else its hash."""
        line = read.line
        if isinstance(line, Content):
            if named := _named_by(line, read.raw):
                self._named_by[line.hash] = named
            return {"key": line.hash[:KEY_LENGTH], "length": len(read.raw)}
        if isinstance(line, SegmentStart):
            self._header = line
        if not isinstance(line, Event) or line.trace_id is None:
            return {}
        fields: Json = {"trace_id": line.trace_id}
        if line.full and (uses := self._newly_used(line.trace_id, references(line.full))):
            fields["uses"] = uses
        if isinstance(line, SpanEnd) and line.parent_span_id is None:
            self._used_by.pop(line.trace_id, None)
        return fields

    def _newly_used(self, trace_id: str, wanted: list[str]) -> list[str]:
        """Also what those name in turn, so that a reader needs no round trip for each link of a history."""
        used, new = self._used_by.setdefault(trace_id, set()), []
        while wanted:
            if (name := wanted.pop()) not in used:
                used.add(name)
                new.append(name[:KEY_LENGTH])
                wanted += self._named_by.get(name, ())
        return new

    def _line(self, read: Read, fields: Json) -> Record:
        fields["segment"], fields["offset"] = self._segment.name, read.offset
        try:
            fields["line"] = read.raw.decode()
        except UnicodeDecodeError:  # torn in the middle of a character
            fields["base64"] = read.raw
        if len(read.raw) > LONGEST_WORD and _OVERLONG_WORD in read.raw.translate(_WORDS):
            fields["unindexed"] = True
        return action("create", self._indices.lines(self._day), f"{self._id_prefix}{read.offset}", fields)

    def _call(self, span: Span) -> Record:
        index, id_ = self._indices.calls(day_of(span.start_ts)), f"{span.trace_id}-{span.span_id}"
        options = {"version": _CALL_VERSIONS.get(span.status, _ENDED), "version_type": "external"}
        if span.replayed:  # no real call, though its start may have been sent as one
            return action("delete", index, id_, None, **options)
        record = call_record(span)
        body = {
            "@timestamp": record["start_time"],
            **record,
            "input_text": _SPACE_ESCAPE.sub(" ", as_text(record["input_params"])),
            "session_id": span.label("session_id"),
            "user_id": span.label("user_id"),
            "tags": span.tags,
            "host": self._header.host if self._header else None,
        }
        return action("index", index, id_, body, **options)

    def _traces(self, scan: Scan, roots: dict[tuple[str, bool], list[str]]) -> list[Record]:
        for person, part in scan.people:
            part.labels.add(person)
        records = []
        for trace_id, part in scan.parts.items():
            known = {
                "first": microseconds(part.first),
                "last": microseconds(part.last),
                "labels": sorted(part.labels),
                "days": [self._day],
                "opened": roots.get((trace_id, False), [])[:2],
                "closed": roots.get((trace_id, True), [])[:2],
                "ending": part.status,
            }
            status = part.status if part.opened == part.closed == 1 else None
            body = {
                "script": {"source": _MERGE, "params": known},
                "upsert": known | {"trace_id": trace_id, "status": status},
            }
            records.append(action("update", self._indices.traces, trace_id, body, retry_on_conflict=5))
        return records


def _named_by(content: Content, raw: bytes) -> list[str]:
    if content.items:
        return [*content.items, content.base] if content.base else content.items
    with suppress(*BAD_LINE):
        if b'"$content"' in raw:
            return references(msgspec.json.decode(content.value))
    return []


def _call_fields(subject: tuple[str, ...], row: tuple[Any, ...]) -> Json:
    """What statistics are made of: the same figures that a folder's index has for the call."""
    fields = dict(zip(("kind", "tool", "version", "model", "provider"), subject, strict=True))
    figures = dict(zip((*_CALL_FIELDS, *_TOKEN_FIELDS, "session", "user"), row, strict=True))
    del figures["position"]
    figures["failed"] = int(figures["failed"])
    figures["band"] = int(math.log1p(max(figures["duration"], 0)) * BANDS_PER_E)
    return fields | figures
