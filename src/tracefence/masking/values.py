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
    r"|[#%]?\{{1,3}[\w .\[\]<>'\"()|:!-]*\}{1,3}"
    r"|(?:(?:\{[a-z_][\w.]*\}|%(?:\(\w+\))?[sdr])[:.@/ ]?)+"
    r"|(?:<[^<>]*>:?)+|%\w+%|\[[a-z _]+]|\([a-z ]+\)|[\W_]{1,3}|(.)\1*(?<![0-9a-w])"
    r"|[a-z0-9_-]{0,12}?(?:x{6,}|\*{3,}|\.{3}|…|•{3,})[x*_-]*\w{0,4}|(?:[a-z]+[-_]){0,2}x{3,}"
    r"|(?=.*(?:key|token|pass|pwd|secret|cred|value|here|[-_ ]me$|[-_ ]this))"
    r"(?:[a-z]+[-_ ]){0,2}(?:your|insert|enter|replace|paste)[-_ ][a-z_ -]+"
    r"|[a-z_ -]*(?:key|token|password|secret|goes)[-_ ]here"
    r"|not[-_ ](?:set|needed|used|found|given|provided|configured|required|available|specified|applicable)"
    r"|(?:&(?:nbsp|e[mn]sp|[mn]dash|#160|#xa0|#821[12]);? ?)+"
    r"|(?:你的|您的|请|在此|填写|此处).*"
    r"|none|null|nil|undefined|true|false|yes|no|on|off|n/a|empty|unset|redacted|hidden|masked"
    r"|required|optional|missing|invalid|incorrect|expired|unknown|todo|tbd|placeholder|str|string\??"
)
# Most secrets have a digit and nothing left out, and so are spared the long pattern above.
_PLAINLY_REAL = Regex(r"(?=[A-Za-z0-9])(?=\D*+\d)(?:[^xX*.…•]++|(?![xX]{3}|\*{3}|\.{3})[xX*.])*+")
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
# Words that people really choose, and that say little else where a password could stand.
_WEAK = Regex(
    r"(?i)admin(?:istrator)?|root|toor|test(?:ing|test)?|guest|demo|change_?(?:me|it)|letmein|(?-i:welcome)|iloveyou"
    r"|qwerty(?:uiop)?|asdf(?:gh(?:jkl)?)?|abc(?:def?|d)?|monkey|dragon|sunshine|princess|football|swordfish"
    r"|postgres|mysql|redis|oracle|ubuntu|raspberry|minioadmin|foobared|woaini|vagrant"
    r"|(?:my|super|top|secret|root|admin|test){1,2}(?:secret|pass(?:word)?)"
)
_MENTION = Regex(r"(?i)pass|pw|secret|token|key|cred|auth|密码|密钥")
_OTHER_NAME = Regex(r"[A-Z]+(?:_[A-Z]+)+|[Xx]-[A-Za-z-]+|[^\x00-\x7f]+")
_COMPLAINT = Regex(
    r"(?i)(?:\w+ ){0,3}(?:(?:is |field )(?:required|invalid)|too (?:short|long|weak)"
    r"|(?:must|should|cannot|may not) (?:be|have|contain|not))\b"
)
_PROSE = Regex(
    r"(?i)\b(?:the|an?|is|are|was|be|must|should|can|cannot|do|does|not|no|to|for|of|in|or|and|if|with|your|this"
    r"|at|by|from|that|between|used?|enter|invalid|incorrect|wrong|required|optional|missing|too|new|confirm|forgot|reset|api|user)\b"
)
_COMMON_WORDS = Regex(
    r"(?i)[a-z]{1,4}|[a-z]+(?:ed|ing|ly|ble|ive|ous|ful|less|ions?|ent|ant|ity|[ao]ry|[ci]al)|bytes"
    r"|value|default|object|number|boolean|wrong|correct|valid|strong|secure|blank|short|simple|stale|reset"
    r"|below|above|there|right|await|lambda|yield|input|array|other|varchar|integer|[bs]crypt|private|public"
    r"|stolen|forgotten|plaintext|unique|random|complex|similar|parameter|instead|tokens?|header"
)
_NOUN = Regex(r"[a-z]{2,}(?:ing|[ae]nt|ly|ity|ion)")
_SCHEME = Regex(r"(?i)(?:bearer|basic|token|bot|api-?key|key|ssws|negotiate|ntlm|oauth|[\w-]+-sha\d+) +")
_BEARER_TOKEN = Regex(r"(?!urn:)[\w+/.~-][\w+/=.~:%|!@#$&*-]{5,}")
_CHOSEN = Regex(r"[a-z]+(?:[-_. ][a-z]+)*")
_NAME_OF_A_SECRET = Regex(r"[\w.]{0,60}(?:Key|Token|Auth|Cookie|_key|_token|_KEY)[A-Za-z_]{0,60}|key\d")
_DIGITS = Regex(r"\d+")
_MIXED = Regex(r"\d{6,12}|(?=.*[a-z])(?=.*\d).{6,}|(?=.*[A-Za-z])(?=.*\w[!@#$%^&*].).{6,}")
_NAMES_A_THING = Regex(
    r"(?i).*\.[a-z]{2,6}|.*@[\^~v]?\d+\.\d.*|\d+(?:st|nd|rd|th|[kmgt]b|px|ms|min\w*|sec\w*|[ap]m)|[&*#@-].*|1password"
    r"|(?:sha|md|aes|rsa)\d{1,4}[a-z]*|[a-z]+_pass(?:word)?\d|\^.*"
    r"|(?:win(?:dows)?|office|outlook|iphone|ipad|ios|macos|android|python|java|php|chrome|firefox|ubuntu|centos"
    r"|mysql|log4j|[bs]crypt|wpa|fido|auth|keepass|utf8mb|ntlmv?|pbkdf2_sha|scram-sha-|\w*_sha|user|step)\d{1,4}"
)


