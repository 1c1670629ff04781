"""Values that follow a telling name in text, whatever the syntax: code, settings, markup or a sentence."""

import re

from tracefence.masking.masks import MASK
from tracefence.masking.names import PERSONAL_KINDS, REFERENCE, Field, field_named
from tracefence.masking.numbers import loose_number
from tracefence.masking.rule import ALPHANUMERIC, QUOTE, Regex, Rule, Span, run_start
from tracefence.masking.values import Doubt, is_placeholder, is_secret, is_words

_NAME_CHARACTERS = ALPHANUMERIC + "_-"
_NAME = r"(?P<name>[A-Za-z][\w-]{1,40}+|[^\x00-\x7f]{2,3}?(?<=[码碼令钥鑰牌证词]))"
_CLOSE = rf"(?P<close>{QUOTE}]?|]|\*\*)?"
_CHINESE_VERB = r"(?:[\u4e00-\u9fff]{0,6}?(?:是|为|為|成|如下))"
# One group for each way in which a name is tied to its value.
_TIES = (
    rf"(?P<pair>(?:,|\s|\\+n){{1,40}}{QUOTE}?(?i:(?:parameter)?value){QUOTE}? ?[:=] ?)",
    r"(?P<element>(?:</\w+>\s{0,40}<(?:value|string))?>(?:<!\[CDATA\[)?(?=[^<\n]{1,2000}+<[/!]))",
    r"(?P<literal>: ?[A-Za-z][\w\[\]| .]{1,24} = | ?[=!]==? ?|\( ?|, ?| (?:string )?= [\w.]{1,20}\()"
    r"(?=[bruf]?\\*[\"'])",
    r"(?P<below>:(?: ?[|>]-?)? ?(?:\r?\n|\\n)(?:```\w*\n)?[ \t]{0,20}(?:- )?(?=[^\s:]{4,500}+(?:\n|$)))",
    r"(?P<assignment>(?: ?[(（][^()（）\n]{1,20}[)）])?[ \t]{0,30}(?::=|=>|\?=|[:=：＝](?![:=])|%3[Dd])"
    r"(?:\*\* )?[ \t\u3000]{0,30})",
    r"(?P<sentence>(?: (?:for|of|to|on|I|you|we)(?: [\w.@'/-]{1,40}){1,5}?)?"
    r"(?:(?:'s| is| was| will be| should be| (?:has been |was |is )?(?:set|changed|reset|updated) to| to| as)"
    rf"(?: now| still| just)?(?: ?:\s{{0,2}}| )|: )| ?{_CHINESE_VERB}[:：]? ?)",
    r"(?P<gap>(?:[ \t]{1,30}(?:[|–—-] +|-> )?|(?<![\x00-\x7f]))"
    r"(?=[^\s\d]{0,24}\d|[\"'`“「]|\S{0,20}[!@#$%^&*]|[a-z]*[A-Z]\w*[A-Z]|(?<=-password )))",
)
TIE = rf"{_CLOSE}(?:{'|'.join(_TIES)})"

