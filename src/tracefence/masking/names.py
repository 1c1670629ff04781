"""What the name of a field, variable, header or flag says about its value."""

import functools
from typing import NamedTuple

from tracefence.masking.rule import Regex
from tracefence.masking.values import Doubt


class Field(NamedTuple):
    kind: str
    doubt: Doubt = Doubt.NONE


CODE = Field("code")  # a PIN or a one-time code, masked as a password if it is a few digits
REFERENCE = Field("reference")  # an order number or the like, which may pass for a phone or a card
PERSONAL_KINDS = frozenset({"account", "card", "code", "iban", "id_number", "passport", "phone", "ssn"})

_WORD = Regex(r"[A-Z]?[a-z]+|[A-Z]+s?(?![a-z])|[^\x00-\x7f]+")
# Words after a name that leave its meaning alone, as in API_KEY_PROD.
_SUFFIX_WORDS = (
    "value val str string text plain plaintext raw b base hex enc encrypted hash data pem prod production v"
    " dev test staging live old new confirm confirmation again backup primary secondary list"
)
_SUFFIXES = frozenset(_SUFFIX_WORDS.split())
_NUMBER = r"(?: ?(?:numbers?|num|no|nr|nbr))"
_NOT_A_CREDENTIAL = (
    "page|next|prev|previous|continuation|cursor|sync|pagination|cancel|cancellation|idempotency|eos|bos|pad"
    "|unk|sep|cls|mask|stop|start|end|max|min|first|last|per|special|cache|primary|foreign|sort|partition"
    "|public|pub|publishable|object|row|hash|range|routing|lookup|unique|dedup|dedupe|group|shard|index|file"
    "|issue|project|resume|image|translation|redis|storage|node|input|output|memory|has|is|use|show|site|s"
)
# The first match counts. Each is tried on the end of a name that is written as lower-case words.
_NAMES = [
    (None, rf"\b(?:{_NOT_A_CREDENTIAL}) (?:key|token)|\b(?:has|is|use|show|forgot|need|needs|require) .*"),
    (
        None,
        r"\b(?:boarding|first|second|single|multi|by|forward|backward|render|tests?|season|last|next) pass",
    ),
    (
        Field("password"),
        r"pass ?(?:words?|wd|phrase|code)|passwort|\w (?:pass|pwd?)|pwd|(?:require|db|store|key)pass",
    ),
    (Field("password"), r"密码|密碼|口令|パスワード|비밀번호|\bpsk|masterauth"),
    (Field("password", Doubt.SOME), r"\b(?:pass|pw)"),
    (Field("private_key"), r"priv(?:ate)? ?key|私钥|\bmnemonic phrase|(?:seed|recovery) phrase|助记词"),
    (Field("api_key"), r"api ?keys?|(?:access|app|subscription) ?key"),
    (Field("secret"), r"\w ?secret|secret ?key|密钥|秘钥|密鑰|授权码"),
    (Field("secret"), r"(?:signing|encryption|master|account|auth|license|aes|hmac|jwt|shared|client) ?key"),
    (Field("secret"), r"^secret"),
    (Field("token"), r"(?:access|refresh|auth|api|bearer|session|security|private|bot|oauth|\bid) ?token"),
    (Field("token", Doubt.SOME), r"(?<!tik)token|令牌|authorization|\bjwt|\bbearer"),
    (Field("cookie", Doubt.SOME), r"\bcookies?|(?:jsession|phpsess) ?id"),
    (Field("secret", Doubt.MUCH), r"\w key|\bauth|credentials?|\bcreds|secrets|凭证|\bpat|\b(?:ak|sk)"),
    (Field("secret", Doubt.MOST), r"^keys?"),
    (CODE, rf"\b(?:pin|otp|cvv|cvc)(?: ?code| 码|{_NUMBER})?"),
    (CODE, r"(?:verification|security|sms|time) code|验证码|安全码"),
    (Field("phone"), rf"(?:phones?|mobile|\bcell|\btel|\bfax|whats ?app|msisdn|telefon[eo]?){_NUMBER}?"),
    (Field("phone"), rf"(?:contact|\bmy){_NUMBER}"),
    (
        Field("phone"),
        r"(?:电话|電話|手机|手機|座机|传真)(?:号码?|號碼?)?|联系方式",
    ),
    (Field("ssn"), rf"\bssn|social security{_NUMBER}?|^my social"),
    (
        Field("id_number"),
        rf"(?:\bid ?card|identity(?: card)?|(?:national|citizen|resident|tax) id){_NUMBER}?",
    ),
    (Field("id_number"), rf"\bid{_NUMBER}|drivers?(?: s)? licen[sc]e{_NUMBER}?|\bsfz|\bnric|\bcpf|\baadhaar"),
    (Field("id_number"), r"(?:身份证|身份證|身分證|证件|驾驶证|驾照|社保)(?:号码?|號碼?|字號)?"),
    (Field("passport"), rf"passport(?:{_NUMBER}| id)?|护照(?:号码?)?"),
    (Field("card"), rf"card{_NUMBER}?|\bcc{_NUMBER}|\bpan|卡号|银行卡|信用卡|储蓄卡|借记卡"),
    (Field("iban"), r"\biban"),
    (Field("account"), rf"(?:account|acct){_NUMBER}|bank account|(?:银行|收款|对公)[账帐][号户]"),
]
REFERENCE_NAME = (
    r"(?:(?:(?<![a-z])|(?<=\\[nt])|(?<=\dm))(?:order|ord|invoice|inv|tracking|shipment|waybill|transaction|txn|trade|serial|sku|run|job"
    r"|build|trace|span|request|message|msg|event|comment|tweet|status|product|item|batch|ticket|part)s?"
    r"(?:[ _-]?(?:id|no|num|number|sn))?|(?<![a-z])(?:ts|size|bytes|amount|total|count|isbn|imei|seed)"
    r"|timestamp|金额|单号|(?:订单|商品|交易|流水|发票|批次)(?:编号|号|id)|时间戳)"
)
_TESTS = [(field, Regex(f"(?:{pattern})$")) for field, pattern in _NAMES]
_REFERENCE = Regex(f"{REFERENCE_NAME}$")
# Most names end in none of these, and so cost no pattern its compiling.
_LAST_WORDS = (
    "pass word words wort wd pw phrase code psk key keys secret secrets token auth authorization jwt bearer"
    " cookie cookies credential credentials creds pat ak sk pin otp cvv cvc phone phones mobile cell tel fax"
    " app msisdn telefon telefone telefono ssn social security card identity license licence sfz nric cpf"
    " aadhaar passport pan iban account number numbers num no nr nbr"
)
_ENDINGS = tuple(_LAST_WORDS.split())
_TELLING_IDS = Regex(r"(?:national|citizen|resident|tax|passport|sess|jsession) ?id$")


def words(name: str) -> str:
    """`name` as lower-case words, so that apiKey, API_KEY and x-api-key can be compared."""
    return " ".join(_WORD.compiled.findall(name)).lower()


@functools.lru_cache(maxsize=2048)
def spelling(name: str) -> str:
    """`name` without its case and style, for comparing it with one that a user gave."""
    return "".join(filter(str.isalnum, name)).lower()


@functools.lru_cache(maxsize=4096)
def field_named(name: str) -> Field | None:
    parts = words(name[-80:]).split()
    while len(parts) > 1 and parts[-1] in _SUFFIXES:
        parts.pop()
    name = " ".join(parts)
    if name.endswith(_ENDINGS) or not name.isascii() or _TELLING_IDS.search(name):
        for field, test in _TESTS:
            if test.search(name):
                return field
    return REFERENCE if _REFERENCE.search(name) else None
