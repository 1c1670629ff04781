"""The log's statistics, scaled for charts."""

import math
from datetime import datetime, timedelta
from functools import cached_property
from typing import Any, Literal, NamedTuple

from tracefence.events.times import microseconds
from tracefence.log import Log

MAX_HOURS = 72  # a longer time is charted by day
MIN_PERIODS = 12
MAX_PERIODS = 365
TABLE_ROWS = 50

_HOUR = 3_600_000_000
_STEPS = {"hour": (timedelta(hours=1), "%Y-%m-%d %H:00"), "day": (timedelta(days=1), "%Y-%m-%d")}


class Period(NamedTuple):
    label: str
    since: str
    until: str
    row: dict[str, Any]  # empty if it had no calls


class Overview:
    """Each table is a pass over the log's calls, so each is made only when the page reaches it."""

    def __init__(self, log: Log, since: str | None) -> None:
        self._log, self.size = log, log.size()
        first, last = (microseconds(self.size[end] or datetime.now()) for end in ("first_time", "last_time"))
        is_recent = last >= (log.query(since="7d").since or 0)
        self.range = since or ("7d" if is_recent else "all")
        self.since = None if self.range == "all" else self.range
        covered = last - max(first, log.query(since=self.since).since or 0)
        self.unit: Literal["hour", "day"] = "hour" if covered <= MAX_HOURS * _HOUR else "day"

    @cached_property
    def total(self) -> dict[str, Any] | None:
        return next(iter(self._log.stats("all", since=self.since)), None)

    def table(self, by: Literal["tool", "model"]) -> list[dict[str, Any]]:
        return self._log.stats(by, limit=TABLE_ROWS, since=self.since)

    @cached_property
    def periods(self) -> list[Period]:
        """Up to the latest that had a call, with the quiet ones filled in."""
        rows = {row[self.unit]: row for row in self._log.stats(self.unit, since=self.since)}
        if not rows:
            return []
        step, form = _STEPS[self.unit]
        first, last = datetime.fromisoformat(min(rows)), datetime.fromisoformat(max(rows))
        count = min(max((last - first) // step + 1, MIN_PERIODS), MAX_PERIODS) | 1  # so one is in the middle
        starts = [last - step * back for back in reversed(range(count))]
        return [
            Period(
                f"{at:{form}}"[5:],
                f"{at:%Y-%m-%dT%H:%M}",
                f"{at + step:%Y-%m-%dT%H:%M}",
                rows.get(f"{at:{form}}", {}),
            )
            for at in starts
        ]

    def axis_top(self, fields: list[str], *, stacked: bool) -> float:
        """A round number above every period's value, whose half is round too."""
        combine = sum if stacked else max
        peak = max(combine([period.row.get(field) or 0 for field in fields]) for period in self.periods)
        if peak <= (2 if stacked else 0):
            return 2
        power = 10.0 ** math.floor(math.log10(peak))
        return next(power * factor for factor in (1, 2, 4, 6, 8, 10) if power * factor >= peak)
