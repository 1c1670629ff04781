"""Finding and loading traces. Every analysis builds on this, wherever the log is kept."""

import sys
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self, TypeVar, Unpack

from tracefence.errors import LogError, TraceNotFound, did_you_mean
from tracefence.events.lines import Line
from tracefence.events.text import printable
from tracefence.settings import Settings
from tracefence.store.problems import Problem
from tracefence.store.query import Filters, Query, parse_moment
from tracefence.store.source import Source
from tracefence.traces.calls import CallRecord, call_record
from tracefence.traces.owners import part_for
from tracefence.traces.trace import Trace

if TYPE_CHECKING:
    from tracefence.masking import Masker

T = TypeVar("T")


def how_to_fill(location: object) -> str:
    """What to do about a folder or a cluster that has no runs."""
    if "://" in str(location):
        return "Send a log with `tracefence ship`, and check `index_prefix` in [shipping]."
    return "Record one with `tracefence run agent.py` or `tracefence.record()`, or try `tracefence demo`."


def at_most(limit: int | None, items: Iterable[T]) -> Iterator[T]:
    return islice(items, limit and min(limit, sys.maxsize))


class Reader:
    """Every call sees all that has been written so far. Threads may share one."""

    def __init__(self, source: Source, settings: Settings) -> None:
        self.source = source
        self.settings = settings

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        self.source.close()

    @cached_property
    def masker(self) -> "Masker":
        from tracefence.masking import Masker

        return Masker(self.settings)

    def trace(self, prefix: str | None = None) -> Trace:
        """The trace whose id begins with `prefix`, or the latest."""
        self.source.refresh()
        wanted = printable(prefix or "").strip().lower().replace("-", "")
        found = self.source.complete(wanted, 6) if wanted else list(islice(self.source.find(Query()), 1))
        if len(found) == 1:
            return self.load(found[0])
        if found:
            choices = [trace_id[: len(wanted) + 6] for trace_id in found[:5]] + ["..."] * (len(found) > 5)
            raise TraceNotFound(
                f"{prefix!r} begins several trace ids: {', '.join(choices)}. Type more of it."
            )
        self.require_runs()
        raise TraceNotFound(
            f"No trace id in {self.source.location} begins with {prefix!r}. `tracefence ls` lists them."
        )

    def require_runs(self) -> None:
        """Raise, and say how to record one, if the log has no run."""
        if not self.source.complete("", 1):
            self.source.refresh()
        if not self.source.complete("", 1):
            where = self.source.location
            raise TraceNotFound(f"There are no runs in {where}. {how_to_fill(where)}")

    def traces(
        self,
        *,
        limit: int | None = None,
        oldest_first: bool = False,
        before: str | None = None,
        **filters: Unpack[Filters],
    ) -> Iterator[Trace]:
        """Traces, newest first, read one at a time. `before`, a trace id, continues an earlier listing."""
        return at_most(limit, self._find(self.query(**filters), oldest_first, before))

    def parts(
        self,
        *,
        limit: int | None = None,
        oldest_first: bool = False,
        before: str | None = None,
        **filters: Unpack[Filters],
    ) -> Iterator[Trace]:
        """As `traces`, but a run that served several people has only the steps of the `user` or `session`."""
        return at_most(limit, self._parts(self.query(**filters), oldest_first, before))

    def calls(self, *trace_ids: str, **filters: Unpack[Filters]) -> Iterator[CallRecord]:
        """The record of each tool call, oldest trace first: only of the `tool`, `user` or `session` given."""
        query = self.query(**filters)
        spans = (span for trace in self._select(trace_ids, query) for span in trace.of_kind("tool"))
        return (call_record(span) for span in spans if not query.tool or span.name in query.tool)

    def select(self, *trace_ids: str, **filters: Unpack[Filters]) -> Iterable[Trace]:
        """The named traces, or else the `parts` that the filters let through, oldest first."""
        return self._select(trace_ids, self.query(**filters))

    def _select(self, trace_ids: tuple[str, ...], query: Query) -> Iterable[Trace]:
        if not trace_ids:
            return self._parts(query, oldest_first=True)
        if query != Query():
            raise LogError("Give either trace ids or filters, not both.")
        return {trace.trace_id: trace for trace in map(self.trace, trace_ids)}.values()

    def _parts(self, query: Query, oldest_first: bool, before: str | None = None) -> Iterator[Trace]:
        parts = (part_for(trace, query) for trace in self._find(query, oldest_first, before))
        return (part for part in parts if part.events)

    def _find(self, query: Query, oldest_first: bool, before: str | None) -> Iterator[Trace]:
        self.source.refresh()
        loaded = map(self.load, self.source.find(query, oldest_first=oldest_first, before=before))
        return (trace for trace in loaded if trace.events and query.status in (None, trace.status))

    def export(
        self,
        *trace_ids: str,
        format: Literal["events", "calls", "csv"] = "events",
        **filters: Unpack[Filters],
    ) -> Iterator[bytes]:
        """The bytes of an export: of the named traces, of those filtered, or of the whole log."""
        from tracefence.traces import export

        if format in ("calls", "csv"):
            records = self.calls(*trace_ids, **filters)
            return export.csv_lines(records) if format == "csv" else export.json_lines(records)
        if format != "events":
            raise LogError(f"{format!r} is not an export format. Use 'events', 'calls' or 'csv'.")
        if trace_ids or any(filters.values()):
            return export.extract(self.select(*trace_ids, **filters))
        self.source.refresh()
        return export.whole_log(self.source)

    def follow(
        self, *, from_start: bool = False, on_problem: Callable[[Problem], None] | None = None
    ) -> Iterator[Line]:
        """Lines as they are written, by any process, for ever."""
        from tracefence.store.follow import Follower

        return Follower(Path(self.source.location), from_start, on_problem).follow()

    def masked_under_other_keys(self, value: str) -> list[str]:
        """If `value` may be a person's, the segments in which its mask cannot be recognised."""
        if self.masker.text(value)[0] == value and sum(map(str.isdigit, value)) < 6:
            return []
        self.source.refresh()
        return [
            name
            for key, names in self.source.key_ids().items()
            if key != self.masker.key_id
            for name in names
        ]

    def problems(self, *, refresh: bool = True) -> list[Problem]:
        """Torn and foreign lines, and gaps, each with its file and line."""
        if refresh:
            self.source.refresh()
        return self.source.problems()

    def query(self, **filters: Unpack[Filters]) -> Query:
        given: dict[str, Any] = {name: value for name, value in filters.items() if value is not None}
        for name in given.keys() - Filters.__annotations__.keys():
            raise TypeError(f"{name!r} is not a filter.{did_you_mean(name, Filters.__annotations__)}")
        for name in given.keys() & {"since", "until"}:
            given[name] = parse_moment(given[name])
        for name in given.keys() & {"session", "user", "tool", "tag"}:
            given[name] = self._spellings(str(given[name]).encode(errors="replace").decode())
        return Query(**given)

    def _spellings(self, label: str) -> tuple[str, ...]:
        """A user id that is an e-mail address or a phone number is in the log as its mask."""
        return tuple({label, *self.masker.needles(label)})

    def load(self, trace_id: str) -> Trace:
        """A trace by its whole id, as of the last refresh."""
        return Trace(trace_id, self.source.load(trace_id))
