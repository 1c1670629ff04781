"""Reads every file of a log, and of its archive, and sorts what it finds into chains."""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import Any

from tracefence.audit.links import Chain, Piece, chains_of
from tracefence.errors import LogError
from tracefence.events.codec import encode
from tracefence.events.lines import Tombstone
from tracefence.events.times import format_time
from tracefence.store.chain import CheckedFile, Marks, Stretch, name_parts
from tracefence.store.indexer import Progress
from tracefence.store.query import Query
from tracefence.store.segments import Segment, segment_files
from tracefence.store.source import SegmentLines, Source
from tracefence.store.tombstones import read_tombstones, tombstones_of

WORTH_SHARING = 24 * 1024**2  # bytes on disk; less is checked before other processes could start


class Archives:
    """Where to look for a segment whose tombstone says that it was archived. `period` limits which."""

    def __init__(
        self, given: str | os.PathLike[str] | bool, configured: Path | None, period: Query | None = None
    ) -> None:
        self._wanted, self._period = given is not False, period or Query()
        self._given = None if isinstance(given, bool) else Path(given).expanduser()
        self._configured = configured
        self._tombstones = cache(read_tombstones)
        # A disk that is not mounted is an empty folder.
        self._is_at_hand = cache(lambda folder: os.access(folder, os.R_OK) and bool(segment_files(folder)))
        if self._given and not self._given.is_dir():
            raise LogError(f"There is no archive folder {self._given}.")

    def segments_of(self, source: Source, listed: Iterable[SegmentLines]) -> list[Segment]:
        """Those that have left `source`, and are within reach."""
        names = {file.name for file in listed}
        stones = (stone for stone in tombstones_of(source) if stone.file not in names)
        return [copy for stone in stones if (copy := self.find(stone))]

    def find(self, stone: Tombstone) -> Segment | None:
        copies = (Segment(folder, stone.file) for folder in self._folders(stone))
        return next((copy for copy in copies if any(map(os.path.exists, _forms(copy)))), None)

    def latest(self, stone: Tombstone) -> Tombstone:
        """The archive's own tombstone for the segment, if it was pruned there in turn."""
        stones = (self._tombstones(f).get(stone.file) for f in self._folders(stone) if self._is_at_hand(f))
        return next(filter(None, stones), stone)

    def has_lost(self, stone: Tombstone) -> bool:
        home = self._folders(stone)[:1]
        return bool(home and (self._given or self._is_at_hand(home[0]))) and not self.find(stone)

    def _folders(self, stone: Tombstone) -> list[Path]:
        if not (self._wanted and stone.archive and name_parts(stone.file)[0]):
            return []
        if not overlaps(self._period, stone.first_ts, stone.last_ts):
            return []
        return [self._given] if self._given else [Path(stone.archive), *filter(None, [self._configured])]


