"""File locks that die with their process. A lock, not a pid, says whether a writer lives."""

import os
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

_open_descriptors: set[int] = set()
_no_fork = threading.RLock()  # held while that set and the real descriptors disagree

if sys.platform == "win32":
    import msvcrt

    def _try_lock(fd: int, shared: bool) -> None:
        os.lseek(fd, 2**31 - 2, os.SEEK_SET)  # locks here block reads too, so lock a byte past the data
        msvcrt.locking(fd, msvcrt.LK_NBLCK, 1)

else:
    import fcntl

    def _try_lock(fd: int, shared: bool) -> None:
        fcntl.flock(fd, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | fcntl.LOCK_NB)

    def _drop_inherited_locks() -> None:
        """A child that kept them would make its dead parent look alive."""
        while _open_descriptors:
            os.close(_open_descriptors.pop())
        _no_fork.release()

    os.register_at_fork(
        before=_no_fork.acquire, after_in_parent=_no_fork.release, after_in_child=_drop_inherited_locks
    )


def acquire(path: Path, flags: int, *, wait: bool, shared: bool = False) -> int | None:
    """A locked descriptor for `path`, or None if another holds the lock and `wait` is off."""
    with _no_fork:
        fd = os.open(path, flags | getattr(os, "O_BINARY", 0), 0o600)
        _open_descriptors.add(fd)
    try:
        while not _took(fd, shared):
            if not wait:
                release(fd)
                return None
            time.sleep(0.005)
    except BaseException:
        release(fd)
        raise
    return fd


def _took(fd: int, shared: bool) -> bool:
    try:
        _try_lock(fd, shared)
    except (BlockingIOError, PermissionError):
        return False
    return True


def release(fd: int) -> None:
    with _no_fork:
        if fd in _open_descriptors:
            _open_descriptors.discard(fd)
            os.close(fd)


@contextmanager
def locked(path: Path, *, wait: bool = True) -> Iterator[bool]:
    """Hold the lock file `path`. Yields whether it was had."""
    fd = acquire(path, os.O_RDWR | os.O_CREAT, wait=wait)
    try:
        yield fd is not None
    finally:
        if fd is not None:
            release(fd)


def is_locked(path: Path) -> bool:
    fd = acquire(path, os.O_RDONLY, wait=False, shared=True)
    if fd is not None:
        release(fd)
    return fd is None
