"""Changing a log folder so that a kill or a power cut leaves the old file or the new one, never a part."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tracefence.store import locks
from tracefence.store.segments import sync_folder


@contextmanager
def tidying(folder: Path, *, wait: bool = True) -> Iterator[bool]:
    """Hold the folder's housekeeping lock, under which segments are compressed and pruned."""
    with locks.locked(path := folder / ".housekeeping.lock", wait=wait) as ours:
        hand_to_owner(path)
        yield ours


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a private file to fill, which then takes the place of `path`. The caller holds a lock."""
    partial = path.with_name(f".{path.name}.partial")
    try:
        partial.unlink(missing_ok=True)  # left by a kill
        partial.touch(0o600, exist_ok=False)
        hand_to_owner(partial)
        yield partial
        with partial.open("r+b") as file:
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
    sync_folder(path.parent)


def hand_to_owner(path: Path) -> None:
    """A private file that root's cron job left in a user's folder would lock that user out of it."""
    if hasattr(os, "geteuid") and os.geteuid() == 0 and (folder := path.parent.stat()).st_uid != 0:
        os.chown(path, folder.st_uid, folder.st_gid, follow_symlinks=False)


def copy_times(source: Path, target: Path) -> None:
    """A segment's age is that of its last line, whatever is done with it later."""
    status = source.stat()
    os.utime(target, ns=(status.st_atime_ns, status.st_mtime_ns))
