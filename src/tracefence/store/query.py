"""Which traces a reader wants."""

import time
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import TypeAlias, TypedDict, get_args

from tracefence.errors import TracefenceError, did_you_mean
from tracefence.events.lines import Status
from tracefence.events.times import microseconds
from tracefence.settings.types import Duration

Moment: TypeAlias = str | datetime | timedelta

STATUSES = (*get_args(Status), "running", "unfinished")


class Filters(TypedDict, total=False):
    """The keyword arguments that select traces. A moment is a time, or an age such as "2h"."""

    since: Moment | None
    until: Moment | None
    status: str | None
    session: str | None
    user: str | None
    tool: str | None
    tag: str | None


@dataclass(frozen=True)
class Query:
    """A trace matches if any of it falls in the time range, and it has one spelling of each label."""

    since: int | None = None  # microseconds since 1970
    until: int | None = None
    status: str | None = None
    session: tuple[str, ...] = ()
    user: tuple[str, ...] = ()
    tool: tuple[str, ...] = ()
    tag: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if self.status is not None and self.status not in STATUSES:
            advice = did_you_mean(self.status, STATUSES) or f" Use one of: {', '.join(STATUSES)}."
            raise TracefenceError(f"{self.status!r} is not a status.{advice}")

    @property
    def labels(self) -> dict[str, tuple[str, ...]]:
        labels = {"session": self.session, "user": self.user, "tool": self.tool, "tag": self.tag}
        return {name: spellings for name, spellings in labels.items() if spellings}


def parse_moment(moment: Moment | None) -> int | None:
    if moment is None:
        return None
    if isinstance(moment, timedelta):
        return int((time.time() - moment.total_seconds()) * 1e6)
    try:
        if isinstance(moment, str) and moment[-1:].isalpha() and moment[-1] != "Z":
            return max(0, int((time.time() - Duration.parse(moment)) * 1e6))
        return microseconds(moment)
    except (ValueError, OverflowError):
        examples = '"2h" or "7d" ago, "2027-01-31", or "2027-01-31T09:30" in local time'
        raise TracefenceError(f"{moment!r} is not a time. Write {examples}.") from None
