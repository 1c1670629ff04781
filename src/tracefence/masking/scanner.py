"""Runs the rules over a text: one fast pass finds their clues, and patterns are tried only there."""

import functools
import re
from collections.abc import Iterable
from operator import itemgetter
from string import ascii_lowercase, ascii_uppercase

from ahocorasick_rs import BytesAhoCorasick, Implementation

from tracefence.masking import contexts, credentials, emails, labels, numbers
from tracefence.masking.masks import NARROW
from tracefence.masking.rule import Regex, Rule, Span

_FOLD = bytes.maketrans(f"{ascii_uppercase}123456789".encode(), f"{ascii_lowercase}000000000".encode())
# Pieces stay in the processor's cache, and bound the memory that a text of nothing but clues can take.
_PIECE = 32_768
_LONGEST_CLUE = 64
_LONG_NUMBER = numbers.LONG_NUMBER.clues[0].encode()

_SIGNS_OF_DISGUISE = [
    *"０１２３４５６７８９＠",
    *(f"0{chr(c)}0" for c, to in NARROW.items() if chr(to) in " -"),
]
_DISGUISED = Regex(
    "[０-９Ａ-Ｚａ-ｚ＠＋－．＿（）\xa0\u2007-\u2014\u202f\u2212\u3000]+|(?:\\\\u[0-9a-fA-F]{4})+"
)


class Scanner:
    def __init__(self, rules: Iterable[Rule]) -> None:
        clues: list[tuple[str, Rule | None]] = [(clue, rule) for rule in rules for clue in rule.clues]
        # A clue with no rule is a sign of disguise.
        clues += [(clue.encode("unicode_escape").decode(), None) for clue, _ in clues if not clue.isascii()]
        clues += [(sign, None) for sign in _SIGNS_OF_DISGUISE]
        self._find_clues = BytesAhoCorasick(
            [clue.encode().translate(_FOLD) for clue, _ in clues], implementation=Implementation.DFA
        ).find_matches_as_indexes
        self._rules = [*(rule for _, rule in clues), numbers.LONG_NUMBER]
        self._lengths = [*(len(clue) for clue, _ in clues), len(_LONG_NUMBER)]

    def scan(self, text: str, undisguised: bool = False) -> list[Span]:
        """Where `text` holds something to mask. Spans come in no order and may overlap."""
        spans: list[Span] = []
        done: dict[Rule, int] = {}
        rules = self._rules
        for offset in range(0, len(text), _PIECE):
            piece = text[offset : offset + _PIECE + _LONGEST_CLUE]
            data = piece.encode("utf-8", "surrogatepass")
            for clue, start, _ in self._hits(data, len(piece)):
                start += offset
                if (rule := rules[clue]) is None:
                    if not undisguised:
                        return self.scan(_DISGUISED.compiled.sub(_undisguise, text), undisguised=True)
                elif start >= done.get(rule, 0) and (match := rule.match(text, start)):
                    done[rule] = rule.read(match, spans)
            if len(data) > 48:
                credentials.find_without_clue(text, offset, offset + len(piece), data, spans)
        return spans

    def _hits(self, data: bytes, characters: int) -> list[tuple[int, int, int]]:
        """Each clue in `data`, with the character at which it starts."""
        folded = data.translate(_FOLD)
        hits = self._find_clues(folded, True)  # overlapping: "rootPassword" also holds "otp"
        # Sought apart, or a long number would be a hit at each of its digits.
        start = folded.find(_LONG_NUMBER)
        while start >= 0:
            end = start + len(_LONG_NUMBER)
            hits.append((-1, start, end))
            start = folded.find(_LONG_NUMBER, end)
        if not hits or len(data) == characters:
            return hits
        converted = []
        byte = character = 0
        for clue, _, end in sorted(hits, key=itemgetter(2)):
            character += len(data[byte:end].decode("utf-8", "surrogatepass"))
            byte = end
            converted.append((clue, character - self._lengths[clue], character))
        return converted


@functools.cache
def built_in() -> Scanner:
    return Scanner([*credentials.RULES, *contexts.RULES, *emails.RULES, *numbers.RULES, *labels.RULES])


def _undisguise(match: re.Match[str]) -> str:
    r"""Full-width or \u-escaped text as the rules know it, at the same length so that spans still fit."""
    run = match[0]
    if run[0] != "\\":
        return run.translate(NARROW)
    plain = run.encode().decode("unicode_escape")
    return run if plain.isascii() else plain.rjust(len(run), "\u3000")
