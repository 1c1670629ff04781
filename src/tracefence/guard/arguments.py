"""Checking the paths in a call to code that will open them itself."""

import copy
import dataclasses
import json
import os
import re
from collections import deque
from collections.abc import Iterable, Mapping
from pathlib import PurePath
from typing import Any, NamedTuple, cast
from urllib.parse import unquote

from tracefence.errors import SettingsError, did_you_mean
from tracefence.guard import path_names
from tracefence.guard.decisions import ARGUMENT_CHECK, rewritten
from tracefence.guard.gate import Gate, descend
from tracefence.guard.globs import compile_globs
from tracefence.guard.refusal import Refused, Rule
from tracefence.guard.roots import MAX_PATH, join
from tracefence.guard.tool_signs import Role, ToolSigns, has_a_files_ending
from tracefence.guard.walk import Place
from tracefence.settings.guard import Access

MAX_NESTING = 32

_URL = re.compile(r"[A-Za-z][A-Za-z0-9+.-]+://")
_WILDCARD = re.compile(r"[^/]*[*?].*", re.DOTALL)


class PathArguments:
    """The path arguments of one tool. If `open_ended`, it has parameters that `signs` does not list."""

    def __init__(
        self,
        gate: Gate,
        signs: ToolSigns,
        declared: Iterable[str] | Mapping[str, Access] | None = None,
        *,
        open_ended: bool = False,
        read_only: bool = False,
    ) -> None:
        tool, known = signs.name, list(signs.parameters)
        self._gate, self._tool, self._signs, self._read_only = gate, tool, signs, read_only
        declared = gate.settings.path_arguments.get(tool) if declared is None else declared
        self._declared: dict[str, Access | None] | None = None
        if isinstance(declared, Mapping):
            self._declared = dict(declared)
        elif declared is not None:
            self._declared = dict.fromkeys([declared] if isinstance(declared, str) else declared)
        for name, access in (self._declared or {}).items():
            if not open_ended and name not in known:
                raise SettingsError(f"{tool} has no argument {name!r}.{did_you_mean(name, known)}")
            if access not in (None, "list", "read", "write"):
                raise SettingsError(f"The access to {name!r} must be 'list', 'read' or 'write'.")

    def is_path(self, name: str) -> bool:
        if self._declared is not None:
            return name in self._declared
        return self._signs.role(name) == "path"

    def check(self, arguments: Mapping[str, Any]) -> dict[str, Any]:
        """`arguments` with each path made absolute, for the tool would take it from its own folder."""
        with self._gate.deciding("call", self._tool, ARGUMENT_CHECK):
            checked = self.resolve(arguments)
        new = {name: value for name, value in checked.items() if value is not arguments[name]}
        rewritten(self._tool, {name: value for name, value in new.items() if value != arguments[name]})
        return checked

    def resolve(self, arguments: Mapping[str, Any], depth: int = 0) -> dict[str, Any]:
        """`check`, for a caller that logs the refusal itself."""
        checked = dict(arguments)
        pair = self._folder_and_name(arguments)
        for name, value in arguments.items():
            if pair and name == pair[0]:
                checked[name] = self._path(value, "list")
                self._absolute(os.path.join(value or ".", arguments[pair[1]]), self._access(pair[1]))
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
        if isinstance(value, str) and self._declared is None:
            return self._guessed(name, value, depth)
        if isinstance(value, str | bytes | os.PathLike):
            is_path = self.is_path(name) or (self._declared is None and isinstance(value, os.PathLike))
            return self._path(value, self._access(name)) if is_path else value
        if self._declared is not None and depth == 0 and name not in self._declared:
            return value
        if depth > MAX_NESTING:
            raise Refused(f"the argument {name!r} is nested too deeply to be checked.", "bad-path")
        if type(value) in (list, tuple, set, frozenset, deque):
            items = [self._value(name, item, depth + 1) for item in value]
            is_unchanged = all(a is b for a, b in zip(items, value, strict=True))
            return value if is_unchanged else _with_items(value, items)
        fields = _fields_of(value)
        is_content = fields is value and path_names.holds_text(name) and not self.is_path(name)
        if not fields or is_content:  # a "path" key in a document to be saved is not ours to rewrite
            return value
        inner = self if self._declared is None else self._undeclared()
        changed = {
            key: new for key, new in inner.resolve(fields, depth + 1).items() if new is not fields[key]
        }
        return _with_fields(value, changed) if changed else value

    def _guessed(self, name: str, value: str, depth: int) -> Any:
        role = self._signs.role(name)
        if role == "text":
            return value
        if (packed := unpacked(value)) is not None:
            if self._signs.may_pack_arguments(name):
                is_object = isinstance(packed, dict)  # whose keys, and not `name`, say what it holds
                checked = self._value("" if is_object else name, packed, depth + 1)
                if checked is not packed or role != "path":
                    return repacked(value, packed, checked)
            elif role != "path":
                self._refuse_files_within(name, packed, depth)
                return value
        is_there = role == "likely" and os.path.isfile(join(self._gate.roots.workspace.path, value))
        if role == "path" or is_there or _is_path_by_value(name, value, role):
            return self._path(value, self._access(name))
        self._refuse_file_named(name, value)
        return (
            self._path(value, self._access(name)) if role == "likely" and has_a_files_ending(value) else value
        )

    def _refuse_files_within(self, name: str, document: Any, depth: int) -> None:
        """It may be a document to be stored or sent, so nothing in it is rewritten."""
        if depth > MAX_NESTING or self._signs.role(name) == "text":
            return
        if isinstance(document, str):
            self._refuse_file_named(name, document)
        elif isinstance(document, dict):
            for key, item in document.items():
                self._refuse_files_within(key, item, depth + 1)
        elif isinstance(document, list):
            for item in document:
                self._refuse_files_within(name, item, depth + 1)

    def _refuse_file_named(self, name: str, value: str) -> None:
        """The value is passed on as it is, so a tool that opens it will start from its own folder."""
        is_word = "." not in value and "/" not in value and not self._signs.may_use_files
        if is_word or len(value) > MAX_PATH or "\n" in value:
            return
        gate, spelled = self._gate, os.path.expanduser(value) if value.startswith("~/") else value
        # A repository has its README.md, and so has the folder that the agent was started in.
        is_namesake = self._signs.role(name) == "elsewhere" and not (os.path.isabs(spelled) or ".." in value)
        for start in (os.curdir, gate.roots.workspace.path):
            path = os.path.join(start, spelled)
            if not os.path.exists(path) or os.path.isdir(path):
                continue
            path = os.path.join(os.getcwd(), spelled) if start == os.curdir else path
            if is_namesake and not gate.policy.refusal(path, write=False, folder=True):
                continue
            try:
                with gate.place(path, write=self._access(name) == "write"):
                    pass
            except Refused as refused:
                why = f"names a file that this tool may not be given. {gate.roots.advice}"
                raise Rule(refused.rule, why).refuse(value) from None

    def _undeclared(self) -> "PathArguments":
        inner = copy.copy(self)
        inner._declared = None
        return inner

    def _path(self, value: Any, access: Access) -> Any:
        text = os.fsdecode(value)
        is_uri = text.startswith(("file:///", "file://localhost/"))
        is_url = _URL.match(text) and text.partition(":")[0].lower() not in ("file", *self._gate.roots.named)
        if is_url and "/../" not in text:
            return value
        local = unquote(text[text.find("/", 7) :]) if is_uri else text
        absolute = self._absolute(local, access, is_passed=True)
        if is_uri:
            return PurePath(absolute).as_uri()
        if isinstance(value, PurePath):
            return type(value)(absolute)
        return os.fsencode(absolute) if isinstance(value, bytes) else absolute

    def _absolute(self, text: str, access: Access, is_passed: bool = False) -> str:
        gate, write = self._gate, access == "write"
        try:
            with gate.place(text, write, folder=access == "list") as place:
                if access != "list":
                    self._judge_folder(place, text, write)
                if place.status() is None and (wildcard := _WILDCARD.search(gate.roots.text_of(text))):
                    self._judge_matches(wildcard.string, wildcard.start(), access)
        except Refused:
            raise
        except OSError as error:
            raise Rule("bad-path", f"cannot be used: {error.strerror}.").refuse(text) from None
        except ValueError as error:
            raise Rule("bad-path", f"cannot be used: {error}.").refuse(text) from None
        if ".." in text.split("/") or not place.links:
            absolute = place.path + "/" * (text.endswith("/") and not place.path.endswith("/"))
        else:  # a tool that deletes a link must get the link
            absolute = gate.roots.absolute(gate.roots.text_of(text))
        reason = f"The tool was given {absolute!r} for {text!r}." if is_passed and absolute != text else None
        gate.allowed(access, place.path, ARGUMENT_CHECK, reason)
        return absolute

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


