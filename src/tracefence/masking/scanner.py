"""Runs the rules over a text: one fast pass finds their clues, and patterns are tried only there."""

import functools
from collections.abc import Sequence

from tracefence.errors import warn
from tracefence.masking import (
    commands,
    contexts,
    credentials,
    dumps,
    emails,
    labels,
    loose,
    nearby,
    nested,
    numbers,
    tables,
)
from tracefence.masking.arguments import quoted_command
from tracefence.masking.clues import Clue, ClueFinder
from tracefence.masking.disguise import DISGUISE, find_unescaped, narrowed
from tracefence.masking.encoded import percent_encoded
from tracefence.masking.masks import SENSITIVE
from tracefence.masking.rule import Regex, Rule, Span

# Pieces bound the memory that a text of nothing but clues can take.
_PIECE = 32_768
_LONGEST_CLUE = 64
_SHORTEST_WITHOUT_CLUE = 49  # which spares ids and names a second pass
_PLAIN_LABEL = Regex(
    r"""[A-Za-z]{1,12}+(?:["']?: ?|=| )"""
)  # the commonest, at a tenth of the cost of them all


class Scanner:
    def __init__(self, rules: Sequence[Rule]) -> None:
        rules_of: dict[Clue, list[Rule]] = {}
        self._without_clue = [rule for rule in rules if not rule.clues]
        for rule in (*rules, DISGUISE):
            for clue in dict.fromkeys(rule.clues):
                rules_of.setdefault(clue, []).append(rule)
        self._rules = list(rules_of.values())  # by the number of a clue
        self._find_clues = ClueFinder(list(rules_of)).find

    def scan(self, text: str, undisguised: bool = False) -> list[Span]:
        """Where `text` holds something to mask. Spans come in no order and may overlap."""
        spans: list[Span] = []
        done: dict[Rule, int] = {}
        offset = 0
        while offset < len(text):
            earlier = len(spans)
            labels = []
            for start, clue in self._find_clues(text[offset : offset + _PIECE + _LONGEST_CLUE]):
                start += offset
                for rule in self._rules[clue]:
                    if rule.label:
                        labels.append((rule, start))
                    elif (rule not in done or start >= done[rule]) and (match := rule.match(text, start)):
                        if rule is DISGUISE and not undisguised:
                            return self.scan(narrowed(text), undisguised=True)
                        done[rule] = rule.read(match, spans)
            if labels:
                _read_labels(text, labels, {start: end for start, end, _ in spans[earlier:]}, spans, done)
            offset += _PIECE
        for rule in self._without_clue if len(text) >= _SHORTEST_WITHOUT_CLUE else ():
            for match in rule.finditer(text):
                rule.read(match, spans)
        return spans


def _read_labels(
    text: str, labels: list[tuple[Rule, int]], found: dict[int, int], spans: list[Span], done: dict[Rule, int]
) -> None:
    """Judging a value costs far more than matching its shape, so those that are `found` whole are spared."""
    for rule, start in labels:
        if rule in done and start < done[rule]:
            continue
        if found and (plain := _PLAIN_LABEL.match(text, start)) and _is_found(text, plain.end(), found):
            continue
        if (label := rule.match(text, start)) and not _is_found(text, label.end(), found):
            done[rule] = rule.read(label, spans)


def _is_found(text: str, start: int, found: dict[int, int]) -> bool:
    if start in found:
        return not text[found[start] : found[start] + 1].strip()
    return start + 1 in found and text[start] + text[found[start + 1] : found[start + 1] + 1] in (
        '""',
        "''",
        "{}",
    )


def find(text: str) -> list[Span]:
    """Where the built-in rules would mask `text`. If one of them fails, that is everywhere."""
    try:
        scan = _built_in().scan
        # Backwards, the search stops at backslashes and not at every u.
        return find_unescaped(text, scan) if "\\" in text and text.rfind("\\u") >= 0 else scan(text)
    except Exception as error:  # noqa: BLE001 (a fault here must neither leak nor stop the agent)
        warn(f"a masking rule raised {type(error).__name__}, so a whole value is masked. Please report this.")
        return [(0, len(text), SENSITIVE)]


@functools.cache
def _built_in() -> Scanner:
    modules = (credentials, contexts, commands, emails, numbers, labels, nearby, nested, loose, tables, dumps)
    rules = [rule for module in modules for rule in module.RULES]
    return Scanner([*rules, percent_encoded(find), quoted_command(lambda line: _built_in().scan(line))])
