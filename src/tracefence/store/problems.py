"""Lines that cannot be read. They are reported, and the rest of the log is read."""

from typing import NamedTuple

import msgspec


class Problem(NamedTuple):
    file: str
    line: int
    message: str

    def __str__(self) -> str:
        return f"{self.file}:{self.line}: {self.message}"


TORN = "torn line, cut short by a crash or a full disk"


def describe_bad_line(line: bytes, error: Exception) -> str:
    """Never quotes the line, which nobody has masked."""
    if isinstance(error, msgspec.ValidationError):
        return "foreign line: JSON, but not an event that this version of tracefence knows"
    if line.startswith(b'{"event":'):
        return TORN if "truncated" in str(error) else "damaged line"
    return "foreign line: not JSON"
