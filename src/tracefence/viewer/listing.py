"""One page of the list of runs."""

from collections.abc import Iterator, Mapping
from itertools import dropwhile, islice
from typing import Any, NamedTuple

from tracefence.analysis.findings import Finding
from tracefence.analysis.search import Match
from tracefence.log import Log
from tracefence.store.query import Filters
from tracefence.traces.trace import Trace
from tracefence.viewer.language import words_in

PAGE = 30
TURNS = 20  # the latest of a conversation; its heading links to them all
MAX_READ = 2000  # runs passed over for one page, after which it offers to go on


class Entry(NamedTuple):
    trace: Trace
    findings: list[Finding]
    matches: list[Match]


class Group(NamedTuple):
    session: str | None  # None for a run that stands alone
    entries: list[Entry]
    has_earlier: bool = False


class Listing:
    """Runs are read as `groups` is iterated, and `older` is known after that."""

    def __init__(self, log: Log, asked: Mapping[str, str], language: str) -> None:
        self._log, self._check = log, log.checker(translate=words_in(language))
        self.filters: dict[str, Any] = {
            name: value for name in Filters.__annotations__ if (value := asked.get(name, "").strip())
        }
        self.text = asked.get("q", "").strip()
        self.before = asked.get("before") or None
        self.only_findings, self.grouped = bool(asked.get("findings")), bool(asked.get("grouped"))
        self.is_scan = bool(self.text or self.only_findings)  # which may read far for each run that it shows
        self.older: str | None = None
        self.log_is_empty = next(log.traces(limit=1), None) is None
        self._found = self._find()

    def groups(self) -> Iterator[Group]:
        return _by_session(self._page()) if self.grouped and self.text else self._page()

    def unrecognised_segments(self) -> int:
        """How many segments would hide what is sought, because another key masked it there."""
        sought = filter(None, (self.text, *map(self.filters.get, ("user", "session", "tag"))))
        return len({name for value in sought for name in self._log.masked_under_other_keys(value)})

    def _find(self) -> Iterator[tuple[Trace, list[Match]]]:
        if not self.text:
            return ((trace, []) for trace in self._log.parts(before=self.before, **self.filters))
        hits = self._log.search(self.text, **self.filters)
        if self.before:
            hits = islice(dropwhile(lambda hit: hit.trace.trace_id != self.before, hits), 1, None)
        return ((hit.trace, hit.matches) for hit in hits)

    def _page(self) -> Iterator[Group]:
        shown, last, sessions = 0, None, set()
        for read, (trace, matches) in enumerate(self._found):
            if shown >= PAGE or read >= MAX_READ:
                self.older = last
                return
            last, session = trace.trace_id, trace.session_id
            if not self.grouped or self.text or session is None:
                group = Group(None, [Entry(trace, self._check(trace), matches)])
            elif session in sessions:
                continue
            else:
                sessions.add(session)
                group = self._conversation(session, trace)
            if entries := [entry for entry in group.entries if entry.findings or not self.only_findings]:
                shown += len(entries)
                yield group._replace(entries=entries)

    def _conversation(self, session: str, latest: Trace) -> Group:
        """A conversation stands where its latest run does, so it is empty if an earlier page had it."""
        filters: dict[str, Any] = self.filters | {"session": session}
        later = self._log.traces(limit=1, oldest_first=True, before=latest.trace_id, **filters)
        if self.before and next(later, None):
            return Group(session, [])
        turns = [latest, *self._log.parts(limit=TURNS, before=latest.trace_id, **filters)]
        entries = [Entry(turn, self._check(turn), []) for turn in reversed(turns[:TURNS])]
        return Group(session, entries, len(turns) > TURNS)


def _by_session(groups: Iterator[Group]) -> Iterator[Group]:
    merged: dict[str, Group] = {}
    for entry in (entry for group in groups for entry in group.entries):
        session = entry.trace.session_id
        merged.setdefault(session or entry.trace.trace_id, Group(session, [])).entries.insert(0, entry)
    yield from merged.values()
