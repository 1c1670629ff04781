"""Credentials that their place gives away: in a URL, a header, a call or a statement."""

import re
from collections.abc import Callable, Iterable

from tracefence.masking.clues import Clue, after
from tracefence.masking.rule import ALPHANUMERIC, QUOTE, Regex, Rule, Span, starts_word
from tracefence.masking.values import Doubt, is_secret, is_weak_password, looks_chosen, mentions_a_secret


def place(
    kind: str, clues: Iterable[str | Clue], pattern: str, test: Doubt | Callable[[str], bool] = Doubt.NONE
) -> Rule:
    """The last group of `pattern` to match is the value, if it passes the `test`."""

    def read(match: re.Match[str], spans: list[Span]) -> int:
        group = match.lastindex or 0
        if match[0][0] in ALPHANUMERIC and not starts_word(match.string, match.start()):
            return 0
        if is_secret(match[group], test) if isinstance(test, Doubt) else test(match[group]):
            spans.append((*match.span(group), kind))
        return match.end()

    return Rule(clues, pattern, read)


_IN_URL = r"""[^\s/"'<>\\\u2000-\uffff]"""
_USER = r"""[^\s/:"'<>\\?#,]"""
# After a quote that is never closed, a word is taken. Failing would have every later option tried as well.
ARGUMENT = (
    rf"""(?:{QUOTE}([^\n]{{1,200}}?)(?=["'`\\&]){QUOTE}(?!\w)"""
    rf"""|(?:{QUOTE}(?=\w)|(?!-))([^\s"'`\\\u2000-\uffff]{{1,200}}))"""
)
LITERAL = rf"""{QUOTE}([^\n"']{{1,200}}?){QUOTE}"""
_SKIPPED = r"[^,()\n]{1,200}+, ?+"  # an argument of a call
_COOKIE = Regex(
    r"""([\w.%$\[\]-]{1,80})=(?:\\?"(?=[\w-]+\\?"))?([^\s;,)"'\\\u2000-\uffff]*)(?:\\?"(?=;))?(; ?)?"""
)
_COOKIE_ATTRIBUTES = frozenset(["path", "domain", "expires", "max-age", "samesite", "priority", "version"])
_SESSION_COOKIE = Regex(r"(?i)sess|sid|auth|token|jwt|login|remember")


def cookie_spans(text: str, position: int) -> list[Span]:
    """The values in `name=value; name=value`, but for attributes and short settings such as lang=en."""
    spans = []
    while cookie := _COOKIE.match(text, position):
        name, value, more = cookie.groups()
        doubt = Doubt.NONE if _SESSION_COOKIE.search(name) else Doubt.SOME
        if name.lower() not in _COOKIE_ATTRIBUTES and is_secret(value, doubt):
            spans.append((*cookie.span(2), "cookie"))
        if not more:
            break
        position = cookie.end()
    return spans


def _cookies(match: re.Match[str], spans: list[Span]) -> int:
    found = cookie_spans(match.string, match.end())
    spans += found
    return found[-1][1] if found else (_COOKIE.match(match.string, match.end()) or match).end()


# A password may hold a raw @, # or /, but host:8080/a@b is a port and a path.
_URL_LOGIN = Regex(
    rf"""[/\\]/(?:{_USER}{{0,100}}+:(?!\d{{1,5}}[/?,\\])(?P<password>{_IN_URL}{{1,256}}|[^\s"'<>\\@]{{1,64}})"""
    r"|(?P<token>[\w-]{20,256}+):?)(?<!:x-oauth-basic)@(?=[\w\[$%{/]|$)"
    r"|//(?P<secret>\w{20,256}):x-oauth-basic@"
)
_GO_LOGIN = Regex(r"""\w:(?!//)(?P<password>[^\s:"']+)$""")


