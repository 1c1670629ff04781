"""One fast pass over a text, which finds the places where a rule is worth trying."""

from collections.abc import Iterable, Sequence
from string import ascii_lowercase, ascii_uppercase
from typing import NamedTuple

from ahocorasick_rs import BytesAhoCorasick, Implementation

Hit = tuple[int, int]  # where a clue starts, and its number

_FOLD = bytes.maketrans(f"{ascii_uppercase}123456789".encode(), f"{ascii_lowercase}000000000".encode())
_FIRST_BYTES = range(0xC2, 0xF5)  # of the characters that are not ASCII
_FAR = 200  # bytes, from where looking for a clue again is quicker than counting the characters up to it


class Clue(NamedTuple):
    """UTF-8, sought in any case and with any digits. A rule is tried where `text` starts."""

    text: bytes
    before: bytes = b""


def like(text: str) -> list[Clue]:
    """A non-ASCII end of an ASCII text stands for any such."""
    head = text[:-1]
    if head and head.isascii() and not text.isascii():
        return [Clue(head.encode().translate(_FOLD) + bytes([first])) for first in _FIRST_BYTES]
    return [Clue(text.encode().translate(_FOLD))]


def after(words: Iterable[str], text: str) -> list[Clue]:
    """`text`, where it follows one of `words`."""
    return [Clue(text.encode(), word.encode()) for word in words]


def digits_in_a_row(count: int) -> list[Clue]:
    """Only where they start, or a long number would be a clue at each of its digits."""
    return [Clue(b"0" * count, bytes([last])) for last in sorted(set(_FOLD[:0xC0]) - set(b"0"))]


class ClueFinder:
    """Not Hyperscan: it takes the GIL anew for each hit, which beside a busy thread costs 5 ms."""

    def __init__(self, clues: Sequence[Clue]) -> None:
        self._skips = [len(clue.before) - 1 for clue in clues]
        self._whole_widths = [len(text) * (not before and text[-1] < 0xC0) for text, before in clues]
        self._search = BytesAhoCorasick(
            [(before + text).translate(_FOLD) for text, before in clues], implementation=Implementation.DFA
        ).find_matches_as_indexes

    def find(self, text: str) -> list[Hit]:
        """The clues in order. They may overlap: "rootPassword" holds "otp"."""
        data = text.encode("utf-8", "surrogatepass")
        outline = b"\0" + data.translate(_FOLD)  # a clue may ask what precedes it
        if not (found := self._search(outline, True)):
            return []
        skips = self._skips
        hits = [(start + skips[number], number) for number, start, _ in found]
        hits.sort()
        return hits if text.isascii() else self._in_characters(hits, text, data)

    def _in_characters(self, hits: list[Hit], text: str, data: bytes) -> list[Hit]:
        converted = []
        position = last = 0
        for start, number in hits:
            if start - last > _FAR and (width := self._whole_widths[number]):
                position = text.index(data[start : start + width].decode(), position + 1)
            else:
                position += len(data[last:start].decode("utf-8", "surrogatepass"))
            last = start
            converted.append((position, number))
        return converted
