"""A difference between two runs, set in two columns with the changed words marked."""

import difflib
import re
from collections.abc import Iterator
from itertools import groupby
from typing import NamedTuple, TypeAlias

from tracefence.analysis.diff import Difference
from tracefence.masking import MASK

MAX_WORDS = 2000  # matching words takes quadratic time
MIN_LIKENESS = 0.4  # below it, marking what little is shared only speckles the text

_WORD = re.compile(rf"{MASK.pattern}|[A-Za-z0-9_]+|\s+|.")

Pieces: TypeAlias = list[tuple[str, bool]]  # text, and whether to mark it


class Stretch(NamedTuple):
    kind: str  # same, changed, or gap
    a: Pieces
    b: Pieces


def side_by_side(difference: Difference) -> Iterator[Stretch]:
    kinds = {"@": "gap", " ": "same"}
    for kind, group in groupby(difference.lines()[1:], lambda line: kinds.get(line[0], "changed")):
        lines = [] if kind == "gap" else list(group)
        a, b = ("\n".join(line[1:] for line in lines if line[0] != other) for other in "+-")
        yield Stretch(kind, *(_marked(a, b) if kind == "changed" else _unmarked(a, b)))


def _marked(a: str, b: str) -> tuple[Pieces, Pieces]:
    x, y = ([word[0] for word in _WORD.finditer(text)] for text in (a, b))
    if len(x) + len(y) > MAX_WORDS:
        return _unmarked(a, b)
    matcher = difflib.SequenceMatcher(str.isspace, x, y, autojunk=False)
    if matcher.ratio() < MIN_LIKENESS:
        return _unmarked(a, b)
    edits = matcher.get_opcodes()
    return (
        [("".join(x[start:end]), edit != "equal") for edit, start, end, _, _ in edits if start < end],
        [("".join(y[start:end]), edit != "equal") for edit, _, _, start, end in edits if start < end],
    )


def _unmarked(a: str, b: str) -> tuple[Pieces, Pieces]:
    return [(a, False)] if a else [], [(b, False)] if b else []
