"""Credentials that follow a telling name in text."""

import re

from tracefence.masking.masks import CREDENTIAL_KINDS, MASK
from tracefence.masking.names import Field, field_named
from tracefence.masking.rule import Regex, Rule, Span, whole_words
from tracefence.masking.ties import (
    LONGEST_JUDGED,
    TIE,
    end_of_bare_value,
    inside_mask,
    name_before,
    read_value,
)
from tracefence.masking.values import Doubt, is_placeholder, is_secret, is_words

_LINE_END = Regex(r"""[ \t]*(?:$|\r|\n|\\[nr]|#|\\*["']|[;&]|\.(?:\s|$)|[^\x00-\x7f])""")
_NEXT_ITEM = Regex(r"""\\*["']\s{0,40},\s{0,40}(?=\\*["'])""")
_YAML_ANCHOR = Regex(r"(?<=: )&\w+ ")
_SCHEME = Regex(r"(?i)(?:bearer|basic|token|bot|api-?key|key|ssws|negotiate|ntlm|oauth|[\w-]+-sha\d+) +")
_CODE = Regex(
    # A call or a subscript, an attribute of a usual object, a container, a generic type, a YAML tag.
    r"[*&!(\[{-]*[A-Za-z_$][\w$]*(?:(?:\.|->|::|\?\.)[A-Za-z_]\w*)*"
    r"""(?:[(\[](?:[A-Za-z_"'\\(\[{*)\]:]|$|-?\d+[\]:,)])|<[\w{]|\):$)"""
    r"|\(?(?:self|this|cls|os|args|config|settings|process|request|req|env|var|data)\.[\w.]+$"
    r"""|[(\[{]+(?:$|["'\\)\]}]|[\w.]+[,:\])]?$)|![A-Za-z]+$"""
)
_TOKEN = Regex(r"(?!urn:)[\w+/.~-][\w+/=.~:%|!@#$*-]{5,}")
_NAME_OF_A_SECRET = Regex(r"[\w.]{0,60}(?:Key|Token|Auth|Cookie|_key|_token|_KEY)[A-Za-z_]{0,60}|key\d")
_END_OF_PARAMETER = Regex("[#?]")
_DIGITS = Regex(r"\d+")
_MENTIONS_A_SECRET = Regex(r"(?i)pass|pw|secret|token|key|cred|auth|密码|密钥")
_REMARK = Regex(
    r"[A-Z][a-z]+|[^\x00-\x7f]+|[A-Z]+(?:_[A-Z]+)+|[Xx]-[A-Za-z-]+"
    r"|(?:[\w'(),.:/%-]{1,20} ){1,40}[A-Za-z().:!?]*"
)
_COMMON_WORDS = Regex(
    r"(?i)(?!root$|test$|toor$)[a-z]{1,4}|[a-z]+(?:ed|ing|ly|ble|ive|ous|ful|less|ions?|ent|ant|ity|ary)|bytes"
    r"|value|default|object|number|boolean|wrong|correct|valid|strong|secure|blank|short|simple|stale|reset"
    r"|below|above|there|right|await|lambda|yield|input|array|other|varchar|integer|[bs]crypt|private|public"
    r"|stolen|forgotten|plaintext|unique|random|complex"
)


def scheme_length(value: str) -> int:
    """How much of `value` is a word such as "Bearer ", which is kept."""
    return scheme.end() if " " in value and (scheme := _SCHEME.match(value)) else 0


def is_value_of(kind: str, value: str, doubt: Doubt, assigned: bool = False) -> bool:
    """Whether a value that is tied to the name of a credential is one, and not a remark about one."""
    if kind == "cookie" and "=" in value.rstrip("="):
        return False  # read cookie by cookie, elsewhere
    if doubt is Doubt.SOME and (" " in value or (kind == "token" and not _TOKEN.fullmatch(value))):
        return False
    if assigned and kind == "token" and len(value) >= 12 and value.islower() and "-" in value:
        doubt = Doubt.NONE  # token: "my-shared-token"
    return is_secret(value, doubt) and not (_MENTIONS_A_SECRET.search(value) and _REMARK.fullmatch(value))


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
    return end


def _value_first(pair: re.Match[str], spans: list[Span]) -> int:
    field = field_named(pair["name"])
    if field and field.kind in CREDENTIAL_KINDS and is_value_of(field.kind, pair["value"], field.doubt):
        spans.append((*pair.span("value"), field.kind))
    return 0


