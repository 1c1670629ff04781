"""One fast pass over a text, which finds the places where a rule is worth trying."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import hyperscan

Hit = tuple[int, int]  # where a clue starts, and its number

# No UTF-8 matches this. Asking where it starts keeps Hyperscan from building a second engine, for tiny
# texts, which would take longer to compile than all the rest.
_NEVER = rb"\xff[\xfe\xff]"
_FAR = 200  # bytes, from where looking for a clue again is quicker than counting the characters up to it


class Clue(NamedTuple):
    """`pattern` is Hyperscan's, over UTF-8. A rule is tried `width` bytes before the end of each match."""

    pattern: str
    width: int
    is_whole: bool = False  # those bytes are all of the match, so they are a match wherever they stand


def exactly(text: str) -> Clue:
    return Clue(
        re.escape(text), len(text.encode()), is_whole="?" not in text
    )  # a lone surrogate is sought as ?


def like(text: str) -> Clue:
    """`text` in any case and with any digits. A non-ASCII end of an ASCII text stands for any such."""
    if text[:-1] and text[:-1].isascii() and not text.isascii():
        head = like(text[:-1])
        return Clue(rf"{head.pattern}[\xc0-\xff]", head.width + 1)
    clue = exactly(text.lower())
    return clue._replace(pattern="(?i)" + re.sub("[0-9]", r"\\d", clue.pattern))


class ClueFinder:
    def __init__(self, clues: Sequence[Clue]) -> None:
        widths = [clue.width for clue in clues]

        def note(number: int, _start: int, end: int, _flags: int, hits: Any) -> None:
            hits.append((end - widths[number], number))

        self._note = note
        self._whole_widths = [clue.width * clue.is_whole for clue in clues]
        self._database = hyperscan.Database()
        self._database.compile(
            [_NEVER, *(clue.pattern.encode() for clue in clues)],
            [len(clues), *range(len(clues))],
            flags=[hyperscan.HS_FLAG_SOM_LEFTMOST] + [0] * len(clues),
        )
        # Each scan needs its own. A pool serves threads, signal handlers and forks alike.
        self._idle_scratches: list[hyperscan.Scratch] = []

    def find(self, text: str) -> list[Hit]:
        """The clues in order. They may overlap: "rootPassword" holds "otp"."""
        data = text.encode("utf-8", "replace") + b"\0"  # a clue may ask what follows it
        try:
            scratch = self._idle_scratches.pop()
        except IndexError:
            scratch = hyperscan.Scratch(self._database)
        hits: list[Hit] = []
        self._database.scan(data, self._note, 0, hits, scratch)
        self._idle_scratches.append(scratch)
        hits.sort()
        return hits if not hits or text.isascii() else self._in_characters(hits, text, data)

    def _in_characters(self, hits: list[Hit], text: str, data: bytes) -> list[Hit]:
        converted = []
        position = last = 0
        for start, number in hits:
            if start - last > _FAR and (width := self._whole_widths[number]):
                position = text.index(data[start : start + width].decode(), position + 1)
            else:
                position += len(data[last:start].decode())
            last = start
            converted.append((position, number))
        return converted
