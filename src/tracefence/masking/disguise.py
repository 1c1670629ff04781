r"""Full-width, typeset and \u-escaped text, brought to the form that the rules know."""

import re
from collections.abc import Iterator
from itertools import pairwise

from tracefence.masking.rule import Finder, Regex, Rule, Span

_SPACES = "\xa0\u2007\u2009\u202f\u3000"
_DASHES = "\u2010\u2011\u2012\u2013\u2014\u2212"
NARROW = (
    {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)}
    | dict.fromkeys(map(ord, _SPACES), ord(" "))
    | dict.fromkeys(map(ord, _DASHES), ord("-"))
)
# Where this matches, the scanner starts again on the narrowed text.
DISGUISE = Rule(
    [*"０１２３４５６７８９＠＋", "（000）", "（0000）", *(f"0{gap}0" for gap in _SPACES + _DASHES)],
    rf"[０-９＠]|（\d{{3,4}}）|＋\d|\d[{_SPACES}{_DASHES}]\d",
    lambda match, _: match.end(),
)

_DISGUISED = Regex(f"[０-９Ａ-Ｚａ-ｚ＠＋－．＿（）{_SPACES}{_DASHES}]+")
_NOT_ASCII = "u(?!00[0-7])[0-9a-fA-F]{4}"
_ESCAPES = Regex(rf"\\(\\?){_NOT_ASCII}(?:\\\1{_NOT_ASCII})*+")  # twice escaped in JSON inside JSON


def narrowed(text: str) -> str:
    """The result is as long as `text`, so that a span found in one fits the other."""
    return _DISGUISED.sub(lambda run: run[0].translate(NARROW), text)


def unescaped(text: str) -> str:
    return _ESCAPES.sub(_decoded, text)


def find_unescaped(text: str, find: Finder) -> list[Span]:
    r"""What `find` finds once the \u escapes are read, as spans of `text`."""
    if not _ESCAPES.search(text):
        return find(text)
    quick = _as_json_dumps_wrote_it(text)
    spans = find(unescaped(text) if quick is None else quick)
    edges = sorted({edge for span in spans for edge in span[:2]})
    places = dict(_places_by_runs(text, edges) if quick is None else _places_by_count(quick, edges))
    return [(places[start], places[end], kind) for start, end, kind in spans]


def _as_json_dumps_wrote_it(text: str) -> str | None:
    """`text` decoded in one call, if exactly its non-ASCII characters were escaped."""
    if not text.isascii() or "\\\\u" in text:
        return None
    plain = text.encode().decode("raw_unicode_escape", "replace")
    return plain if "\ufffd" not in plain and _escaped_length(plain) == len(text) else None


def _escaped_length(plain: str) -> int:
    return 6 * len(plain) - 5 * len(plain.encode("ascii", "ignore"))


def _places_by_count(plain: str, edges: list[int]) -> Iterator[tuple[int, int]]:
    place = 0
    for last, edge in pairwise([0, *edges]):
        place += _escaped_length(plain[last:edge])
        yield edge, place


def _places_by_runs(text: str, edges: list[int]) -> Iterator[tuple[int, int]]:
    runs, saved = _ESCAPES.finditer(text), 0
    run = next(runs, None)
    for edge in edges:
        inside = 0
        while run and (passed := edge + saved - run.start()) > 0:
            width = 6 + len(run[1])
            if passed < (count := len(run[0]) // width):
                inside = passed * (width - 1)
                break
            saved += count * (width - 1)
            run = next(runs, None)
        yield edge, edge + saved + inside


def _decoded(run: re.Match[str]) -> str:
    return run[0].replace("\\\\", "\\").encode().decode("raw_unicode_escape")
