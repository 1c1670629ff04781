"""`redact`: masking for any use, with the result in the shape of the input."""

import copy
import os
import time
from collections import deque
from collections.abc import Callable, Mapping
from pathlib import PurePath
from types import SimpleNamespace
from typing import Any

from tracefence.masking.known import raw_environment
from tracefence.masking.masker import Masker
from tracefence.masking.walk import Walk
from tracefence.settings import load_settings

_PUT_OFF_AT_DEPTH = 24
_MOST_DEPTH = 64
_SETTINGS_SECONDS = 1.0

# While recording is on, `redact` follows the rules that were given to `record`.
maskers_in_force: list[Callable[[], Masker | None]] = []
_loaded: tuple[Masker, tuple[Any, ...], float] | None = None


def redact(value: Any) -> Any:
    """A string or a nested value, masked as the log would mask it. The input is left as it is."""
    in_force = next(filter(None, (find() for find in maskers_in_force)), None)
    return _Redaction(in_force or _masker_from_settings()).run(value)


def _masker_from_settings() -> Masker:
    """Finding the settings costs more than masking does, so the answer is kept for a moment."""
    global _loaded
    loaded, now = _loaded, time.monotonic()
    if loaded is None or now > loaded[2] or loaded[1] != (os.getcwd(), raw_environment()):
        place = (os.getcwd(), raw_environment().copy())
        loaded = _loaded = (Masker(load_settings()), place, now + _SETTINGS_SECONDS)
    return loaded[0]


class _Redaction(Walk):
    """A copy of a dict or list exists before it is filled, so cycles and any depth keep their shape."""

    _copies: dict[tuple[int, frozenset[str]], tuple[Any, Any]] = {}
    _put_off: list[tuple[frozenset[str], Callable[[], None]]] = []
    _depth: int = 0

    def run(self, value: Any) -> Any:
        self.masker.notice_environment()
        masked = self.value(value)
        while self._put_off:
            self.declared, fill = self._put_off.pop()
            fill()
        return masked

    def mapping(self, mapping: dict[Any, Any]) -> Any:
        return self._copy(mapping, {}, lambda new: new.update(Walk.mapping(self, mapping)))

    def sequence(self, items: list[Any]) -> Any:
        return self._copy(items, [], lambda new: new.extend(Walk.sequence(self, items)))

    def key(self, key: Any) -> Any:
        return self.value(key)

    def other(self, value: Any) -> Any:
        if isinstance(value, str):
            masked = self.text(text := str.__str__(value))
            return value if masked is text else masked
        if isinstance(value, bytes | bytearray):
            masked = self.text(text := value.decode("utf-8", "surrogateescape"))
            return value if masked is text else type(value)(masked.encode("utf-8", "surrogateescape"))
        if isinstance(value, PurePath):
            return type(value)(self.text(str(value)))
        if isinstance(value, Mapping):
            new = _emptied(value) if isinstance(value, dict) else {}
            return self._copy(value, new, lambda new: _assign(new, Walk.mapping(self, dict(value))))
        if isinstance(value, list | deque):
            return self._copy(
                value, _emptied(value), lambda new: new.extend(Walk.sequence(self, list(value)))
            )
        if isinstance(value, tuple | set | frozenset):
            return self._rebuilt(value)
        if names := _attribute_names(value):
            return self._copy(value, copy.copy(value), lambda new: self._fill_object(new, names))
        return value

    def _copy(self, original: Any, new: Any, fill: Callable[[Any], None]) -> Any:
        identity = (id(original), self.declared)
        if identity in self._copies:
            return self._copies[identity][1]
        self._copies[identity] = (original, new)  # the original is held so that its id stays its own
        if self._depth >= _PUT_OFF_AT_DEPTH:
            self._put_off.append((self.declared, lambda: fill(new)))
        else:
            self._depth += 1
            fill(new)
            self._depth -= 1
        return new

    def _rebuilt(self, value: Any) -> Any:
        """A tuple or a set cannot be filled later, so there is a limit to their depth."""
        identity = (id(value), self.declared)
        if identity not in self._copies:
            if self._depth >= _MOST_DEPTH:
                return "[too deep]"
            self._depth += 1
            if hasattr(value, "_fields"):
                new = value._make(Walk.mapping(self, value._asdict()).values())
            elif isinstance(value, tuple):
                new = tuple(Walk.sequence(self, list(value)))
            else:
                new = (set if isinstance(value, set) else frozenset)(map(self.value, value))
            self._depth -= 1
            self._copies[identity] = (value, new)
        return self._copies[identity][1]

    def _fill_object(self, new: Any, names: list[str]) -> None:
        masked = Walk.mapping(self, {name: getattr(new, name, None) for name in names})
        for name, item in zip(names, masked.values(), strict=True):
            object.__setattr__(new, name, item)


def _emptied(container: Any) -> Any:
    new = copy.copy(container)
    new.clear()
    return new


def _assign(mapping: Any, items: dict[Any, Any]) -> None:
    for key, item in items.items():  # not update(), which a Counter takes for adding
        mapping[key] = item


def _attribute_names(value: Any) -> list[str]:
    """The fields of an object that is only data: a dataclass, a Pydantic model or a namespace."""
    kind = type(value)
    if hasattr(kind, "__dataclass_fields__"):
        import dataclasses

        return [field.name for field in dataclasses.fields(value)]
    if hasattr(kind, "__pydantic_fields__"):
        return [*vars(value), "__pydantic_extra__"]
    return list(vars(value)) if kind is SimpleNamespace else []
