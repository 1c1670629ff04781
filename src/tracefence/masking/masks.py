"""What stands in for a masked value. Kinds, spellings and tags are part of the log's format."""

import re
from urllib.parse import unquote

from tracefence.masking.disguise import NARROW, unescaped
from tracefence.masking.rule import Regex
from tracefence.settings.masking import KIND

MASK = re.compile(rf"\[(?P<kind>{KIND}):(?P<tag>[0-9a-f]{{12}})]")
CREDENTIAL_KINDS = frozenset({"api_key", "cookie", "jwt", "password", "private_key", "secret", "token"})
NUMBER_KINDS = frozenset({"account", "card", "iban", "id_number", "passport", "ssn"})
SENSITIVE = "sensitive"  # the kind of whatever a user, not a rule, has picked out

# As people write an address to hide it from programs.
SPELLED_AT = r"(?i: ?[\[({<](?:at|@)[\])}>] ?| (?:at|@) |_at_|#)"
SPELLED_DOT = r"(?i: ?[\[({<](?:dot|\.)[\])}>] ?| dot |_dot_)"

_SPELLED_IN_MANY_WAYS = NUMBER_KINDS | {"phone", "email"}
_AT, _DOT = Regex(SPELLED_AT), Regex(SPELLED_DOT)
_PARTIAL = Regex(r"[^\s*]{0,8}\*{4,}(?:\w{0,4}|@[\w.-]+)")
_PUNCTUATION = str.maketrans("", "", " -.()/+_")
_COUNTRY_CODE = Regex(
    r"\(?(?:\+|00) ?(?:[17]|2[07]|3[0-469]|4[013-9]|5[1-8]|6[0-6]|8[1246]|9[0-58]|\d{3})"
    r"|\(?86(?=\)?[ -]?1(?:[ -]?\d){10}$)|1(?=[ .-]?\(\d{3}\)|[ .-]\d{3}[ .-]\d{3})"
)


def is_mask(text: str) -> bool:
    return bool(_PARTIAL.fullmatch(text) if "****" in text else MASK.fullmatch(text))


def canonical(kind: str, value: str) -> str:
    """The one spelling of a value from which its tag is made."""
    if kind not in _SPELLED_IN_MANY_WAYS:
        return value
    if "%" in value and kind != "email":
        value = unquote(value)
    if "\\" in value:
        value = unescaped(value)
    if not value.isascii():
        value = value.translate(NARROW)
    if kind == "email":
        return _plain_address(value.lower())
    if len(value) == 11 and value.isdigit() and value[0] == "1":
        return value
    if kind == "phone" and (code := _COUNTRY_CODE.match(value)):
        value = value[code.end() :]
    if not value.isdigit():
        value = value.translate(_PUNCTUATION).upper()
    return value.lstrip("0") if kind == "phone" else value


def _plain_address(address: str) -> str:
    if "%" in address:
        address = address.replace("%40", "@").replace("%2b", "+")
    if "@" in address and "[" not in address and "(" not in address and " " not in address:
        return address
    return _DOT.sub(".", _AT.sub("@", address, 1))


def partial(kind: str, value: str) -> str:
    """A canonical value with its middle starred out."""
    if kind == "email":
        name, _, domain = value.rpartition("@")
        return f"{name[0] if len(name) > 1 else ''}****@{domain}"
    if kind == "phone" and len(value) >= 10:
        return f"{value[:3]}{'*' * max(len(value) - 7, 4)}{value[-4:]}"
    if kind == "id_number" and len(value) >= 15:
        return f"{value[:6]}{'*' * (len(value) - 10)}{value[-4:]}"
    if kind in NUMBER_KINDS and len(value) >= 9:
        return f"{'*' * (len(value) - 4)}{value[-4:]}"
    if kind in ("api_key", "token", "jwt") and len(value) >= 20 and is_mask(shown := f"{value[:7]}****"):
        return shown
    return "******"
