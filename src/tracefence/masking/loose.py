"""Numbers of looser shape, which count as personal only when a word beside them says what they are."""

import re

from tracefence.masking.disguise import NARROW
from tracefence.masking.names import PERSONAL_KINDS, field_named
from tracefence.masking.rule import Regex, Rule, Span, whole_words
from tracefence.masking.ties import CHINESE_VERB, inside_mask, name_before

_DIGITS = r"\d(?:[ .-]?\d)"
_SHAPES = {
    "phone": r"(?!\d{4}[./-]\d\d[./-]\d\d(?!\d)|\d+\.\d+(?![.\d])|\d{4}-(?:19|20)\d\d(?!\d))"
    r"\(?\+?\d(?:[ ./-]?\(?\d|\)[ -]?\d){6,14}",
    "card": rf"{_DIGITS}{{11,18}}(?!/\d)",
    "account": rf"{_DIGITS}{{6,23}}",
    "ssn": rf"{_DIGITS}{{8}}",
    "id_number": rf"[A-Za-z]{{0,2}}{_DIGITS}{{5,17}}(?:[A-Za-z]|\([\dA]\))?",
    "passport": r"(?=[A-Za-z]{0,3}\d)[A-Za-z0-9]{7,10}",
    "iban": r"[A-Za-z]{2}\d\d(?: ?[A-Z0-9]{4}){2,7}(?: ?[A-Z0-9]{1,3})?",
    "code": r"\d{3,8}(?![.-]\d)",
}
_LOOSE = {kind: Regex(f"(?:{pattern})(?![A-Za-z0-9元万台部])") for kind, pattern in _SHAPES.items()}
_CARD_CODE = Regex(r"(?i)cv|security|安全")
_LEADING_CODE = Regex(r"(?<!\d)\d{4,8}$")
_NEXT_NUMBER = Regex(r"""\\?["'], ?\\?["'](?![^"']*+["']:)|、| or | / |或""")


def is_loose_number(kind: str, value: str) -> bool:
    return bool(_LOOSE[kind].fullmatch(value if value.isascii() else value.translate(NARROW)))


def _after_label(match: re.Match[str], spans: list[Span]) -> int:
    text, (start, end) = match.string, match.span("name")
    field = field_named(name_before(text, start, end))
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


def _before_label(match: re.Match[str], spans: list[Span]) -> int:
    if code := _LEADING_CODE.search(match.string, max(match.start() - 9, 0), match.start()):
        spans.append((*code.span(), "password"))
    return 0


def _after_call(match: re.Match[str], spans: list[Span]) -> int:
    number = _LOOSE["phone"].match(match.string, match.end())
    # "Call 1000000 times" is no phone number.
    if number and (match[0].count(" ") != 1 or not number[0].isdigit()):
        spans.append((*number.span(), "phone"))
    return 0


_FILLER = (
    r"numbers?|num|no|nr|is|was|at|on|to|of|me|us|him|her|them|my|the|new|now|back|directly|value|id|code|card"
    r"|home|work|office|mobile|cell|phone|changed|updated|file|reads|be|should|s"
)
_TO_NUMBER = (
    r"""(?i:[ \t"'\\:=#.,*>|\[\]：，（）\u3000-]|[()](?![\d+])"""
    rf"|\b(?:{_FILLER})\b|号码?|號碼?|{CHINESE_VERB}){{0,14}}+"
)
_CLUES = (
    "phone mobile telefon fax whatsapp msisdn contact ssn social card identity national citizen resident"
    " tax_id id_n idn driver sfz nric cpf aadhaar passport iban account acct cc_n otp cvv cvc verification"
    " security one-time sms_code pincode pin码 tel："
)
_CHINESE_LABELS = (
    "电话 電話 手机 手機 座机 传真 联系方式 身份证 身份證 身分證 证件 驾驶证 驾照 社保 护照 卡号"
    " 银行卡 信用卡 储蓄卡 借记卡 账号 帐号 账户 验证码 安全码"
)
RULES = [
    Rule(
        [" is your "],
        r" is your (?:\w{1,20} ){0,2}(?:(?:verification|security|login|one-time) code|OTP)",
        _before_label,
    ),
    Rule(
        [
            *_CLUES.split(),
            *_CHINESE_LABELS.split(),
            *whole_words("tel cell pin"),
            "id n",
            "tax id",
            "my number",
        ],
        rf"(?P<name>{_CHINESE_LABELS.replace(' ', '|')}"
        r"|(?i:[a-z]{2,24}+(?:[_-][a-z]{1,16}+){0,4}+(?:\d(?!\d))?+"
        r"(?:(?:'s)? (?:numbers?|no|id|card|code|security|licen[sc]e)\b){0,2}+)码?)"
        # A mobile number by itself is left to its shape.
        rf"{_TO_NUMBER}(?=[A-Za-z(+]{{0,3}}\d[\d ().A-Z/-]{{2}})(?!1[3-9]\d{{9}}\\?[\"'])",
        _after_label,
    ),
    Rule(
        ["call ", "text me", "reach", "contact ", "dial ", "ring me", "拨打", "致电"],
        r"(?i)(?:(?:call|text|reach|contact|dial|ring)(?:ed)?(?: (?:me|us|him|her|them|you))?(?: back)?"
        r"(?: at| on|(?<=call)|(?<=dial)|(?<=me)) |(?:拨打|致电) ?)(?=[\d(+])(?!\d{1,2}\.\d{1,2}\.\d)",
        _after_call,
    ),
]
