"""Times as the log writes them: ISO 8601, UTC, always with microseconds, so they sort as text."""

import time
from datetime import UTC, datetime, timedelta

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)


_second = (-1, "")  # the last one that was formatted


def now() -> str:
    return format_time(time.time_ns() // 1000)


def format_time(microseconds: int) -> str:
    global _second
    second, text = _second
    if second != microseconds // 1_000_000:
        second = microseconds // 1_000_000
        _second = _, text = second, time.strftime("%Y-%m-%dT%H:%M:%S.", time.gmtime(second))
    return f"{text}{str(microseconds % 1_000_000).zfill(6)}Z"


def microseconds(moment: str | datetime) -> int:
    """Since 1970. A time with no zone is local."""
    if isinstance(moment, str):
        moment = datetime.fromisoformat(moment)
    return ((moment if moment.tzinfo else moment.astimezone()) - _EPOCH) // _MICROSECOND
