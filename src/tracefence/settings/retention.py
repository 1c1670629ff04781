"""The value of `keep`."""

from typing import Any, Self


class Keep(str):
    """An age, or a number of segments."""

    @classmethod
    def parse(cls, value: Any) -> Self:
        return cls(value)
