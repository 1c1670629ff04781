"""Which traces a fault puts in doubt. Only a file with a fault is read this second time."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

from tracefence.audit.links import Fault
from tracefence.events.lines import Content, SpanEnd, SpanStart
from tracefence.store.chain import Stretch, decoded_or_none
from tracefence.store.segments import DamagedSegment
from tracefence.store.source import SegmentLines

_TRACE_ID = re.compile(rb'"trace_id":"([0-9a-f]{32})"')  # also in a line that is no longer JSON
_HASH = re.compile(rb'(?<=")[0-9a-f]{32}(?=")')


@dataclass(slots=True)
class _Seen:
    first: int
    last: int = 0
    began: bool = False
    ended: bool = False

    def is_under_way_at(self, line: int) -> bool:
        return (self.first < line or not self.began) and (self.last >= line or not self.ended)


class _Doubt:
    """The traces of one stretch that have a bad line, name a bad value, or were running where lines went."""

    def __init__(self, stretch: Stretch) -> None:
        self.stretch = stretch
        self.faults: list[Fault] = []
        self._seen: dict[str, _Seen] = {}
        self._hit: set[str] = set()
        self._bad_values: set[bytes] = set()
        self._follows_bad_value = False

    def add(self, number: int, line: bytes, is_bad: bool) -> None:
        decoded = decoded_or_none(line)
        is_bad = is_bad or bool(self._bad_values and not self._bad_values.isdisjoint(_HASH.findall(line)))
        if isinstance(decoded, Content):
            if is_bad:
                self._bad_values.add(decoded.hash.encode())
                self._follows_bad_value = True  # a value is written just before the event that names it
        elif match := _TRACE_ID.search(line):
            seen = self._seen.setdefault(trace_id := match[1].decode(), _Seen(number))
            seen.last = number
            seen.began |= isinstance(decoded, SpanStart) and decoded.parent_span_id is None
            seen.ended |= isinstance(decoded, SpanEnd) and decoded.parent_span_id is None
            if is_bad or self._follows_bad_value:
                self._hit.add(trace_id)
            self._follows_bad_value = False

    def traces(self) -> list[str]:
        everything = any(fault.line is None for fault in self.faults)
        holes = [fault.line for fault in self.faults if fault.line and fault.hides_lines]
        return [
            trace_id
            for trace_id, seen in self._seen.items()
            if everything or trace_id in self._hit or any(map(seen.is_under_way_at, holes))
        ]


def affected_traces(file: SegmentLines, faults: Sequence[Fault]) -> Iterator[tuple[str, list[str]]]:
    """(writer, trace ids) for each stretch of `file` that one of `faults` lies in."""
    doubts: dict[int, _Doubt] = {}
    for fault in faults:
        assert isinstance(fault.piece, Stretch)
        doubts.setdefault(fault.piece.first_line, _Doubt(fault.piece)).faults.append(fault)
    # After a hole comes a line that is itself good.
    bad = {fault.line for fault in faults if not fault.hides_lines}
    doubt = None
    with suppress(DamagedSegment, FileNotFoundError):
        lines = (line for _, block in file.blocks() for line in block.removesuffix(b"\n").split(b"\n"))
        for number, line in enumerate(lines, 1):
            doubt = doubts.get(number, doubt)
            if doubt and (number <= doubt.stretch.last_line or not doubt.stretch.writer):
                doubt.add(number, line, number in bad)
    return ((doubt.stretch.writer, doubt.traces()) for doubt in doubts.values())
