"""The index's SQLite file. It holds nothing that the log does not, and can be deleted at any time."""

import hashlib
import os
import sqlite3
from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext
from pathlib import Path

from tracefence.store import locks
from tracefence.store.segments import COMPRESSED, Segment

FILE_NAME = "index.sqlite"
VERSION = 1  # an index of another version is built again

_SCHEMA = f"""
BEGIN;
CREATE TABLE segments (
    id INTEGER PRIMARY KEY AUTOINCREMENT, name TEXT NOT NULL UNIQUE,
    stamp TEXT NOT NULL DEFAULT '',      -- the file's size and time when it was last read to its end
    cursor INTEGER NOT NULL DEFAULT 0,   -- uncompressed bytes indexed
    lines INTEGER NOT NULL DEFAULT 0,
    tail BLOB NOT NULL DEFAULT x'',      -- the bytes before the cursor, to tell growth from a rewrite
    closed INTEGER NOT NULL DEFAULT 0,
    key_ids TEXT NOT NULL DEFAULT '',
    first INTEGER, last INTEGER          -- the times of its events
);
CREATE TABLE problems (segment INTEGER, line INTEGER, message TEXT, PRIMARY KEY (segment, line));
CREATE TABLE contents (
    segment INTEGER, key INTEGER, offset INTEGER, length INTEGER, PRIMARY KEY (segment, key)
) WITHOUT ROWID;
CREATE TABLE parts (
    trace INTEGER NOT NULL, segment INTEGER NOT NULL, runs BLOB NOT NULL, first INTEGER, last INTEGER,
    opened INTEGER, closed INTEGER, status TEXT, labels TEXT
);
CREATE INDEX parts_by_trace ON parts (trace);
CREATE INDEX parts_by_segment ON parts (segment);
CREATE TABLE traces (  -- rolled up from parts
    id INTEGER PRIMARY KEY, trace_id TEXT NOT NULL UNIQUE, first INTEGER, last INTEGER,
    status TEXT,  -- null unless it is one run, begun and ended; then only its lines can tell
    labels TEXT  -- tools and tags
);
CREATE INDEX traces_by_time ON traces (first);
CREATE TABLE people (label TEXT, trace INTEGER, PRIMARY KEY (label, trace)) WITHOUT ROWID;  -- sessions, users
CREATE TABLE subjects (
    id INTEGER PRIMARY KEY, kind TEXT, tool TEXT, version TEXT, model TEXT, provider TEXT,
    UNIQUE (kind, tool, version, model, provider)
);
CREATE TABLE calls (  -- ended tool and model calls, in the order that statistics read them
    subject INTEGER, segment INTEGER, trace INTEGER, slot INTEGER, tier INTEGER, position INTEGER,
    began INTEGER, failed INTEGER, duration INTEGER,
    input INTEGER, output INTEGER, cached INTEGER, cache_write INTEGER, session TEXT, user TEXT,
    PRIMARY KEY (subject, slot, tier, segment, position)
) WITHOUT ROWID;
PRAGMA user_version = {VERSION};
COMMIT;
"""


class Database:
    def __init__(self, location: Path) -> None:
        self.path = _place_for(location)
        with self.writing():
            try:
                self.connection = self._connect()
            except sqlite3.DatabaseError:
                self.delete()
                self.connection = self._connect()

    def writing(self) -> AbstractContextManager[object]:
        """Readers take turns at indexing, however long a turn is."""
        return locks.locked(self.path.with_name(".index.lock")) if self.path else nullcontext()

    @contextmanager
    def reading(self, mutex: AbstractContextManager[object]) -> Iterator[sqlite3.Connection]:
        """A connection for a long query, which holds up no other thread. A temporary index has only one."""
        if self.path:
            with closing(sqlite3.connect(self.path, timeout=60)) as connection:
                connection.execute("BEGIN")  # one view of the index for all of its statements
                yield connection
        else:
            with mutex:
                yield self.connection

    def delete(self) -> None:
        for suffix in ("", "-wal", "-shm") if self.path else ():
            Path(f"{self.path}{suffix}").unlink(missing_ok=True)

    def _connect(self) -> sqlite3.Connection:
        if self.path and not self.path.exists():
            self.delete()  # a journal left beside a deleted index is not the new one's
            self.path.touch(0o600)
        connection = sqlite3.connect(self.path or "", timeout=60, check_same_thread=False)
        try:
            version = connection.execute("PRAGMA user_version").fetchone()[0]
            if version not in (0, VERSION):
                raise sqlite3.DatabaseError(f"index version {version}")
            connection.execute("PRAGMA synchronous = NORMAL")
            if version == 0:
                connection.executescript("PRAGMA journal_mode = WAL;" + _SCHEMA)
            connection.execute("SELECT count(*) FROM segments")
        except BaseException:
            connection.close()
            raise
        return connection


def _place_for(location: Path) -> Path | None:
    """In the log folder; in the user's cache if that is read-only; a temporary one for a single file."""
    if not location.is_dir():
        return None
    if os.access(location, os.W_OK) and _is_ours(location):
        return location / FILE_NAME
    import platformdirs

    name = hashlib.sha256(os.fsencode(location.resolve())).hexdigest()[:16]
    folder = platformdirs.user_cache_path("tracefence", appauthor=False) / name
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError:
        return None
    return folder / FILE_NAME


def _is_ours(folder: Path) -> bool:
    """Whether it is a log folder, and this user's: an index that root left would lock its owner out."""
    if hasattr(os, "geteuid") and folder.stat().st_uid != os.geteuid():
        return False
    with os.scandir(folder) as entries:
        return any(Segment(folder, entry.name.removesuffix(COMPRESSED)).writer for entry in entries)
