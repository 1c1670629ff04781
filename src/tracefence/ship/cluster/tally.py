"""Statistics. The cluster adds up the calls, in parts that can be merged, and Python merges them."""

import math
import time
from collections import defaultdict
from collections.abc import Iterator
from itertools import accumulate
from typing import Any

from tracefence.events.lines import TokenUsage
from tracefence.ship.cluster.client import (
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
from tracefence.store.scan import SLOT
from tracefence.store.source import Grouping, Spend, Tally

Key = tuple[str | None, ...]

TRACES_AT_ONCE = 2000

_KEY_FIELDS = {
    "tool": ["call.tool"],
    "version": ["call.tool", "call.version"],
    "model": ["call.model"],
    "session": ["call.session"],
    "user": ["call.user"],
}
_PERIODS = {"day": "%Y-%m-%d", "hour": "%Y-%m-%d %H:00"}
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


class _Group:
    def __init__(self) -> None:
        self.counts = {"tool": [0, 0], "llm": [0, 0]}
        self.bands: list[tuple[float, int]] = []  # the longest call in each, and their number
        self.spends: list[Spend] = []

    def add_calls(self, bucket: Json, timed_kind: str) -> None:
        kind = bucket["key"]["call.kind"]
        self.counts[kind][0] += bucket["doc_count"]
        self.counts[kind][1] += int(bucket["failures"]["value"])
        if kind == timed_kind and bucket["longest"]["value"] is not None:
            self.bands.append((bucket["longest"]["value"] / 1000, bucket["doc_count"]))

    def add_spend(self, bucket: Json) -> None:
        model, provider, slot, _ = (bucket["key"][field] for field in _PRICED_BY)
        with_usage = bucket["with_usage"]["value"]
        if with_usage:
            usage = TokenUsage(*(int(bucket[name]["value"]) for name in _TOKENS))
            self.spends.append(Spend(model, provider, slot * SLOT, with_usage, usage))
        # A call that failed with no usage is taken to have cost nothing.
        if (unknown := bucket["doc_count"] - with_usage - int(bucket["failures"]["value"])) > 0:
            self.spends.append(Spend(model, provider, slot * SLOT, unknown, None))

    def tally(self, key: Key) -> Tally:
        tools, models = self.counts["tool"], self.counts["llm"]
        return Tally(key, tools[0], tools[1], models[0], models[1], self._percentiles(), self.spends)

    def _percentiles(self) -> tuple[float, float, float] | None:
        """By nearest rank, to within a band. Each is a time that a call really took."""
        if not self.bands:
            return None
        longest, counts = zip(*sorted(self.bands), strict=True)
        reached = list(zip(accumulate(counts), longest, strict=True))
        ranks = (math.ceil(sum(counts) * percent / 100) for percent in (50, 95, 99))
        p50, p95, p99 = (next(ms for count, ms in reached if count >= rank) for rank in ranks)
        return p50, p95, p99


def tallies(client: Client, by: Grouping, query: Query) -> Iterator[Tally]:
    index, fields = client.indices.lines(), _KEY_FIELDS.get(by, [])
    priced_by = list(dict.fromkeys([*fields, *_PRICED_BY]))
    groups: dict[Key, _Group] = defaultdict(_Group)
    for calls in _selections(client, by, query):
        for period, own in _periods(client, by, calls):
            for bucket in client.groups(index, own, [*fields, "call.kind", "call.band"], _TIMING):
                group = groups[period or _key(by, bucket["key"])]
                group.add_calls(bucket, "llm" if by == "model" else "tool")
            for bucket in client.groups(index, all_of(own, _SPENDS), priced_by, _SPENDING):
                groups[period or _key(by, bucket["key"])].add_spend(bucket)
    return (group.tally(key) for key, group in groups.items())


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
    if by not in _PERIODS:
        yield (), calls
        return
    slots: dict[str, list[Any]] = defaultdict(list)
    for bucket in client.groups(client.indices.lines(), calls, ["call.slot"]):
        slot = bucket["key"]["call.slot"]
        slots[time.strftime(_PERIODS[by], time.localtime(slot * SLOT // 1_000_000))].append(slot)
    for name, own in slots.items():  # the range lets the cluster skip the other days' shards
        yield (name,), all_of(calls, between("call.slot", gte=own[0], lte=own[-1]), among("call.slot", own))
