"""What the name of a field, variable, header or flag says about its value."""

import functools
from typing import NamedTuple

from tracefence.masking.rule import Regex, whole_words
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
_NOT_SECRETS = Regex(
    rf"(?:\b(?:{_NOT_A_CREDENTIAL}) (?:key|token)|\b(?:has|is|use|show|forgot|need|needs|require) .*"
    r"|\b(?:boarding|first|second|single|multi|by|forward|backward|render|tests?|season|last|next) pass)$"
)
_TOKEN_OWNERS = (
    "access|refresh|auth|api|bearer|session|security|private|bot|oauth|\\bid|secret|personal|admin|service|app"
    "|github|gitlab|\\bgh|\\bhf|hub|slack|npm|pypi|vault|discord|telegram|notion|jira|deploy|webhook|[cx]srf"
)


class Name:
    """Names of one kind of field.

    `pattern` is tried on the end of a name that is written as lower-case words. It must hold one of the
    space-separated `clues`, by which it is also found in text, or one of the `short` words. Those are too
    common inside others, and in text count only before a space or a sign.
    """

    def __init__(self, field: Field, pattern: str, clues: str, short: str = "") -> None:
        self.field = field
        self.pattern = Regex(f"(?:{pattern})$")
        self.clues = [clue.replace("·", " ") for clue in clues.split()] + whole_words(short)
        self.parts = {"".join(filter(str.isalpha, clue)) for clue in self.clues}


