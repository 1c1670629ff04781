"""Recorded text, made safe and short enough to show."""

import re
from typing import Any

from tracefence.events.codec import as_text

# Control codes other than tab and newline, and the marks that reverse the direction of text.
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """`text` with whatever a terminal would act on spelled out instead."""
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text.replace("\r\n", "\n"))


def one_line(value: Any, limit: int = 80) -> str:
    """The start of a value, on one line."""
    text = as_text(value)
    line = " ".join(text[: limit * 4].split())
    return line if len(line) <= limit and len(text) <= limit * 4 else line[: limit - 1] + "…"


def signature(name: str, arguments: Any, limit: int = 400) -> str:
    """A call as it would be written in code: `read_file(path="a.md")`."""
    if not isinstance(arguments, dict):
        return f"{name}({one_line(arguments, limit)})"
    listed = ", ".join(f"{key}={as_text([value])[1:-1][:limit]}" for key, value in arguments.items())
    return f"{name}({one_line(listed, limit)})"


def duration(milliseconds: float | None) -> str:
    if milliseconds is None:
        return "-"
    if milliseconds < 999.5:
        return f"{milliseconds:.1f}ms" if milliseconds < 9.95 else f"{milliseconds:.0f}ms"
    if milliseconds < 59_950:
        return f"{milliseconds / 1000:.1f}s"
    minutes, seconds = divmod(round(milliseconds / 1000), 60)
    return f"{minutes}m{seconds:02d}s" if minutes < 60 else f"{minutes // 60}h{minutes % 60:02d}m"


def size(byte_count: float) -> str:
    for unit in ("B", "kB", "MB", "GB"):
        if byte_count < 999.5:
            return f"{byte_count:.0f} B" if unit == "B" else f"{byte_count:.3g} {unit}"
        byte_count /= 1000
    return f"{byte_count:.3g} TB"


def dollars(known: float, unpriced_calls: int = 0) -> str:
    """A cost, with a question mark for the part whose price is unknown."""
    amount = (
        f"${known:,.2f}" if known >= 1 or not known else f"${known:.4f}" if known >= 0.0001 else "<$0.0001"
    )
    return amount if not unpriced_calls else f"{amount} + ?" if known else "?"


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
