"""JSON, reprs and XML that are percent-encoded, as in a query string. They are decoded and read as text."""

import functools
import re
from itertools import accumulate
from urllib.parse import unquote_plus

from tracefence.masking.rule import Regex, Rule, Span

_LONGEST_HEAD = 2000
_PARAMETER = Regex(r'[^\s&"<>\\]*+')
_HEAD = Regex(r'[^\s&"<>\\=?]*+')  # read backwards
# Each stands for one character. A % that is encoded many times over is left, which bounds the nesting.
_CHARACTER = Regex(r"(?i)%(?!252525)(?:[0-7][\da-f]|[c-f][\da-f](?:%[89ab][\da-f]){1,3})|.")


@functools.lru_cache(maxsize=4096)
def _decoded(character: str) -> str:
    return unquote_plus(character)[0]


def _parameter(clue: re.Match[str], spans: list[Span]) -> int:
    from tracefence.masking.scanner import find  # which imports this module

    text, at = clue.string, clue.start()
    start = at - (_HEAD.match(text[max(at - _LONGEST_HEAD, 0) : at][::-1]) or clue).end()
    end = (_PARAMETER.match(text, at) or clue).end()
    characters = _CHARACTER.findall(text, start, end)
    if found := find("".join(map(_decoded, characters))):
        places = list(accumulate(map(len, characters), initial=start))
        for first, last, kind in found:
            first, last = places[first], places[last]
            if kind == "phone":
                first += _before_plain_number(text[first:last], find(text[first:last]))
            spans.append((first, last, kind))
    return end


def _before_plain_number(phone: str, found: list[Span]) -> int:
    """A number that is found undecoded, as after %2B, keeps the mask that it has in any other URL."""
    return next((start for start, end, _ in found if end == len(phone)), 0)


RULES = [
    Rule(
        # A quote and a colon, encoded once or twice, the start of a closing tag, and a URL with a login.
        ["%22%3A", "%22:", "%2522%253A", "%3C%2F", "%3A%2F%2F"],
        r"(?i)%(?:25)?2[27](?::|%3A|%253A)|%3C%2F|%3A%2F%2F[\w.-]{0,64}+%3A(?:(?!%2F)[^\s&]){1,200}?%40",
        _parameter,
    )
]
