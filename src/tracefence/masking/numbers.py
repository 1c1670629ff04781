"""Numbers that identify a person or an account."""

import functools
import re

from tracefence.masking.clues import digits_in_a_row
from tracefence.masking.names import REFERENCE_NAME
from tracefence.masking.rule import ALPHANUMERIC, Regex, Rule, Span, run_start, starts_word

_MOBILE = r"1[3-9]\d(?:[ .-]?\d{4}[ .-]?\d{4}|\d[ -]\d{3}[ -]\d{4}|[ -]\d{3}[ -]\d{5})"
_ID_NUMBER = (
    r"(?:1[1-5]|2[1-3]|3[1-7]|4[1-6]|5[0-4]|6[1-5]|71|8[1-3])\d{4}[ -]?"
    r"(?:19\d\d|20[0-4]\d) ?(?:0[1-9]|1[0-2])(?:0[1-9]|[12]\d|3[01])[ -]?\d{3}[\dXx]"
)
_COUNTRY_CODE = r"(?:\(\+\d{1,3}\)|\+[1-9]\d{0,2}|00[1-9]\d{0,2}(?=[ -]\d{1,4}[ -]\d{3}))"
_PHONES = (
    rf"(?:(?:\(\+?86\)|\+?86|0086)[ -]?)?{_MOBILE}",
    rf"{_COUNTRY_CODE}(?:[ .-]?\(\d{{1,4}}\))?(?:[ .-]?\d){{6,13}}",
    r"(?:1[ .-]?)?\([2-9]\d\d\)[ -]?\d{3}[ .-]?\d{4}",
    r"(?:1[ .-])?[2-9]\d\d(?:-\d{3}-|\.\d{3}\.| \d{3}-)\d{4}",
    r"(?<!\d )[2-9]\d\d \d{3} \d{4}(?! \d)",
    r"(?:\(0[1-9]\d{0,3}\) ?|0[1-9]\d{0,2}[ -])\d{3,4}[ -]\d{4}",
    r"(?:\(0[1-9]\d{1,2}\) ?|0[1-9]\d{1,2}[ -])[1-9]\d{6,7}",
    r"0[1-9]\d{3} \d{3} ?\d{3}|04\d\d \d{3} \d{3}|\([1-9]\d\) ?9?\d{4}-\d{4}",
    r"(?<!\d )0[1-9](?:(?: \d\d){4}(?! \d)|(?:\.\d\d){4})",
)
_END = r"(?![A-Za-z0-9])(?!(?!\.0(?!\d))[.-]\d{1,10}(?!\d))"  # a spreadsheet adds .0
_NUMBERS = Regex(
    rf"(?<!\d)(?:(?P<id_number>{_ID_NUMBER})(?![A-Za-z0-9])"
    r"|(?P<card>[2-6]\d{3}(?:\d{10,15}|(?P<gap>[ .-]|  )(?:\d{6}(?P=gap)\d{4,5}"
    rf"|\d{{4}}(?P=gap)\d{{4}}(?P=gap)\d{{3,4}}(?:(?P=gap)\d{{1,3}}(?![\d/]))?))){_END}"
    rf"|(?P<ssn>(?!000|666|9)\d{{3}}-(?!00)\d\d-(?!0000)\d{{4}}){_END}"
    rf"|(?P<phone>{'|'.join(_PHONES)})(?:{_END}|(?=x\d|ext|-\d{{1,4}}(?![\w-]))))"
)
_RUN_CHARACTERS = "0123456789 ().+-"
_RUN = Regex(r"[\d ().+-]*+")
_CARD = r"(?:4\d{3}|5[0-8]\d\d|2[2-7]\d\d|35\d\d|6\d{3})\d{12}|3[47]\d{13}|3[0689]\d{12}|62\d{15,17}"
_NETWORKS = Regex(_CARD)
_DOUBLED = str.maketrans("0123456789", "0246813579")
_SEPARATORS = str.maketrans("", "", " ().+-/")
_NAME_CHARACTERS = ALPHANUMERIC + " _-\\订单商品交易流水发票批次"
_REFERENCE = Regex(rf"(?i){REFERENCE_NAME}$")
_GLUED_LABELS = ("tel", "mob", "mobile", "phone", "call", "vx", "wx", "wechat")
_UNIT = Regex(r" ?(?:[条个元次人]|美元|bytes|rows|tokens)")
_DECIMAL = Regex(r"\+\d+\.\d+|\+\d{1,9}|\+\d{1,3}(?:[ .]\d{3}){1,2}|\+\d{4}-\d\d-\d\d.*")


