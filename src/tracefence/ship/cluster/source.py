"""A log in a cluster. The cluster filters, pages and adds up; everything else is as for a folder."""

from collections.abc import Iterator, Sequence
from itertools import islice

from tracefence.events.lines import Tombstone
from tracefence.settings.shipping import ShippingSettings, Url
from tracefence.ship.cluster import search, tally
from tracefence.ship.cluster.client import Client, all_of, among, between, has
from tracefence.ship.cluster.lines import ClusterSegment, list_segments, marks
from tracefence.ship.cluster.listing import trace_condition, trace_pages
from tracefence.ship.cluster.loading import Loader
from tracefence.store.chain import decoded_or_none
from tracefence.store.problems import Problem
from tracefence.store.query import Query
from tracefence.store.source import Grouping, Tally, TraceLines, Volume

PAGE_OF_TRACES = 500
MAX_PROBLEMS = 10_000


class ClusterSource:
    """Threads may share it."""

    def __init__(self, url: Url, settings: ShippingSettings) -> None:
        self.client = Client(url, settings)
        self._indices = self.client.indices
        self._loader = Loader(self.client)
        self._listed: dict[str, int] = {}  # when each trace began

    @property
    def location(self) -> str:
        return str(self.client.url)

    def refresh(self) -> None:
        self._loader.forget()
        self._listed = {}

    def find(self, query: Query, *, oldest_first: bool = False, before: str | None = None) -> Iterator[str]:
        condition, after = trace_condition(query), self._position_of(before) if before else None
        for page in trace_pages(
            self.client, condition, PAGE_OF_TRACES, oldest_first=oldest_first, after=after
        ):
            self._listed = self._listed if len(self._listed) < 20 * PAGE_OF_TRACES else {}
            self._listed.update((trace_id, first) for first, trace_id in page)
            yield from self._loader.announce([trace_id for _, trace_id in page])

    def complete(self, prefix: str, limit: int) -> list[str]:
        body = {"query": {"prefix": {"trace_id": prefix}} if prefix else all_of(), "size": limit}
        hits = self.client.search(self._indices.traces, body | {"_source": False})["hits"]["hits"]
        return sorted(hit["_id"] for hit in hits)

    def load(self, trace_id: str) -> TraceLines:
        return self._loader.load(trace_id)

    def search(self, needles: Sequence[str], query: Query) -> Iterator[str]:
        for trace_ids in search.newest_first(self.client, needles, query):
            yield from self._loader.announce(trace_ids)

    def tally(self, by: Grouping, query: Query, limit: int | None = None) -> Iterator[Tally]:
        return tally.tallies(self.client, by, query, limit)

    def durations(self, tool: str, before: int, limit: int) -> list[float]:
        body = {
            "query": all_of(
                among("call.kind", ["tool"]),
                among("call.tool", [tool]),
                among("call.failed", [0]),
                between("call.began", lte=before),
            ),
            "sort": [{"call.began": "desc"}, {"call.duration": "desc"}],
            "_source": False,
            "size": limit,
        }
        hits = self.client.search(self._indices.lines(), body)["hits"]["hits"]
        return [hit["sort"][1] / 1000 for hit in reversed(hits)]

    def volume(self) -> Volume:
        """Bytes on disk are those of the primary shards, and 0 for a user who may not monitor indices."""
        times = {"first": {"stats": {"field": "first"}}, "last": {"max": {"field": "last"}}}
        traces = self.client.aggregate(self._indices.traces, all_of(), times)
        sizes = self.client.aggregate(
            self._indices.segments, all_of(), {"size": {"stats": {"field": "size"}}}
        )
        count, segments = traces.get("first", {}).get("count", 0), sizes.get("size", {})
        return Volume(
            segments=segments.get("count", 0),
            traces=count,
            bytes_on_disk=sum(self.client.sizes(*self._indices.patterns).values()),
            bytes_uncompressed=int(segments.get("sum") or 0),
            first=int(traces["first"]["min"]) if count else None,
            last=int(traces["last"]["value"]) if count else None,
        )

    def segments(self) -> list[ClusterSegment]:
        return list_segments(self.client)

    def tombstones(self) -> list[Tombstone]:
        found = marks(self.client, among("pruned", [True]))
        stones = (decoded_or_none(mark.get("tombstone", "").encode()) for mark in found)
        return [stone for stone in stones if isinstance(stone, Tombstone)]

    def key_ids(self) -> dict[str, list[str]]:
        found: dict[str, list[str]] = {}
        for mark in marks(self.client, has("key_id")):
            found.setdefault(mark["key_id"], []).append(mark["segment"])
        return found

    def problems(self) -> list[Problem]:
        if not self.client.is_answering:
            return []  # the command has failed, and says why
        body = {
            "query": has("problem"),
            "sort": ["segment", "offset"],
            "_source": ["segment", "number", "problem"],
        }
        found = islice(self.client.documents(self._indices.lines(), body), MAX_PROBLEMS)
        return [Problem(line["segment"], line["number"], line["problem"]) for line in found]

    def close(self) -> None:
        self.client.close()

    def _position_of(self, trace_id: str) -> tuple[int, str] | None:
        """`check` asks what came before each run that it has just listed."""
        if (first := self._listed.get(trace_id)) is not None:
            return first, trace_id
        return next((page[0] for page in trace_pages(self.client, among("trace_id", [trace_id]), 2)), None)
