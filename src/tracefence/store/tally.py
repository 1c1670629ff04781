"""Statistics from the index. SQLite adds up runs of calls in storage order, and Python merges the runs."""

import math
import sqlite3
import time
from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import groupby
from operator import itemgetter
from typing import Any

import msgspec

from tracefence.events.lines import TokenUsage
from tracefence.store.conditions import trace_condition
from tracefence.store.query import Query
from tracefence.store.scan import SLOT, Subject
from tracefence.store.source import Grouping, Spend, Tally

Key = tuple[str | None, ...]

_SUMS = (
    "subject, slot, count(*), sum(failed), group_concat(duration), "
    "total(input), total(output), total(cached), total(cache_write), count(input)"
)


class _Group:
    def __init__(self) -> None:
        self.counts = {"tool": [0, 0], "llm": [0, 0]}
        self.durations: list[array[int]] = []
        self.spends: list[Spend] = []

    def add(self, subject: Subject, row: Sequence[Any], timed_kind: str) -> None:
        kind, _, _, model, provider = subject
        _, _, slot, count, failures, durations, *tokens, with_usage = row
        self.counts[kind][0] += count
        self.counts[kind][1] += failures
        if kind == timed_kind:
            self.durations.append(array("q", sorted(msgspec.json.decode(f"[{durations}]"))))
        if with_usage:
            self.spends.append(Spend(model, provider, slot * SLOT, with_usage, TokenUsage(*map(int, tokens))))
        # A call that failed with no usage is taken to have cost nothing.
        if kind == "llm" and count - with_usage > failures:
            self.spends.append(Spend(model, provider, slot * SLOT, count - with_usage - failures, None))

    def tally(self, key: Key) -> Tally:
        tools, models = self.counts["tool"], self.counts["llm"]
        return Tally(key, tools[0], tools[1], models[0], models[1], _percentiles(self.durations), self.spends)


def tallies(db: sqlite3.Connection, by: Grouping, query: Query, limit: int | None) -> Iterator[Tally]:
    subjects: dict[int, Subject] = {row[0]: row[1:] for row in db.execute("SELECT * FROM subjects")}
    wanted = [id_ for id_, subject in subjects.items() if _belongs(subject, by, query)]
    clauses = [f"subject IN ({', '.join(map(str, wanted))})"]
    values: list[Any] = []
    if query.since is not None:
        clauses.append(f"slot >= {query.since // SLOT} AND began >= {query.since}")
    if query.until is not None:
        clauses.append(f"slot <= {query.until // SLOT} AND began < {query.until}")
    if query.tag:
        condition, values = trace_condition(Query(tag=query.tag))
        clauses.append(f"trace IN (SELECT id FROM traces WHERE {condition})")
    for column, spellings in (("session", query.session), ("user", query.user)):
        if spellings:
            clauses.append(f"{column} IN ({', '.join('?' * len(spellings))})")
            values += spellings
    where = " AND ".join(clauses)
    timed_kind = "llm" if by == "model" else "tool"

    if by in ("session", "user"):  # there may be very many, so each is finished before the next begins
        sql = f"SELECT {by}, {_SUMS} FROM calls WHERE {where}"
        if limit:  # counting is far cheaper than the rest
            count = (
                f"SELECT coalesce({by}, x'') FROM calls WHERE {where} GROUP BY 1 ORDER BY count(*) DESC, "
                "1 DESC"
            )
            sql, values = f"{sql} AND coalesce({by}, x'') IN ({count} LIMIT {min(limit, 2**62)})", values * 2
        for label, rows in groupby(
            db.execute(f"{sql} GROUP BY 1, subject, slot, tier", values), itemgetter(0)
        ):
            yield _merged(rows, subjects, timed_kind).tally((label,))
        return
    groups: dict[Key, _Group] = {}
    for row in db.execute(
        f"SELECT NULL, {_SUMS} FROM calls WHERE {where} GROUP BY subject, slot, tier", values
    ):
        key = _key(by, subjects[row[1]], row[2])
        if key not in groups:
            groups[key] = _Group()
        groups[key].add(subjects[row[1]], row, timed_kind)
    while groups:
        key, group = groups.popitem()
        yield group.tally(key)


def _merged(rows: Iterable[Sequence[Any]], subjects: dict[int, Subject], timed_kind: str) -> _Group:
    group = _Group()
    for row in rows:
        group.add(subjects[row[1]], row, timed_kind)
    return group


def _belongs(subject: Subject, by: Grouping, query: Query) -> bool:
    kind, tool, *_ = subject
    if query.tool and tool not in query.tool:
        return False
    return bool(tool) if by in ("tool", "version") else kind == "llm" if by == "model" else True


def _key(by: Grouping, subject: Subject, slot: int) -> Key:
    _, tool, version, model, _ = subject
    if by in ("day", "hour"):
        hour = _local_hour(slot)
        return (hour[:10] if by == "day" else hour,)
    return {"tool": (tool,), "version": (tool, version or None), "model": (model,)}.get(by, ())


@lru_cache(maxsize=4096)
def _local_hour(slot: int) -> str:
    return time.strftime("%Y-%m-%d %H:00", time.localtime(slot * SLOT // 1_000_000))


def _percentiles(runs: "list[array[int]]") -> tuple[float, float, float] | None:
    """By nearest rank, so each is a time that a call really took. One sort of them all would take 100 MB."""
    if not runs:
        return None
    count, times = sum(map(len, runs)), range(min(run[0] for run in runs), max(run[-1] for run in runs) + 1)

    def at_most(microseconds: int) -> int:
        return sum([bisect_right(run, microseconds) for run in runs])

    ranks = (math.ceil(count * percent / 100) for percent in (50, 95, 99))
    p50, p95, p99 = (times[bisect_left(times, rank, key=at_most)] / 1000 for rank in ranks)
    return p50, p95, p99