def _numbers(hit: re.Match[str], spans: list[Span]) -> int:
    """Reads the whole run of digits and separators around a clue, as it may hold several numbers."""
    text = hit.string
    position = run_start(text, hit.start(), _RUN_CHARACTERS, 24)
    stop = (_RUN.match(text, hit.start()) or hit).end()
    # Cut out, so that the digits of an escape before the run are not taken for part of it.
    base, run = position, text[position : stop + 4]
    position = 0
    while (match := _NUMBERS.search(run, position)) and base + match.start() < stop:
        kind, start = str(match.lastgroup), base + match.start()
        length = _confirmed_length(kind, match[0]) if _stands_alone(text, start, match[0]) else 0
        if length:
            spans.append((start, start + length, kind))
        position = match.start() + (length or 1)
    return stop


def _stands_alone(text: str, start: int, number: str) -> bool:
    """Whether a number is more than the tail of a hash or a decimal, and is not said to be something else."""
    if number[-1] == "0" and number.endswith("0000000") and _UNIT.match(text, start + len(number)):
        return False
    before = text[start - 24 if start > 24 else 0 : start]
    if before[-1:] not in ' "':
        if before.endswith("****"):  # the tail of a partial mask
            return False
        if number[0] != "(" and not starts_word(text, start):
            return before.lower().endswith(_GLUED_LABELS)
        if before[-1] in ".-" and before[-2:-1].isdigit():
            return before[-1] == "-" and len(number) == 11  # a date or a serial number, then a mobile
    if number[0] in "+(":
        return True
    before = before.removesuffix(" is ").rstrip(" \t\"'\\:=#：是为/._-")
    if before[-1:].isascii():
        return not _is_reference(before[len(before.rstrip(_NAME_CHARACTERS)) :])
    return not (before[-1] in "额号戳" and _is_reference(before[-4:]))


@functools.lru_cache(maxsize=1024)
def _is_reference(name: str) -> bool:
    return bool(_REFERENCE.search(name))


def _confirmed_length(kind: str, number: str) -> int:
    if kind == "card":
        if is_card(number.translate(_SEPARATORS)):
            return len(number)
        shorter = number[:19]  # what followed was an expiry date or a security code
        return 19 if len(number) > 20 and is_card(shorter.translate(_SEPARATORS)) else 0
    if kind == "phone" and number[0] == "+" and _DECIMAL.fullmatch(number):
        return 0
    return len(number)


def is_card(number: str) -> bool:
    """Luhn's check alone would accept a tenth of all numbers, so the network's prefix and length count."""
    if not _NETWORKS.fullmatch(number):
        return False
    checked = number[-1::-2] + number[-2::-2].translate(_DOUBLED)
    return (sum(checked.encode()) - ord("0") * len(checked)) % 10 == 0


_IBAN_LENGTHS = {
    country: length
    for length, countries in {
        15: "NO",
        16: "BE",
        18: "DK FI FO GL NL",
        19: "MK SI",
        20: "AT BA EE KZ LT LU XK",
        21: "CH HR LI LV",
        22: "BG BH CR DE GB GE IE ME RS",
        23: "AE GI IL IQ",
        24: "AD CZ ES MD PK RO SA SE SK TN",
        25: "PT",
        26: "IS TR",
        27: "FR GR IT MC SM",
        28: "AL AZ BY CY DO GT HU LB PL",
        29: "BR EG QA UA",
        30: "JO KW MU",
        31: "MT",
    }.items()
    for country in countries.split()
}
_AS_NUMBERS = {ord(character): str(int(character, 36)) for character in ALPHANUMERIC}


