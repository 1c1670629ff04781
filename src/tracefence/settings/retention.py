"""The value of `keep`."""

from datetime import timedelta
from typing import Any, Self

from tracefence.settings.types import Duration

_FORMS = 'an age such as "12h", "30d" or "4w", or a number of segments such as 100'


class Keep(str):
    """An age, or a number of segments. A bare number is never seconds."""

    @classmethod
    def parse(cls, value: Any) -> Self:
        text = f"{value.total_seconds():.0f}s" if isinstance(value, timedelta) else str(value).strip().lower()
        if text.endswith("m"):  # to read "6m" as minutes would delete half a year
            raise ValueError(
                f'{value!r} could be minutes or months. Write minutes as "min", and months in days'
            )
        if not (text.isdecimal() or text[-1:].isalpha()):
            raise ValueError(f"{value!r} is not {_FORMS}")
        try:
            Duration.parse(text)
        except ValueError:
            raise ValueError(f"{value!r} is not {_FORMS}") from None
        return cls(text)

    @property
    def segments(self) -> int | None:
        return int(self) if self.isdecimal() else None

    @property
    def seconds(self) -> float | None:
        return None if self.isdecimal() else Duration.parse(self)