# To teach a name, for data and for text alike, add it here. The first match counts. · is a space in a clue.
NAMES = [
    Name(
        Field("password"),
        r"pass ?(?:words?|wd|phrase|code)|passwort|\w (?:pass|pwd?)|pwd|(?:require|db|store|key)pass|\bpsk"
        r"|masterauth|bindpw|rootpw",
        "passw passp passc pwd _pw pw: pw= pw·is psk masterauth bindpw rootpw pass：",
        short="pass",
    ),
    Name(
        Field("password"),
        "密 ?码|密碼|口令|提取码|访问码|パスワード|비밀번호",
        "密码 密·码 密··码 密\u3000码 密碼 口令 提取码 访问码 パスワード 비밀번호",
    ),
    Name(
        Field("password", Doubt.SOME),
        r"pas?s(?:wrd|word)|kennwort|wachtwoord|\bsenha|contrase(?:na| ñ a)|mot de passe|пароль|\bmima",
        "passw pasword kennwort wachtwoord senha contrase mot·de·passe пароль mima",
    ),
    Name(Field("password", Doubt.SOME), r"\b(?:pass|pw)", "pw: pw= pw·=", short="pass"),
    Name(
        Field("private_key"),
        r"priv(?:ate)? ?key|私钥|\bmnemonic phrase|(?:seed|recovery) phrase|助记词",
        "key phrase 私钥 助记词",
    ),
    Name(
        Field("password"),
        r"(?:security|secret) answer|(?:recovery|backup) codes?",
        "_answer yanswer recovery_code recoverycode backup_code backupcode",
    ),
    Name(Field("api_key"), r"api ?keys?|(?:access|app|subscription) ?key", "key"),
    Name(
        Field("secret"),
        r"secret|密钥|秘钥|密鑰|授权码"
        r"|(?:secret|signing|encryption|master|account|auth|license|aes|hmac|jwt|shared|client) ?key"
        r"|secret key base",
        "secret key 密钥 秘钥 密鑰 授权码",
    ),
    Name(Field("token"), rf"(?:{_TOKEN_OWNERS}) ?token", "token"),
    Name(
        Field("token", Doubt.SOME),
        r"(?<!tik)token|令牌|authorization|\bjwt|\bbearer",
        "token 令牌 authoriz jwt bearer: bearer=",
    ),
    Name(Field("cookie", Doubt.SOME), r"\bcookies?|(?:jsession|phpsess) ?id", "cookie sessionid sessid"),
    Name(
        Field("secret", Doubt.MUCH),
        r"\w key|\bauth|credentials?|\bcreds|secrets|凭证|\bpat|\b(?:ak|sk)",
        'key credential creds secret 凭证 _pat= ak= sk= "sk" "ak"',
        short="auth",
    ),
    Name(Field("secret", Doubt.MOST), r"^keys?", "key"),
    Name(CODE, rf"\b(?:pin|otp|cvv|cvc)(?: ?code| 码|{_NUMBER})?", "otp cvv cvc pincode pin码", short="pin"),
    Name(
        CODE,
        r"(?:verification|verify|security|access|sms|time|\bm?fa) code|验证码|安全码|动态码|校验码",
        "verification verifycode verify_code security sms_code smscode access·code access_code"
        " one-time time_code fa_code fa·code 验证码 安全码 动态码 校验码",
    ),
    Name(
        Field("phone"),
        rf"(?:phones?|mobile|\bcell|\btel|\bmob|\bfax|whats ?app|msisdn|telefon[eo]?){_NUMBER}?"
        rf"|(?:contact|\bmy|\bher|\bhis){_NUMBER}",
        "phone mobile fax whatsapp msisdn telefon contact my·number her·number his·number tel： mob:",
        short="tel cell",
    ),
    Name(
        Field("phone"),
        r"(?:电话|電話|手机|手機|座机|传真)(?:号码?|號碼?)?|联系方式",
        "电话 電話 手机 手機 座机 传真 联系方式",
    ),
    Name(Field("ssn"), rf"\bssn|social security{_NUMBER}?|^my social", "ssn social"),
    Name(
        Field("id_number"),
        rf"(?:\bid ?card|identity(?: card)?|(?:national|citizen|resident|tax) id){_NUMBER}?|\bid{_NUMBER}",
        "card identity national citizen resident tax_id tax·id id_n id·n idn",
    ),
    Name(
        Field("id_number"),
        rf"drivers?(?: s)? licen[sc]e{_NUMBER}?|\b(?:sfz|nric|cpf|aadhaar|nhs|nino|itin){_NUMBER}?"
        rf"|(?:\bdl|medicare|insurance|taxpayer|tax file){_NUMBER}",
        "driver dl·n dl_n sfz nric cpf aadhaar nhs· nhs_ nhs: nhsnu nino itin: itin·"
        " medicare insurance taxpayer tax·file",
    ),
    Name(
        Field("id_number"),
        r"(?:身份证|身份證|身分證|证件|驾驶证|驾照|社保)(?:号码?|號碼?|字號)?",
        "身份证件 身份证 身份證 身分證 证件 驾驶证 驾照 社保",
    ),
    Name(Field("passport"), rf"passport(?:{_NUMBER}| id)?|(?:护照|通行证)(?:号码?)?", "passport 护照 通行证"),
    Name(
        Field("card"),
        rf"card{_NUMBER}?|\bcc{_NUMBER}|\bpan|卡号|银行卡|信用卡|储蓄卡|借记卡",
        "card cc_n pan: pan= 卡号 银行卡 信用卡 储蓄卡 借记卡",
    ),
    Name(Field("iban"), r"\biban", "iban"),
    Name(
        Field("account"),
        rf"(?:account|acct){_NUMBER}|bank account|(?:银行|收款|对公)[账帐][号户]",
        "account acct 账号 帐号 账户 帐户",
    ),
]
REFERENCE_NAME = (
    r"(?:(?:(?<![a-z])|(?<=\\[nt])|(?<=\dm))(?:order|ord|invoice|inv|tracking|shipment|waybill|transaction|txn|trade|serial|sku|run|job"
    r"|build|trace|span|request|message|msg|event|comment|tweet|status|product|item|batch|ticket|part)s?"
    r"(?:[ _-]?(?:id|no|num|number|sn))?|(?<![a-z])(?:ts|size|bytes|amount|total|count|isbn|imei|seed)"
    r"|timestamp|金额|单号|(?:订单|商品|交易|流水|发票|批次)(?:编号|号|id)|时间戳)"
)
_REFERENCE = Regex(f"{REFERENCE_NAME}$")
_DESCRIPTIVE = ("name", "type", "id", "label", "description", "message", "error", "env", "ref", "user", "_at")


def clues_of(kinds: frozenset[str]) -> list[str]:
    """The clues of all names of these kinds."""
    return list(dict.fromkeys(clue for name in NAMES if name.field.kind in kinds for clue in name.clues))


def is_descriptive(key: str) -> bool:
    """Whether a key inside a secret's own container only describes it, as in {"secret": {"name": "db"}}."""
    return key.lower().endswith(_DESCRIPTIVE)


def words(name: str) -> str:
    """`name` as lower-case words, so that apiKey, API_KEY and x-api-key can be compared."""
    return " ".join(_WORD.findall(name)).lower()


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
    letters = "".join(parts)
    for known in NAMES:
        # Most names hold no clue, and so cost no pattern its compiling.
        if any(map(letters.__contains__, known.parts)) and known.pattern.search(name):
            return None if _NOT_SECRETS.search(name) else known.field
    return REFERENCE if _REFERENCE.search(name) else None