def unpacked(text: Any) -> Any:
    """The object or list that a string of JSON holds, or None."""
    try:
        return json.loads(text) if isinstance(text, str) and text.lstrip().startswith(("{", "[")) else None
    except (ValueError, RecursionError):
        return None


def repacked(text: str, packed: Any, checked: Any) -> str:
    return text if checked == packed else json.dumps(checked, ensure_ascii=False)


def _is_path_by_value(name: str, value: str, role: Role) -> bool:
    if role == "elsewhere":
        return value.startswith("../") or "/../" in value  # no service takes these
    is_address = path_names.names_an_address(name)
    return value.startswith("file:/") if is_address else path_names.looks_like_a_path(value)


def _is_plain_mapping(value: Any) -> bool:
    """Any other may be a database, and there is no telling how to make a changed one."""
    return isinstance(value, Mapping) and type(value).__module__ in ("builtins", "collections")


def _fields_of(value: Any) -> Mapping[str, Any] | None:
    """Of a mapping, or of the object as which a nested argument reaches a tool. A parsed URL is none."""
    if _is_plain_mapping(value):
        return cast(Mapping[str, Any], value)
    if isinstance(value, tuple) and hasattr(value, "_fields") and not hasattr(value, "geturl"):
        return dict(zip(value._fields, value, strict=True))
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {field.name: getattr(value, field.name, None) for field in dataclasses.fields(value)}
    return dict(vars(value)) if hasattr(type(value), "model_fields") else None


def _with_items(value: Any, items: list[Any]) -> Any:
    return deque(items, value.maxlen) if type(value) is deque else type(value)(items)


def _with_fields(value: Any, changed: dict[str, Any]) -> Any:
    if _is_plain_mapping(value):
        return value | changed
    if isinstance(value, tuple):
        return cast(NamedTuple, value)._replace(**changed)
    value = copy.copy(value)
    for name, new in changed.items():
        object.__setattr__(value, name, new)  # it may be frozen
    return value