def _user_info(match: re.Match[str], spans: list[Span]) -> int:
    """Starts from the @, which is far rarer than a URL."""
    text, at = match.string, match.start()
    word = text[at - 360 if at > 360 else 0 : at].rpartition(" ")[2]  # neither kind of login has a space
    if ":" not in word:
        return 0
    start = at - len(word)
    if text.startswith(("@tcp(", "@unix("), at):
        login = _GO_LOGIN.search(text, max(at - 100, 0), at)
    elif (colon := word.rfind("://")) >= 0:
        login = _URL_LOGIN.match(text, start + colon + 1)
    elif (colon := word.rfind(r":\/\/")) >= 0:
        login = _URL_LOGIN.match(text, start + colon + 3)
    else:
        return 0
    if not login or not (kind := login.lastgroup):
        return 0
    if is_secret(login[kind], Doubt.NONE if kind == "password" else Doubt.MUCH):
        spans.append((*login.span(kind), kind))
    return login.end()


_VARIABLE = Regex(r"[A-Za-z_][\w.]*+(?:[(\[].*[)\]]|![rs])?|\d\d?|\{.*")


def _is_no_variable(value: str) -> bool:
    """Braces quote a value in a connection string, but in a template they name one."""
    if _VARIABLE.fullmatch(value):
        plain = value.isalnum() and not (value.islower() and mentions_a_secret(value))
        return plain and (looks_chosen(value) or is_weak_password(value))
    return is_secret(value, Doubt.NONE)


