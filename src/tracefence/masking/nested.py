"""Values that a telling name holds in a container, in text such as {"phone": {"number": ...}}."""

import re

from tracefence.masking.containers import OBJECT, Leaf, in_brackets, in_elements, indented
from tracefence.masking.loose import is_loose_number
from tracefence.masking.names import CODE, PERSONAL_KINDS, REFERENCE, Field, field_named, is_descriptive
from tracefence.masking.rule import Regex, Rule, Span
from tracefence.masking.ties import name_before
from tracefence.masking.values import Doubt, is_secret, is_value_of, looks_chosen

_NUMBER_KEY = Regex(
    r"(?i)(?:(?:raw|full|national|international|formatted|local)[_ -]?)?"
    r"(?:numbers?|num|no|value|digits|e164|raw|national|international|formatted|home|work|office|main|primary)"
    r"|号码"
)
_YAML_KEY = Regex(r"(?:^|\n|\\n)( *+(?:- )?)[\w.-]*\Z")
_PUBLIC_IN_JWK = ("n", "x", "y", "x5c", "x5t")
_VALUE_KEY = Regex(r"(?i)value|val|text|plain(?:text)?|值|明文")


def _container(label: re.Match[str], spans: list[Span]) -> int:
    text, (start, end) = label.string, label.span("name")
    name = name_before(text, start, end)
    outer = field_named(name) or field_named(f"{name} number")
    if not outer or outer in (CODE, REFERENCE):
        return end
    if label.lastgroup == "indented":
        if not (key := _YAML_KEY.search(text, max(start - 120, 0), start)):
            return end
        leaves = indented(text, label.end(), len(key[1]))
    else:
        leaves = (in_elements if label.lastgroup == "elements" else in_brackets)(text, label.end())
    for leaf in leaves:
        end = leaf.end
        if kind := _kind(text, leaf, outer):
            spans.append((leaf.start, end, kind))
    return end


def _kind(text: str, leaf: Leaf, outer: Field) -> str | None:
    key, value = leaf.keys[0] if leaf.keys else "", text[leaf.start : leaf.end]
    # A telling name of its own is read as a label.
    if is_descriptive(key) or key in _PUBLIC_IN_JWK or field_named(key):
        return None
    above = [field_named(name) for name in leaf.keys[1:]]
    # A name further up may be a mere heading, as "mobile" is among secrets, so it only adds to `outer`.
    fields = above[:1] if above and above[0] else [outer, *above]
    is_quoted = text[leaf.start - 1] in "\"'"
    return next((field.kind for field in fields if field and _holds(field, key, value, is_quoted)), None)


def _holds(field: Field, key: str, value: str, is_quoted: bool) -> bool:
    if field in (CODE, REFERENCE) or field.kind == "cookie":
        return False
    if field.kind in PERSONAL_KINDS:
        return bool(not key or _NUMBER_KEY.fullmatch(key)) and is_loose_number(field.kind, value)
    if _VALUE_KEY.fullmatch(key):
        return is_value_of(field.kind, value, max(field.doubt, Doubt.SOME))
    is_quantity = value.isdigit() and not is_quoted
    chosen = field.kind == "password" and not is_quantity and looks_chosen(value)
    return chosen or is_secret(value, max(field.doubt, Doubt.MUCH))


_CLUES = [
    *["passw", "secret", "token", "keys", "api_key", "apikey", "credential", "密码"],
    *["phone", "mobile", "passport", "card", "account", "ssn", "licen"],
    *["电话", "手机", "身份证", "护照", "银行卡"],
]
_NAME = r"(?P<name>\w{3,20}+|[^\x00-\x7f]{2,4}+)"
RULES = [
    Rule(
        _CLUES,
        rf"""{_NAME}(?:\\*["']? ?[:=] ?(?P<brackets>)(?=[{{\[](?:\s|\\n){{0,80}}+(?:\\*["'{{]|\w+:))"""
        r"|:(?P<indented>)(?=(?:\r?\n|\\n)[ -])|>(?P<elements>)(?=(?:\s|\\n){0,80}+<\w))",
        _container,
    ),
    # Only as a repr spaces it: `password = Field("…")` is code. It is a rule of its own, since no rule is
    # tried again within what it has read, and an object's strings may hold the other containers.
    Rule(_CLUES, rf"""{_NAME}(?:\\*["']: |=)(?={OBJECT})""", _container),
]
