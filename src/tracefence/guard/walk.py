"""Resolving a path without a race.

Each folder is opened relative to the last with O_NOFOLLOW. Links are read and followed here, never by the
kernel, and ".." goes back to a folder that is already open. What was checked is therefore what is used.
"""

import errno
import os
import posixpath
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple, Self

from tracefence.guard.roots import Roots, beneath, join, real

RACE_FREE = os.open in os.supports_dir_fd and os.scandir in os.supports_fd
MAX_LINKS = 40
MAX_DEPTH = 128

_NO_FOLLOW = getattr(os, "O_NOFOLLOW", 0)
_LIST = os.O_RDONLY | getattr(os, "O_DIRECTORY", 0) | _NO_FOLLOW
_PASS = _LIST | getattr(os, "O_PATH", 0)  # needs no permission to list
# Opening a FIFO must not wait, and a terminal must not become ours, before either is recognised.
CAUTIOUS = _NO_FOLLOW | sum(getattr(os, flag, 0) for flag in ("O_NONBLOCK", "O_NOCTTY", "O_BINARY"))


class Place:
    """An entry, existing or not, as `name` in the open folder `fd`. With no `fd`, `name` is absolute."""

    __slots__ = ("fd", "links", "missing", "name", "path", "problem", "wants_folder")

    def __init__(self, fd: int | None, name: str, path: str) -> None:
        self.fd, self.name, self.path = fd, name, path
        self.missing: tuple[str, ...] = ()  # what follows `name`, if that is a folder yet to be made
        self.links: tuple[str, ...] = ()  # those followed on the way
        self.problem = 0  # the errno of a path that nothing could ever be at
        self.wants_folder = False  # it was written with a trailing slash

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        if self.fd is not None:
            os.close(self.fd)

    def status(self) -> os.stat_result | None:
        """Of the entry itself, never of what it links to."""
        with suppress(FileNotFoundError):
            return None if self.missing else os.stat(self.name, dir_fd=self.fd, follow_symlinks=False)
        return None

    def is_folder(self) -> bool:
        return (status := self.status()) is not None and stat.S_ISDIR(status.st_mode)

    def open(self, flags: int, mode: int = 0o666) -> int:
        if self.missing:
            raise os_error(errno.ENOENT)
        return os.open(self.name, flags | CAUTIOUS, mode, dir_fd=self.fd)

    def sibling(self, name: str) -> "Place":
        """It borrows `fd`, so it is not to be closed."""
        path = join(posixpath.dirname(self.path), name)
        return Place(self.fd, path if self.fd is None else name, path)

    def make_parents(self) -> None:
        if self.missing and not RACE_FREE:
            os.makedirs(os.path.dirname(self.path), exist_ok=True)
            self.name, self.missing = self.path, ()
        while self.missing:
            with suppress(FileExistsError):
                os.mkdir(self.name, dir_fd=self.fd)
            deeper = os.open(self.name, _PASS, dir_fd=self.fd)
            self.__exit__()
            self.fd, self.name, self.missing = deeper, self.missing[0], self.missing[1:]

    @contextmanager
    def entered(self) -> "Iterator[Inside]":
        if self.missing:
            raise os_error(errno.ENOENT)
        fd = os.open(self.name, _LIST, dir_fd=self.fd) if RACE_FREE else None
        try:
            yield Inside(fd, self.path.rstrip("/") + "/")
        finally:
            if fd is not None:
                os.close(fd)


class Inside(NamedTuple):
    """An open folder. The places in it borrow its `fd`."""

    fd: int | None
    prefix: str

    def place(self, name: str) -> Place:
        return Place(self.fd, self.prefix + name if self.fd is None else name, self.prefix + name)

    def entries(self) -> list[tuple[str, int]]:
        """The name and the `stat.S_IF...` type of each entry, in order. Any special file counts as a FIFO."""
        with os.scandir(self.prefix if self.fd is None else self.fd) as found:
            return sorted((entry.name, _kind(entry)) for entry in found)


def _kind(entry: os.DirEntry[str]) -> int:
    if entry.is_file(follow_symlinks=False):
        return stat.S_IFREG
    if entry.is_dir(follow_symlinks=False):
        is_junction = os.name == "nt" and getattr(entry.stat(follow_symlinks=False), "st_reparse_tag", False)
        return stat.S_IFLNK if is_junction else stat.S_IFDIR
    return stat.S_IFLNK if entry.is_symlink() else stat.S_IFIFO


def os_error(number: int) -> OSError:
    return OSError(number, os.strerror(number))


