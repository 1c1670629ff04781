"""Runs the rules over a text: one fast pass finds their clues, and patterns are tried only there."""

import functools
import re
from collections.abc import Iterable, Iterator
from itertools import accumulate, repeat
from operator import itemgetter
from string import ascii_lowercase, ascii_uppercase

from ahocorasick_rs import BytesAhoCorasick, Implementation, MatchKind

from tracefence.errors import warn
from tracefence.masking import contexts, credentials, emails, labels, loose, numbers, tables
from tracefence.masking.disguise import DISGUISE, find_unescaped, narrowed
from tracefence.masking.masks import SENSITIVE
from tracefence.masking.numbers import LONG_NUMBER
from tracefence.masking.rule import Rule, Span

Hit = tuple[int, int, int]  # which clue, start, end

_FIRST_BYTES, _LATER_BYTES = bytes(range(0xC0, 0x100)), bytes(range(0x80, 0xC0))  # of a character in UTF-8
_FOLD = bytes.maketrans(
    f"{ascii_uppercase}123456789".encode() + _FIRST_BYTES,
    f"{ascii_lowercase}000000000".encode() + b"\xff" * len(_FIRST_BYTES),
)
_ANY_DIGIT = str.maketrans("123456789", "000000000")
# Pieces stay in the processor's cache, and bound the memory that a text of nothing but clues can take.
_PIECE = 32_768
_LONGEST_CLUE = 64
_DIGITS = LONG_NUMBER.clues[0].encode()


class Scanner:
    """Clues are sought in an outline of the text, which has one byte for each character.

    There letters are lower case, digits are 0 and all that is not ASCII looks alike, so the automaton is
    small and its offsets are the text's. The few clues with no ASCII in them are sought apart.
    """

    def __init__(self, rules: Iterable[Rule]) -> None:
        self._rules: list[Rule] = []  # by the number of a clue
        outlines, wide = [], []
        for rule in (*rules, DISGUISE):
            for clue in {clue.translate(_ANY_DIGIT).lower(): None for clue in rule.clues}:
                if (outline := clue.encode().translate(_FOLD, _LATER_BYTES)).strip(b"\xff"):
                    outlines.append(outline)
                    self._rules.append(rule)
                else:
                    wide.append((clue, rule))
        self._find_clues = BytesAhoCorasick(
            outlines, implementation=Implementation.DFA
        ).find_matches_as_indexes
        numbers_of: dict[str, list[int]] = {}
        for clue, rule in wide:
            numbers_of.setdefault(clue, []).append(len(self._rules))
            self._rules.append(rule)
        self._wide_clues = list(numbers_of.items())
        # Up to 64 clues that may not overlap are sought with vector instructions, ten times as fast.
        self._find_wide_clues = BytesAhoCorasick(
            [clue.encode() for clue in numbers_of], matchkind=MatchKind.LeftmostLongest
        ).find_matches_as_indexes

    def scan(self, text: str, undisguised: bool = False) -> list[Span]:
        """Where `text` holds something to mask. Spans come in no order and may overlap."""
        spans: list[Span] = []
        done: dict[Rule, int] = {}
        offset, size = 0, len(text)
        while offset < size:
            outline, hits = self._search(text[offset : offset + _PIECE + _LONGEST_CLUE])
            earlier = len(spans)
            waiting = []
            for clue, start, _ in hits:
                start += offset
                rule = self._rules[clue]
                if (rule not in done or start >= done[rule]) and (match := rule.match(text, start)):
                    if rule.label:
                        waiting.append((rule, match))
                    elif rule is DISGUISE and not undisguised:
                        return self.scan(narrowed(text), undisguised=True)
                    else:
                        done[rule] = rule.read(match, spans)
            # Sought apart, or a long number would be a hit at each of its digits.
            if outline.find(_DIGITS) >= 0:
                for number in filter(None, map(LONG_NUMBER.match, repeat(text), _starts(outline, offset))):
                    if number.start() >= done.get(LONG_NUMBER, 0):
                        done[LONG_NUMBER] = LONG_NUMBER.read(number, spans)
            if waiting:
                _read_labels(waiting, {start: end for start, end, _ in spans[earlier:]}, spans, done)
            offset += _PIECE
        if size > 48:
            spans += credentials.without_clue(text)
        return spans

    def _search(self, text: str) -> tuple[bytes, list[Hit]]:
        """The outline of `text`, and its clues in order. They may overlap: "rootPassword" holds "otp"."""
        if text.isascii():
            outline = text.encode().translate(_FOLD)
            return outline, self._find_clues(outline, True)
        data = text.encode("utf-8", "surrogatepass")
        outline = data.translate(_FOLD, _LATER_BYTES)
        hits = self._find_clues(outline, True)
        end = 0
        for index, _, _ in self._find_wide_clues(data):
            clue, numbers_of_clue = self._wide_clues[index]
            start = text.index(clue, end)
            end = start + len(clue)
            for number in numbers_of_clue:
                hits.append((number, start, end))
        if end:
            hits.sort(key=itemgetter(2))
        return outline, hits


def _read_labels(
    waiting: list[tuple[Rule, re.Match[str]]], found: dict[int, int], spans: list[Span], done: dict[Rule, int]
) -> None:
    """Judging a value costs far more than matching its shape, so those that are `found` whole are spared."""
    for rule, label in waiting:
        text, start = label.string, label.end()
        if start in found and not text[found[start] : found[start] + 1].strip():
            continue
        if start + 1 in found and text[start] in "\"'" and text.startswith(text[start], found[start + 1]):
            continue
        if label.start() >= done.get(rule, 0):
            done[rule] = rule.read(label, spans)


def _starts(outline: bytes, offset: int) -> Iterator[int]:
    """Where each long number starts. Tool output has thousands, so no step of this loop is in Python."""
    gaps = outline.split(_DIGITS)[:-1]
    steps = map(len(_DIGITS).__add__, map(len, gaps[1:]))
    return accumulate(steps, initial=offset + len(gaps[0]))


def find(text: str) -> list[Span]:
    """Where the built-in rules would mask `text`. If one of them fails, that is everywhere."""
    try:
        scan = _built_in().scan
        return find_unescaped(text, scan) if "\\" in text and "\\u" in text else scan(text)
    except Exception as error:  # noqa: BLE001 (a fault here must neither leak nor stop the agent)
        warn(f"a masking rule raised {type(error).__name__}, so a whole value is masked. Please report this.")
        return [(0, len(text), SENSITIVE)]


@functools.cache
def _built_in() -> Scanner:
    modules = (credentials, contexts, emails, numbers, labels, loose, tables)
    return Scanner(rule for module in modules for rule in module.RULES)
