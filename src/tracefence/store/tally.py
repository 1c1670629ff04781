"""Statistics from the index. SQLite adds up runs of calls in storage order, and Python merges the runs."""

import sqlite3
from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from operator import itemgetter
from typing import Any

import msgspec

from tracefence.store.conditions import trace_condition
from tracefence.store.query import Query
from tracefence.store.scan import SLOT, Subject
from tracefence.store.source import Grouping, Tally
from tracefence.store.sums import PERIODS, Key, Sums, by_nearest_rank, period_of

_SUMS = (
    "subject, slot, count(*), sum(failed), group_concat(duration), "
    "total(input), total(output), total(cached), total(cache_write), count(input)"
)


class _Group(Sums):
    def __init__(self, by: Grouping) -> None:
        super().__init__(by)
        self._runs: list[array[int]] = []  # of sorted microseconds. One sort of them all would take 100 MB.

    def add(self, subject: Subject, row: Sequence[Any]) -> None:
        kind, _, _, model, provider = subject
        _, _, slot, count, failures, durations, *tokens, with_usage = row
        self.count(kind, count, failures)
        if kind == self.timed_kind:
            self._runs.append(array("q", sorted(msgspec.json.decode(f"[{durations}]"))))
        unknown = count - with_usage if kind == "llm" else 0
        self.spend((model, provider, slot), tokens, with_usage, unknown, failures)

    def percentiles(self) -> tuple[float, float, float] | None:
        if not (runs := self._runs):
            return None
        times = range(min(run[0] for run in runs), max(run[-1] for run in runs) + 1)

        def at_most(microseconds: int) -> int:
            return sum([bisect_right(run, microseconds) for run in runs])

        return by_nearest_rank(
            sum(map(len, runs)), lambda rank: times[bisect_left(times, rank, key=at_most)] / 1000
        )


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
            yield _merged(rows, subjects, by).tally((label,))
        return
    groups: dict[Key, _Group] = {}
    for row in db.execute(
        f"SELECT NULL, {_SUMS} FROM calls WHERE {where} GROUP BY subject, slot, tier", values
    ):
        key = _key(by, subjects[row[1]], row[2])
        if key not in groups:
            groups[key] = _Group(by)
        groups[key].add(subjects[row[1]], row)
    while groups:
        key, group = groups.popitem()
        yield group.tally(key)


def _merged(rows: Iterable[Sequence[Any]], subjects: dict[int, Subject], by: Grouping) -> _Group:
    group = _Group(by)
    for row in rows:
        group.add(subjects[row[1]], row)
    return group


def _belongs(subject: Subject, by: Grouping, query: Query) -> bool:
    kind, tool, *_ = subject
    if query.tool and tool not in query.tool:
        return False
    return bool(tool) if by in ("tool", "version") else kind == "llm" if by == "model" else True


def _key(by: Grouping, subject: Subject, slot: int) -> Key:
    _, tool, version, model, _ = subject
    if by in PERIODS:
        return (period_of(by, slot),)
    return {"tool": (tool,), "version": (tool, version or None), "model": (model,)}.get(by, ())
