"""The folders that a guard opens up, and where a path as written starts from.

Paths in this package are absolute strings with forward slashes, on Windows too.
"""

import os
import re
from pathlib import Path
from typing import NamedTuple

from tracefence.errors import SettingsError
from tracefence.guard.refusal import Refused, Rule
from tracefence.settings.guard import GuardSettings

MAX_PATH = 4096

_comparable = os.path.normcase if os.name == "nt" else str
_HOME = re.compile(r"~[A-Za-z0-9_-]*(?:[/\\]|$)")
_FOREIGN = re.compile(r"[A-Za-z]:[/\\]|\\\\|file:/|(?:.*[/\\])?\.\.\\")
_BAD = Rule("bad-path", f"is not a usable path: it is not text, holds a NUL or is over {MAX_PATH} long.")


def real(path: str | os.PathLike[str]) -> str:
    return os.path.realpath(path).replace(os.sep, "/")


def beneath(path: str, folder: str) -> str | None:
    """The part of `path` below `folder`, which is "" for the folder itself; None if it lies elsewhere."""
    prefix = folder.rstrip("/") + "/"
    inside = _comparable(path + "/").startswith(_comparable(prefix))
    return path[len(prefix) :] if inside else None


def join(folder: str, *names: str) -> str:
    return "/".join((folder.rstrip("/"), *names)) if names else folder


class Root(NamedTuple):
    name: str  # "" for the workspace
    path: str
    given: str  # as the user spelled it, links unresolved
    read_only: bool


class Roots:
    def __init__(self, settings: GuardSettings) -> None:
        if settings.root is None:
            raise SettingsError('Name the workspace: WorkspaceGuard("folder"), or root under [guard].')
        self.workspace = _root("", settings.root, settings.read_only)
        self.named = {name: _root(name, path, False) for name, path in settings.roots.items()}
        self.named |= {name: _root(name, path, True) for name, path in settings.read_only_roots.items()}
        self.innermost_first = sorted(
            (self.workspace, *self.named.values()), key=lambda root: (-len(root.path), not root.read_only)
        )
        others = "".join(f", or starting with '{name}:'" for name in self.named)
        self.advice = f"Use a path relative to the workspace, such as 'notes/a.md'{others}."

    def text_of(self, path: object) -> str:
        """`path` as a string, once it is known to be one that could lie in a root."""
        try:
            # By way of its bytes, since surrogates can spell any name in a way that no pattern matches.
            text = os.fsdecode(os.fsencode(path))  # type: ignore[arg-type]
        except (TypeError, UnicodeError):
            raise _BAD.refuse(ascii(path)) from None
        if "\0" in text or len(text) > MAX_PATH:
            raise _BAD.refuse(text)
        if _HOME.match(text):
            raise Rule("home", f"names a home folder, outside the workspace. {self.advice}").refuse(text)
        if os.sep == "/" and _FOREIGN.match(text):
            raise self.outside(text)
        return text.replace(os.sep, "/")

    def absolute(self, text: str) -> str:
        """`text` joined to the root that it is relative to. Nothing in it is resolved yet."""
        name, colon, rest = text.partition(":")
        if colon and name in self.named:
            return join(self.named[name].path, rest.lstrip("/"))
        if os.path.isabs(text):
            return text
        self._refuse_doubled_name(text)
        return join(self.workspace.path, text)

    def anchor(self, path: str) -> tuple[str, str] | None:
        """The outermost root that `path` starts with, and the rest.

        No agent can change the folders above that root, so only the rest needs a careful walk.
        """
        for root in reversed(self.innermost_first):
            if (rest := beneath(path, root.path)) is not None:
                return root.path, rest
        for root in self.innermost_first:
            if (rest := beneath(path, root.given)) is not None:
                return self.anchor(join(root.path, rest))
        return None

    def shown(self, path: str) -> str:
        """A resolved path as the agent should write it."""
        for root in self.innermost_first:
            if (rest := beneath(path, root.path)) is not None:
                if root.name:
                    return f"{root.name}:{rest}"
                ambiguous = _HOME.match(rest) or (":" in rest and rest.partition(":")[0] in self.named)
                return f"./{rest}" if ambiguous else rest or "."
        return path

    def outside(self, text: str, by_link: bool = False) -> Refused:
        if by_link:
            return Rule("link-out", f"follows a link out of the workspace. {self.advice}").refuse(text)
        return Rule("outside", f"is outside the workspace. {self.advice}").refuse(text)

    def without_own_name(self, text: str) -> str | None:
        """What was meant by a relative path that repeats the end of the workspace's own path, if it does."""
        names = [name for name in text.split("/") if name not in ("", ".")]
        for own in {self.workspace.given, self.workspace.path}:
            if not names or f"/{names[0]}/" not in own + "/":
                continue
            for count in range(min(len(names), own.count("/")), 0, -1):
                repeated = "/".join(names[:count])
                if own.endswith("/" + repeated) and not os.path.lexists(join(self.workspace.path, repeated)):
                    return "/".join(names[count:]) or "."
        return None

    def _refuse_doubled_name(self, text: str) -> None:
        if meant := self.without_own_name(text):
            why = f"repeats the workspace's own name. Paths already start inside it, so use {meant!r}."
            raise Rule("doubled-root", why).refuse(text)


def _root(name: str, path: Path, read_only: bool) -> Root:
    label = f"The root {name!r}" if name else "The workspace"
    if not name and not read_only and not os.path.lexists(path) and path.parent.is_dir():
        try:
            path.mkdir(exist_ok=True)
        except OSError as error:
            raise SettingsError(f"{label} {path} cannot be created: {error.strerror}.") from None
    if not path.is_dir():
        raise SettingsError(f"{label} {path} {'is not a folder' if path.exists() else 'does not exist'}.")
    given = os.path.abspath(path).replace(os.sep, "/")
    return Root(name, real(path), given if real(given) == real(path) else real(path), read_only)
