"""Whether what follows a credential's name with no quotes is a secret, or a variable, a type or prose."""

import re

from tracefence.masking.columns import is_harmless_heading
from tracefence.masking.masks import MASK
from tracefence.masking.names import Field
from tracefence.masking.rule import Regex
from tracefence.masking.ties import LONGEST_JUDGED, end_of_bare_value
from tracefence.masking.values import (
    Doubt,
    is_common_word,
    is_name_of_secret,
    is_placeholder,
    is_prose,
    is_value_of,
    is_weak_password,
    may_be_a_noun,
    mentions_a_secret,
)

_CODE = Regex(
    # A call or a subscript, an attribute of a usual object, a container, a generic type, a YAML tag.
    r"[*&!(\[{-]*[A-Za-z_$][\w$]*(?:(?:\.|->|::|\?\.)[A-Za-z_]\w*)*"
    r"""(?:[(\[](?:[A-Za-z_"'\\(\[{*)\]:]|$|-?\d+[\]:,)])|<[\w{]|\):$)"""
    r"|\(?(?:self|this|cls|os|args|config|settings|process|request|req|env|var|data)\.[\w.]+$"
    r"""|[(\[{]+(?:$|["'\\)\]}]|[\w.]+[,:\])]?$)|![A-Za-z]+$"""
)
_MASKED = Regex(rf"\{{?(?:{MASK.pattern}|\*{{6}})")
_LINE_END = Regex(r"""[ \t]*(?:$|\r|\n|\\[nr]|#|\\*["']|[;&]|\.(?:\s|$)|[^\x00-\x7f])""")
_END_OF_ARGUMENT = Regex(r",|`|(?:\s|\\n){0,80}[)}]")
_END_OF_PARAMETER = Regex("[#?]")
_LINE_START = Regex(r"(?:^|\n|\\n)[\w.-]*\Z")
_SECTION = Regex(r"(?:^|\n|\\n)\[[\w .-]+\](?:\r?\n|\\n)")
_MORE_WORDS = Regex(r"(?: [a-z]+){1,23}(?=\r?\n|\\n|$)")
_ABOVE_A_RULE = Regex(r" +\|(?:\r?\n|\\n)\| ?[:-]-")  # as the last heading in Markdown is
_OWNED = Regex(r"(?i)(?:wifi|fi|admin|root|db|database|temporary|default|initial|login) pass")


def end_of_bare_secret(tie: re.Match[str], start: int, end: int, name: str, field: Field) -> int:
    """Where the secret in `text[start:end]` ends, which is at `start` if there is none."""
    text, way, doubt = tie.string, tie.lastgroup, field.doubt
    value = text[start:end]
    if way == "assignment" and "%" in tie["assignment"]:
        value = value.partition("%26")[0]
    elif way == "gap" and '="' in value:  # the next attribute of an element
        return start
    elif text[tie.end("name") - len(name) - 1] in "?&#;" and field.kind != "password":
        value = _END_OF_PARAMETER.split(value, 1)[0]
    if text.startswith(("位", "个"), end) or _stands_for_a_secret(value):
        return start
    value = _without_closing_punctuation(value)
    end = start + len(value)
    if value.startswith(("}", ")")) or (field.kind != "password" and is_name_of_secret(value)):
        return start
    if way == "assignment" and doubt is Doubt.NONE and (phrase_end := _end_of_phrase(tie, start, end)):
        return phrase_end
    word_counts = doubt <= Doubt.SOME and _may_be_a_word(tie, name, value, end)
    if field.kind == "cookie" or (way == "gap" and field.kind != "password" and name[0] != "-"):
        doubt = max(doubt, Doubt.MUCH)
    elif not word_counts:
        doubt = max(doubt, Doubt.SOME)
    if not is_value_of(field.kind, value, doubt, assigned=word_counts and tie[str(way)] == "="):
        return start
    if len(value) >= LONGEST_JUDGED - 8:
        return start + len(_without_closing_punctuation(text[start : end_of_bare_value(text, start)]))
    return end


def _stands_for_a_secret(value: str) -> bool:
    if _CODE.match(value) or _MASKED.match(value) or is_placeholder(value):
        return True
    first, comma, _ = value.partition(",")  # f(password=None,retries)
    return bool(comma) and len(first) > 3 and _stands_for_a_secret(first)


