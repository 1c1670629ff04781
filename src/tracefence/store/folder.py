"""A log folder, or one exported file, read through its index."""

import sqlite3
import threading
from array import array
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from tracefence.errors import LogError
from tracefence.store import search, tally
from tracefence.store.conditions import trace_condition
from tracefence.store.database import Database
from tracefence.store.indexer import Indexer, Progress, with_progress
from tracefence.store.pages import Pages
from tracefence.store.problems import Problem
from tracefence.store.query import Query
from tracefence.store.scan import SLOT, content_key
from tracefence.store.segments import DamagedSegment, Segment, folder_of, list_segments, segment_files
from tracefence.store.source import Grouping, Tally, TraceLines, Volume

FIRST_PAGE = 50  # most listings want no more
PAGE_OF_TRACES = 500


class FolderSource:
    """Threads may share it."""

    def __init__(self, path: Path, progress: Progress | None = None) -> None:
        self.path = path
        self._progress = progress
        self._pages = Pages()
        self._mutex = threading.RLock()
        self._opened: tuple[Database, Indexer] | None = None
        self._live_writers: set[str | None] = set()

    @property
    def location(self) -> str:
        return str(self.path)

    def refresh(self) -> None:
        with self._mutex:
            try:
                if self._opened and (index := self._opened[0].path) and not index.exists():
                    self.close()
                if self._opened is None:
                    if not segment_files(self.path):
                        return  # reading creates nothing where there is no log
                    database = Database(self.path)
                    self._opened = database, Indexer(self.path, database, self._progress)
                self._opened[1].refresh()
                self._live_writers = self._opened[1].live_writers
            except sqlite3.DatabaseError as error:
                raise self._index_error(error) from None
            except OSError as error:
                raise LogError(f"Cannot read {error.filename or self.path}: {error.strerror}") from None

    def rows(self, sql: str, parameters: Sequence[Any] = ()) -> list[Any]:
        with self._mutex:
            try:
                return self._opened[0].connection.execute(sql, parameters).fetchall() if self._opened else []
            except sqlite3.DatabaseError as error:
                raise self._index_error(error) from None

    def find(self, query: Query, *, oldest_first: bool = False, before: str | None = None) -> Iterator[str]:
        found = self._find(query, oldest_first, before)
        if not (self._progress and oldest_first and before is None):
            return found
        # Only a pass over them all begins at the oldest.
        condition, values = trace_condition(query)
        counts = self.rows(f"SELECT count(*) FROM traces WHERE {condition}", values)
        return with_progress(found, sum(count for (count,) in counts), self._progress)

    def _find(self, query: Query, oldest_first: bool, before: str | None) -> Iterator[str]:
        condition, values = trace_condition(query)
        beyond, order = (">", "ASC") if oldest_first else ("<", "DESC")
        last = next(iter(self.rows("SELECT first, id FROM traces WHERE trace_id = ?", (before,))), None)
        while True:
            onward = f"AND (first, id) {beyond} (?, ?)" if last else ""
            page = self.rows(
                f"SELECT first, id, trace_id FROM traces WHERE {condition} {onward} "
                f"ORDER BY first {order}, id {order} LIMIT {PAGE_OF_TRACES if last else FIRST_PAGE}",
                (*values, *(last[:2] if last else ())),
            )
            yield from (row[2] for row in page)
            if len(page) < FIRST_PAGE:
                return
            last = page[-1]

    def complete(self, prefix: str, limit: int) -> list[str]:
        sql = "SELECT trace_id FROM traces WHERE trace_id >= ? AND trace_id < ? LIMIT ?"
        return [row[0] for row in self.rows(sql, (prefix, prefix + "\x7f", limit))]

    def load(self, trace_id: str) -> TraceLines:
        parts = self.rows(
            "SELECT s.id, s.name, s.stamp, s.key_ids, runs FROM parts JOIN segments s ON s.id = segment "
            "WHERE trace = (SELECT id FROM traces WHERE trace_id = ?) ORDER BY parts.first, parts.rowid",
            (trace_id,),
        )
        folder, lines, places = folder_of(self.path), [], {}
        for segment_id, name, stamp, _, runs in parts:
            places[segment_id] = segment, stamp = Segment(folder, name), stamp
            offsets = array("q", runs)
            for run in self._read(segment, stamp, list(zip(offsets[::2], offsets[1::2], strict=True))):
                lines += run.splitlines()

        def fetch_content(content_hash: str) -> bytes | None:
            sql = "SELECT offset, offset + length FROM contents WHERE segment = ? AND key = ?"
            for segment_id, (segment, stamp) in places.items():
                if found := self._read(
                    segment, stamp, self.rows(sql, (segment_id, content_key(content_hash)))
                ):
                    return found[0].rstrip(b"\r")
            return None

        live = any(segment.writer in self._live_writers for segment, _ in places.values())
        return TraceLines(
            lines, fetch_content, live, frozenset(key for part in parts for key in part[3].split())
        )

    def search(self, needles: Sequence[str], query: Query) -> Iterator[str]:
        return search.newest_first(self.rows, folder_of(self.path), needles, query, self._progress)

    def tally(self, by: Grouping, query: Query, limit: int | None = None) -> Iterator[Tally]:
        if self._opened:
            with self._opened[0].reading(self._mutex) as connection:
                yield from tally.tallies(connection, by, query, limit)

    def durations(self, tool: str, before: int, limit: int) -> list[float]:
        sql = (
            "SELECT began, duration FROM calls WHERE subject = ? AND slot <= ? AND began <= ? AND NOT failed "
            "ORDER BY slot DESC, began DESC LIMIT ?"
        )
        versions = self.rows("SELECT id FROM subjects WHERE kind = 'tool' AND tool = ?", (tool,))
        calls = [row for (id_,) in versions for row in self.rows(sql, (id_, before // SLOT, before, limit))]
        return [duration / 1000 for _, duration in sorted(calls)[-limit:]]

    def volume(self) -> Volume:
        # A stamp begins with the file's size, which is what a cast reads of it.
        rows = self.rows(
            "SELECT count(*), (SELECT count(*) FROM traces), coalesce(sum(CAST(stamp AS INTEGER)), 0), "
            "coalesce(sum(cursor), 0), min(first), max(last) FROM segments"
        )
        return Volume(*rows[0]) if rows else Volume(0, 0, 0, 0, None, None)

    def segments(self) -> list[Segment]:
        return list_segments(self.path)

    def key_ids(self) -> dict[str, list[str]]:
        found: dict[str, list[str]] = {}
        for name, keys in self.rows("SELECT name, key_ids FROM segments ORDER BY name"):
            for key in set(keys.split()):
                found.setdefault(key, []).append(name)
        return found

    def problems(self) -> list[Problem]:
        rows = self.rows(
            "SELECT name, line, message FROM problems JOIN segments s ON s.id = segment ORDER BY 1, 2"
        )
        folder = folder_of(self.path)
        paths = {name: str(Segment(folder, name).path) for name in {row[0] for row in rows}}
        return [Problem(paths[name], line, message) for name, line, message in rows]

    def close(self) -> None:
        with self._mutex:
            if self._opened:
                self._opened[0].connection.close()
            self._opened = None

    def _read(self, segment: Segment, stamp: str, ranges: list[tuple[int, int]]) -> list[bytes]:
        """Nothing if the segment was pruned or damaged since the refresh; the next one will say so."""
        if ranges:
            with suppress(FileNotFoundError, DamagedSegment):
                return self._pages.read(segment, stamp, ranges)
        return []

    def _index_error(self, error: sqlite3.DatabaseError) -> LogError:
        return LogError(f"The index of {self.path} failed: {error}. It is safe to delete index.sqlite there.")