RULES = [
    Rule(["@"], r"(?<=\S)@(?:[\w\[$%{/]|$)", _user_info),
    place("password", [":thin:"], r":thin:\w{1,64}/([^\s@]{1,100})@"),
    place(
        "token",
        ["bearer ", "bearer%20"],
        r"(?i)bearer(?: +|%20)((?:[\w.~+/=|:%-]){6,}(?<![.:]))",
        Doubt.SOME,
    ),
    place("password", ["basic "], r"Basic ((?=[\w+/]*[a-z][A-Z0-9])[A-Za-z0-9+/]{12,}+=*)", Doubt.SOME),
    place(
        "secret",
        ["signature=", "sig=", "sign="],
        r"""(?i)(?:(?<=[?&;,\s-])|(?<=u0026)|(?<=oauth_)|^)(?:signature|sign?)=(?:\\?")?([\w%+/=-]{16,}+)""",
        Doubt.SOME,
    ),
    place(
        "api_key", ["?key=", "&key=", "appid="], r"(?:[?&]key|appid)=((?:[0-9a-f]{32}|[0-9A-Za-z-]{35,36}))\b"
    ),
    place("token", ["?code=", "&code="], r"[?&]code=([\w%./=-]{20,}+)", Doubt.MUCH),
    Rule(["cookie"], rf"(?i)cookies?{QUOTE}?]?(?: ?[:=,：] ?| )\[?b?{QUOTE}?(?=[\w.%$-]{{1,80}}=)", _cookies),
    Rule([" -b "], rf" -b {QUOTE}(?=[\w.-]{{1,80}}=)", _cookies),
    place("token", ["bearer, "], r"(?i)bearer, ([\w.-]{16,})", Doubt.MUCH),
    place(
        "password",
        ["credentials", "creds", "login is", "login with", "log in with", "login:"],
        rf"(?i)(?:credentials|creds|log ?in)(?: are:?| is:?| with|{QUOTE}?:) {QUOTE}?"
        r"[\w.@-]{1,64}(?::| ?/ ?)([^\s\"'`/]{4,100}(?<![.,]))",
        Doubt.SOME,
    ),
    place(
        "password",
        ["requirepass ", "masterauth "],
        rf"(?:requirepass|masterauth) {ARGUMENT}(?=\r?\n|\\n|\\?\"|$)",
    ),
    place(
        "password",
        ["machine "],
        r"machine \S{1,99}\s+login \S{1,99}\s+password ([^\s\\]{1,200}+)(?! \w)(?<! reset)",
    ),
    place(
        "private_key",
        ["mnemonic"],
        rf"(?i)mnemonic{QUOTE}? ?[:=] ?{QUOTE}?((?:[a-z]{{3,8}} ){{11,23}}[a-z]{{3,8}})\b",
    ),
    place("password", [":5432:"], r":5432:[\w*-]{1,64}:[\w*.-]{1,64}:([^\s\\\"]{1,200})"),  # .pgpass
    place(
        "password", ["set password for"], rf"(?i)set password for \S{{1,100}} ?= ?(?:password\()?{LITERAL}"
    ),
    place("password", ["identified by"], r"IDENTIFIED BY ([\w#$]{4,100})", Doubt.SOME),
    place("password", ["password from "], r"password from [^\s/]{4,100} to (\S{4,100}(?<![.,]))", Doubt.SOME),
    place(
        "api_key", ["infura.io/", "alchemy.com/"], r"(?:infura\.io/(?:ws/)?v3|alchemy\.com/v2)/([\w-]{21,})"
    ),
    place("password", ["密码"], r"密码(?:分别)?[是为:： ]{1,3}[\w.@-]{1,64} [/|] ([!-~]{4,100})"),
    place("password", ["identified "], rf"(?i)identified (?:with \w+ )?by (?!`){LITERAL}(?![.,]\s)"),
    place("password", [" password '"], rf" (?:PASSWORD|(?<=with )password) {LITERAL}"),
    place(
        "password",
        ["auth=(", "auth = (", "basicauth(", "digestauth(", "login("],
        rf"(?i)(?:auth ?= ?|\w+)\([^,()\n]{{1,80}}, ?{LITERAL}\)",
    ),
    place("password", ["httpbasicauth("], rf"HTTPBasicAuth\([^,()\n]{{1,80}}, ?{LITERAL}\)"),
    place("password", after(["connect"], "("), rf"\({_SKIPPED}22, ?{_SKIPPED}{LITERAL}[,)]"),  # SSH
    # Calls that take a password by position: after a user's name, or after a host and a user's name.
    place(
        "password",
        after(["credential", "credentials", "basic_auth"], "("),
        rf"\({_SKIPPED}{LITERAL}[,)]",
        looks_chosen,
    ),
    place(
        "password",
        after(["connect", "getconnection", "mysqli", "pdo", "ftp"], "("),
        rf"(?:(?<![Cc]onnect)\(|\((?={QUOTE})){_SKIPPED}(?!\d){_SKIPPED}{LITERAL}[,)]",
        looks_chosen,
    ),
    place(
        "password",
        [";password={", "; password={", ";pwd={", "; pwd={"],
        r"; ?\w+=\{((?:[^}\n]|\}\}){1,200}+)\}",
        _is_no_variable,
    ),
    place(
        "password",
        ["auth=", "auth: "],
        rf"(?i)(?<=[_.-])auth(?:=|: ){QUOTE}?[\w.@-]{{1,64}}:([^\s\"'\\]{{6,100}})",
        looks_chosen,
    ),
    # Pydantic cuts the middle out of a long input, and with it the name and the shape of a secret.
    place(
        "sensitive",
        ["input_value="],
        r"input_value=([^\n]{6,60}?\.\.\.[^\n]{6,60}?), input_type=",
        bool,
    ),
    # PyYAML and SQLAlchemy cut off the start of what they quote.
    place(
        "sensitive",
        ["     ... ", "truncated) ... "],
        r"(?:(?:(?<=:\n)|(?<=:\\n)) {5}|truncated\) )\.\.\. ([\w+/=-]{12,})",
        Doubt.MUCH,
    ),
    # What MySQL, Jenkins, Elasticsearch, Vault and netsh print.
    place(
        "password",
        ["password is generated"],
        r"password is generated for \S{1,80}: ([^\s\\\"]{8,64})",
        Doubt.SOME,
    ),
    place(
        "password", ["to installation:"], r"(?<=proceed )to installation:(?:\s|\\[rn]){1,12}([0-9a-f]{32})"
    ),
    place("password", ["-u elastic`):"], r"-u elastic`\):(?:\s|\\[rn]){1,12}([\w*+=-]{20})"),
    place("secret", ["unseal key "], r"Unseal Key \d{1,2}: ([\w+/]{44})"),
    place("password", ["key content  "], r"Key Content {2,30}: ([^\r\n\\\"]{8,63})"),
    place("password", ["wifi:"], r"WIFI:(?:[A-OQ-Z]:[^;\n]{0,80};){1,4}P:((?:[^;\\\n]|\\.){1,100}+);"),
]
