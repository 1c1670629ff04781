"""Statistics. The cluster adds up the calls, in parts that can be merged, and Python merges them."""

import heapq
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from itertools import accumulate

from tracefence.ship.cluster.client import (
    MAX_PAGE,
    Client,
    Json,
    all_of,
    among,
    any_of,
    between,
    has,
    none_of,
)
from tracefence.ship.cluster.listing import trace_condition
from tracefence.store.query import Query
from tracefence.store.source import Grouping, Tally
from tracefence.store.sums import PERIODS, Key, Sums, by_nearest_rank, period_of

TRACES_AT_ONCE = 2000

_KEY_FIELDS = {
    "tool": ["call.tool"],
    "version": ["call.tool", "call.version"],
    "model": ["call.model"],
    "session": ["call.session"],
    "user": ["call.user"],
}
_PRICED_BY = ["call.model", "call.provider", "call.slot", "call.tier"]
_TOKENS = ("input", "output", "cached", "cache_write")
_FAILURES = {"failures": {"sum": {"field": "call.failed"}}}
_TIMING = {**_FAILURES, "longest": {"max": {"field": "call.duration"}}}
_SPENDS = any_of(among("call.kind", ["llm"]), has("call.input"))
_SPENDING = {
    **_FAILURES,
    **{name: {"sum": {"field": f"call.{name}"}} for name in _TOKENS},
    "with_usage": {"value_count": {"field": "call.input"}},
}


class _Group(Sums):
    def __init__(self, by: Grouping) -> None:
        super().__init__(by)
        self._bands: list[tuple[float, int]] = []  # the longest call in each, and their number

    def add_calls(self, bucket: Json) -> None:
        kind = bucket["key"]["call.kind"]
        self.count(kind, bucket["doc_count"], int(bucket["failures"]["value"]))
        if kind == self.timed_kind and bucket["longest"]["value"] is not None:
            self._bands.append((bucket["longest"]["value"] / 1000, bucket["doc_count"]))

    def add_spend(self, bucket: Json) -> None:
        model, provider, slot, _ = (bucket["key"][field] for field in _PRICED_BY)
        known, failures = bucket["with_usage"]["value"], int(bucket["failures"]["value"])
        tokens = [bucket[name]["value"] for name in _TOKENS]
        self.spend((model, provider, slot), tokens, known, bucket["doc_count"] - known, failures)

    def percentiles(self) -> tuple[float, float, float] | None:
        """To within a band."""
        if not self._bands:
            return None
        longest, counts = zip(*sorted(self._bands), strict=True)
        reached = list(accumulate(counts))
        return by_nearest_rank(reached[-1], lambda rank: longest[bisect_left(reached, rank)])


def tallies(client: Client, by: Grouping, query: Query, limit: int | None) -> Iterator[Tally]:
    index, fields = client.indices.lines(), _KEY_FIELDS.get(by, [])
    priced_by = list(dict.fromkeys([*fields, *_PRICED_BY]))
    groups: dict[Key, _Group] = defaultdict(lambda: _Group(by))
    wanted = all_of()
    if by in ("session", "user") and limit and limit <= MAX_PAGE:
        wanted = _busiest(client, fields[0], _selections(client, by, query), limit)
    for calls in _selections(client, by, query):
        for period, own in _periods(client, by, all_of(calls, wanted)):
            for bucket in client.groups(index, own, [*fields, "call.kind", "call.band"], _TIMING):
                groups[period or _key(by, bucket["key"])].add_calls(bucket)
            for bucket in client.groups(index, all_of(own, _SPENDS), priced_by, _SPENDING):
                groups[period or _key(by, bucket["key"])].add_spend(bucket)
    return (group.tally(key) for key, group in groups.items())


def _busiest(client: Client, field: str, selections: Iterable[Json], limit: int) -> Json:
    """The calls of the sessions or users that have the most. Counting is far cheaper than the rest."""
    counts: Counter[str | None] = Counter()
    for calls in selections:
        for bucket in client.groups(client.indices.lines(), calls, [field]):
            counts[bucket["key"][field]] += bucket["doc_count"]
    labels = heapq.nlargest(limit, counts.keys() - {None}, key=lambda label: (counts[label], label))
    return any_of(among(field, labels), none_of(has(field)))


def _key(by: Grouping, values: Json) -> Key:
    if by == "version":
        return values["call.tool"], values["call.version"] or None
    return tuple(values[field] for field in _KEY_FIELDS.get(by, []))


def _selections(client: Client, by: Grouping, query: Query) -> Iterator[Json]:
    """The calls to count. A tag belongs to a whole trace and there is no join, so those come in batches."""
    conditions = [
        among("call.kind", ["llm"] if by == "model" else ["llm", "tool"]),
        between("call.began", gte=query.since, lt=query.until),
    ]
    conditions += [among(f"call.{name}", values) for name, values in query.labels.items() if name != "tag"]
    if by in ("tool", "version"):
        conditions.append(none_of(among("call.tool", [""])))
    if not query.tag:
        yield all_of(*conditions)
        return
    body = {"query": trace_condition(Query(tag=query.tag)), "sort": ["first", "trace_id"], "_source": False}
    for page in client.pages(client.indices.traces, body, TRACES_AT_ONCE):
        yield all_of(*conditions, among("trace_id", [hit["_id"] for hit in page]))


def _periods(client: Client, by: Grouping, calls: Json) -> Iterator[tuple[Key, Json]]:
    """Days and hours are the reader's own, so they are made here, out of quarters of an hour."""
    if by not in PERIODS:
        yield (), calls
        return
    slots: dict[str, list[int]] = defaultdict(list)
    for bucket in client.groups(client.indices.lines(), calls, ["call.slot"]):
        slot = bucket["key"]["call.slot"]
        slots[period_of(by, slot)].append(slot)
    for name, own in slots.items():  # the range lets the cluster skip the other days' shards
        yield (name,), all_of(calls, between("call.slot", gte=own[0], lte=own[-1]), among("call.slot", own))
