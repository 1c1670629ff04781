r"""Full-width, typeset and \u-escaped text, brought to the form that the rules know."""

import re

from tracefence.masking.rule import Regex

_SPACES = "\xa0\u2007\u2009\u202f\u3000"
_DASHES = "\u2010\u2011\u2012\u2013\u2014\u2212"
NARROW = (
    {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)}
    | dict.fromkeys(map(ord, _SPACES), ord(" "))
    | dict.fromkeys(map(ord, _DASHES), ord("-"))
)
SIGNS = [*"０１２３４５６７８９＠", "（000）", "（0000）", "＋0", *(f"0{gap}0" for gap in _SPACES + _DASHES)]

_DISGUISED = Regex(f"[０-９Ａ-Ｚａ-ｚ＠＋－．＿（）{_SPACES}{_DASHES}]+")
_ESCAPES = Regex(r"\\u[0-9a-fA-F]{4}(?:\\u[0-9a-fA-F]{4})*+")


def undisguise(text: str) -> str:
    """The result is as long as `text`, so that a span found in one fits the other."""
    text = _ESCAPES.compiled.sub(_unescape, text)
    return text if text.isascii() else _DISGUISED.compiled.sub(lambda run: run[0].translate(NARROW), text)


def _unescape(run: re.Match[str]) -> str:
    plain = run[0].encode().decode("unicode_escape")
    return run[0] if plain.isascii() else plain.rjust(len(run[0]), "\v")
