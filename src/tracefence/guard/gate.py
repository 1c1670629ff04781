"""The one way to a file: walk to it, judge it, and say so in the log."""

import errno
import os
import stat
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import NamedTuple

from tracefence.guard import walk
from tracefence.guard.decisions import Decisions
from tracefence.guard.policy import HARD_LINK, PRIVATE_KEY, SPECIAL, Policy, opens_as_key
from tracefence.guard.refusal import Refused, Rule
from tracefence.guard.roots import Roots
from tracefence.guard.walk import Place, locate, os_error
from tracefence.settings import Settings

_BACKSLASH = Rule("bad-path", "has a backslash in it. Separate folders with '/'.")
_CLOCK_SLACK_NS = 50_000_000  # a file's times come from a coarser clock


class Entry(NamedTuple):
    """Something found in a folder. Its `place` can be used until the next entry is asked for."""

    place: Place
    kind: int  # stat.S_IFREG and so on, or UNREADABLE


UNREADABLE = 0  # follows the entry of a folder that could not be listed


class Gate:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings.guard
        self.roots = Roots(settings.guard)
        self.policy = Policy(self.roots, settings)
        self.decisions = Decisions(settings.guard)
        self._linked_secrets: tuple[int, dict[tuple[int, int], Rule]] = (0, {})

    def __deepcopy__(self, memo: object) -> "Gate":
        return self  # a copied tool is still held by the same guard

    @property
    def level(self) -> str:
        return "race-free" if walk.RACE_FREE else "resolved"

    @contextmanager
    def deciding(self, operation: str, path: object, level: str | None = None) -> Iterator[None]:
        """Log a refusal from inside. Other errors are made to name the path as the agent wrote it."""
        try:
            yield
        except Refused as refused:
            self.decisions.deny(refused, level or self.level, operation=operation)
            raise
        except OSError as error:
            if error.errno:
                raise OSError(error.errno, error.strerror, str(path)) from None
            raise

    def allowed(self, operation: str, path: str, level: str | None = None, reason: str | None = None) -> None:
        facts = {"operation": operation, "path": self.roots.shown(path), "reason": reason}
        self.decisions.write("allow", "inside", level or self.level, **facts)

    def place(self, path: object, write: bool, follow: bool = True, folder: bool = False) -> Place:
        """The place that `path` leads to, if it may be used. The caller closes it."""
        text = self.roots.text_of(path)
        with ExitStack() as on_failure:
            place = on_failure.enter_context(locate(self.roots, text, follow))
            status = None if place.problem else place.status()
            folder = folder if status is None else stat.S_ISDIR(status.st_mode)
            rule = self.policy.refusal(place.path, write, folder)
            for link in place.links:
                rule = rule or self.policy.refusal(link, write, folder=True)
            if status is None and "\\" in text:
                rule = rule or _BACKSLASH
            if rule := rule or (status and self.refusal_by_content(place, status)):
                raise rule.refuse(text)
            if place.problem:
                raise os_error(place.problem)
            on_failure.pop_all()
        return place

    def open(self, place: Place, flags: int) -> int:
        """A descriptor of a regular file. It is judged again once open, and only then truncated."""
        if place.wants_folder and flags & os.O_CREAT:
            raise os_error(errno.EISDIR)
        fd = place.open(flags & ~os.O_TRUNC)
        try:
            status = os.fstat(fd)
            if stat.S_ISDIR(status.st_mode):
                raise os_error(errno.EISDIR)
            if rule := self.refusal_by_content(place, status, None if flags & os.O_WRONLY else fd):
                raise rule.refuse(self.roots.shown(place.path))
            if flags & os.O_TRUNC:
                os.ftruncate(fd, 0)
        except BaseException:
            os.close(fd)
            raise
        return fd

    def names_in(self, path: object) -> list[str]:
        with self.deciding("list", path), self.place(path, write=False, folder=True) as folder:
            self.allowed("list", folder.path)
            usable = (e for e in descend(folder, lambda _: False) if not self.refusal_of(e, write=False))
            return [entry.place.path.rpartition("/")[2] for entry in usable]

    def refusal_by_content(self, place: Place, status: os.stat_result, fd: int | None = None) -> Rule | None:
        """What is wrong with the entry itself, whatever its name."""
        if not stat.S_ISREG(status.st_mode):
            return None if stat.S_ISDIR(status.st_mode) or stat.S_ISLNK(status.st_mode) else SPECIAL
        if status.st_nlink > 1:
            rule = self._secret_linked_to(status) if self.settings.allow_hard_links else HARD_LINK
            if rule:
                return rule
        if self.policy.may_be_key(place.path, status) and _holds_key(place, fd):
            return PRIVATE_KEY
        return None

    def refusal_of(self, entry: Entry, write: bool) -> Rule | None:
        """Why an entry that `descend` found may not be used. A link is judged by where it leads."""
        place = entry.place
        rule = self.policy.refusal(place.path, write, folder=entry.kind != stat.S_IFREG)
        if rule or entry.kind in (stat.S_IFDIR, UNREADABLE):
            return rule
        if entry.kind == stat.S_IFLNK:
            try:
                with self.place(place.path, write=False):
                    return None
            except Refused as refused:
                return Rule(refused.rule, "is a link to something that is off limits.")
            except OSError:
                return None
        status = place.status()
        return status and self.refusal_by_content(place, status)

    def _secret_linked_to(self, status: os.stat_result) -> Rule | None:
        """Even where hard links are allowed, a protected file stays so under its other names."""
        looked_at, secrets = self._linked_secrets
        if status.st_ctime_ns >= looked_at - _CLOCK_SLACK_NS:  # making a link changes the ctime
            looked_at, secrets = time.time_ns(), {}
            for top in {root.path for root in self.roots.innermost_first} | set(self.policy.places):
                place = Place(None, top, top)
                for entry in _with_contents(place):
                    if entry.kind == stat.S_IFREG and (rule := self.policy.refusal(entry.place.path, False)):
                        found = entry.place.status()
                        if found and found.st_nlink > 1:
                            secrets[found.st_dev, found.st_ino] = rule
            self._linked_secrets = looked_at, secrets
        return secrets.get((status.st_dev, status.st_ino))


def descend(
    folder: Place, enter: Callable[[Place], bool] = lambda place: True, depth: int = 0
) -> Iterator[Entry]:
    """All that is beneath `folder`, parents first, through no link. `enter` is asked after each turn."""
    with ExitStack() as stack:
        try:
            if depth > walk.MAX_DEPTH:
                raise os_error(errno.ENAMETOOLONG)
            inside = stack.enter_context(folder.entered())
            entries = inside.entries()
        except OSError:
            if depth == 0:
                raise
            yield Entry(folder, UNREADABLE)
            return
        for name, kind in entries:
            place = inside.place(name)
            yield Entry(place, kind)
            if kind == stat.S_IFDIR and enter(place):
                yield from descend(place, enter, depth + 1)


def _with_contents(place: Place) -> Iterator[Entry]:
    with suppress(OSError):
        yield from descend(place) if place.is_folder() else [Entry(place, stat.S_IFREG)]


def _holds_key(place: Place, fd: int | None) -> bool:
    if fd is not None:
        return opens_as_key(fd)
    with suppress(OSError), open(place.open(os.O_RDONLY), "rb", buffering=0) as file:
        return opens_as_key(file.fileno())
    return False
