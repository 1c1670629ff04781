"""Times as the log writes them: ISO 8601, UTC, always with microseconds, so they sort as text."""

import time
from datetime import UTC, datetime, timedelta
from functools import lru_cache

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)


def now() -> str:
    return format_time(time.time_ns() // 1000)


def format_time(microseconds: int) -> str:
    second, fraction = divmod(microseconds, 1_000_000)
    return f"{_format_second(second)}.{fraction:06d}Z"


@lru_cache(maxsize=2)
def _format_second(second: int) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(second))


def microseconds(moment: str | datetime) -> int:
    """Since 1970. A time with no zone is local."""
    if isinstance(moment, str):
        moment = datetime.fromisoformat(moment)
    return ((moment if moment.tzinfo else moment.astimezone()) - _EPOCH) // _MICROSECOND
