"""What stands for a Python object in the log. A framework registers its own types here.

A user's `__repr__`, properties and iterators are never run: they may be slow, query a database
or consume a stream, and recording must not change what the agent does.
"""

import builtins
import dataclasses
import datetime
import decimal
import enum
import fractions
import hashlib
import math
import re
import types
import uuid
from collections import ChainMap, UserDict, UserList, deque
from collections.abc import Callable
from functools import lru_cache, singledispatch
from pathlib import PurePath
from typing import Any

from tracefence.errors import Denied

Converter = Callable[[Any], Any]

_DATA_URL = re.compile(r"data:([\w.+/-]{0,100})(?:;[\w=.-]{1,40}){0,4};base64,")
_MEDIA_TYPE_KEYS = ("mime_type", "media_type", "mimeType", "format")
_message_converters: set[Converter] = set()


def register(kind: type, converter: Converter, *, message: bool = False) -> None:
    """Have `converter` turn a `kind` into plain data, which may in turn hold other objects."""
    _convert.register(kind, converter)
    if message:
        _message_converters.add(converter)
    conversion_of.cache_clear()


@lru_cache(maxsize=1024)
def conversion_of(kind: type) -> tuple[Converter, bool]:
    """The converter for a type, and whether the type is a chat message."""
    converter = _convert.dispatch(kind)
    return converter, converter in _message_converters


def placeholder(value: Any) -> str:
    return f"<{type(value).__name__}>"


def describe_error(error: BaseException) -> str:
    try:
        message = str(error)
    except Exception:  # noqa: BLE001 - its own __str__ may raise anything
        message = ""
    if isinstance(error, Denied):
        return message  # it is written for the model to read
    return f"{type(error).__name__}: {message}" if message else type(error).__name__


def without_data_url(text: str) -> str:
    """`text`, or a stand-in if it is an inline file."""
    match = _DATA_URL.match(text)
    if not match or " " in text:
        return text
    return _base64_stand_in(match[1], text[match.end() :])


def without_inline_file(block: dict[Any, Any]) -> dict[Any, Any]:
    """A content block, with a stand-in for its base64 data if it holds an image, a sound or a file."""
    key = "base64" if "base64" in block else "data"
    data = block.get(key)
    if type(data) is not str or len(data) < 256:
        return block
    media_type = next((block[k] for k in _MEDIA_TYPE_KEYS if type(block.get(k)) is str), None)
    if not media_type and key == "data":
        return block
    if not re.fullmatch(r"[A-Za-z0-9+/\r\n_-]*=*", data[:4096]):
        return block
    return block | {key: _base64_stand_in(media_type or "binary", data)}


def _base64_stand_in(media_type: str, data: str) -> str:
    import binascii

    try:
        return _stand_in(media_type, binascii.a2b_base64(data + "=="))
    except ValueError:
        return _stand_in(media_type, data.encode(errors="replace"))


def _stand_in(media_type: str, data: bytes) -> str:
    return f"<{media_type or 'binary'}, {len(data)} bytes, sha256 {hashlib.sha256(data).hexdigest()}>"


@singledispatch
def _convert(value: Any) -> Any:
    kind = type(value)
    if dataclasses.is_dataclass(kind):
        return {f.name: getattr(value, f.name, None) for f in dataclasses.fields(kind) if f.repr}
    if isinstance(fields := getattr(kind, "__pydantic_fields__", None), dict):
        known = {name: item for name, item in vars(value).items() if name in fields and fields[name].repr}
        return known | (value.__pydantic_extra__ or {})
    if names := getattr(kind, "__struct_fields__", None):
        return {name: getattr(value, name) for name in names}
    if kind.__module__ == "numpy" and hasattr(kind, "tolist"):
        return value.tolist() if value.size <= 10_000 else f"<{kind.__name__} of shape {value.shape}>"
    if callable(value) or isinstance(value, types.ModuleType) or not kind.__dictoffset__:
        return placeholder(value)
    # One level only: deeper lie clients, connections and the rest of the program.
    attributes = {k: v for k, v in vars(value).items() if k[0] != "_" and type(v) in (str, int, float, bool)}
    return {"type": kind.__name__, **attributes} if attributes else placeholder(value)


def _binary(value: Any) -> str:
    data = bytes(value)
    try:
        return data.decode()
    except UnicodeDecodeError:
        return _stand_in("binary", data)


def _float(value: float) -> float | str:
    return float.__float__(value) if math.isfinite(value) else float.__repr__(value)


def _tuple(value: tuple[Any, ...]) -> Any:
    names = getattr(type(value), "_fields", None)
    return dict(zip(names, value, strict=False)) if names else list(value)


def _set(value: set[Any]) -> list[Any]:
    """Sorted where it can be, so that the same set is the same content in every process."""
    return sorted(value) if {type(item) for item in value} in ({str}, {int}) else list(value)


_FROZEN_DICT = getattr(builtins, "frozendict", types.MappingProxyType)  # from Python 3.15
_STANDARD: dict[Converter, tuple[type, ...]] = {
    lambda value: dict(dict.items(value)): (dict,),
    dict: (types.MappingProxyType, _FROZEN_DICT, UserDict, ChainMap),
    lambda value: list(list.__iter__(value)): (list,),
    list: (deque, UserList),
    _tuple: (tuple,),
    _set: (set, frozenset),
    str.__str__: (str,),
    int.__int__: (int,),
    _float: (float,),
    _binary: (bytes, bytearray, memoryview),
    lambda value: value.value: (enum.Enum,),
    lambda value: value.isoformat(): (datetime.date, datetime.time),
    str: (uuid.UUID, PurePath, decimal.Decimal, fractions.Fraction, complex, datetime.timedelta, range),
    lambda value: dict(vars(value)): (types.SimpleNamespace,),
    describe_error: (BaseException,),
}
for _converter, _kinds in _STANDARD.items():
    for _kind in _kinds:
        register(_kind, _converter)
