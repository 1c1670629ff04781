"""The text inside recorded values."""

import re
from collections.abc import Iterator
from typing import Any

_ESCAPE = re.compile(r'(?:\\u[0-9a-fA-F]{4})+|\\[nrt"]')
_CHARACTERS = {"\\n": "\n", "\\r": "\r", "\\t": "\t", '\\"': '"'}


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
    """A tool that returns `json.dumps(...)` has its Chinese and its newlines as escapes."""

    def character(match: re.Match[str]) -> str:
        escape = match[0]
        return _CHARACTERS.get(escape) or bytes.fromhex(escape.replace("\\u", "")).decode(
            "utf-16-be", "replace"
        )

    return _ESCAPE.sub(character, text) if "\\" in text else text
