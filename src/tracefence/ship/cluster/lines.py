"""The log's own lines, read back from the cluster byte for byte."""

import base64
import time
from collections.abc import Iterator
from dataclasses import dataclass

from tracefence.ship.cluster.client import MAX_PAGE, Client, Json, all_of, among, between
from tracefence.ship.cluster.indices import day_of
from tracefence.store.chain import name_parts
from tracefence.store.segments import BLOCK_SIZE

REFRESH_SECONDS = 1.5  # a cluster shows what it has accepted within a second


def raw_line(document: Json) -> bytes:
    return document["line"].encode() if "line" in document else base64.b64decode(document.get("base64", ""))


@dataclass(frozen=True)
class ClusterSegment:
    client: Client
    name: str
    size: int  # up to here, its shipper has had every line accepted or set aside
    last_offset: int  # of the lines that the cluster showed when it was listed
    closed: bool
    is_fresh: bool  # whether some of what was accepted may not show yet

    def is_closed(self) -> bool:
        return self.closed

    def blocks(self, offset: int = 0) -> Iterator[tuple[int, bytes]]:
        """A line that is missing is left for `verify` to find, unless it may still be on its way."""
        start, end, may_wait = offset, max(self.size, self.last_offset + 1), self.is_fresh
        while start < end:
            documents = self._documents(start)
            covered = _unbroken(documents, offset)
            if may_wait and covered < min(self.size, start + BLOCK_SIZE):
                may_wait = False
                time.sleep(REFRESH_SECONDS)
                continue
            if not self.closed and covered >= self.size:
                end = end if covered >= start + BLOCK_SIZE else start  # past a hole, a batch is in flight
                documents = [document for document in documents if document["offset"] < covered]
            lines = [raw_line(document) + b"\n" for document in documents]
            torn = lines.pop()[:-1] if documents and documents[-1].get("unended") else None
            if lines:
                yield documents[0]["offset"], b"".join(lines)
            if torn:
                yield documents[-1]["offset"], torn
            if documents:
                offset = documents[-1]["offset"] + len(raw_line(documents[-1])) + 1
            start = start + BLOCK_SIZE if documents else self._next_offset(start + BLOCK_SIZE, end)

    def _next_offset(self, start: int, end: int) -> int:
        here = all_of(among("segment", [self.name]), between("offset", gte=start))
        found = self.client.aggregate(self._index, here, {"next": {"min": {"field": "offset"}}})
        return int(found.get("next", {}).get("value") or end)

    @property
    def _index(self) -> str:
        return self.client.indices.lines(day_of(self.name))

    def _documents(self, start: int) -> list[Json]:
        """By a range of bytes and not by a count, since a line may be of any size.

        They come whole: picking fields out of each would double the server's work.
        """
        body = {
            "query": all_of(
                among("segment", [self.name]), between("offset", gte=start, lt=start + BLOCK_SIZE)
            ),
            "sort": ["offset"],
        }
        return list(self.client.documents(self._index, body, MAX_PAGE))


def _unbroken(documents: list[Json], offset: int) -> int:
    """How far the lines reach from `offset` with none missing."""
    for document in documents:
        if document["offset"] != offset:
            break
        offset += len(raw_line(document)) + 1
    return offset


def marks(client: Client, query: Json) -> Iterator[Json]:
    """The documents that describe segments, and the tombstones that have replaced some."""
    return client.documents(client.indices.segments, {"query": query, "sort": ["segment"]}, MAX_PAGE)


def list_segments(client: Client, day: str = "*") -> list[ClusterSegment]:
    """From the lines as well as the marks, since a segment's first lines arrive before its mark."""
    prefix = "" if day == "*" else day.replace(".", "")
    found = marks(client, all_of({"prefix": {"segment": prefix}}, between("size", gt=0)))
    known = {mark["segment"]: mark for mark in found}
    groups = client.groups(
        client.indices.lines(day), all_of(), ["segment"], {"end": {"max": {"field": "offset"}}}
    )
    ends = {
        group["key"]["segment"]: int(group["end"]["value"]) for group in groups if group["key"]["segment"]
    }
    segments: dict[str | None, list[ClusterSegment]] = {}
    for name in sorted(known.keys() | ends.keys()):
        mark = known.get(name, {})
        is_fresh = abs(time.time() - mark.get("sent_at", 0) / 1e6) < 60
        segment = ClusterSegment(
            client, name, mark.get("size", 0), ends.get(name, 0), mark.get("closed", False), is_fresh
        )
        segments.setdefault(name_parts(name)[0], []).append(segment)
    return [s for own in segments.values() for s in sorted(own, key=lambda s: name_parts(s.name)[1])]
