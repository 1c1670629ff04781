"""Text search by scanning bytes. A full-text index would outgrow the log, and miss short Chinese words."""

import heapq
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from ahocorasick_rs import BytesAhoCorasick, MatchKind

from tracefence.events.codec import encode
from tracefence.store.conditions import trace_condition
from tracefence.store.indexer import Progress, with_progress
from tracefence.store.query import Query
from tracefence.store.segments import DamagedSegment, Segment

PREFILTER_BYTES = 64
MOST_SPELLINGS = 64

_TRACE_ID = re.compile(rb'"trace_id": ?"(\w+)"')
_CONTENT_HASH = re.compile(rb'\{"event": ?"content",.{0,200}?"hash": ?"(\w{32})"')
_REFERENCE = re.compile(rb'\$content": ?"(\w{32})')
_HISTORY = re.compile(rb'"base": ?"\w{32}"')
_ITEMS = re.compile(rb'"items": ?\[[\w", ]*')
_HASH = re.compile(rb"[0-9a-f]{32}")


def newest_first(
    rows: Callable[[str, Sequence[Any]], list[Any]],
    folder: Path,
    needles: Sequence[str],
    query: Query,
    progress: Progress | None,
) -> Iterator[str]:
    """A trace is given out once no unread segment can hold a newer one."""
    condition, values = trace_condition(query)
    wanted = f"SELECT segment FROM traces JOIN parts ON parts.trace = traces.id WHERE {condition}"
    narrowed = f"AND id IN ({wanted})" if values else ""
    segments = rows(
        f"SELECT name, last FROM segments WHERE last IS NOT NULL {narrowed} ORDER BY last DESC", values
    )
    patterns = {encode(needle)[1:-1].lower() for needle in needles}
    may_hold = _prefilter(patterns)
    waiting: list[tuple[int, str]] = []
    seen: set[str] = set()
    for position, (name, _) in enumerate(with_progress(segments, len(segments), progress), 1):
        for trace_id in _traces_in(Segment(folder, name), patterns, may_hold) - seen:
            seen.add(trace_id)
            for (first,) in rows(
                f"SELECT first FROM traces WHERE trace_id = ? AND {condition}", (trace_id, *values)
            ):
                heapq.heappush(waiting, (-first, trace_id))
        while waiting and (position == len(segments) or -waiting[0][0] >= segments[position][1]):
            yield heapq.heappop(waiting)[1]


def _prefilter(patterns: set[bytes]) -> Callable[[bytes], bool]:
    """Whether a block may hold a pattern. It is many times faster than folding the block's case to look."""
    finders = [
        BytesAhoCorasick(_spellings(pattern), matchkind=MatchKind.LeftmostFirst).find_matches_as_indexes
        for pattern in patterns
    ]
    return lambda block: any(find(block) for find in finders)


def _spellings(pattern: bytes) -> list[bytes]:
    """Its beginning in every case: as much as has so few that they are sought with vector instructions."""
    spellings = [b""]
    for byte in pattern[:PREFILTER_BYTES]:
        cases = {bytes([byte]), bytes([byte]).upper()}
        if len(spellings) * len(cases) > MOST_SPELLINGS:
            break
        spellings = [spelling + case for spelling in spellings for case in cases]
    return spellings


def _traces_in(segment: Segment, patterns: set[bytes], may_hold: Callable[[bytes], bool]) -> set[str]:
    """One pass is enough, because a value is written before every line that names it."""
    found: set[bytes] = set()
    holding: set[bytes] = set()  # the content that holds a pattern, itself or through a reference
    with suppress(FileNotFoundError, DamagedSegment):  # the index has reported it
        for _, block in segment.blocks():
            if not (may_hold(block) or (holding and _names_any(block, holding))):
                continue
            folded = block.lower()
            present = [pattern for pattern in patterns if pattern in folded]
            for line in folded.split(b"\n"):
                if any(map(line.__contains__, present)) or (holding and _names_any(line, holding)):
                    if content := _CONTENT_HASH.match(line):
                        holding.add(content[1])
                    elif trace_id := _TRACE_ID.search(line):
                        found.add(trace_id[1])
    return {trace_id.decode() for trace_id in found}


def _names_any(data: bytes, hashes: set[bytes]) -> bool:
    if not hashes.isdisjoint(_REFERENCE.findall(data)):
        return True
    lists = _ITEMS.findall(data)
    return bool(lists) and not hashes.isdisjoint(_HASH.findall(b" ".join(lists + _HISTORY.findall(data))))