def _value(tie: re.Match[str], position: int, name: str, field: Field) -> Span | None:
    text = tie.string
    if field.kind in ("token", "api_key") and (scheme := _SCHEME.match(text, position)):
        position = scheme.end()
    elif anchor := _YAML_ANCHOR.match(text, position):
        position = anchor.end()
    if not (found := read_value(tie, position)):
        return None
    start, end, delimited = found
    if field.doubt >= Doubt.MUCH and end - start < 16:
        return None
    if not delimited:
        length = _length_of_bare_secret(tie, start, end, name, field)
        if length >= LONGEST_JUDGED - 8:
            length = len(_without_closing_punctuation(text[start : end_of_bare_value(text, start)]))
        return (start, start + length, field.kind) if length else None
    start += scheme_length(text[start:end])
    value, doubt = text[start:end], field.doubt
    if tie.lastgroup in ("gap", "below", "argument") or (tie.lastgroup == "sentence" and " to " in tie[0]):
        if _is_name(value):
            return None  # one name in a list of them
        doubt = max(doubt, Doubt.MUCH if field.kind == "cookie" else Doubt.SOME)
    assigned = tie.lastgroup == "assignment"
    return (start, end, field.kind) if is_value_of(field.kind, value, doubt, assigned) else None


def _length_of_bare_secret(tie: re.Match[str], start: int, end: int, name: str, field: Field) -> int:
    text, doubt = tie.string, field.doubt
    value = text[start:end]
    if tie.lastgroup == "assignment" and "%" in tie["assignment"]:
        value = value.partition("%26")[0]
    elif tie.lastgroup == "gap" and '="' in value:  # the next attribute of an element
        return 0
    elif text[tie.end("name") - len(name) - 1] in "?&#;" and field.kind != "password":
        value = _END_OF_PARAMETER.compiled.split(value, 1)[0]
    if _CODE.match(value) or text.startswith(("位", "个"), end) or MASK.match(value) or is_placeholder(value):
        return 0
    value = _without_closing_punctuation(value)
    if value.startswith(("}", ")")) or (field.kind != "password" and _is_name(value)):
        return 0
    if field.kind == "cookie" or (tie.lastgroup == "gap" and field.kind != "password" and name[0] != "-"):
        doubt = max(doubt, Doubt.MUCH)
    elif doubt is Doubt.NONE and not _may_be_a_word(tie, name, value, start + len(value)):
        doubt = Doubt.SOME
    return len(value) if is_value_of(field.kind, value, doubt) else 0


def _is_name(value: str) -> bool:
    """Whether `value` is what a program calls a secret, such as ed25519.PrivateKey."""
    return bool(_NAME_OF_A_SECRET.fullmatch(value)) and is_words(_DIGITS.compiled.sub("", value))


def _without_closing_punctuation(value: str) -> str:
    closers = value[len(value.rstrip(".:)]}")) :][-8:]
    for closer in reversed(closers):
        opener = {")": "(", "]": "[", "}": "{"}.get(closer)
        if opener and value.count(opener) >= value.count(closer):
            break
        value = value[:-1]
    return value


def _may_be_a_word(tie: re.Match[str], name: str, value: str, end: int) -> bool:
    """Whether even a plain word is a password here, as in a .env file, rather than a variable or prose."""
    way, text = str(tie.lastgroup), tie.string
    sign = tie[way]
    if sign == "=" and (name.isupper() or name.startswith("--")):
        return not (value.isupper() and "_" in value) and not text.startswith((",", ")"), end)
    if _COMMON_WORDS.fullmatch(value):
        return False
    if way == "gap":
        return name.startswith("--") and not value.isupper()
    if not name.isascii():
        return len(value) >= 4
    ends_line = bool(_LINE_END.match(text, end))
    if way == "sentence":
        return name.lower().startswith("my ") and value.isalpha() and ends_line
    if way not in ("assignment", "pair") or not (ends_line or (sign == "=" and text[end] == " ")):
        return False
    if sign.endswith(": ") and (name.isupper() or "-" in value or (value.isalpha() and value.islower())):
        return value.lower() != tie["name"].lower()
    return sign != ":" and not ("_" in value or "." in value or _MENTIONS_A_SECRET.search(value))


_CLUES = (
    "passw passp passc pwd _pw pw: pw= psk secret token key authoriz masterauth credential creds jwt cookie"
    " sessionid sessid phrase _pat= ak= sk= pass： 密码 密碼 口令 密钥 秘钥 密鑰 私钥 令牌 凭证 授权码 助记词"
)
_NAME = r"(?P<name>[A-Za-z][\w-]{1,40}+|[^\x00-\x7f]{2,5}?(?<=[码碼令钥鑰牌证词ド호]))"
_VALUE_FIRST = (
    r"""(.)value\1: ?\1(?P<value>[^"'\n]{1,500}+)\1, ?\1(?:name|key)\1: ?\1(?P<name>[\w.-]{1,60})\1"""
)
RULES = [
    Rule(
        [*_CLUES.split(), *whole_words("pass auth"), "pw is", "パスワード", "비밀번호"],
        rf"_?(?!keyw){_NAME}(?![.)]){TIE}",
        _credential,
    ),
    Rule(['"value": "', '"value":"', "'value': '"], _VALUE_FIRST, _value_first),
]
