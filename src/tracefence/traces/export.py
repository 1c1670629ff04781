"""Traces written out: as their own lines, as call records, or as a spreadsheet."""

import csv
import io
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Any

from tracefence.events.codec import FIRST_PREV, as_text, encode
from tracefence.events.lines import FORMAT, Extract
from tracefence.events.text import printable
from tracefence.events.times import now
from tracefence.store.chain import decoded_or_none, name_parts
from tracefence.store.source import SegmentLines, Source
from tracefence.store.tombstones import tombstones_of
from tracefence.traces.calls import CallRecord
from tracefence.traces.trace import Trace

MAX_CELL = 32_000  # Excel's limit is 32,767 characters; past it a row spills into the next


def whole_log(source: Source) -> Iterator[bytes]:
    """Every finished line, byte for byte, then the tombstones, so that the copy verifies as the log does."""
    segments = source.segments()
    # Exports saved beside the log would come twice.
    segments = [segment for segment in segments if name_parts(segment.name)[0]] or segments
    cut_short = set()
    for segment in segments:
        writer, _ = name_parts(segment.name)
        if writer and writer in cut_short:
            continue  # the segment before it may have grown since it was copied
        closed = segment.is_closed()
        size = 0
        with suppress(FileNotFoundError):  # pruned just now
            for _, block in segment.blocks():
                size += len(block)
                if block.endswith(b"\n"):
                    yield block
                elif closed and decoded_or_none(block):
                    yield block + b"\n"
            if not closed and (size or _has_grown(segment)):
                cut_short.add(writer)
    yield from json_lines(tombstones_of(source))


def _has_grown(empty: SegmentLines) -> bool:
    """An empty segment counts as open for ever, though its writer may have gone on to the next."""
    return next(empty.blocks(), None) is not None


def extract(traces: Iterable[Trace]) -> Iterator[bytes]:
    """The lines of some traces, with all the content that they name, marked as forming no chain."""
    written: set[str] = set()
    key_ids: frozenset[str] | None = None
    for trace in traces:
        if key_ids is None or not trace.key_ids <= key_ids:
            key_ids = trace.key_ids | (key_ids or frozenset())
            yield (
                encode(Extract(seq=0, ts=now(), prev=FIRST_PREV, format=FORMAT, key_ids=sorted(key_ids)))
                + b"\n"
            )
        for event, line in trace.lines:
            yield b"\n".join([*trace.contents.lines_named_by(event.full, written), line, b""])


def json_lines(records: Iterable[Any]) -> Iterator[bytes]:
    return (encode(record) + b"\n" for record in records)


def csv_lines(
    records: Iterable[Mapping[str, Any]], columns: Iterable[str] = CallRecord.__annotations__
) -> Iterator[bytes]:
    """UTF-8 with a byte order mark, without which Excel garbles Chinese."""
    buffer = io.StringIO()
    writer, names = csv.writer(buffer), list(columns)
    writer.writerow(names)
    yield buffer.getvalue().encode("utf-8-sig")
    for record in records:
        buffer.seek(0)
        buffer.truncate()
        writer.writerow([_cell(record[name]) for name in names])
        yield buffer.getvalue().encode()


def _cell(value: Any) -> str:
    """Text that a spreadsheet will not run as a formula, nor a terminal as an escape code."""
    text = printable(as_text(value))
    if len(text) > MAX_CELL:
        text = f"{text[:MAX_CELL]}<cut from {len(text)} characters>"
    is_formula = text.lstrip()[:1] in tuple("=+-@＝＋－＠") or text[:1] == "\t"
    return f"'{text}" if is_formula and isinstance(value, str) else text
