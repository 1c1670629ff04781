"""Paging and editing the text of one file."""

import re
from typing import IO

PAGE_CHARS = 50_000
_BLOCK_CHARS = 1024**2


class FileToolError(Exception):
    """The call cannot be carried out as it stands. The message tells the model what to change."""


def page(text: IO[str], offset: int, limit: int, column: int) -> str:
    """Reads in bounded pieces, as one line may be the whole of a huge file."""
    too_short = FileToolError(f"Line {offset} has fewer than {column} characters.")
    number = 1
    while number < offset and (piece := text.readline(_BLOCK_CHARS)):
        number += piece.endswith("\n")
    for skipped in range(1, column, _BLOCK_CHARS):
        wanted = min(column - skipped, _BLOCK_CHARS)
        if len(text.readline(wanted).removesuffix("\n")) < wanted:
            raise too_short
    lines: list[str] = []
    room = PAGE_CHARS
    while line := text.readline(room + 1):
        if len(line) > room and not lines:
            more = f"Continue with offset={offset}, column={column + room}."
            return f"{line[:room]}\n[Line {offset} goes on. {more}]"
        if len(line) > room or len(lines) == limit:
            last = offset + len(lines) - 1
            return f"{''.join(lines)}[Lines {offset} to {last}. Continue with offset={last + 1}.]"
        lines.append(line)
        room -= len(line)
    if lines:
        return "".join(lines)
    if column > 1:
        raise too_short
    return "[The file is empty.]" if offset == 1 else f"[The file ends before line {offset}.]"


def replaced(text: str, old: str, new: str, everywhere: bool) -> tuple[str, int]:
    if "\r\n" in text:  # the model was shown plain line ends
        windows_old, windows_new = (re.sub(r"\r?\n", "\r\n", part) for part in (old, new))
        if windows_old in text:
            old, new = windows_old, windows_new
    count = text.count(old) if old else 0
    if count == 0:
        raise FileToolError("old_text is not in the file. Read the file, and copy the text exactly.")
    if count > 1 and not everywhere:
        raise FileToolError(
            f"old_text occurs {count} times. Give more of the text around it, or set replace_all."
        )
    return text.replace(old, new), count
