"""Fetches traces several at a time. Readers ask for one after another, in the order that they were listed."""

import threading
import time
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

from tracefence.ship.cluster.client import MAX_PAGE, Client, all_of, among, any_of, between
from tracefence.ship.cluster.indices import KEY_LENGTH, day_of
from tracefence.ship.cluster.lines import marks, raw_line
from tracefence.store.chain import name_parts
from tracefence.store.source import TraceLines

FIRST_BATCH, LARGEST_BATCH = 20, 160
BATCH_BYTES = 16 * 1024**2
EAGER_CONTENT = 64 * 1024  # a content line up to this size comes with its trace; a larger one when asked for
_ORDER = ["segment", "offset"]


@dataclass
class _Listing:
    trace_ids: Sequence[str]
    batch: int = FIRST_BATCH
    fetched_to: int = 0


class Loader:
    """Threads may share it."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self._mutex = threading.Lock()
        self._listed: dict[str, tuple[_Listing, int]] = {}
        self._batches: deque[tuple[dict[str, TraceLines], int]] = deque()

    def forget(self) -> None:
        with self._mutex:
            self._listed.clear()
            self._batches.clear()

    def announce(self, trace_ids: Sequence[str]) -> Iterator[str]:
        """Yields them, so that loading one also fetches those after it."""
        listing = _Listing(trace_ids)
        try:
            for position, trace_id in enumerate(trace_ids):
                self._listed[trace_id] = listing, position
                yield trace_id
        finally:  # `check` lists a session for each run, and loads few of its turns twice
            for trace_id in trace_ids if len(trace_ids) <= FIRST_BATCH else ():
                if self._listed.get(trace_id, (None,))[0] is listing:
                    self._listed.pop(trace_id, None)

    def load(self, trace_id: str) -> TraceLines:
        with self._mutex:
            listing, position = self._listed.pop(trace_id, (_Listing([trace_id]), 0))
            for batch, _ in self._batches:
                if trace_id in batch:
                    return batch[trace_id]
            count = listing.batch if position <= listing.fetched_to else min(listing.batch, FIRST_BATCH)
            ahead = listing.trace_ids[position : position + count]
            wanted = [t for t in ahead if not any(t in batch for batch, _ in self._batches)]
        fetched, size = self._fetch(wanted)
        with self._mutex:
            listing.batch = max(min(count * 2, LARGEST_BATCH, BATCH_BYTES * len(wanted) // (size + 1)), 1)
            listing.fetched_to = position + count
            while self._batches and sum(size for _, size in self._batches) > BATCH_BYTES:
                self._batches.popleft()
            self._batches.append((fetched, size + 64 * 1024))  # so that small batches stay few too
        return fetched[trace_id]

    def _fetch(self, trace_ids: list[str]) -> tuple[dict[str, TraceLines], int]:
        """Three requests, whatever the number of traces: their events, their content and their writers."""
        lines: dict[str, list[bytes]] = {trace_id: [] for trace_id in trace_ids}
        homes: dict[str, set[str]] = {trace_id: set() for trace_id in trace_ids}
        uses: dict[str, set[str]] = {}
        body = {"query": among("trace_id", trace_ids), "sort": _ORDER}
        for document in self._client.documents(self._client.indices.lines(), body, MAX_PAGE):
            lines[document["trace_id"]].append(raw_line(document))
            homes[document["trace_id"]].add(document["segment"])
            for key in document.get("uses", ()):
                uses.setdefault(key, set()).add(document["segment"])
        contents = self._contents({key: min(segments) for key, segments in uses.items()}, EAGER_CONTENT)
        key_ids, live_writers = self._writers(set().union(*homes.values()))

        def assemble(trace_id: str) -> TraceLines:
            def fetch_content(content_hash: str) -> bytes | None:
                key = content_hash[:KEY_LENGTH]
                if key in contents:
                    return contents[key]
                found = (self._contents({key: segment}).get(key) for segment in sorted(homes[trace_id]))
                return next(filter(None, found), None)

            live = any(name_parts(name)[0] in live_writers for name in homes[trace_id])
            keys = frozenset(key_ids[name] for name in homes[trace_id] if key_ids.get(name))
            return TraceLines(lines[trace_id], fetch_content, live, keys)

        size = sum(len(line) for group in (*lines.values(), contents.values()) for line in group)
        return {trace_id: assemble(trace_id) for trace_id in trace_ids}, size

    def _contents(self, homes: dict[str, str], longest: int | None = None) -> dict[str, bytes]:
        """The content line for each key, from the segment named for it."""
        found: dict[str, bytes] = {}
        wanted = iter(homes.items())
        while some := list(islice(wanted, MAX_PAGE)):
            by_segment: dict[str, list[str]] = {}
            for key, segment in some:
                by_segment.setdefault(segment, []).append(key)
            pairs = (all_of(among("segment", [s]), among("key", keys)) for s, keys in by_segment.items())
            loosely = all_of(among("segment", by_segment), among("key", (key for key, _ in some)))
            place = any_of(*pairs) if len(by_segment) <= LARGEST_BATCH else loosely  # clauses are limited
            body = {"query": all_of(place, between("length", lte=longest)), "sort": _ORDER}
            index = ",".join(sorted({self._client.indices.lines(day_of(name)) for name in by_segment}))
            index = index if len(index) < 2000 else self._client.indices.lines()
            found |= {doc["key"]: raw_line(doc) for doc in self._client.documents(index, body, MAX_PAGE)}
        return found

    def _writers(self, segments: set[str]) -> tuple[dict[str, str], set[str | None]]:
        """The id of each segment's masking key, and which of their writers are alive."""
        if not segments:
            return {}, set()
        clock, writers = time.time_ns() // 1000, {name_parts(name)[0] or "" for name in segments}
        alive = all_of(among("writer", writers), between("live_until", gt=clock))
        found = list(marks(self._client, any_of(among("segment", segments), alive)))
        # A segment has no mark until its first lines have been accepted, which was a moment ago.
        new = segments - {mark["segment"] for mark in found}
        live = {mark["writer"] for mark in found if mark.get("live_until", 0) > clock}
        live.update(name_parts(name)[0] for name in new)
        return {mark["segment"]: mark.get("key_id") or "" for mark in found}, live
