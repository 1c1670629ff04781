"""Checking the paths in a call to code that will open them itself."""

import copy
import dataclasses
import os
import re
from collections.abc import Iterable, Mapping
from pathlib import PurePath
from typing import Any
from urllib.parse import unquote, urlsplit

from tracefence.errors import SettingsError, did_you_mean
from tracefence.guard import path_names
from tracefence.guard.decisions import ARGUMENT_CHECK
from tracefence.guard.gate import Gate, descend
from tracefence.guard.globs import compile_globs
from tracefence.guard.refusal import Refused, Rule
from tracefence.guard.roots import join
from tracefence.guard.walk import Place
from tracefence.settings.guard import Access

MAX_NESTING = 32

_URL = re.compile(r"[A-Za-z][A-Za-z0-9+.-]+://")
_WILDCARD = re.compile(r"[^/]*[*?].*", re.DOTALL)


class PathArguments:
    """The path arguments of one tool.

    `parameters` are its argument names, if all are known. `typed` are those that its types call paths.
    """

    def __init__(
        self,
        gate: Gate,
        tool: str,
        declared: Iterable[str] | Mapping[str, Access] | None = None,
        parameters: Iterable[str] | None = None,
        typed: Iterable[str] = (),
        read_only: bool = False,
    ) -> None:
        self._gate, self._tool, self._typed, self._read_only = gate, tool, set(typed), read_only
        declared = gate.settings.path_arguments.get(tool) if declared is None else declared
        self._declared: dict[str, Access | None] | None = None
        if isinstance(declared, Mapping):
            self._declared = dict(declared)
        elif declared is not None:
            self._declared = dict.fromkeys([declared] if isinstance(declared, str) else declared)
        known = None if parameters is None else list(parameters)
        for name, access in (self._declared or {}).items():
            if known is not None and name not in known:
                raise SettingsError(f"{tool} has no argument {name!r}.{did_you_mean(name, known)}")
            if access not in (None, "list", "read", "write"):
                raise SettingsError(f"The access to {name!r} must be 'list', 'read' or 'write'.")

    def is_path(self, name: str) -> bool:
        if self._declared is not None:
            return name in self._declared
        return name in self._typed or path_names.names_a_path(name, self._tool)

    def check(self, arguments: Mapping[str, Any]) -> dict[str, Any]:
        """`arguments` with each path made absolute, for the tool would take it from its own folder."""
        with self._gate.deciding("call", self._tool, ARGUMENT_CHECK):
            return self.resolve(arguments)

    def resolve(self, arguments: Mapping[str, Any], depth: int = 0) -> dict[str, Any]:
        """`check`, for a caller that logs the refusal itself."""
        checked = dict(arguments)
        pair = self._folder_and_name(arguments)
        for name, value in arguments.items():
            if pair and name == pair[0]:
                checked[name] = self._path(value, "list")
                self._path(os.path.join(value or ".", arguments[pair[1]]), self._access(pair[1]))
            elif not (pair and name == pair[1]):
                checked[name] = self._value(str(name), value, depth)
        return checked

    def _folder_and_name(self, arguments: Mapping[str, Any]) -> tuple[str, str] | None:
        """`save(folder, filename)` joins the two, so it is the joined path that counts."""
        paths = [
            n for n, value in arguments.items() if isinstance(value, str | PurePath) and self.is_path(str(n))
        ]
        names = [n for n in paths if path_names.names_a_file_in_a_folder(str(n))]
        folders = [n for n in paths if path_names.names_a_folder(str(n))]
        return (folders[0], names[0]) if len(names) == len(folders) == 1 else None

    def _access(self, name: str) -> Access:
        return (self._declared or {}).get(name) or path_names.access_of(name, self._tool, self._read_only)

    def _value(self, name: str, value: Any, depth: int) -> Any:
        if isinstance(value, str | bytes | os.PathLike):
            if self.is_path(name) or (self._declared is None and _is_path_by_value(name, value)):
                return self._path(value, self._access(name))
            return value
        if self._declared is not None and depth == 0 and name not in self._declared:
            return value
        if depth > MAX_NESTING:
            raise Refused(f"the argument {name!r} is nested too deeply to be checked.", "bad-path")
        if type(value) in (list, tuple, set, frozenset):
            items = [self._value(name, item, depth + 1) for item in value]
            return value if all(a is b for a, b in zip(items, value, strict=True)) else type(value)(items)
        fields = value if type(value) is dict else _fields_of(value)
        is_content = type(value) is dict and path_names.holds_text(name) and not self.is_path(name)
        if not fields or is_content:  # a "path" key in a document to be saved is not ours to rewrite
            return value
        inner = self if self._declared is None else self._undeclared()
        changed = {
            key: new for key, new in inner.resolve(fields, depth + 1).items() if new is not fields[key]
        }
        return _with_fields(value, changed) if changed else value

    def _undeclared(self) -> "PathArguments":
        inner = copy.copy(self)
        inner._declared = None
        return inner

    def _path(self, value: Any, access: Access) -> Any:
        text = os.fsdecode(value)
        if text.startswith("file://") and urlsplit(text).netloc in ("", "localhost"):
            return PurePath(self._path(unquote(text[text.find("/", 7) :]), access)).as_uri()
        is_url = _URL.match(text) and text.partition(":")[0].lower() not in ("file", *self._gate.roots.named)
        if is_url and "/../" not in text:
            return value
        absolute = self._absolute(text, access)
        if isinstance(value, PurePath):
            return type(value)(absolute)
        return os.fsencode(absolute) if isinstance(value, bytes) else absolute

    def _absolute(self, text: str, access: Access) -> str:
        gate, write = self._gate, access == "write"
        try:
            with gate.place(text, write, folder=access == "list") as place:
                if access != "list":
                    self._judge_folder(place, text, write)
                if place.status() is None and (wildcard := _WILDCARD.search(text)):
                    self._judge_matches(text, wildcard.start(), access)
        except Refused:
            raise
        except OSError as error:
            raise Rule("bad-path", f"cannot be used: {error.strerror}.").refuse(text) from None
        gate.allowed(access, place.path, ARGUMENT_CHECK)
        if ".." in text.split("/") or not place.links:
            return place.path + "/" * (text.endswith("/") and not place.path.endswith("/"))
        return gate.roots.absolute(gate.roots.text_of(text))  # a tool that deletes a link must get the link

    def _judge_folder(
        self, place: Place, text: str, write: bool, only: re.Pattern[str] | None = None
    ) -> None:
        """The tool may go anywhere beneath a folder, and no guard goes with it."""
        for entry in descend(place) if place.is_folder() else ():
            if only and not only.match(entry.place.path):
                continue
            if rule := self._gate.refusal_of(entry, write):
                inner = self._gate.roots.shown(entry.place.path)
                why = f"cannot be given to this tool as a whole, because {inner!r} {rule.why}"
                raise Rule(rule.name, why).refuse(text)

    def _judge_matches(self, text: str, start: int, access: Access) -> None:
        """The tool may expand a wildcard."""
        from wcmatch.glob import escape

        with self._gate.place(text[:start] or ".", write=False, folder=True) as folder:
            pattern = join(escape(folder.path, unix=True), text[start:])
            matches = compile_globs([pattern, f"{pattern}/**"], ignore_case=True)
            self._judge_folder(folder, text, access == "write", matches)


def _is_path_by_value(name: str, value: Any) -> bool:
    if isinstance(value, os.PathLike):
        return True
    if not isinstance(value, str) or path_names.holds_text(name):
        return False
    return (
        value.startswith("file:/")
        if path_names.names_an_address(name)
        else path_names.looks_like_a_path(value)
    )


def _fields_of(value: Any) -> dict[str, Any] | None:
    """Of a pydantic model or a dataclass, which is how a nested argument reaches a tool."""
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {field.name: getattr(value, field.name, None) for field in dataclasses.fields(value)}
    return dict(vars(value)) if hasattr(type(value), "model_fields") else None


def _with_fields(value: Any, changed: dict[str, Any]) -> Any:
    if type(value) is dict:
        return value | changed
    value = copy.copy(value)
    for name, new in changed.items():
        object.__setattr__(value, name, new)  # it may be frozen
    return value
