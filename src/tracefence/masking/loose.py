"""Numbers of looser shape, which count as personal only when a word beside them says what they are."""

import re

from tracefence.masking.disguise import NARROW
from tracefence.masking.names import PERSONAL_KINDS, clues_of, field_named
from tracefence.masking.rule import Regex, Rule, Span
from tracefence.masking.ties import CHINESE_VERB, TO_INVALID_INPUT, inside_mask, name_before

_DIGITS = r"\d(?:[ .-]?\d)"
_SHAPES = {
    "phone": r"(?!\d{4}[./-]\d\d[./-]\d\d(?!\d)|\d+\.\d+(?![.\d])|\d{4}-(?:19|20)\d\d(?!\d))"
    r"\(?\+?\d(?:[ ./-]?\(?\d|\)[ -]?\d){6,14}",
    "card": rf"{_DIGITS}{{11,18}}(?!/\d)",
    "account": rf"{_DIGITS}{{6,23}}",
    "ssn": rf"{_DIGITS}{{8}}",
    "id_number": rf"(?:[A-Z]{{2}} |[A-Za-z]{{0,2}}){_DIGITS}{{5,17}}(?: [A-D]\b|[A-Za-z]|\([\dA]\))?",
    "passport": r"(?=[A-Za-z]{0,3}\d)[A-Za-z0-9]{7,10}",
    "iban": r"[A-Za-z]{2}\d\d(?: ?[A-Z0-9]{4}){2,7}(?: ?[A-Z0-9]{1,3})?",
    "code": r"\d{3,8}(?![.-]\d)",
}
_LOOSE = {kind: Regex(f"(?:{pattern})(?![A-Za-z0-9元万台部])") for kind, pattern in _SHAPES.items()}
_CARD_CODE = Regex(r"(?i)cv|security|安全")
_LEADING_CODE = Regex(
    r"(?<!\d)(\d{4,8})(?:(?= is )|(?:[(（]|[是为][您你本])[\u4e00-\u9fff]{0,8}(?=..码))(?=.{3,4}$)"
)
_WHOLE = Regex(r"\d{10,11}(?![\d.,]\d|\d)|(?<=#)\d{7}")
_NEXT_NUMBER = Regex(r"""\\?["'], ?\\?["'](?![^"']*+["']:)|、| or | / |或""")


def is_loose_number(kind: str, value: str) -> bool:
    return bool(_LOOSE[kind].fullmatch(value if value.isascii() else value.translate(NARROW)))


def _after_label(match: re.Match[str], spans: list[Span]) -> int:
    text, (start, end) = match.string, match.span("name")
    name = name_before(text, start, end)
    field = field_named(name) or field_named(f"{name} number" if _is_number_after(match) else "")
    if not field or field.kind not in PERSONAL_KINDS or inside_mask(text, end):
        return end
    number = _LOOSE[field.kind].match(text, match.end())
    if field.kind == "code":
        if number and (len(number[0]) > 3 or _CARD_CODE.search(match["name"])):
            spans.append((*number.span(), "password"))
        return end
    while number:
        spans.append((*number.span(), field.kind))
        more = _NEXT_NUMBER.match(text, end := number.end())
        number = more and _LOOSE[field.kind].match(text, more.end())
    return end


def _is_number_after(label: re.Match[str]) -> bool:
    """Whether a word such as "account" or "contact" has a whole number beside it, and no more."""
    return label["name"].lower() in ("account", "acct", "contact") and bool(
        _WHOLE.match(label.string, label.end())
    )


def _before_label(match: re.Match[str], spans: list[Span]) -> int:
    if code := _LEADING_CODE.search(match.string, max(match.start() - 18, 0), match.start() + 4):
        spans.append((*code.span(1), "password"))
    return 0


def _code(match: re.Match[str], spans: list[Span]) -> int:
    spans.append((*match.span(1), "password"))
    return match.end()


def _after_call(match: re.Match[str], spans: list[Span]) -> int:
    number = _LOOSE["phone"].match(match.string, match.end())
    # "Call 1000000 times" is no phone number.
    if number and (match[0].count(" ") != 1 or not number[0].isdigit()):
        spans.append((*number.span(), "phone"))
    return 0


_FILLER = (
    r"numbers?|num|no|nr|is|was|at|on|to|of|me|us|him|her|them|my|the|new|now|back|directly|value|id|code|card"
    r"|home|work|office|mobile|cell|phone|changed|updated|file|reads|be|should|which|s"
)
_TO_NUMBER = (
    r"""(?i:[ \t"'\\:=#.,>|\[\]：，（）\u3000-]|\*(?!\*\*\*)|[()](?![\d+])"""
    rf"|\b(?:{_FILLER})\b|号码?|號碼?|{CHINESE_VERB}){{0,14}}+"
)
_MOBILE_ALONE = r"""1[3-9]\d{9}(?:\\?["']|[，。；\n]| [^\d(o/])"""
_CLUES = clues_of(PERSONAL_KINDS)
_CHINESE_LABELS = "|".join(clue for clue in _CLUES if not clue[0].isascii())
RULES = [
    Rule(["your code is"], r"(?i)your code is:? (\d{4,8})(?![.-]?\w)", _code),
    Rule(
        [" is your "],
        r" is your (?:\w{1,20} ){0,2}(?:(?:verification|security|login|one-time) code|OTP)",
        _before_label,
    ),
    Rule(["验证码", "动态码", "校验码"], "(?:验证|动态|校验)码(?![是为：:])", _before_label),
    Rule(
        _CLUES,
        # A mobile number by itself is left to its shape: at once if it plainly follows, or else at the end.
        rf"(?![a-z]{{0,12}}+[^\w(+]{{1,8}}+{_MOBILE_ALONE})"
        rf"(?P<name>{_CHINESE_LABELS}"
        r"|(?i:[a-z]{2,24}+(?:[_-][a-z]{1,16}+){0,4}+(?:\d(?!\d))?+"
        r"(?:(?:'s)? (?:numbers?|no|id|card|code|security|file|licen[sc]e)\b){0,2}+)码?)"
        rf"(?:{TO_INVALID_INPUT})?{_TO_NUMBER}(?=(?:[A-Z]{{2}} |[A-Za-z(+]{{0,3}})\d[\d ().A-Z/-]{{2}})"
        rf"(?!(?<![A-Za-z]){_MOBILE_ALONE})",
        _after_label,
    ),
    Rule(
        ["call ", "text me", "reach", "contact ", "dial ", "ring me", "拨打", "致电"],
        r"(?i)(?:(?:call|text|reach|contact|dial|ring)(?:ed)?(?: (?:me|us|him|her|them|you))?(?: back)?"
        r"(?: at| on|(?<=call)|(?<=dial)|(?<=me)) |(?:拨打|致电) ?)(?=[\d(+])(?!\d{1,2}\.\d{1,2}\.\d)",
        _after_call,
    ),
]