_QUOTED = Regex(
    r"""[bruf]?(\\{0,7}(?:"{3}|["'`]))(.*?)(?<!\\)\1|([“‘「『])(.{1,200}?)[”’」』]|(\*\*)([^\s*]{4,200})\*\*"""
)
_BARE_CHARACTER = (
    r"""[^\x00-\x20"'`\\<&;,\u2000-\uffff]|["'`](?=\w)|\\(?![nrtu"'\\])|<(?!/|br)"""
    r"""|(?<![)\]}>])[&;,](?![\w .-]{1,30}[=:]|amp;|[\s"'\\&]|$)"""
)
_BARE = Regex(rf"{QUOTE}?((?:{_BARE_CHARACTER}){{1,256}}+)")
_REST_OF_BARE = Regex(rf"(?:{_BARE_CHARACTER})*+")
_LINE_END = Regex(r"""[ \t]*(?:$|\r|\n|\\[nr]|#|\\*["']|[;&]|\.?\s*$|[^\x00-\x7f])""")
_NEXT_ITEM = Regex(r"\s{0,40},\s{0,40}")
_SCHEME = Regex(r"(?i)(?:bearer|basic|token|bot|apikey|api-key|key|ssws|negotiate|ntlm|splunk|oauth) +")
_CODE = Regex(
    r"[*&!(\[{-]*[A-Za-z_$][\w$]*(?:(?:\.|->|::|\?\.)[A-Za-z_]\w*)*(?:\(\)|[(\[][A-Za-z_\"'\\(\[*)\]]|[(\[]$|\[-?\d[\]:]|\(\d+[,)])"
    r"|(?:self|this|cls|os|args|config|settings|process|request|req|env|var|data)\.[\w.]+$|[(\[{]+(?:$|[\"'\\)\]}]|\w+[,:\])]?$)"
    r"|[A-Za-z]+<\w|![A-Za-z]+$"
)
_NAMES_A_SECRET = Regex(r"(?i)pass|pw|secret|token|key|cred|auth|密码|密钥")
_COMMON_WORDS = Regex(
    r"(?i)[a-z]{1,4}|\w+(?:ed|ing|ly|ble|ive|ous|ful|less|ion|ent|ant|ity|ary)|bytes|value|default|object|number"
    r"|boolean|wrong|correct|valid|strong|secure|blank|short|simple|stale|reset|below|above|there|right|await"
    r"|lambda|yield|input|array|other|varchar|integer|bcrypt|scrypt|private|public|different|stolen|forgotten"
)


def name_before(text: str, start: int, end: int) -> str:
    """The whole of the name that the clue at `start` is part of, with the word before it if it is short."""
    if not text[start].isascii():
        return text[max(start - 2, 0) : end]
    first = run_start(text, start, _NAME_CHARACTERS, 40)
    if first == start > 1 and text[first - 1] in " .":
        first = run_start(text, first - 1, ALPHANUMERIC, 16)
    return text[first:end]


def _credential(match: re.Match[str], spans: list[Span]) -> int:
    text, (start, end) = match.string, match.span("name")
    name = name_before(text, start, end)
    field = field_named(name)
    if field is None or field is REFERENCE or field.kind in PERSONAL_KINDS or inside_mask(text, end):
        return end
    if field.doubt is Doubt.MUCH and text[start - 1] in " ." and match["name"].lower() == "key":
        field = Field(field.kind, Doubt.MUCH if match.lastgroup != "assignment" else Doubt.MOST)
    position = match.end()
    listed = text.startswith(('["', "['", '[\\"'), position)
    position += listed
    while span := _value(match, position, name, field):
        spans.append(span)
        end = max(end, span[1] - 60)  # a name near the end of this value may have a value of its own
        if not (listed and (comma := _NEXT_ITEM.match(text, span[1] + 1 + (text[span[1]] == "\\")))):
            break
        position = comma.end()
    return end


def scheme_length(value: str) -> int:
    """How much of `value` is a word such as "Bearer ", which is kept."""
    return scheme.end() if " " in value and (scheme := _SCHEME.match(value)) else 0


def inside_mask(text: str, name_end: int) -> bool:
    return text[name_end + 13 : name_end + 14] == "]" and bool(
        MASK.match(text, max(text.rfind("[", max(name_end - 41, 0), name_end), 0))
    )


def read_value(tie: re.Match[str], position: int) -> tuple[int, int, bool] | None:
    """Where the value after a name starts and ends, and whether it is delimited."""
    text = tie.string
    if tie.lastgroup == "element":
        value = text[position : text.index("<", position)].removesuffix("]]>")
        return position, position + len(value), True
    if quoted := _QUOTED.match(text, position):
        start, end = quoted.span(quoted.lastindex or 0)
        # In `input("Password: ") + "x"` the first quote ends a string; it does not start one.
        closing = not tie["close"] and text.startswith((" ", ", ", ',"', ")", "}", "+ ", ".format"), start)
        return None if closing else (start, end, True)
    if not (bare := _BARE.match(text, position)):
        return None
    start, end = bare.span(1)
    if end - start >= 256 and not is_words(bare[1]) and bare[1].count("=") < 3:
        end = (_REST_OF_BARE.match(text, end) or bare).end()
    return start, end, False


