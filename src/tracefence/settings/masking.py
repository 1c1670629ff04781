"""The `[masking]` table: a user's own rules."""

import re
from collections.abc import Callable
from typing import Any

from tracefence.settings.types import Table

KIND = "[a-z][a-z0-9_]{0,39}"


class MaskingSettings(Table, frozen=True):
    patterns: dict[str, Any] = {}
    fields: Any = ()
    allow: tuple[str, ...] = ()
    recognizers: tuple[Any, ...] = ()

    def __post_init__(self) -> None:
        for kind, pattern in self.patterns.items():
            _check_pattern(kind, pattern)
        if not isinstance(self.fields, dict | list | tuple | set | frozenset):
            raise ValueError('fields must be a list of names, such as ["address"], or a dict of functions')
        for name, function in self.field_functions().items():
            if not (isinstance(name, str) and any(map(str.isalpha, name))):
                raise ValueError(f"fields holds {name!r}, which is not the name of a field")
            if re.search("[,，、]", name):
                raise ValueError(f"fields holds {name!r}, which is not one name. Give each its own string")
            if not (function is None or callable(function)):
                raise ValueError(f"fields[{name!r}] must be a function, or None for the usual mask")
        if not all(map(callable, self.recognizers)):
            raise ValueError("recognizers must be functions, so they can only be given in code")

    def field_functions(self) -> dict[str, Callable[[Any], Any] | None]:
        return self.fields if isinstance(self.fields, dict) else dict.fromkeys(self.fields)

    def describe(self) -> dict[str, Any]:
        """What the log may say of these rules. A pattern can spell out a secret, so only names go in."""
        described = {
            "patterns": sorted(self.patterns),
            "fields": sorted(self.fields),
            "allow": len(self.allow),
            "recognizers": [getattr(each, "__name__", type(each).__name__) for each in self.recognizers],
        }
        return {name: value for name, value in described.items() if value}


def _check_pattern(kind: str, pattern: Any) -> None:
    if not re.fullmatch(KIND, kind):
        raise ValueError(f"{kind!r} cannot name a pattern. Use a short lower-case name, such as 'staff_id'")
    source = getattr(pattern, "pattern", pattern)
    if not isinstance(source, str) or not source:
        raise ValueError(f"the pattern {kind!r} must be a regular expression")
    if "\b" in source:
        raise ValueError(f"the pattern {kind!r} holds a backspace. Write it as 'a literal string' or r'raw'")
    try:
        re.compile(pattern)
    except re.error as error:
        raise ValueError(f"the pattern {kind!r} is not a regular expression: {error}") from None
