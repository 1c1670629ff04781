"""The `[check]` and `[prices]` tables."""

from pathlib import Path
from typing import Annotated

import msgspec

from tracefence.settings.types import Table

Dollars = Annotated[float, msgspec.Meta(ge=0)]


class CheckSettings(Table, frozen=True):
    ignore: tuple[str, ...] = ()  # "rule", or "rule:tool" for one tool only
    rules: tuple[Path, ...] = ()  # Python files that define more


class Price(Table, frozen=True):
    """US dollars for a million tokens. Cache reads and writes cost the same as other input unless given."""

    input: Dollars
    output: Dollars
    cached: Dollars | None = None
    cache_write: Dollars | None = None
