"""The text inside recorded values."""

import re
from collections.abc import Iterator
from typing import Any

_ESCAPE = re.compile(r"""(?:\\u[0-9a-fA-F]{4})+|\\x[0-9a-f]{2}|\\[nrt"'\\]""")
_CHARACTERS = {"n": "\n", "r": "\r", "t": "\t"}


def strings_in(value: Any) -> Iterator[str]:
    """Every string, key and number in a value."""
    stack = [value]
    while stack:
        item = stack.pop()
        if isinstance(item, str):
            yield item
        elif isinstance(item, dict):
            stack += [*item, *reversed(item.values())]
        elif isinstance(item, list):
            stack += reversed(item)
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
