"""`WorkspaceGuard`."""

import functools
import os
import threading
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, TypeAlias, TypeVar, overload

import msgspec

from tracefence.errors import SettingsError
from tracefence.guard import changes
from tracefence.guard.decisions import ARGUMENT_CHECK
from tracefence.guard.decorator import protect
from tracefence.guard.gate import Gate
from tracefence.guard.prompt import prompt
from tracefence.guard.shortcut import Shortcut
from tracefence.settings import load_settings
from tracefence.settings.guard import Access, GuardSettings

if TYPE_CHECKING:
    from tracefence.guard.shell import Finished

AnyPath: TypeAlias = str | bytes | os.PathLike[str] | os.PathLike[bytes]
Paths: TypeAlias = Iterable[str] | Mapping[str, Access] | None
T = TypeVar("T")

_READING = frozenset({"r", "rb", "rt", "br", "tr"})


class WorkspaceGuard:
    """Holds file access to the folder `root`. A refusal is a `PermissionError`.

    `settings` are those of the `[guard]` table in tracefence.toml and take their place, except that
    `deny` and `deny_write` add to the file's.
    """

    def __init__(self, root: str | os.PathLike[str] | None = None, **settings: Any) -> None:
        if root == "":
            raise SettingsError('The workspace is an empty string. Write "." for the current folder.')
        loaded = load_settings(guard=settings if root is None else {"root": os.fspath(root), **settings})
        filed = load_settings().guard
        denied = {
            name: tuple(dict.fromkeys(getattr(filed, name) + getattr(loaded.guard, name)))
            for name in ("deny", "deny_write")
        }
        self.settings: GuardSettings = msgspec.structs.replace(loaded.guard, **denied)
        self._gate = Gate(msgspec.structs.replace(loaded, guard=self.settings))
        self.root = Path(self._gate.roots.workspace.path)
        self._shortcut = Shortcut(self._gate)
        self._layout = threading.Lock()  # nothing may move while a command is confined to the present layout

    def __repr__(self) -> str:
        return f"WorkspaceGuard({str(self.root)!r})"

    def __deepcopy__(self, memo: object) -> "WorkspaceGuard":
        return self

    def check(self, path: AnyPath, mode: str = "r") -> Path:
        """The resolved path, if it may be opened in `mode`. It need not exist.

        The answer can be stale by the time it is used, so prefer `open` and the other operations.
        """
        write = _is_writing(mode)
        operation = "write" if write else "read"
        with self._gate.deciding(operation, path, ARGUMENT_CHECK), self._gate.place(path, write) as place:
            self._gate.allowed(operation, place.path, ARGUMENT_CHECK)
            return Path(place.path)

    def open(
        self,
        path: AnyPath,
        mode: str = "r",
        buffering: int = -1,
        encoding: str | None = None,
        errors: str | None = None,
        newline: str | None = None,
    ) -> IO[Any]:
        """Like the built-in `open`, but text is UTF-8 unless told otherwise."""
        if encoding is None and "b" not in mode:
            encoding = "utf-8"
        options = (mode, buffering, encoding, errors, newline)
        if mode in _READING and (whole := self._shortcut.absolute(path)):
            return open(whole, *options, opener=self._shortcut.open)
        gate, write = self._gate, _is_writing(mode)
        operation = "write" if write else "read"
        with gate.deciding(operation, path), gate.place(path, write) as place:
            gate.allowed(operation, place.path)
            return open(place.path, *options, opener=lambda _, flags: gate.open(place, flags))

    def write(self, path: AnyPath, content: str | bytes) -> None:
        """Create or replace a file, whole or not at all, and any folders that it needs."""
        changes.write(self._gate, path, content.encode() if isinstance(content, str) else content)

    def mkdir(self, path: AnyPath) -> None:
        changes.make_folder(self._gate, path)

    def listdir(self, path: AnyPath = ".") -> list[str]:
        """The names in a folder that may be used."""
        return self._gate.names_in(path)

    def move(self, source: AnyPath, destination: AnyPath, *, overwrite: bool = False) -> str:
        """Move a file or a folder, and return where it went."""
        with self._layout:
            return changes.move(self._gate, source, destination, overwrite)

    def copy(self, source: AnyPath, destination: AnyPath, *, overwrite: bool = False) -> str:
        """Copy a file or a folder, and return where the copy is."""
        return changes.copy(self._gate, source, destination, overwrite)

    def delete(self, path: AnyPath, *, recursive: bool = False) -> None:
        changes.delete(self._gate, path, recursive)

    def run(self, command: str, *, timeout: float | None = None) -> "Finished":
        """Run a shell command that the kernel holds to these rules. Needs Linux and bubblewrap."""
        from tracefence.guard.shell import run

        with self._layout:
            return run(self._gate, command, self.settings.timeout if timeout is None else timeout)

    def prompt(self, max_files: int = 50) -> str:
        """Text for a system prompt: the rules, the roots and up to `max_files` entries of each."""
        return prompt(self._gate, max_files)

    @overload
    def __call__(self, tool: T, /, *, paths: Paths = None) -> T: ...
    @overload
    def __call__(self, /, *, paths: Paths = None) -> Callable[[T], T]: ...
    def __call__(self, tool: Any = None, /, *, paths: Paths = None) -> Any:
        """Check the path arguments of a function or a tool object, and hand them on as absolute paths.

        They are found by name, type and value. `paths` names them instead, or maps each to its access.
        """
        return functools.partial(self, paths=paths) if tool is None else protect(self._gate, tool, paths)


def _is_writing(mode: str) -> bool:
    return mode not in _READING and mode != "read"