def locate(roots: Roots, text: str, follow: bool = True) -> Place:
    """Where `text` leads, or `Refused` if that is outside. With `follow` off, a final link is the place."""
    if not RACE_FREE:
        return _locate_by_name(roots, text, follow)
    walk = _Walk(roots, text)
    try:
        return walk.run(follow)
    finally:
        for fd in walk.fds:
            os.close(fd)


class _Walk:
    def __init__(self, roots: Roots, text: str) -> None:
        self.roots, self.text = roots, text
        self.anchor = ""
        self.names: list[str] = []  # below the anchor
        self.fds: list[int] = []  # one for each of `names`, as far as they are folders that exist
        self.pending: list[str] = []  # last first
        self.links: list[str] = []
        self.problem = 0

    def run(self, follow: bool) -> Place:
        self._start_at(self.roots.absolute(self.text))
        name = ""
        while self.pending:
            name = self.pending.pop()
            if name == "..":
                self._up()
            elif name not in ("", "."):
                self._down(name, follow)
        if self.fds and len(self.fds) == len(self.names):
            os.close(self.fds.pop())
        rest = self.names[len(self.fds) :]
        fd = self.fds.pop() if self.fds else None
        place = Place(fd, join(self.anchor, *rest[:1]) if fd is None else rest[0], self._here())
        place.missing, place.links, place.problem = tuple(rest[1:]), tuple(self.links), self.problem
        place.wants_folder = name in ("", ".")
        return place

    def _here(self, *names: str) -> str:
        return join(self.anchor, *self.names, *names)

    def _start_at(self, path: str) -> None:
        found = self.roots.anchor(path) or self.roots.anchor(real(path))  # it may reach a root by a link
        if found is None:
            raise self.roots.outside(self.text, bool(self.links))
        while self.fds:
            os.close(self.fds.pop())
        self.anchor, self.names = found[0], []
        self.pending += reversed(found[1].split("/"))

    def _down(self, name: str, follow: bool) -> None:
        if len(self.fds) == len(self.names):
            fd, entry = (self.fds[-1], name) if self.fds else (None, self._here(name))
            failure = 0
            if self.pending:
                try:
                    self.fds.append(os.open(entry, _PASS, dir_fd=fd))
                except OSError as error:
                    failure = error.errno or errno.EIO
            if failure or (follow and not self.pending):
                if target := link_target(entry, fd):
                    self._follow(name, target)
                    return
                if failure != errno.ENOENT:
                    self.problem = self.problem or failure
        self.names.append(name)

    def _follow(self, name: str, target: str) -> None:
        self.links.append(self._here(name))
        if len(self.links) > MAX_LINKS:
            raise os_error(errno.ELOOP)
        if target.startswith("/"):
            self._start_at(target)
        else:
            self.pending += reversed(target.split("/"))

    def _up(self) -> None:
        if not self.names:
            self._cross_to_another_root()
            return
        if len(self.fds) == len(self.names):
            os.close(self.fds.pop())
        else:
            self.problem = self.problem or errno.ENOENT
        self.names.pop()

    def _cross_to_another_root(self) -> None:
        """Above a root, the only way on is straight into a different one."""
        path = posixpath.dirname(self.anchor)
        while self.pending and self.pending[-1] in ("..", ".", ""):
            path = posixpath.dirname(path) if self.pending.pop() == ".." else path
        path, self.pending = join(path, *reversed(self.pending)), []
        if self.roots.anchor(path) is None or beneath(path, self.anchor) is not None:
            raise self.roots.outside(self.text, bool(self.links))
        self._start_at(path)


def link_target(name: str, fd: int | None) -> str | None:
    try:
        return os.readlink(name, dir_fd=fd)
    except OSError:
        return None


def _locate_by_name(roots: Roots, text: str, follow: bool) -> Place:
    """Without `dir_fd`, a link that appears between this check and the use is followed."""
    spelled = roots.absolute(text)
    folder, name = posixpath.split(spelled)
    path = real(spelled) if follow or not os.path.islink(spelled) else join(real(folder), name)
    spelled = posixpath.normpath(spelled)
    if roots.anchor(path) is None:
        raise roots.outside(text, by_link=roots.anchor(spelled) is not None)
    place = Place(None, path, path)
    place.wants_folder = name in ("", ".")
    if spelled != path and roots.anchor(spelled):
        place.links = (spelled,)
    if not os.path.isdir(os.path.dirname(path)):
        place.missing = (name,)
    return place
