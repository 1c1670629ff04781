"""Paging, editing and searching the text of one file."""

import re
from collections.abc import Iterator
from typing import IO

PAGE_CHARS = 50_000
MATCH_CHARS = 300
_BLOCK_CHARS = 1024**2


class FileToolError(Exception):
    """The call cannot be carried out as it stands. The message tells the model what to change."""


def page(text: IO[str], offset: int, limit: int, column: int) -> str:
    """Reads in bounded pieces, as one line may be the whole of a huge file."""
    number = 1
    while number < offset and (piece := text.readline(_BLOCK_CHARS)):
        number += piece.endswith("\n")
    for skipped in range(1, column, _BLOCK_CHARS):
        if text.readline(min(column - skipped, _BLOCK_CHARS)).endswith("\n"):
            raise FileToolError(f"Line {offset} has fewer than {column} characters.")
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
    return "".join(lines) or (
        "[The file is empty.]" if offset == 1 else f"[The file ends before line {offset}.]"
    )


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


def matching_lines(text: IO[str], expression: re.Pattern[str]) -> Iterator[tuple[int, str]]:
    """Searches a block at a time, which is several times quicker than a line at a time."""
    number = 1
    while block := text.read(_BLOCK_CHARS):
        block += text.readline(16 * _BLOCK_CHARS)
        position = 0
        while position < len(block) and (match := expression.search(block, position)):
            start = max(block.rfind("\n", position, match.start()) + 1, position)
            end = block.find("\n", match.start())
            end = len(block) if end < 0 else end
            if start == len(block):
                break
            number += block.count("\n", position, start)
            if found := expression.search(block, start, end):  # a match may not run on into the next line
                first = max(start, min(found.start() - MATCH_CHARS // 2, end - MATCH_CHARS))
                last = min(end, first + MATCH_CHARS)
                yield number, "…" * (first > start) + block[first:last] + "…" * (last < end)
            number, position = number + (end < len(block)), end + 1
        number += block.count("\n", position)