def is_weak_password(value: str) -> bool:
    return bool(_WEAK.fullmatch(value))


def looks_chosen(value: str) -> bool:
    """Whether a word looks like a password by itself, and not like a product, a file or an id in capitals."""
    if " " in value or not _MIXED.fullmatch(value) or _NAMES_A_THING.fullmatch(value):
        return False
    return is_secret(value, Doubt.SOME)


def mentions_a_secret(value: str) -> bool:
    return bool(_MENTION.search(value))


def is_prose(value: str) -> bool:
    return " " in value and bool(_PROSE.search(value))


def is_remark(value: str) -> bool:
    """Whether `value` speaks of a secret, as "Password is too short" and OPENAI_API_KEY do."""
    if mentions_a_secret(value):
        return is_prose(value) or bool(_OTHER_NAME.fullmatch(value))
    return " " in value and bool(_COMPLAINT.match(value))


def is_placeholder(value: str) -> bool:
    """Whether `value` is empty, already masked, or only says where a secret would go."""
    if _PLAINLY_REAL.fullmatch(value):
        return False
    return not value.strip() or is_mask(value) or (len(value) < 200 and bool(_PLACEHOLDER.fullmatch(value)))


def is_words(value: str) -> bool:
    """Whether `value` reads as words, in a sentence or in an identifier of any style."""
    if len(value) > 300 or not _WORDS.fullmatch(value):
        return False
    parts = _PARTS.findall(value)
    if len(parts) > 2 and len(_ODD_CAPITALS.findall(value)) * 3 >= len(parts):
        return False
    return not _UNPRONOUNCEABLE.search(" ".join(parts))


def is_location(value: str) -> bool:
    return len(value) < 300 and bool(_LOCATION.fullmatch(value))


def is_secret(value: str, doubt: Doubt) -> bool:
    if doubt >= Doubt.MUCH:
        if (doubt is Doubt.MOST and _DIGEST.fullmatch(value[:200])) or not _looks_random(value[:200]):
            return False
    elif doubt is Doubt.SOME and (
        len(value) < 4 or not value[0].isascii() or is_words(value) or _TECHNICAL.fullmatch(value)
    ):
        return False
    return not (is_placeholder(value) or is_location(value))


def is_value_of(kind: str, value: str, doubt: Doubt, assigned: bool = False) -> bool:
    """Whether a value that is tied to the name of a credential is one, and not a remark about one."""
    if kind == "cookie" and "=" in value.rstrip("="):
        return False  # read cookie by cookie, elsewhere
    if doubt is Doubt.SOME and kind != "cookie" and assigned and _is_chosen(kind, value):
        doubt = Doubt.NONE
    if doubt is Doubt.SOME and (" " in value or (kind == "token" and not _BEARER_TOKEN.fullmatch(value))):
        return False
    return is_secret(value, doubt) and not is_remark(value)


def _is_chosen(kind: str, value: str) -> bool:
    """Whether words under a name such as `token` are a secret, and not a piece of text or a coin."""
    if is_weak_password(value) or value in ("password", "secret"):
        return True
    long_enough = len(value) >= (5 if kind == "password" else 8)
    return long_enough and bool(_CHOSEN.fullmatch(value)) and not is_common_word(value)


def is_common_word(value: str) -> bool:
    """Whether `value` is a word that often follows the name of a secret in prose or in code."""
    return bool(_COMMON_WORDS.fullmatch(value)) and not is_weak_password(value)


def may_be_a_noun(value: str) -> bool:
    """Whether a word is common only by an ending that "spring" and "student" have too."""
    return bool(_NOUN.fullmatch(value))


def is_name_of_secret(value: str) -> bool:
    """Whether `value` is what a program calls a secret, such as ed25519.PrivateKey."""
    return bool(_NAME_OF_A_SECRET.fullmatch(value)) and is_words(_DIGITS.sub("", value))


def scheme_length(value: str) -> int:
    """How much of `value` is a word such as "Bearer ", which is kept."""
    return scheme.end() if " " in value and (scheme := _SCHEME.match(value)) else 0


def _looks_random(value: str) -> bool:
    """Random text falls into many short runs of letters and digits; a name falls into a few long ones."""
    if not _TOKEN.fullmatch(value) or is_words(value):
        return False
    parts = _PARTS.findall(value)
    words = sum(len(part) for part in parts if len(part) > 3 and not part.isdigit())
    if value.isalnum():
        return not value.isdigit() and (len(parts) > 4 or words < 0.6 * len(value) or len(parts) == 1)
    return len(parts) > 5 and words < 0.6 * len(value) and not _NAME_WITH_NUMBERS.fullmatch(value)


_NAME_WITH_NUMBERS = Regex(r"(?:(?:[A-Za-z][a-z]*\d{0,2}|[A-Z]+|\d+[a-zTZ]?\d{0,2})(?:[-_.:/]+|$))+")
