"""Runs the rules over a text: one fast pass finds their clues, and patterns are tried only there."""

import functools
from collections.abc import Iterable
from operator import itemgetter
from string import ascii_lowercase, ascii_uppercase

from ahocorasick_rs import BytesAhoCorasick, Implementation

from tracefence.errors import warn
from tracefence.masking import contexts, credentials, emails, labels, loose, numbers, tables
from tracefence.masking.disguise import SIGNS, find_unescaped, narrowed
from tracefence.masking.masks import SENSITIVE
from tracefence.masking.rule import Rule, Span

_FOLD = bytes.maketrans(f"{ascii_uppercase}123456789".encode(), f"{ascii_lowercase}000000000".encode())
# Pieces stay in the processor's cache, and bound the memory that a text of nothing but clues can take.
_PIECE = 32_768
_LONGEST_CLUE = 64
_LONG_NUMBER = numbers.LONG_NUMBER.clues[0].encode()


class Scanner:
    def __init__(self, rules: Iterable[Rule]) -> None:
        clues: list[tuple[str, Rule | None]] = [(clue, rule) for rule in rules for clue in rule.clues]
        clues += [(sign, None) for sign in SIGNS]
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
                if (rule := rules[clue]) is None:  # a sign of full-width or typeset text
                    if not undisguised:
                        return self.scan(narrowed(text), undisguised=True)
                elif start >= done.get(rule, 0) and (match := rule.match(text, start)):
                    done[rule] = rule.read(match, spans)
        if len(text) > 48:
            spans += credentials.without_clue(text)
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
