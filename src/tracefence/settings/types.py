"""The kinds of value that settings are made of."""

import re
from typing import Any, Self

import msgspec

_AMOUNT = re.compile(r"\s*(\d{1,18}(?:\.\d+)?)\s*([a-z]*)\s*")


class Table(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """A group of settings. A `Path` in it that comes from tracefence.toml is relative to that file."""


def _scaled(value: Any, units: dict[str, int], example: str) -> float:
    match = _AMOUNT.fullmatch(str(value).lower())
    if not match or match[2] not in units or float(match[1]) <= 0:
        raise ValueError(f"{value!r} is not {example}")
    return float(match[1]) * units[match[2]]


class Size(int):
    """Bytes, written as a number or with a unit: 65536, "500MB", "64MiB"."""

    @classmethod
    def parse(cls, value: Any) -> Self:
        units = {"": 1, "b": 1}
        for power, letter in enumerate("kmgt", 1):
            units |= {f"{letter}b": 1000**power, f"{letter}ib": 1024**power, letter: 1024**power}
        size = _scaled(value, units, 'a size such as "500MB" or "64MiB"')
        if size < 1000 and size % 1:  # as a limit on the log, 1.5 would delete all of it
            raise ValueError(f'{value!r} is not a whole number of bytes. Give it a unit, as in "1.5GB"')
        return cls(size)


class Duration(float):
    """Seconds, written as a number or with a unit: 30, "90s", "15m", "12h", "30d", "2w"."""

    @classmethod
    def parse(cls, value: Any) -> Self:
        units = {"": 1, "s": 1, "m": 60, "min": 60, "h": 3600, "d": 86400, "w": 7 * 86400}
        return cls(_scaled(value, units, 'a length of time such as "90s", "12h" or "30d"'))
