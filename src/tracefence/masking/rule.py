"""What a rule is made of."""

import re
from collections.abc import Callable, Iterable
from string import ascii_letters, digits
from typing import TYPE_CHECKING, Any

from tracefence.masking.clues import Clue, like

Span = tuple[int, int, str]  # start, end, kind
Finder = Callable[[str], list[Span]]
Reader = Callable[[re.Match[str], list[Span]], int]

ALPHANUMERIC = ascii_letters + digits
QUOTE = r"""(?:\\{0,7}["'`]|&quot;|&#39;)"""  # also in HTML, and in JSON that is itself inside a string


class _OnFirstUse:
    """Not `cached_property`: on Python 3.11 it takes a lock, which a forked child may inherit held."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, regex: "Regex", owner: type) -> Any:
        method = getattr(re.compile(regex.source, re.ASCII), self._name)
        setattr(regex, self._name, method)
        return method


class Regex:
    """A pattern that is compiled on first use. Compiling them all would cost a tenth of a second."""

    if TYPE_CHECKING:
        _pattern = re.compile("")
        match, fullmatch, search = _pattern.match, _pattern.fullmatch, _pattern.search
        findall, finditer, split, sub = _pattern.findall, _pattern.finditer, _pattern.split, _pattern.sub
    else:
        match, fullmatch, search, findall, finditer, split, sub = (_OnFirstUse() for _ in range(7))

    def __init__(self, source: str) -> None:
        self.source = source


class Rule(Regex):
    """A pattern that is tried only where one of its clues starts. With none, it costs a pass of its own.

    A clue that is plain text stands for all that is `like` it. `read` adds what it finds at a match to the
    spans, and returns the position up to which the rule need not be tried again.

    A `label` ends where its value starts. It is read last, and only if no other rule has found that value.
    """

    def __init__(self, clues: Iterable[str | Clue], pattern: str, read: Reader, label: bool = False) -> None:
        super().__init__(pattern)
        self.clues = [each for clue in clues for each in (like(clue) if isinstance(clue, str) else [clue])]
        self.read = read
        self.label = label


def whole_words(words: str) -> list[str]:
    """Clues for words that would otherwise turn up inside too many longer ones."""
    return [word + end for word in words.split() for end in " =:\"'\\>_.*\n"]


# \n, \u4e2d, \x20, %3D and a terminal's colour codes end in a letter or digit, but are no part of a word.
_ESCAPES = r"\\(?:[nrt]|u[0-9a-fA-F]{4}|x[0-9a-f]{2})|%[0-9A-F]{2}|%[23][a-f]|\[[0-9;]{1,12}m"
_ESCAPE = Regex(_ESCAPES)
_ESCAPE_BEFORE = Regex(rf"(?:{_ESCAPES})\Z")


def after_escape(text: str, position: int) -> int:
    """The end of the escape that `position` is inside, or else `position`."""
    start = max(position - 8, 0)
    while (escape := _ESCAPE.search(text, start, position + 6)) and escape.start() <= position:
        if (start := escape.end()) > position:
            return start
    return position


def starts_word(text: str, position: int) -> bool:
    r"""Stands in for \b, which fails beside Chinese text and after an escape."""
    if not position or text[position - 1] not in ALPHANUMERIC:
        return True
    return bool(_ESCAPE_BEFORE.search(text, max(position - 14, 0), position))


def run_start(text: str, end: int, characters: str, limit: int) -> int:
    """Where the run of `characters` that stops at `end` begins, looking back no further than `limit`."""
    floor = end - limit if end > limit else 0
    start = floor + len(text[floor:end].rstrip(characters))
    before = text[start - 5 if start > 5 else 0 : start]
    near_escape = "\\" in before or "%" in before[-2:] or before.endswith("[")
    return after_escape(text, start) if near_escape else start