class Survey:
    """`chains` are the log's own. `copies` are the same writers again, in exports saved beside it."""

    def __init__(
        self, source: Source, archives: Archives, marks: Marks, progress: Progress | None, processes: int
    ) -> None:
        self._processes = processes
        self._settings: dict[bytes, dict[str, Any]] = {}  # one copy serves thousands of segments
        self.files: dict[str, SegmentLines] = {}
        self.checked: list[CheckedFile] = []
        self._marks = defaultdict(set, {writer: set(seqs) for writer, seqs in marks.items()})
        self._progress = progress or (lambda done, total: None)
        listed = source.segments()
        were_open = {file.name for file in listed if not file.is_closed()}
        archived = archives.segments_of(source, listed)
        self._done, self._total = 0, sum(map(_weight, [*listed, *archived]))

        exports = self._check(file for file in listed if not name_parts(file.name)[0])
        for stretch in (stretch for export in exports for stretch in export.stretches):
            self._marks[stretch.writer].add(stretch.last_seq)
        # Newest first: once a segment has a line, the one before it has all of its own.
        self._check(file for file in reversed(listed) if name_parts(file.name)[0])
        self.archived = len(self._check(archived))
        self._check(self._overlooked(source))
        self._progress(self._total, self._total)

        stones = list(tombstones_of(source))
        # A segment that was read while it grew, and has been pruned since, is more than what was read.
        outgrown = were_open.intersection(stone.file for stone in stones)
        self.checked = [file for file in self.checked if file.name not in outgrown]
        pieces = [stretch for file in self.checked if file.writer for stretch in file.stretches]
        read = {stretch.file for stretch in pieces}
        gone = [s if s.file in read else archives.latest(s) for s in stones]
        self.lost_from_archive = [s for s in gone if s.file not in read and archives.has_lost(s)]
        self.chains = chains_of([*pieces, *gone])
        self.copies: list[Chain] = []
        found = (c for file in exports if file.is_log for c in chains_of(_pieces(file)).values())
        for chain in sorted(found, key=lambda chain: -chain.last_seq):
            if self.chains.setdefault(chain.writer, chain) is not chain:
                self.copies.append(chain)

    def stretches_within(self, query: Query) -> Iterator[Stretch]:
        stretches = (stretch for chain in self.chains.values() for stretch in chain.stretches)
        return (stretch for stretch in stretches if overlaps(query, stretch.first_ts, stretch.last_ts))

    def _check(self, files: Iterable[SegmentLines]) -> list[CheckedFile]:
        listed = list(files)
        weights = {file.name: _weight(file) for file in listed}
        found = []
        for file, checked in self._read(listed, weights):
            self._done += weights[file.name]
            self._report(0, 0)
            if checked:  # or else it was pruned just now
                found.append(checked)
                self.files[file.name] = file
                for header in filter(None, (stretch.header for stretch in checked.stretches)):
                    header.settings = self._settings.setdefault(encode(header.settings), header.settings)
        self.checked += found
        return found

    def _read(
        self, files: list[SegmentLines], weights: dict[str, int]
    ) -> Iterator[tuple[SegmentLines, CheckedFile | None]]:
        shared: list[Segment] = []
        if self._processes > 1 and len(weights) > 1 and sum(weights.values()) >= WORTH_SHARING:
            from tracefence.audit.workers import check_in_processes

            shared = [
                file for file in files if isinstance(file, Segment) and file.writer and file.is_closed()
            ]
            yield from zip(shared, check_in_processes(shared, self._marks, self._processes), strict=True)
        done = {segment.name for segment in shared}
        for file in (file for file in files if file.name not in done):
            is_plain = isinstance(file, Segment) and file.plain_path.exists()
            try:
                yield (
                    file,
                    CheckedFile(file, self._marks, partial(self._report, weights[file.name] * is_plain)),
                )
            except FileNotFoundError:
                yield file, None

    def _report(self, limit: int, position: int) -> None:
        self._progress(min(self._done + min(position, limit), self._total - 1), self._total)

    def _overlooked(self, source: Source) -> Iterator[SegmentLines]:
        """A folder that is listed while a writer rotates may show a segment and not the one before it."""
        newest: dict[str | None, int] = {}
        for writer, number in map(name_parts, self.files):
            newest[writer] = max(number, newest.get(writer, 0))
        for file in source.segments():
            writer, number = name_parts(file.name)
            if file.name not in self.files and number < newest.get(writer, 0):
                yield file


def overlaps(query: Query, since: str | None, until: str | None) -> bool:
    """Whether a period may fall in the query's time range. One with unknown ends may."""
    is_early = until and query.since is not None and until < format_time(query.since)
    is_late = since and query.until is not None and since >= format_time(query.until)
    return not (is_early or is_late)


def _pieces(file: CheckedFile) -> Sequence[Piece]:
    return [*file.stretches, *file.tombstones]


def _forms(segment: Segment) -> tuple[Path, Path]:
    return segment.plain_path, segment.compressed_path


def _weight(file: SegmentLines) -> int:
    """Its share of the work: its bytes on disk, where it has any."""
    with suppress(FileNotFoundError):
        if isinstance(file, Segment):
            return file.path.stat().st_size
    return 1
