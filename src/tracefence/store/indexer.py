"""Brings the index up to date with the segments. Rows and cursor are committed together."""

import os
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, TypeVar

from tracefence.errors import LogError
from tracefence.events.times import microseconds
from tracefence.store.database import Database
from tracefence.store.problems import TORN
from tracefence.store.scan import Scan, Subject, UnknownFormat
from tracefence.store.segments import DamagedSegment, Segment, folder_of, segment_files

Progress = Callable[[int, int], None]  # how much is done, and of how much
T = TypeVar("T")

BATCH_BYTES = 16 * 1024**2
COMMIT_SECONDS = 2.0
TAIL_BYTES = 128
LARGE_FOLDER = 500

_ROLL_UP = """
UPDATE traces SET (first, last, status, labels) = (
    SELECT min(first), max(last), CASE WHEN sum(opened) = 1 AND sum(closed) = 1 THEN max(status) END,
           group_concat(labels, '')
    FROM parts WHERE trace = traces.id
) WHERE id = ?
"""


def with_progress(items: Iterable[T], total: int, progress: Progress | None) -> Iterator[T]:
    for done, item in enumerate(items):
        if progress:
            progress(done, total)
        yield item
    if progress:
        progress(total, total)


class _Known(NamedTuple):
    id: int
    stamp: str
    cursor: int
    lines: int
    tail: bytes
    closed: bool