def _value(tie: re.Match[str], position: int, name: str, field: Field) -> Span | None:
    text, how = tie.string, tie.lastgroup
    if scheme := field.kind in ("token", "api_key") and _SCHEME.match(text, position):
        position = scheme.end()
    if not (found := read_value(tie, position)):
        return None
    start, end, delimited = found
    doubt = field.doubt
    if delimited:
        start += scheme_length(text[start:end])
        value = text[start:end]
        if how in ("gap", "below") or (how == "literal" and ":" not in tie[how] and "=" not in tie[how]):
            doubt = max(doubt, Doubt.SOME)
            if field_named(value) and value.isidentifier():
                return None
        return (start, end, field.kind) if is_value_of(field.kind, value, doubt) else None
    value = text[start:end]
    if doubt >= Doubt.MUCH and len(value) < 16:
        return None
    if how == "assignment" and "%" in tie[how]:
        value = value.partition("%26")[0]
    if _CODE.match(text, start, end + 1) if text.startswith(('"', "'"), end) else _CODE.match(value):
        return None
    if not (is_placeholder(value) or MASK.match(value)):
        value = _without_closing_punctuation(value)
        if how == "gap" and field.kind != "password" and not name.startswith("-"):
            doubt = max(doubt, Doubt.MUCH)
        elif not _may_be_a_word(tie, name, value, start + len(value)):
            doubt = max(doubt, Doubt.SOME)
        if is_value_of(field.kind, value, doubt) and not text.startswith(("位", "个"), end):
            return start, start + len(value), field.kind
    return None


def is_value_of(kind: str, value: str, doubt: Doubt) -> bool:
    """Whether a value that is tied to the name of a credential is one, and not a remark about one."""
    if kind == "cookie" and "=" in value.rstrip("="):
        return False  # read cookie by cookie, elsewhere
    if doubt is Doubt.SOME and (" " in value or (kind == "token" and len(value) < 6)):
        return False
    if kind == "token" and doubt is Doubt.SOME and len(value) >= 12 and value.islower() and "-" in value:
        doubt = Doubt.NONE
    if not is_secret(value, doubt):
        return False
    return not (_NAMES_A_SECRET.search(value) and _REMARK.fullmatch(value))


_REMARK = Regex(
    r"(?:[A-Z][a-z]+|[^\x00-\x7f]+|[A-Z]+(?:_[A-Z]+)+|(?:[\w'(),.:/-]{1,20} ){1,40}[A-Za-z().:!?]*)"
)


def _without_closing_punctuation(value: str) -> str:
    while value.endswith((".", ":")) or any(
        value.endswith(close) and value.count(close) > value.count(opening)
        for opening, close in ("()", "[]", "{}")
    ):
        value = value[:-1]
    return value


def _may_be_a_word(tie: re.Match[str], name: str, value: str, end: int) -> bool:
    """Whether even a plain word is a password here, as in a .env file, rather than a variable or prose."""
    how, text = tie.lastgroup, tie.string
    if how == "assignment" and tie[how] == "=" and (name.isupper() or name.startswith("--")):
        return not (value.isupper() and "_" in value) and not text.startswith((",", ")"), end)
    if _COMMON_WORDS.fullmatch(value) and value not in ("root", "test", "toor"):
        return False
    if how == "gap":
        return name.startswith("--") and not value.isupper()
    if not name.isascii():
        return len(value) >= 4
    if how == "sentence":
        return name.lower().startswith("my ") and value.isalpha() and bool(_LINE_END.match(text, end))
    if how not in ("assignment", "pair") or not (
        _LINE_END.match(text, end) or (tie[how] == "=" and text[end] == " ")
    ):
        return False
    if tie[how].strip() == ":" and (name.isupper() or "-" in value or (value.isalpha() and value.islower())):
        return value.lower() != tie["name"].lower()
    return not ("_" in value or "." in value or _NAMES_A_SECRET.search(value))


