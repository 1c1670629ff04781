"""Opening an ordinary file for reading in a few system calls. Whatever is in doubt is left to the walk.

What is opened is always a path in the workspace that has passed the policy and holds no "..", and the
kernel follows no link in it. A change made meanwhile can therefore lead to no file that is refused.
"""

import os
import re
import stat
from pathlib import Path

from tracefence.guard import walk
from tracefence.guard.decisions import is_recording
from tracefence.guard.gate import Gate
from tracefence.guard.kernel import open_through_no_link
from tracefence.guard.policy import opens_as_key
from tracefence.guard.roots import MAX_PATH

MAX_LINKS = 4

# A relative path with no "~", root name, empty step, or character that a name may be unable to hold.
_ODD = r"/\\\0\ud800-\udfff"
_is_simple = re.compile(rf"[^~:{_ODD}][^:{_ODD}]*+(?:/[^{_ODD}]++)*+").fullmatch


class Shortcut:
    def __init__(self, gate: Gate) -> None:
        self._gate = gate
        self._prefix = gate.roots.workspace.path.rstrip("/") + "/"

    def absolute(self, path: object) -> str | None:
        """`path` joined to the workspace, if it is one that `open` can take."""
        text = str(path) if isinstance(path, Path) else path
        if type(text) is not str or len(text) > MAX_PATH or not walk.RACE_FREE:
            return None
        text = text.removeprefix(self._prefix)
        return self._prefix + text if _is_simple(text) else None

    def open(self, whole: str, flags: int) -> int:
        """An `opener` for the built-in `open`."""
        if (fd := self._open_ordinary(whole, MAX_LINKS)) >= 0:
            return fd
        gate, path = self._gate, whole[len(self._prefix) :]
        with gate.deciding("read", path), gate.place(path, write=False) as place:
            gate.allowed("read", place.path)
            return gate.open(place, flags)

    def _open_ordinary(self, whole: str | None, links_left: int) -> int:
        policy = self._gate.policy
        if whole and "/." in whole:
            whole = self._without_dots(whole)
        if whole is None or policy.refusal(whole, False):
            return -1
        if (fd := open_through_no_link(whole)) < 0:
            return self._open_ordinary(self._past_first_link(whole), links_left - 1) if links_left else -1
        try:
            status = os.fstat(fd)
            is_ordinary = status.st_nlink == 1 and stat.S_ISREG(status.st_mode)
            if is_ordinary and not (policy.may_be_key(whole, status) and opens_as_key(fd)):
                if is_recording():
                    self._gate.allowed("read", whole)
                return fd
        except BaseException:
            os.close(fd)
            raise
        os.close(fd)
        return -1

    def _without_dots(self, whole: str) -> str | None:
        """A ".." undoes the step before it only if that is a folder, and no link."""
        if "./" not in whole and whole[-1] != ".":
            return whole
        kept: list[str] = []
        for name in whole[len(self._prefix) :].split("/"):
            if name == "..":
                if not (kept and _is_folder(self._prefix + "/".join(kept))):
                    return None
                kept.pop()
            elif name != ".":
                kept.append(name)
        return None if name in (".", "..") else self._prefix + "/".join(kept)

    def _past_first_link(self, whole: str) -> str | None:
        """`whole` has passed the policy."""
        end = len(self._prefix) - 1
        while end < len(whole):
            start = end + 1
            end = f"{whole}/".index("/", start)
            if target := walk.link_target(link := whole[:end], None):
                is_refused = link != whole and self._gate.policy.refusal(link, False, True)
                return whole[:start] + target + whole[end:] if _is_simple(target) and not is_refused else None
        return None


def _is_folder(path: str) -> bool:
    try:
        return stat.S_ISDIR(os.lstat(path).st_mode)
    except OSError:
        return False
