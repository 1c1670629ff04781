"""Paging and editing the text of one file."""

import re
from typing import IO

PAGE_CHARS = 50_000
_BLOCK_CHARS = 1024**2
_LONG_LINE = 1000
_LINE_END = re.compile(r"\r?\n")  # a CR by itself in old_text means only that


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
    """The model was shown plain line ends, so each matches any. New lines end as those beside them do."""
    pattern = re.compile(r"(?:\r\n|\r(?!\n)|(?<!\r)\n)".join(map(re.escape, _LINE_END.split(old))))
    count = sum(1 for _ in pattern.finditer(text)) if old else 0
    if count == 0:
        raise FileToolError("old_text is not in the file. Read the file, and copy the text exactly.")
    if count > 1 and not everywhere:
        raise FileToolError(
            f"old_text occurs {count} times. Give more of the text around it, or set replace_all."
        )
    lines = _LINE_END.split(new) if "\r\n" in old else re.split(r"(?<!\r)\n", new)

    def line_end(at: int) -> str:
        return "\r\n" if text[at - 1 : at] == "\r" else "\n"

    last_end = line_end(text.rfind("\n")) if "\n" in text else "\r" if "\r" in text else "\n"

    def fitted(match: re.Match[str]) -> str:
        at = text.find("\n", match.start(), match.start() + _LONG_LINE)
        return (line_end(at) if at >= 0 else last_end).join(lines)

    return pattern.sub(fitted, text), count
