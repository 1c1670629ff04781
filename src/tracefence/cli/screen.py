"""Writing to the terminal. All text passes through here, so none of it can carry an escape code."""

import os
import re
import shutil
import sys
import unicodedata
from collections.abc import Container, Iterable, Mapping, Sequence
from datetime import datetime
from functools import cache
from typing import Any, TypeAlias

import click

from tracefence.cli.progress import make_way
from tracefence.events.codec import encode
from tracefence.events.text import printable

Piece: TypeAlias = str | tuple[str, str]  # text, or text and a style

PIPE_WIDTH = 160
MAX_COLUMN = 48
_STYLES: dict[str, dict[str, Any]] = {
    "dim": {"dim": True},
    "bold": {"bold": True},
    "good": {"fg": "green"},
    "bad": {"fg": "red"},
    "warn": {"fg": "yellow"},
    "tool": {"fg": "cyan"},
    "llm": {"fg": "magenta"},
    "retriever": {"fg": "blue"},
    "thought": {"italic": True},
}
_CODES = {name: click.style("", **style, reset=False) for name, style in _STYLES.items()}
_ASCII_AND_HAN = re.compile("[ -~\u4e00-\u9fff]+")
_WORD = re.compile(r"[!-~]+ *|. *")  # Chinese may break after any character


def status_style(status: str) -> str:
    if status == "success":
        return "good"
    return "warn" if status in ("running", "interrupted", "cancelled") else "bad"


def local_time(moment: datetime) -> str:
    return moment.astimezone().strftime("%Y-%m-%d %H:%M:%S")


def complain(message: str) -> None:
    make_way()
    click.echo(f"tracefence: {printable(message)}", err=True)


def print_json(rows: Iterable[Any]) -> None:
    for row in rows:
        make_way()
        data = encode(row)
        # JSON escapes the first 32 control codes, but a terminal also obeys those from U+007F to U+009F.
        data = re.sub(rb"\x7f|\xc2[\x80-\x9f]", lambda match: b"\\u%04x" % match[0][-1], data)
        sys.stdout.buffer.write(data + b"\n")
    sys.stdout.buffer.flush()


class Screen:
    def __init__(self) -> None:
        terminal = sys.stdout.isatty()
        self.width = max(40, shutil.get_terminal_size((PIPE_WIDTH, 0)).columns)
        self._colour = (terminal or "FORCE_COLOR" in os.environ) and not os.environ.get("NO_COLOR")
        if hasattr(sys.stdout, "reconfigure"):
            sys.stdout.reconfigure(errors="backslashreplace", write_through=False)

    def line(self, *pieces: Piece, right: Piece = "") -> None:
        """One line, cut to the width. `right` follows it and is never cut."""
        tail, tail_style = _split(right)
        room, written = self.width - (_width(tail) + 2 if tail else 0), []
        for piece in pieces:
            text, style = _split(piece)
            if (used := _width(text := text[: room * 2 + 1])) > room:
                written.append(self._styled(_head(text, room - 1).rstrip() + "…", style))
                break
            written.append(self._styled(text, style))
            room -= used
        self._write("".join(written) + ("  " + self._styled(tail, tail_style) if tail else ""))

    def paragraph(self, text: str, *lead: Piece, style: str = "", max_lines: int | None = None) -> None:
        """Wrapped text, hanging after `lead`."""
        opening = [_split(piece) for piece in lead]
        indent = sum(_width(part) for part, _ in opening)
        room = max(self.width - indent, 20)
        shown = text.strip("\n") if max_lines is None else text.strip()[: room * max_lines * 2]
        rows = [row for source in printable(shown).expandtabs(4).split("\n") for row in _wrap(source, room)]
        if max_lines is not None and len(rows := [row for row in rows if row]) > max_lines:
            rows = [*rows[: max_lines - 1], _head(rows[max_lines - 1], room - 2).rstrip() + " …"]
        prefix = "".join(self._styled(*piece) for piece in opening)
        for row in rows or [""]:
            self._write(prefix + self._styled(row, style))
            prefix = " " * indent

    def table(
        self, rows: Sequence[Mapping[str, Piece]], *, right: Container[str] = (), spare: Iterable[str] = ()
    ) -> None:
        """The `spare` columns give way, in turn, to a narrow screen. Text in the last takes what is left."""
        cells = [{header: (header, "dim") for header in rows[0]}]
        cells += [{header: _split(cell) for header, cell in row.items()} for row in rows]
        widths = {header: min(max(_width(row[header][0]) for row in cells), MAX_COLUMN) for header in rows[0]}
        last = list(widths)[-1]
        if last not in right:
            widths[last] = min(widths[last], self.width // 3)
        for header in spare:
            if sum(widths.values()) + 2 * (len(widths) - 1) > self.width:
                widths.pop(header, None)
        for row in cells:
            pieces: list[Piece] = []
            for header, width in widths.items():
                text, style = row[header]
                if header in right:
                    text = " " * (width - _width(text)) + text
                elif header != last:
                    text = text if _width(text) <= width else _head(text, width - 1) + "…"
                    text += " " * (width - _width(text))
                pieces += [(text, style), "  "]
            self.line(*pieces[:-1])

    def flush(self) -> None:
        sys.stdout.flush()

    def _styled(self, text: str, style: str) -> str:
        return f"{_CODES[style]}{text}\x1b[0m" if self._colour and style in _CODES and text else text

    def _write(self, line: str) -> None:
        make_way()
        sys.stdout.write(line.rstrip(" ") + "\n")


def _split(piece: Piece) -> tuple[str, str]:
    text, style = (piece, "") if isinstance(piece, str) else piece
    return (text if text.isprintable() else printable(text).replace("\n", " ").replace("\t", " ")), style


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    if len(text) == 1:  # as each word of wrapped Chinese is
        return _columns(text)
    others = _ASCII_AND_HAN.sub("", text)
    # The one takes a byte and a column, and the other three bytes and two columns. Counting so is fast.
    common = len(text.encode()) + len(text) - len(others.encode()) - len(others)
    return common // 2 + sum(map(_columns, others))


def _head(text: str, width: int) -> str:
    """As much of `text` as fits."""
    text = text[: max(width, 0)]
    while text and (excess := _width(text) - width) > 0:
        text = text[: -((excess + 1) // 2)]
    return text


@cache
def _columns(character: str) -> int:
    if unicodedata.combining(character):
        return 0
    return 2 if unicodedata.east_asian_width(character) in "WF" else 1


def _wrap(text: str, room: int) -> list[str]:
    if _width(text) <= room:
        return [text.rstrip()]
    rows, used = [""], 0
    for word in _WORD.findall(text):
        for part in (word[at : at + room] for at in range(0, len(word), room)):
            if used + _width(part.rstrip()) > room:
                rows.append("")
                used = 0
            rows[-1] += part
            used += _width(part)
    return [row.rstrip() for row in rows]