_FILLER = (
    r"numbers?|num|no|nr|is|was|at|on|to|of|me|us|him|her|them|my|the|new|now|back|directly|value|id|code|card"
    r"|home|work|office|mobile|cell|phone|changed|updated|file|reads|be|should|s|ending|in"
)
_TO_NUMBER = Regex(
    rf"""(?i)(?:[ \t"'\\:=#.,*>|\[\]：，（）\u3000-]|[()](?![\d+])"""
    rf"""|\b(?:{_FILLER})\b|号码?|號碼?|{_CHINESE_VERB}){{0,14}}+"""
)


def _personal(match: re.Match[str], spans: list[Span]) -> int:
    text, (start, end) = match.string, match.span("name")
    field = field_named(name_before(text, start, end))
    if field and field.kind in PERSONAL_KINDS and not inside_mask(text, end):
        position = (_TO_NUMBER.match(text, end) or match).end()
        while span := loose_number(field.kind, text, position):
            if field.kind == "code" and span[1] - position < 4 and not _CARD_CODE.search(match["name"]):
                break
            spans.append(span)
            if not (more := _NEXT_NUMBER.match(text, end := span[1])) or field.kind == "code":
                break
            position = more.end()
    return end


def _call(match: re.Match[str], spans: list[Span]) -> int:
    span = loose_number("phone", match.string, match.end())
    # "Call 1000000 times" is no phone number.
    if span and (match[0].count(" ") != 1 or not match.string[span[0] : span[1]].isdigit()):
        spans.append(span)
    return 0


_CARD_CODE = Regex(r"(?i)cv|security|安全")
_NEXT_NUMBER = Regex(r"""\\?["'], ?\\?["']|、| or | / |或""")

_CREDENTIAL_CLUES = (
    "pass pwd _pw pw: pw= psk secret token key auth"
    " cred jwt cookie sessionid sessid _pat phrase 密码 密碼 口令 密钥 秘钥 密鑰 私钥 令牌 凭证 授权码 助记词"
)
_PERSONAL_CLUES = (
    "phone mobile cell tel: tel. tel= tel\" tel' tel\\ tel> tel_ telefon fax whatsapp msisdn"
    " contact ssn social card identity national citizen resident tax_id id_n idn driver sfz"
    " nric cpf aadhaar passport iban account acct cc_n pin otp cvv cvc verification security sms_code"
)
_CHINESE_PERSONAL_CLUES = (
    "电话 電話 手机 手機 座机 传真 联系方式 身份证 身份證 身分證 证件 驾驶证 驾照 社保 护照 卡号"
    " 银行卡 信用卡 储蓄卡 借记卡 账号 帐号 账户 验证码 安全码"
)
RULES = [
    Rule(_CREDENTIAL_CLUES.split(), rf"_?{_NAME}{TIE}", _credential),
    Rule(
        [*_PERSONAL_CLUES.split(), *_CHINESE_PERSONAL_CLUES.split(), "tel 0", "tel +", "id n", "tax id"],
        r"(?=[^\d\n]{2,48}+\d[\d ().A-Z/-]{2}|\w{2,30}[^\d\n]{1,8}\d{3})"
        rf"(?P<name>{'|'.join(_CHINESE_PERSONAL_CLUES.split())}|(?i:[a-z]++(?:[_-][a-z]++){{0,4}}+(?:\d(?!\d))?"
        r"(?:(?:'s)? (?:numbers?|no|id|card|code|security|licen[sc]e)\b){0,2}))",
        _personal,
    ),
    Rule(
        ["call ", "text me", "reach", "contact ", "dial ", "ring me", "拨打", "致电"],
        r"(?i)(?:(?:call|text|reach|contact|dial|ring)(?:ed)?(?: (?:me|us|him|her|them|you))?(?: back)?"
        r"(?:(?: at| on)|(?<=call)|(?<=dial)|(?<=me)) |(?:拨打|致电) ?)(?=[\d(+])",
        _call,
    ),
]
