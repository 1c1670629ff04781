"""Writing, moving, copying and deleting. A folder is judged by all that is in it before any of it changes."""

import errno
import os
import posixpath
import shutil
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import IO

from tracefence.guard.decisions import digest, tool_span, touched
from tracefence.guard.gate import UNREADABLE, Gate, descend
from tracefence.guard.policy import PINNED
from tracefence.guard.refusal import Rule
from tracefence.guard.roots import beneath, join
from tracefence.guard.walk import Place, os_error


def write(gate: Gate, path: object, data: bytes) -> None:
    with gate.deciding("write", path), gate.place(path, write=True) as place:
        gate.allowed("write", place.path)
        with replacing(gate, place, "write") as file:
            file.write(data)


def make_folder(gate: Gate, path: object) -> None:
    with gate.deciding("write", path), gate.place(path, write=True, folder=True) as place:
        gate.allowed("write", place.path)
        if not place.is_folder():
            place.make_parents()
            os.mkdir(place.name, dir_fd=place.fd)


@contextmanager
def replacing(gate: Gate, place: Place, operation: str, mode: int = 0o666) -> Iterator[IO[bytes]]:
    """A new file that takes the place of the old one, whole or not at all, and keeps its permissions."""
    old = place.status()
    if place.wants_folder or (old and stat.S_ISDIR(old.st_mode)):
        raise os_error(errno.EISDIR)
    if old and not old.st_mode & 0o222:
        raise os_error(errno.EACCES)
    before = _hash(place)
    place.make_parents()
    draft = place.sibling(f".{os.urandom(8).hex()}.tmp")
    fd = draft.open(os.O_RDWR | os.O_CREAT | os.O_EXCL, old.st_mode & 0o777 if old else mode)
    try:
        with open(fd, "w+b") as file:
            yield file
            after = digest(file) if tool_span() else None
            if old and hasattr(os, "fchown"):
                with suppress(OSError):
                    os.fchown(fd, old.st_uid, old.st_gid)
                os.fchmod(fd, old.st_mode & 0o777)
        os.replace(draft.name, place.name, src_dir_fd=draft.fd, dst_dir_fd=place.fd)
    except BaseException:
        os.unlink(draft.name, dir_fd=draft.fd)
        raise
    touched(gate.roots.shown(place.path), operation, before, after)


def delete(gate: Gate, path: object, recursive: bool) -> None:
    with gate.deciding("delete", path), _removable(gate, path) as place:
        if place.is_folder():
            _judge_contents(gate, place, remove=True)
            if not recursive and any(True for _ in descend(place, lambda _: False)):
                raise OSError(errno.ENOTEMPTY, "The folder is not empty. Set recursive to delete it all")
        gate.allowed("delete", place.path)
        _remove(gate, place, "delete")


def move(gate: Gate, source: object, destination: object, overwrite: bool) -> str:
    with gate.deciding("move", source):
        origin = _removable(gate, source)
    with origin, gate.deciding("move", destination), _target(gate, origin, destination, overwrite) as target:
        if target.status() and (status := origin.status()) and stat.S_ISLNK(status.st_mode):
            raise OSError(errno.EEXIST, "The source is a link, which cannot replace a file. Use copy")
        if origin.is_folder():
            _judge_contents(gate, origin, remove=True, new_home=target.path)
        gate.allowed("move", origin.path)
        gate.allowed("move", target.path)
        files, replaced = _hashes(origin), _hash(target)
        target.make_parents()
        try:
            os.replace(origin.name, target.name, src_dir_fd=origin.fd, dst_dir_fd=target.fd)
        except OSError as error:
            if error.errno != errno.EXDEV:
                raise
            _duplicate(gate, origin, target, "move")
            _remove(gate, origin, "move")
        else:
            for suffix, content in files:
                touched(gate.roots.shown(origin.path + suffix), "move", content, None)
                touched(gate.roots.shown(target.path + suffix), "move", replaced, content)
        return gate.roots.shown(target.path)


def copy(gate: Gate, source: object, destination: object, overwrite: bool) -> str:
    with gate.deciding("copy", source):
        origin = _existing(gate.place(source, write=False))
    with origin, gate.deciding("copy", destination), _target(gate, origin, destination, overwrite) as target:
        if origin.is_folder():
            _judge_contents(gate, origin, remove=False, new_home=target.path)
        gate.allowed("read", origin.path)
        gate.allowed("copy", target.path)
        target.make_parents()
        _duplicate(gate, origin, target, "copy")
        return gate.roots.shown(target.path)


def _existing(place: Place) -> Place:
    if place.status() is None:
        with place:
            raise os_error(errno.ENOENT)
    return place


def _removable(gate: Gate, path: object) -> Place:
    """A link is removed itself, but one that leads somewhere off limits is refused like any other use."""
    with gate.place(path, write=False):
        text = gate.roots.text_of(path)
    place = gate.place(text.rstrip("/") or text, write=True, follow=False)
    if gate.policy.pins(place.path):
        with place:
            raise PINNED.refuse(text)
    return _existing(place)


