"""Checks the lines of one file: that each follows the one before, and that content has the hash it claims."""

import io
from codecs import BOM_UTF8
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import reduce
from hashlib import sha256
from pathlib import Path
from typing import NamedTuple

import msgspec

from tracefence.events.codec import BAD_LINE, content_hash, decode_line, history_hash
from tracefence.events.lines import Extract, Gap, Line, SegmentEnd, SegmentStart, Tombstone
from tracefence.events.text import plural
from tracefence.store.segments import DamagedSegment, Segment
from tracefence.store.source import SegmentLines

MAX_BREAKS = 1000  # kept for one stretch; the rest are only counted

Marks = Mapping[str, Collection[int]]  # for each writer, the `seq` of the lines whose hashes are wanted


class Break(NamedTuple):
    line: int
    message: str
    hides_lines: bool = False  # whether lines may have gone from here, so that any run under way is affected


@dataclass(slots=True)
class Stretch:
    """One segment's lines. A file that a recorder wrote is one stretch, and an export is many."""

    file: str
    writer: str
    segment: int
    header: SegmentStart | None = None
    first_line: int = 1
    first_seq: int = 0
    first_prev: str = ""
    first_ts: str = ""
    last_line: int = 0
    last_seq: int = -1
    head: str = ""  # the hash of the last line
    last_ts: str = ""
    unended_prev: str | None = None  # the last line's `prev`, if it is whole but for its newline
    hashes: dict[int, str] = field(default_factory=dict)  # of the marked lines
    gaps: list[tuple[int, Gap]] = field(default_factory=list)
    breaks: list[Break] = field(default_factory=list)
    break_count: int = 0


class _Link(msgspec.Struct, gc=False):
    """What the check needs of a line. Skipping the other fields is faster than decoding them."""

    event: str
    seq: int
    prev: str
    hash: str = ""
    base: str | None = None
    items: tuple[str, ...] = ()
    value: msgspec.Raw = msgspec.Raw()


_decode_link = msgspec.json.Decoder(_Link).decode
_STRUCTURAL = frozenset({"segment_start", "gap", "tombstone", "extract"})
_SPECIAL = _STRUCTURAL | {"content"}


def name_parts(name: str) -> tuple[str | None, int]:
    """The writer and the number in a segment's name. The writer is None if no recorder gave that name."""
    segment = Segment(Path(), name)
    return segment.writer, segment.number


