"""JSON, reprs and XML that are percent-encoded, as in a query string. They are decoded and read as text."""

import functools
import re
from itertools import accumulate
from urllib.parse import unquote_plus

from tracefence.masking.rule import Finder, Regex, Rule, Span

# A quote and a colon, encoded once or twice, the start of a closing tag, and a URL with a login.
_CLUES = ["%22%3A", "%22:", "%2522%253A", "%3C%2F", "%3A%2F%2F"]
_SIGN = r"(?i)%(?:25)?2[27](?::|%3A|%253A)|%3C%2F|%3A%2F%2F[\w.-]{0,64}+%3A(?:(?!%2F)[^\s&]){1,200}?%40"
_LONGEST_HEAD = 2000
_HEAD = Regex(r'[^\s&"<>\\=?]*+')  # of a parameter's value, read backwards from the sign
_TAIL = Regex(r'[^\s&"<>\\]*+')
# Each stands for one character. A % that is encoded many times over is left, which bounds the nesting.
_CHARACTER = Regex(r"(?i)%(?!252525)(?:[0-7][\da-f]|[c-f][\da-f](?:%[89ab][\da-f]){1,3})|.")


def percent_encoded(find: Finder) -> Rule:
    """The rule that masks what `find` finds in a parameter once that is decoded."""

    def read(sign: re.Match[str], spans: list[Span]) -> int:
        text = sign.string
        start, end = _value_around(sign)
        characters = _CHARACTER.findall(text, start, end)
        if found := find("".join(map(_decoded, characters))):
            places = list(accumulate(map(len, characters), initial=start))
            for first, last, kind in found:
                skipped = _before_number(text[places[first] : places[last]], find) if kind == "phone" else 0
                spans.append((places[first] + skipped, places[last], kind))
        return end

    return Rule(_CLUES, _SIGN, read)


def _value_around(sign: re.Match[str]) -> tuple[int, int]:
    text, at = sign.string, sign.start()
    head = _HEAD.match(text[max(at - _LONGEST_HEAD, 0) : at][::-1]) or sign
    return at - head.end(), (_TAIL.match(text, at) or sign).end()


@functools.lru_cache(maxsize=4096)
def _decoded(character: str) -> str:
    return unquote_plus(character)[0]


def _before_number(phone: str, find: Finder) -> int:
    """A number that is found undecoded, as after %2B, keeps the mask that it has in any other URL."""
    return next((start for start, end, _ in find(phone) if end == len(phone)), 0)
