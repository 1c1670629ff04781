"""Times as the log writes them: ISO 8601, UTC, always with microseconds, so they sort as text."""

import time
from datetime import UTC, datetime, timedelta
from functools import lru_cache

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)


def now() -> str:
    """Every event calls this, and cutting up digits costs half of what formatting numbers does."""
    nanoseconds = str(time.time_ns()).zfill(10)
    return f"{_second(nanoseconds[:-9])}{nanoseconds[-9:-3]}Z"


@lru_cache(maxsize=1)
def _second(digits: str) -> str:
    return format_time(int(digits) * 1_000_000).removesuffix("000000Z")


def format_time(microseconds: int) -> str:
    second, fraction = divmod(microseconds, 1_000_000)
    return time.strftime(f"%Y-%m-%dT%H:%M:%S.{fraction:06}Z", time.gmtime(second))


def microseconds(moment: str | datetime) -> int:
    """Since 1970. A time with no zone is local."""
    if isinstance(moment, str):
        moment = datetime.fromisoformat(moment)
    return ((moment if moment.tzinfo else moment.astimezone()) - _EPOCH) // _MICROSECOND
