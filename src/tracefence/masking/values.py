"""Tells a secret from the other things that stand where a secret could: words, code and placeholders."""

from enum import IntEnum

from tracefence.masking.masks import is_mask
from tracefence.masking.rule import Regex


class Doubt(IntEnum):
    """How much a value must look like a secret. The vaguer its name or its setting, the more."""

    NONE = 0  # password="...": anything but a placeholder
    SOME = 1  # "the password is ...": anything but words
    MUCH = 2  # OPENAI_KEY=...: only what looks random
    MOST = 3  # key=...: and then not a hash, a UUID or a path


_PLACEHOLDER = Regex(
    r"(?is)\$\{.*|\$\(.*|\$[a-z_]+|\$env:\w+|(?-i:\$[A-Z_][A-Z0-9_]*)|\$\d"
    r"|[#%]?\{\{?[\w .\[\]'\"()|:!-]*\}\}?"
    r"|(?:(?:\{[a-z_][\w.]*\}|%(?:\(\w+\))?[sdr])[:.@/ ]?)+"
    r"|(?:<[^<>]*>:?)+|%\w+%|\[[a-z _]+]|[\W_]{1,3}|(.)\1*(?<![0-9a-w])"
    r"|[a-z0-9_-]{0,12}?(?:x{6,}|\*{3,}|\.{3}|…|•{3,})[x*_-]*\w{0,4}|(?:[a-z]+[-_]){0,2}x{3,}"
    r"|(?:[a-z]+[-_ ]){0,2}(?:your|insert|enter|replace|paste)[-_ ][a-z_ -]+|[a-z_ -]+[-_ ]here"
    r"|(?:你的|您的|请|在此|填写|此处).*"
    r"|none|null|nil|undefined|true|false|yes|no|on|off|n/a|empty|unset|not[-_ ]\w+|redacted|hidden|masked"
    r"|required|optional|missing|invalid|incorrect|expired|unknown|todo|tbd|placeholder|str|string\??"
)
_PARTS = Regex(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+")
_WORDS = Regex(r"[_.:/-]*[A-Za-z]{1,80}(?:(?:[-_./' ]|, |__)+(?:[A-Za-z]{1,80}|v\d))*[_.!?:]*")
_UNPRONOUNCEABLE = Regex(r"(?i)[b-df-hj-np-tv-xz]{6}|[a-z]{25}")
_ODD_CAPITALS = Regex(r"(?<=[a-z])[A-Z](?![a-z]{2})|(?<![A-Za-z])[a-z][A-Z]|[A-Z]{2}[a-z](?![a-z])")
_TECHNICAL = Regex(
    r"(?i)(?:sha|md|aes|rsa|utf|base|argon|pbkdf|oauth|hs|rs|es|ed|x|tls|ssl|pkcs|u?int|float|hmac-sha|ipv|py)"
    r"[-_#]?\d{1,5}(?:id|[-_][a-z]+)?|\d+(?:-\d+)?\+?-?(?:bits?|bytes?|char\w*|digits?|days?|hours?|[smhd])"
    r"|v?\d{1,3}(?:[.-]\d{1,3}){1,3}|\d{4}-\d\d-\d\d(?:T[\d:.+Z-]+)?|\d{1,3}[%+]?|2fa|0x[0-9a-f]{40}"
)
_LOCATION = Regex(
    r"(?:~|\.{1,2}|[A-Z]:)?[/\\]+(?:[a-z._][a-z0-9._-]*|[A-Z][a-z]+)(?:[/\\]+[\w.@ -]*)*|[a-z][a-z+]*://\S*"
    r"|[\w./-]+\.(?:pem|key|json|txt|ya?ml|py|js|ts|md|crt|p12|env|csv|pdf|png|jpe?g|html|toml|conf|log)"
    r"|arn:aws\S+|\S+(?:aws4|tc3)_request"
)
_TOKEN = Regex(r"[\w+/=.~:%|!@#$^&*-]{16,}")
_DIGEST = Regex(r"(?i)(?:[a-z0-9]+[-_:/])*[0-9a-f-]{16,}|.*[:/].*[:/].*|[0-9A-Z]{26}")


def is_placeholder(value: str) -> bool:
    """Whether `value` is empty, already masked, or only says where a secret would go."""
    return not value.strip() or is_mask(value) or (len(value) < 200 and bool(_PLACEHOLDER.fullmatch(value)))


def is_words(value: str) -> bool:
    """Whether `value` reads as words, in a sentence or in an identifier of any style."""
    if len(value) > 300 or not _WORDS.fullmatch(value):
        return False
    parts = _PARTS.compiled.findall(value)
    if len(parts) > 2 and len(_ODD_CAPITALS.compiled.findall(value)) * 3 >= len(parts):
        return False
    return not _UNPRONOUNCEABLE.search(" ".join(parts))


def is_location(value: str) -> bool:
    return len(value) < 300 and bool(_LOCATION.fullmatch(value))


def is_secret(value: str, doubt: Doubt) -> bool:
    if doubt >= Doubt.MUCH:
        if not _looks_random(value[:200]) or (doubt is Doubt.MOST and _DIGEST.fullmatch(value[:200])):
            return False
    elif doubt is Doubt.SOME and (
        len(value) < 4 or not value[0].isascii() or is_words(value) or _TECHNICAL.fullmatch(value)
    ):
        return False
    return not (is_placeholder(value) or is_location(value))


def _looks_random(value: str) -> bool:
    """Random text falls into many short runs of letters and digits; a name falls into a few long ones."""
    if not _TOKEN.fullmatch(value) or is_words(value):
        return False
    parts = _PARTS.compiled.findall(value)
    words = sum(len(part) for part in parts if len(part) > 3 and not part.isdigit())
    if value.isalnum():
        return not value.isdigit() and (len(parts) > 4 or words < 0.6 * len(value) or len(parts) == 1)
    return len(parts) > 5 and words < 0.6 * len(value) and not _NAME_WITH_NUMBERS.fullmatch(value)


_NAME_WITH_NUMBERS = Regex(r"(?:(?:[A-Za-z][a-z]*\d{0,2}|[A-Z]+|\d+[a-zTZ]?\d{0,2})(?:[-_.:/]+|$))+")