@contextmanager
def _target(gate: Gate, origin: Place, destination: object, overwrite: bool) -> Iterator[Place]:
    """As with mv and cp, a destination that is a folder means a place inside it."""
    is_folder = origin.is_folder()
    with gate.place(destination, write=False, folder=True) as place:
        if place.is_folder() or (place.wants_folder and not is_folder):
            destination = join(gate.roots.text_of(destination) or ".", posixpath.basename(origin.path))
    with gate.place(destination, write=True, folder=is_folder) as target:
        if gate.policy.pins(target.path):
            raise PINNED.refuse(gate.roots.shown(target.path))
        if beneath(target.path, origin.path) is not None:
            raise OSError(errno.EINVAL, "The destination is the source, or lies inside it")
        if target.status() and (is_folder or target.is_folder()):
            raise os_error(errno.EEXIST)
        if target.status() and not overwrite:
            raise OSError(errno.EEXIST, "The destination exists. Set overwrite to replace it")
        yield target


def _judge_contents(gate: Gate, folder: Place, remove: bool, new_home: str | None = None) -> None:
    for entry in descend(folder):
        path, is_file = entry.place.path, entry.kind == stat.S_IFREG
        if entry.kind == UNREADABLE:
            raise OSError(errno.EACCES, f"{gate.roots.shown(path)!r} cannot be listed, so nothing was done")
        rule = gate.policy.refusal(path, write=remove, folder=not is_file)
        if not rule and (status := entry.place.status()):
            rule = gate.refusal_by_content(entry.place, status)
            if remove and rule and rule.name in ("hard-link", "special-file"):
                rule = None  # taking such a name away touches nothing behind it
        if new_home and not rule:
            path = new_home + path[len(folder.path) :]
            rule = gate.policy.refusal(path, write=True, folder=not is_file)
        if rule:
            why = f"cannot be handled as a whole, because {gate.roots.shown(path)!r} {rule.why}"
            raise Rule(rule.name, why).refuse(gate.roots.shown(folder.path))


def _remove(gate: Gate, place: Place, operation: str) -> None:
    if place.is_folder():
        with place.entered() as inside:
            for name, _ in inside.entries():
                child = inside.place(name)
                if rule := gate.policy.refusal(child.path, write=True, folder=True):  # it has just appeared
                    raise rule.refuse(gate.roots.shown(child.path))
                _remove(gate, child, operation)
        os.rmdir(place.name, dir_fd=place.fd)
    else:
        before = _hash(place)
        os.unlink(place.name, dir_fd=place.fd)
        touched(gate.roots.shown(place.path), operation, before, None)


def _duplicate(gate: Gate, origin: Place, target: Place, operation: str) -> None:
    status = origin.status()
    if status is None:
        return
    if rule := gate.policy.refusal(origin.path, write=False, folder=not stat.S_ISREG(status.st_mode)):
        raise rule.refuse(gate.roots.shown(origin.path))
    if stat.S_ISLNK(status.st_mode):
        os.symlink(os.readlink(origin.name, dir_fd=origin.fd), target.name, dir_fd=target.fd)
    elif stat.S_ISDIR(status.st_mode):
        os.mkdir(target.name, status.st_mode & 0o777 | 0o700, dir_fd=target.fd)
        with origin.entered() as old, target.entered() as new:
            for name, _ in old.entries():
                _duplicate(gate, old.place(name), new.place(name), operation)
    else:
        with open(gate.open(origin, os.O_RDONLY), "rb") as file:
            note_read(gate, origin, file)
            with replacing(gate, target, operation, status.st_mode & 0o777 | 0o200) as duplicate:
                shutil.copyfileobj(file, duplicate)


def note_read(gate: Gate, place: Place, file: IO[bytes]) -> None:
    if tool_span():
        position, content = file.tell(), digest(file)
        file.seek(position)
        touched(gate.roots.shown(place.path), "read", content, content)


def _hash(place: Place) -> str | None:
    """Of a regular file, and only when it would be recorded."""
    if tool_span() and (status := place.status()) and stat.S_ISREG(status.st_mode):
        with suppress(OSError), open(place.open(os.O_RDONLY), "rb") as file:
            return digest(file) if stat.S_ISREG(os.fstat(file.fileno()).st_mode) else None
    return None


def _hashes(place: Place) -> list[tuple[str, str | None]]:
    """Each file at or beneath `place`: the rest of its path, and its hash."""
    if not tool_span():
        return []
    if not place.is_folder():
        return [("", _hash(place))]
    files = (entry.place for entry in descend(place) if entry.kind != stat.S_IFDIR)
    return [(file.path[len(place.path) :], _hash(file)) for file in files]
