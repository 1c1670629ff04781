"""Copies segments to a cold folder, which is then a log like any other."""

import filecmp
import os
import shutil
from collections.abc import Iterable
from pathlib import Path

from tracefence.errors import LogError
from tracefence.events.lines import Tombstone
from tracefence.store.durable import copy_times, replacing
from tracefence.store.segments import Segment, segment_files
from tracefence.store.tombstones import add_tombstones, read_tombstones

_MARK = ".archive"


class Archive:
    """The caller holds the housekeeping locks of both folders."""

    def __init__(self, folder: Path, pruned_before: Iterable[Tombstone]) -> None:
        self.folder = folder
        (folder / _MARK).touch(0o600)
        known = segment_files(folder).keys() | read_tombstones(folder).keys()
        self._absent: dict[str | None, list[Tombstone]] = {}
        for stone in pruned_before:
            if stone.file not in known:
                self._absent.setdefault(stone.writer, []).append(stone)

    def add(self, segment: Segment) -> None:
        """Returns only once a copy that was read back and compared is on disk."""
        original = segment.path
        copy = self.folder / original.name
        # Without the tombstones of this writer's earlier segments, the archive would not verify alone.
        add_tombstones(self.folder, self._absent.pop(segment.writer, ()))
        with replacing(copy) as partial:
            shutil.copyfile(original, partial)
            copy_times(original, partial)
            _forget_cached_pages(partial)
            if not _same_bytes(original, partial):
                raise LogError(f"The copy of {segment.name} in {self.folder} did not read back as written.")


def is_archive(folder: Path) -> bool:
    """What is in an archive was shipped, if it was to be, before it came there."""
    return (folder / _MARK).exists()


def holds_another(archive: Path, segment: Segment) -> bool:
    """Whether a different file has the segment's name there. A run that was killed leaves the same one."""
    copy = Segment(archive, segment.name).path
    return copy.exists() and not _same_bytes(segment.path, copy)


def _same_bytes(one: Path, other: Path) -> bool:
    filecmp.clear_cache()
    return filecmp.cmp(one, other, shallow=False)


def _forget_cached_pages(path: Path) -> None:
    """So that the comparison reads the disk, and not the memory that it was just written from."""
    with path.open("r+b") as file:
        os.fsync(file.fileno())
        if hasattr(os, "posix_fadvise"):
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