class CheckedFile:
    """Reads a file once, in constant memory. Raises FileNotFoundError if it was pruned meanwhile."""

    def __init__(
        self, file: SegmentLines, marks: Marks | None = None, progress: Callable[[int], None] | None = None
    ) -> None:
        self.name = file.name
        self.writer, self._number = name_parts(file.name)
        self.stretches: list[Stretch] = []
        self.tombstones: list[Tombstone] = []  # an export carries its own
        self.is_extract = False
        self.is_log = self.writer is not None  # or else a file of the user's own, with no line of ours
        self.torn_line: int | None = None
        self.line_count = self.size = 0
        self._marks = marks or {}
        self._stretch: Stretch | None = None
        self._last = b""
        self._lost_place = False
        self._read(file, progress)

    def _read(self, file: SegmentLines, progress: Callable[[int], None] | None) -> None:
        closed = file.is_closed()  # asked first: a line that is being written is not torn
        try:
            for offset, block in file.blocks():
                self.size = offset + len(block)
                if self.writer is None:  # an export may have been saved again on Windows
                    block = block.removeprefix(BOM_UTF8) if offset == 0 else block
                    block = block.replace(b"\r\n", b"\n") if b"\r" in block else block
                if block.endswith(b"\n"):
                    self._feed(block)
                elif closed:
                    self._take_unended(block)
                if progress:
                    progress(self.size)
        except DamagedSegment as error:
            self.is_log = True
            self._break(self.line_count + 1, f"the rest is unreadable: {error}", hides_lines=True)
        self._end_stretch()

    def _feed(self, block: bytes) -> None:
        lines = io.BytesIO(block)  # a line at a time stays in the processor's cache, which `split` does not
        while True:
            if self._stretch and not (self._lost_place or self.is_extract):
                line = self._pass_ordinary(self._stretch, lines)
            else:
                line = lines.readline()
            if not line:
                return
            self._take(line[:-1])

    def _pass_ordinary(self, stretch: Stretch, lines: Iterator[bytes]) -> bytes:
        """Follow the chain up to a line that needs a closer look, and return it. All the time goes here."""
        seq, head, last = stretch.last_seq + 1, stretch.head, self._last
        marked, decode, line = self._marks.get(stretch.writer, ()), _decode_link, b""
        with suppress(*BAD_LINE):
            for line in lines:
                link = decode(line)
                if link.prev != head or link.seq != seq or seq in marked:
                    break
                if link.event in _SPECIAL and not (link.event == "content" and _has_its_hash(link)):
                    break
                last = line[:-1]
                head, seq = sha256(last).hexdigest(), seq + 1
            else:
                line = b""
        if passed := seq - 1 - stretch.last_seq:
            stretch.last_line = self.line_count = self.line_count + passed
            stretch.last_seq, stretch.head, self._last = seq - 1, head, last
        return line

    def _take(self, line: bytes) -> None:
        self.line_count += 1
        if self.writer is None and not line.strip():
            return
        try:
            link = _decode_link(line)
            decoded = decode_line(line) if link.event in _STRUCTURAL else None
        except BAD_LINE:
            self._break(self.line_count, "this line is damaged, or no recorder wrote it", hides_lines=True)
            self._lost_place = True
            return
        self.is_extract |= self.writer is None and not self.is_log and isinstance(decoded, Extract)
        self.is_log = True
        if self.writer is None and isinstance(decoded, Tombstone) and not self.is_extract:
            self._end_stretch()
            self.tombstones.append(decoded)
        elif not self.is_extract:
            self._follow(line, link, decoded)
        if link.event == "content" and not _has_its_hash(link):
            self._break(self.line_count, "this value does not have the hash that names it")

    def _follow(self, line: bytes, link: _Link, decoded: Line | None) -> None:
        header = decoded if isinstance(decoded, SegmentStart) else None
        if header and self.writer is None:
            self._end_stretch()
            self._begin_stretch(header.writer, header.segment)
        stretch = self._stretch or self._begin_stretch(self.writer or "", self._number)
        due = stretch.last_seq + 1
        if not stretch.head:
            stretch.header, stretch.first_ts = header, _time_of(line)
            stretch.first_seq, stretch.first_prev = link.seq, link.prev
            if header is None:
                self._break(self.line_count, "the segment_start before this line is gone", hides_lines=True)
            elif (header.writer, header.segment) != (stretch.writer, stretch.segment):
                self._break(self.line_count, "this segment_start does not match the name of its file")
        elif self._lost_place:
            pass  # the line before is already reported
        elif link.seq != due:
            self._break(self.line_count, describe_jump(due, link.seq), hides_lines=link.seq > due)
        elif link.prev != stretch.head:
            self._break(stretch.last_line, "this line does not have the hash that the next line holds of it")
        self._last, self._lost_place = line, False
        stretch.last_line, stretch.last_seq = self.line_count, link.seq
        stretch.head = sha256(line).hexdigest()
        if link.seq in self._marks.get(stretch.writer, ()):
            stretch.hashes[link.seq] = stretch.head
        if isinstance(decoded, Gap):
            stretch.gaps.append((self.line_count, decoded))

    def _take_unended(self, line: bytes) -> None:
        """Readers take a whole line that lacks only its newline, so that one is checked like any other."""
        if whole := decoded_or_none(line):
            self._take(line)
            if self._stretch:
                self._stretch.unended_prev = whole.prev
        elif self.writer and isinstance(decoded_or_none(self._last), SegmentEnd):
            self._break(self.line_count + 1, "this was added after the segment's end")
        else:
            self.torn_line = self.line_count + 1

    def _begin_stretch(self, writer: str, number: int) -> Stretch:
        self._stretch = Stretch(self.name, writer, number, first_line=max(self.line_count, 1))
        self.stretches.append(self._stretch)
        return self._stretch

    def _end_stretch(self) -> None:
        if self._stretch:
            self._stretch.last_ts = _time_of(self._last)
        self._stretch = None

    def _break(self, line: int, message: str, hides_lines: bool = False) -> None:
        stretch = self._stretch or self._begin_stretch(self.writer or "", self._number)
        if not stretch.breaks or stretch.breaks[-1].line != line:
            stretch.break_count += 1
            if len(stretch.breaks) < MAX_BREAKS:
                stretch.breaks.append(Break(line, message, hides_lines))


def describe_jump(due: int, found: int) -> str:
    if found > due:
        return f"{plural(found - due, 'line')} before this one went or moved (seq {found} follows {due - 1})"
    return f"this line was put in or moved (seq {found} follows {due - 1})"


def decoded_or_none(line: bytes) -> Line | None:
    try:
        return decode_line(line)
    except BAD_LINE:
        return None


def _time_of(line: bytes) -> str:
    decoded = decoded_or_none(line)
    return decoded.ts if decoded else ""


def _has_its_hash(link: _Link) -> bool:
    if link.items:
        return reduce(history_hash, link.items, link.base) == link.hash
    return content_hash(link.value) == link.hash
