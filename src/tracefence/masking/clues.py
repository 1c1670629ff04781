"""One fast pass over a text, which finds the places where a rule is worth trying."""

from collections import Counter
from collections.abc import Iterable, Sequence
from string import ascii_lowercase, ascii_uppercase
from typing import NamedTuple

from ahocorasick_rs import BytesAhoCorasick, Implementation

Hit = tuple[int, int]  # where a clue starts, and its number

_NO_DIGIT = b"\xff"  # as what precedes a clue; UTF-8 has no such byte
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
    return [Clue(b"0" * count, _NO_DIGIT)]


class _Automaton:
    """A search mostly waits for the automaton's table, which has a column for each symbol.

    So the alphabet has only the bytes that the clues use, the commonest side by side, and one for the rest.
    """

    def __init__(self, clues: Sequence[Clue], is_ascii: bool) -> None:
        wanted = {number: clue for number, clue in enumerate(clues) if not is_ascii or clue.text.isascii()}
        counts = Counter(b"".join(before + text for text, before in wanted.values()).translate(_FOLD))
        symbols = {byte: symbol for symbol, (byte, _) in enumerate(counts.most_common(), 1)}
        self.alphabet = alphabet = bytes(symbols.get(byte, 0) for byte in _FOLD)
        no_digit = [bytes([symbol]) for symbol in sorted(set(alphabet) - {alphabet[ord("0")]})]
        patterns, self.skips, self.clues = [], [], []  # the last two by the number of a pattern
        for number, (text, before) in wanted.items():
            for opening in no_digit if before == _NO_DIGIT else [before.translate(alphabet)]:
                patterns.append(opening + text.translate(alphabet))
                self.skips.append(len(opening) - 1)
                self.clues.append(number)
        self.search = BytesAhoCorasick(patterns, implementation=Implementation.DFA).find_matches_as_indexes


class ClueFinder:
    """Not Hyperscan: it takes the GIL anew for each hit, which beside a busy thread costs 5 ms."""

    def __init__(self, clues: Sequence[Clue]) -> None:
        self._clues = clues
        self._whole_widths = [len(text) * (not before and text[-1] < 0xC0) for text, before in clues]
        self._automata: dict[bool, _Automaton] = {}  # for ASCII and for any text, each made on first use

    def find(self, text: str) -> list[Hit]:
        """The clues in order. They may overlap: "rootPassword" holds "otp"."""
        data, is_ascii = text.encode("utf-8", "surrogatepass"), text.isascii()
        if not (automaton := self._automata.get(is_ascii)):
            automaton = self._automata[is_ascii] = _Automaton(self._clues, is_ascii)
        outline = (b"\0" + data).translate(automaton.alphabet)  # a clue may ask what precedes it
        if not (found := automaton.search(outline, True)):
            return []
        skips, clues = automaton.skips, automaton.clues
        hits = [(start + skips[pattern], clues[pattern]) for pattern, start, _ in found]
        hits.sort()
        return hits if is_ascii else self._in_characters(hits, text, data)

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
