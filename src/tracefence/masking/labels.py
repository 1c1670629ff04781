"""Credentials that follow a telling name in text."""

import re

from tracefence.masking.bare import end_of_bare_secret
from tracefence.masking.masks import CREDENTIAL_KINDS
from tracefence.masking.names import Field, clues_of, field_named
from tracefence.masking.rule import Regex, Rule, Span
from tracefence.masking.ties import SPELLED_QUOTE, TIE, inside_mask, name_before, read_value
from tracefence.masking.values import (
    Doubt,
    is_name_of_secret,
    is_value_of,
    is_weak_password,
    mentions_a_secret,
    scheme_length,
)

_NEXT_ITEM = Regex(r"""\\*["']\s{0,40},\s{0,40}(?=\\*["'])""")
_OLD_VALUE = Regex(r'(?:\\*"[^"\n]{0,500}+"|null) [-=]> (?=\\*")')  # of a change in Terraform's plan
_YAML_ANCHOR = Regex(r"(?<=: )&\w+ ")
_LOGPROB = Regex(rf"""(?:{SPELLED_QUOTE}|\\*["']),\s{{0,40}}(?:{SPELLED_QUOTE}|\\*["']?)(?:logprob|bytes)""")


def _credential(tie: re.Match[str], spans: list[Span]) -> int:
    text, (start, end) = tie.string, tie.span("name")
    name = name_before(text, start, end)
    if name[-5:].lower() in (" pass", "pass") and name[:1] != "-":  # more often the verb
        name = "pass" if tie[0].endswith((" is ", ": ", "=", "= ", ":", "：")) and " :" not in tie[0] else ""
    field = field_named(name)
    if field is None or field.kind not in CREDENTIAL_KINDS or inside_mask(text, end):
        return end
    if field.doubt is Doubt.MUCH and name[-4:].lower() in (" key", ".key") and tie.lastgroup == "assignment":
        field = Field(field.kind, Doubt.MOST)  # the word before may be no part of the name
    position = tie.end()
    listed = text.startswith(('["', "['", '[\\"'), position)
    position += listed
    while span := _value(tie, position, name, field):
        spans.append(span)
        end = max(end, span[1] - 60)  # a name near the end of this value may have a value of its own
        if not (listed and (comma := _NEXT_ITEM.match(text, span[1]))):
            break
        position = comma.end()
    if (old := _OLD_VALUE.match(text, tie.end())) and (new := _value(tie, old.end(), name, field)):
        spans.append(new)
    return end


def _pair(pair: re.Match[str], spans: list[Span]) -> int:
    field = field_named(pair["name"])
    if field and field.kind in CREDENTIAL_KINDS and is_value_of(field.kind, pair["value"], field.doubt):
        spans.append((*pair.span("value"), field.kind))
    return 0


def _value(tie: re.Match[str], position: int, name: str, field: Field) -> Span | None:
    text = tie.string
    if field.kind in ("token", "api_key") and (scheme := scheme_length(text[position : position + 40])):
        position += scheme
        if name.lower().endswith("authorization") and tie.lastgroup == "assignment":
            field = Field(field.kind)
    elif text.startswith("&", position) and (anchor := _YAML_ANCHOR.match(text, position)):
        position = anchor.end()
    if not (found := read_value(tie, position)):
        return None
    start, end, delimited = found
    if field.doubt >= Doubt.MUCH and end - start < 16:
        return None
    if not delimited:
        end = end_of_bare_secret(tie, start, end, name, field)
        return (start, end, field.kind) if end > start else None
    start += (scheme := scheme_length(text[start:end]))
    value, doubt = text[start:end], field.doubt
    if tie.lastgroup == "element" and tie["close"] and mentions_a_secret(value) and value.istitle():
        return None  # <label for="password">Password</label>
    if field.kind == "token" and doubt is Doubt.SOME:
        if _LOGPROB.match(text, end):
            return None
        doubt = Doubt.NONE if scheme and tie.lastgroup == "assignment" else doubt
    if tie.lastgroup in ("gap", "below", "argument") or (tie.lastgroup == "sentence" and " to " in tie[0]):
        if is_name_of_secret(value):
            return None  # one name in a list of them
        if doubt is not Doubt.NONE or not (is_weak_password(value) or name.startswith(("with ", "using "))):
            doubt = max(doubt, Doubt.MUCH if field.kind == "cookie" else Doubt.SOME)
    assigned = tie.lastgroup in ("assignment", "pair", "element")
    return (start, end, field.kind) if is_value_of(field.kind, value, doubt, assigned) else None


_NAME = r"(?P<name>[A-Za-z][\w-]{1,40}+|[^\x00-\x7f]{2,5}?(?<=[码碼令钥鑰牌证词ド호])|密 {1,4}码)"
# Frequent in code, and never a label. A name that goes on from one of these has a later clue.
_IN_CODE = r"keyw|KeyErr|[Tt]okeniz|pass\n\s*+(?![Vv\"'P])"
_VALUE_FIRST = (
    r"""(.)value\1: ?\1(?P<value>[^"'\n]{1,500}+)\1, ?\1(?:name|key)\1: ?\1(?P<name>[\w.-]{1,60})\1"""
)
_INVALID_INPUT = (  # in Pydantic's list of errors, and so in FastAPI's answer
    r"""(.)loc\1: ?[\[(](?:[^][()]{0,200}, ?)?\1(?P<name>[\w.-]{1,60})\1,?[\])], ?\1msg\1:[^\n]{1,200}?"""
    r"""\1input\1: ?\1(?P<value>[^"'\n]{1,500}+)\1"""
)
RULES = [
    Rule(
        clues_of(CREDENTIAL_KINDS),
        rf"[_\"]?(?!{_IN_CODE}){_NAME}(?![.)]){TIE}",
        _credential,
        label=True,
    ),
    Rule(['"value": "', '"value":"', "'value': '"], _VALUE_FIRST, _pair),
    Rule(['"loc"', "'loc'"], _INVALID_INPUT, _pair),
]