class Indexer:
    def __init__(self, location: Path, database: Database, progress: Progress | None) -> None:
        self._location, self._folder = location, folder_of(location)
        self._database, self._db = database, database.connection
        self._progress = progress
        self._listed_at: int | None = None
        self._open: dict[str, str] = {}
        self._committed = 0.0

    @property
    def live_writers(self) -> set[str | None]:
        """As of the last refresh. Each lock was tried before its segment was read, so no end is missed."""
        return {Segment(self._folder, name).writer for name in self._open}

    def refresh(self) -> None:
        # A segment seen to close may have a successor that the listing came too early for.
        for _ in range(4):
            if not self._refresh_once():
                break

    def _refresh_once(self) -> bool:
        changed_at = self._changed_at()
        if changed_at is not None and changed_at == self._listed_at:
            files, known = self._open, self._stamps("NOT closed")
            gone = []
        else:
            known, files = self._stamps("TRUE"), segment_files(self._location)
            gone = [name for name in known if name not in files]
            # A large folder is listed again only once it changes. A recent change may share its tick.
            settled = changed_at is not None and time.time_ns() - changed_at > 2e9
            self._listed_at = changed_at if settled and len(files) > LARGE_FOLDER else None
        stale, still_open, prefix = [], {}, os.path.join(self._folder, "")
        for name, file in files.items():
            stamp, was_closed = known.get(name, ("", False))
            closed = was_closed or Segment(self._folder, name).is_closed()
            if not closed:
                still_open[name] = file
            size, new_stamp = _stamp(prefix + file)
            if new_stamp != stamp or closed != was_closed:
                stale.append((name, size, new_stamp, closed))
        if stale or gone:
            self._apply(stale, gone, files)
        newly_closed = any(closed for *_, closed in stale) or self._open.keys() - still_open.keys()
        self._open = still_open
        return bool(newly_closed) and self._changed_at() != changed_at

    def _changed_at(self) -> int | None:
        return self._location.stat().st_mtime_ns if self._location.exists() else None

    def _stamps(self, condition: str) -> dict[str, tuple[str, bool]]:
        rows = self._db.execute(f"SELECT name, stamp, closed FROM segments WHERE {condition}")
        return {name: (stamp, closed) for name, stamp, closed in rows}

    def _apply(self, stale: list[tuple[str, int, str, bool]], gone: list[str], files: dict[str, str]) -> None:
        total, done = sum(size for _, size, _, _ in stale), 0
        # A large cache speeds up a large job, and would only be ballast in a viewer that runs for days.
        self._db.execute(f"PRAGMA cache_size = {-24_000 if total > BATCH_BYTES * 8 else -2000}")
        with self._database.writing(), self._db:
            self._committed = time.monotonic()
            self._forget([name for name in gone if not Segment(self._folder, name).path.exists()])
            for name, size, stamp, closed in stale:
                if self._progress:
                    self._progress(done, total)
                with suppress(FileNotFoundError):  # pruned just now
                    self._index(Segment(self._folder, name), stamp, closed, files)
                done += size
        if self._progress:
            self._progress(total, total)

    def _index(self, segment: Segment, stamp: str, closed: bool, files: dict[str, str]) -> None:
        known = self._known(segment.name)  # another reader may have done the work meanwhile
        if (known.stamp, known.closed) == (stamp, closed):
            return
        scan, cursor, tail = Scan(known.lines), known.cursor, known.tail
        try:
            if not _continues(segment, known, stamp):
                self._forget([segment.name])
                known = self._known(segment.name)
                scan, cursor, tail = Scan(0), 0, b""
            self._db.execute("DELETE FROM problems WHERE segment = ? AND line > ?", (known.id, known.lines))
            saved = cursor
            for offset, block in segment.blocks(cursor):
                if not block.endswith(b"\n") and not _is_whole_last_line(block, closed, scan):
                    break
                scan.feed(offset, block)
                if cursor == 0 and self._is_copy(segment, scan, files):
                    scan = Scan(0)
                    break
                cursor, tail = offset + len(block), block[-TAIL_BYTES:]
                if cursor - saved >= BATCH_BYTES:
                    self._save(known.id, scan, cursor, tail, "", closed=False)
                    scan, saved = Scan(scan.line_count), cursor
        except DamagedSegment as error:
            scan.problems.append((scan.line_count + 1, f"the rest is unreadable: {error}"))
        except UnknownFormat as error:
            raise LogError(
                f"{segment.path} is in log format {error}. Upgrade tracefence to read it."
            ) from None
        self._save(known.id, scan, cursor, tail, stamp, closed)

    def _is_copy(self, segment: Segment, scan: Scan, files: dict[str, str]) -> bool:
        """An export saved beside its own log would count twice."""
        writers = set() if segment.writer else {Segment(self._folder, name).writer for name in files} - {None}
        return bool(writers) and (scan.is_extract or not writers.isdisjoint(scan.writers))

    def _known(self, name: str) -> _Known:
        self._db.execute("INSERT OR IGNORE INTO segments (name) VALUES (?)", (name,))
        query = "SELECT id, stamp, cursor, lines, tail, closed FROM segments WHERE name = ?"
        return _Known(*self._db.execute(query, (name,)).fetchone())

    def _save(self, segment: int, scan: Scan, cursor: int, tail: bytes, stamp: str, closed: bool) -> None:
        db = self._db
        upsert = "INSERT INTO traces (trace_id) VALUES (?) ON CONFLICT DO UPDATE SET id = id RETURNING id"
        for trace_id, part in scan.parts.items():
            part.row_id = db.execute(upsert, (trace_id,)).fetchone()[0]
        db.executemany(
            f"INSERT INTO parts VALUES (?, {segment}, ?, ?, ?, ?, ?, ?, ?)",
            [part.row() for part in scan.parts.values()],
        )
        db.executemany(_ROLL_UP, [(part.row_id,) for part in scan.parts.values()])
        db.executemany("INSERT OR IGNORE INTO people VALUES (?, ?)", [(s, p.row_id) for s, p in scan.people])
        db.executemany(f"INSERT OR IGNORE INTO contents VALUES ({segment}, ?, ?, ?)", sorted(scan.contents))
        db.executemany(f"INSERT OR REPLACE INTO problems VALUES ({segment}, ?, ?)", scan.problems)
        subjects = {subject: self._subject_id(subject) for subject in {call[0] for call in scan.calls}}
        db.executemany(
            f"INSERT OR IGNORE INTO calls VALUES (?, {segment}{', ?' * 13})",
            [(subjects[subject], part.row_id, *row) for subject, part, row in scan.calls],
        )
        db.execute(
            "UPDATE segments SET stamp = ?, cursor = ?, lines = ?, tail = ?, closed = ?, "
            f"key_ids = key_ids || ? WHERE id = {segment}",
            (stamp, cursor, scan.line_count, tail, closed, "".join(f"{key} " for key in scan.key_ids)),
        )
        if scan.parts:
            db.execute(
                "UPDATE segments SET first = min(coalesce(first, :first), :first), "
                f"last = max(coalesce(last, :last), :last) WHERE id = {segment}",
                {
                    "first": microseconds(min(part.first for part in scan.parts.values())),
                    "last": microseconds(max(part.last for part in scan.parts.values())),
                },
            )
        if time.monotonic() - self._committed > COMMIT_SECONDS:
            db.commit()
            self._committed = time.monotonic()

    def _subject_id(self, subject: Subject) -> int:
        upsert = (
            "INSERT INTO subjects VALUES (NULL, ?, ?, ?, ?, ?) ON CONFLICT DO UPDATE SET id = id RETURNING id"
        )
        return int(self._db.execute(upsert, subject).fetchone()[0])

    def _forget(self, names: list[str]) -> None:
        db = self._db
        ids = [
            str(row[0])
            for name in names
            for row in db.execute("SELECT id FROM segments WHERE name = ?", (name,))
        ]
        if not ids:
            return
        among = f"IN ({', '.join(ids)})"
        touched = db.execute(f"SELECT DISTINCT trace FROM parts WHERE segment {among}").fetchall()
        for table in ("parts", "contents", "problems", "calls"):
            db.execute(f"DELETE FROM {table} WHERE segment {among}")
        db.execute(f"DELETE FROM segments WHERE id {among}")
        db.executemany(_ROLL_UP, touched)
        db.execute("DELETE FROM traces WHERE first IS NULL")
        db.execute("DELETE FROM people WHERE trace NOT IN (SELECT id FROM traces)")


def _stamp(path: str) -> tuple[int, str]:
    try:
        status = os.stat(path)
    except FileNotFoundError:
        return 0, "moved"  # compressed since the listing
    return status.st_size, f"{status.st_size} {status.st_mtime_ns}"


def _continues(segment: Segment, known: _Known, stamp: str) -> bool:
    """Whether what was indexed is still there. Compression keeps a file's time, and an edit does not."""
    if not known.cursor:
        return True
    if (
        known.closed
        and known.stamp.partition(" ")[2] != stamp.partition(" ")[2]
        and "moved" not in (stamp, known.stamp)
    ):
        return False
    with segment.open(known.cursor - len(known.tail)) as file:
        return file.read(len(known.tail)) == known.tail


def _is_whole_last_line(line: bytes, closed: bool, scan: Scan) -> bool:
    """With no newline, a line is still being written; or it is torn; or an editor dropped the newline."""
    if not closed:
        return False
    trial = Scan(0)
    trial.feed(1, line)
    if trial.problems:
        scan.problems.append((scan.line_count + 1, TORN if line.startswith(b"{") else trial.problems[0][1]))
    return not trial.problems
