"""The text inside recorded values."""

import json
import re
from collections.abc import Iterator
from typing import Any

from tracefence.events.codec import as_text, pretty
from tracefence.events.text import one_line, printable

_ESCAPE = re.compile(r"""(?:\\u[0-9a-fA-F]{4})+|\\x[0-9a-f]{2}|\\[nrt"'\\]""")
_JSON_ESCAPE = re.compile(r"(?:\\u[0-9a-fA-F]{4})+|\\\\")
_CHARACTERS = {"n": "\n", "r": "\r", "t": "\t"}


def strings_in(value: Any, walked: dict[int, Any] | None = None) -> Iterator[str]:
    """Every string, key and number in a value, but for those of the objects in `walked`, which it adds to.

    The states of a long run share their messages, and would each be walked from the first.
    """
    stack, walked = [value], {} if walked is None else walked
    while stack:
        item = stack.pop()
        if isinstance(item, str):
            yield item
        elif isinstance(item, dict):
            walked[id(item)] = item  # held, so that its id stays its own
            stack += [*item, *reversed(item.values())]
        elif isinstance(item, list):
            stack += [inner for inner in reversed(item) if id(inner) not in walked]
        elif type(item) in (int, float):
            yield str(item)


def unescaped(text: str) -> str:
    """Text that went through `json.dumps` or `repr` has escapes for its Chinese, quotes and newlines."""

    def character(match: re.Match[str]) -> str:
        escape = match[0]
        if escape[1] == "u":
            return bytes.fromhex(escape.replace("\\u", "")).decode("utf-16-be", "replace")
        return chr(int(escape[2:], 16)) if escape[1] == "x" else _CHARACTERS.get(escape[1], escape[1])

    return _ESCAPE.sub(character, text) if "\\" in text else text


def legible(text: str) -> str:
    """With the Chinese that `json.dumps` wrote as escapes spelled out. Those that JSON itself needs stay."""

    def characters(match: re.Match[str]) -> str:
        return printable(json.dumps(json.loads(f'"{match[0]}"'), ensure_ascii=False)[1:-1])

    return _JSON_ESCAPE.sub(characters, text) if "\\u" in text else text


def glimpse(value: Any, limit: int) -> str:
    """The start of a value on one line, legible if it is JSON."""
    return one_line(_legible_if_json(as_text(value)[: limit * 24]), limit)


def laid_out(value: Any) -> str:
    """Indented and legible if it is JSON, and else as it is."""
    return _legible_if_json(pretty(value))


def _legible_if_json(text: str) -> str:
    return legible(text) if text[:1] in ("{", "[") else text