def _end_of_phrase(tie: re.Match[str], start: int, end: int) -> int:
    """Where a pass phrase ends that fills the rest of a setting's line, or else 0."""
    if not (more := _MORE_WORDS.match(tie.string, end)):
        return 0
    phrase = tie.string[start : more.end()]
    words = phrase.split()
    if not (words[0].isalpha() and words[0].islower()) or is_prose(phrase):
        return 0
    if tie["assignment"] == "=":
        return more.end() if _starts_line(tie) else 0
    # YAML looks like a docstring that describes a parameter.
    describes = mentions_a_secret(phrase) or any(len(word) > 4 and is_common_word(word) for word in words)
    return more.end() if tie["assignment"] == ": " and len(words) > 2 and not describes else 0


def _without_closing_punctuation(value: str) -> str:
    closers = value[len(value.rstrip(".:)]}")) :][-8:]
    for closer in reversed(closers):
        opener = {")": "(", "]": "[", "}": "{"}.get(closer)
        if opener and value.count(opener) >= value.count(closer):
            break
        value = value[:-1]
    return value


def _may_be_a_word(tie: re.Match[str], name: str, value: str, end: int) -> bool:
    """Whether even a plain word is a secret here, as in a .env file."""
    way, text = str(tie.lastgroup), tie.string
    if way in ("assignment", "pair") and name.isascii():
        return _is_setting(tie, name, value, end)
    if is_common_word(value):
        return False
    if way == "gap":
        return not value.isupper() if name.startswith("--") else "|" not in tie[0] and is_weak_password(value)
    if way == "cell" and is_harmless_heading(value) and _ABOVE_A_RULE.match(text, end):
        return False
    # In a box, which is how a database describes a table, the word is more often a type.
    if not name.isascii() or (way == "cell" and not value.istitle() and "│" not in tie[0]):
        return len(value) >= 4
    if way == "sentence":
        mine = name.lower().startswith("my ") or (
            value.isalpha() and value != "secret" and _OWNED.match(name)
        )
        return (bool(mine) and bool(_LINE_END.match(text, end))) or is_weak_password(value)
    return is_weak_password(value)


def _is_setting(tie: re.Match[str], name: str, value: str, end: int) -> bool:
    """Whether words after = or : are the secret itself, as in settings, and not a variable, as in code."""
    text, sign = tie.string, tie[str(tie.lastgroup)]
    if text.startswith((" or ", " if "), end) and mentions_a_secret(value):
        return False
    in_call = bool(_END_OF_ARGUMENT.match(text, end))
    ends = bool(_LINE_END.match(text, end)) or (sign == "=" and text[end] == " ")
    if is_weak_password(value):
        return ends or in_call
    if sign == "=" and (name.isupper() or name.startswith("--")):  # an environment variable or a flag
        return not in_call and not (value.isupper() and "_" in value)
    if sign == ":" or not (ends or in_call) or _is_variable(name, value):
        return False
    if is_common_word(value) and not (may_be_a_noun(value) and (sign == "=" or "_" in name)):
        return False
    like_a_name = "_" in value or "." in value or mentions_a_secret(value)
    if in_call:  # as a repr or a log line may show it
        return sign == "=" and not like_a_name and "pass" in name.lower()
    if "-" in value or not like_a_name or sign == "=":
        return True
    if "=" not in sign or tie.lastgroup == "pair":
        return name.isupper() or not (value[0].isupper() and mentions_a_secret(value))  # or else a type
    # `password = db_password` is code, except in an INI file.
    return _starts_line(tie) and bool(_SECTION.search(text, max(tie.start() - 400, 0), tie.start()))


def _is_variable(name: str, value: str) -> bool:
    """As in `api_key=api_key` and `password=user.password`. But "password" is also a password."""
    owner, _, attribute = value.rpartition(".")
    if (owner and mentions_a_secret(attribute)) or name.startswith(("self.", "this.")):
        return mentions_a_secret(value) or "_" in value or value.isalpha()
    return value not in ("password", "secret") and name.lower().endswith(value.lower())


def _starts_line(tie: re.Match[str]) -> bool:
    floor = max(tie.start() - 60, 0)
    return bool(_LINE_START.search(tie.string, floor, tie.start()))