def _iban(match: re.Match[str], spans: list[Span]) -> int:
    start, written = match.start(), match[0]
    length = _IBAN_LENGTHS[written[:2].upper()]
    iban = written.translate(_SEPARATORS)[:length]
    if len(iban) == length and starts_word(match.string, start):
        if int((iban[4:] + iban[:4]).translate(_AS_NUMBERS)) % 97 != 1:
            return 0
        end = start + [i for i, character in enumerate(written, 1) if character not in " -"][length - 1]
        if (match.string[end : end + 1] or " ") not in ALPHANUMERIC:
            spans.append((start, end, "iban"))
    return 0


def _iban_clues(country: str) -> list[str]:
    """A code that is also hexadecimal needs a longer clue, or it would turn up in every hash."""
    if set(country) <= set("ABCDEF"):
        return [f"{country}00 ", f"{country}00-0000-0", f"{country}{'0' * 10}"]
    return [f"{country}00"]


_GROUPINGS = ["000 0000", "0000 000 000", "00 00 00 00 00"]


def _long_number(match: re.Match[str], spans: list[Span]) -> int:
    """The commonest case, a mobile number by itself, is spared the search of its surroundings."""
    if not match.lastgroup:
        return _numbers(match, spans)
    start, end = match.span()
    if _stands_alone(match.string, start, match[0]):
        spans.append((start, end, "phone"))
    return end


# Most long numbers are timestamps and ids, which this turns away at once.
_LONG_NUMBER = (
    r"(?P<by_itself>(?<![\d().+-])(?<![\d ().+-] )1[3-9]\d{9}(?![\w-]|[ .][\d ().+-]))"
    rf"|(?:0086|86)?1[3-9]\d{{9}}(?!\d)|(?=\d{{14}})(?:{_ID_NUMBER}|{_CARD})(?!\d)"
    # It starts in an escape.
    r"|(?<=[%uxa-fA-F])(?:(?<=%)|(?<=%.|\\[ux])|(?<=\\[ux].)|(?<=\\u..)|(?<=\\u...))"
)


def _hong_kong_id(match: re.Match[str], spans: list[Span]) -> int:
    start = match.start() - 1
    if starts_word(match.string, start):
        spans.append((start, match.end(), "id_number"))
    return 0


RULES = [
    Rule(digits_in_a_row(11), _LONG_NUMBER, _long_number),
    Rule(["000000(0)", "000000(a)"], r"(?<=[A-Z])\d{6}\([\dA]\)", _hong_kong_id),
    Rule(
        [
            *(grouping.replace(" ", gap) for grouping in _GROUPINGS for gap in " -"),
            *["000.000.0000", "000.0000.0000", "00.00.00.00.00", "0000  0000", "000-00-0000"],
            *["0) 000", "0)000", "0)-000", "+00000", "+0 0", "+00 ", "+000 ", "+0-0", "+00-", "+000-"],
            *["+0 (", "+0(", "+00(", "+0.000.", "+00.0", "+00)", "(+0)", "(+000)"],
        ],
        # Not in a UUID.
        r"(?![\d-]{4,16}+[a-f][0-9a-f]{0,3}+-[0-9a-f]{4}|[\d-]{4,26}+[a-f][0-9a-f]{4})",
        _numbers,
    ),
    Rule(
        [clue for country in _IBAN_LENGTHS for clue in _iban_clues(country)],
        r"(?:[A-Z]{2}\d\d(?:[ -]?[A-Z0-9]){11,28}|[a-z]{2}\d\d(?: ?[a-z0-9]){11,28})",
        _iban,
    ),
]
