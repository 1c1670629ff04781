"""Passwords in free wording, where no fixed phrase ties them to their name.

A word counts if it looks chosen, stands in the sentence that speaks of a password, and is pointed at.
"""

import re
from itertools import islice

from tracefence.masking.contexts import place
from tracefence.masking.masks import CREDENTIAL_KINDS
from tracefence.masking.rule import Regex, Rule, Span, starts_word
from tracefence.masking.values import Doubt, is_secret, looks_chosen

_CLUES = (
    *["passw", "passc", "passp", "pasword", "pw ", "pwd ", "p/w", "密码", "密碼", "口令", "パスワード"],
    *["mot de passe", "contrase", "kennwort", "senha", "пароль", "Пароль"],
)
_NAME = (
    r"(?:(?i:pass(?:word|wort|wr?d|code|phrase)|pasword|pwd?|p/w|mot de passe|contrase[nñ]a|kennwort"
    r"|senha)(?![\w=(\[/\"`-]|\.\w|'(?!s ))|[Пп]ароль|密[码碼]|口令|パスワード)"
)
_VERBS = "is|was|be|been|remains?|stays?|became|reads?|says?|use|enter|type|try|put|paste|ist|lautet|est?"
# After any other word the name only describes something, as in "password manager".
_FUNCTION_WORDS = (
    rf"{_VERBS}|\w+ed|\w+ly|are|ha[sd]|have|got|gets|will|would|should|might|may|must|can|could|for|of|to|on|in|at"
    "|from|over|as|that|which|when|if|then|so|and|but|i|you|we|he|she|they|it|the|my|just|now|here|there|today"
    "|again|please|box|prompt"
)
_DESCRIBES = Regex(
    rf"(?i) (?!(?:{_FUNCTION_WORDS})(?![a-z]))[a-z]+(?:[ ,.:\n]|$)|[强长规策管错找重算加框学本箱]"
)
_SIGN = "[A-Za-z0-9!@#$%^&*+_.?~-]"
_WORD = f"{_SIGN}{{5,39}}[A-Za-z0-9!@#$%^&*+]"
# The first sign stands before its conditions, so that a search can skip to it.
_WHOLE_WORD = (
    rf"{_SIGN}(?<![!#-&*-9;-_a-z].)(?:(?<![A-Za-z])|(?=[A-Za-z]*+[!#-&*-9?@^_~]))"
    rf"{_SIGN}{{4,38}}[A-Za-z0-9!@#$%^&*+]"
)
_CANDIDATE = Regex(rf"{_WHOLE_WORD}(?=[.?]*+(?![!#-&(*+\-/-:<-_a-z{{]))")
# The end of the sentence, or a password that is masked already. Each starts with a literal, to skip to.
_ENDS_SEARCH = Regex(
    r"""\n|。|;|；|\||\\|<|\{|\}|=|\.(?<!\.\.)(?=\s)(?! It| (?:\w+ ){1,2}one )|"[,:}\]]"""
    rf"|\[(?:{'|'.join(sorted(CREDENTIAL_KINDS))}):|\*\*{{5}}"
)
_OPENERS = " \"'`(（“「【"
_POINTS = Regex(
    rf"(?i)(?:\b(?:{_VERBS}|it'?s|(?:changed|set|reset|updated|switched) to)"
    r"(?: (?:now|still|just|maybe|either|always|in(?<=[et] in)|(?:something )?like|\w+ly))*"
    r"|(?:是|为|為|成|用|设置?|输入?|填写?|试试|试一下|[那这]个)了?|[了啊哦哈は]|[:：—→]"
    r"|^ ?(?:[(（][^()（）]{1,30}[)）] ?)?(?:[-–—→?？，]|\.\.+|…+)?)$"
)
_OTHER_SUBJECT = Regex(
    r"(?i)(?:[,?!.]|\b(?:and|but)) (?!(?:\w+ ){0,2}(?:it|that|one|which|password)\b)"
    r"(?:[\w-]+ ){1,4}(?:is|was)\b"
    r"|(?:name|(?<![a-z])(?:user|account|id|host|server|code|error|ticket|ref|version|file|see|by|at|on|in|for|from)):$"
    r"|[，？](?![现新旧原就还好应可其也都默初临]|.{0,4}密码)[^，？]{1,8}[是为：]|[账帐工单编型序]号|账户|用户名|手机|邮箱|版本|名[字称]"
)
_SPEAKS_FOR_ITSELF = Regex(r"(?=.*[A-Za-z])(?=.*\d)(?:.*\w[!#$%^&*]|.*[A-Z].*@)")
_LONGEST_SENTENCE = 180
_MOST_CANDIDATES = 3

_END_OF_TIE = Regex("[ 是个为当作做]")  # spares most Chinese the search below
_BEFORE_NAME = Regex(
    rf"""({_WHOLE_WORD})["'`”]?"""
    r"(?:(?i: (?:as|is|was|(?:for|into)(?= (?:the|a|your|my) )"
    r"|(?:when|if|at) (?:\w+ ){0,3}(?:for|the))(?: \w+){0,3} )"
    r"| ?(?:就?是|这个|作为|当作?|做)[\u4e00-\u9fff]{0,4})$"
)


def _in_sentence(name: re.Match[str], spans: list[Span]) -> int:
    text, (start, end) = name.string, name.span()
    if name[0].isascii() and (text[start - 1 : start] in ("_", ".", "[") or not starts_word(text, start)):
        return 0  # part of a name in code, or of a mask
    if _DESCRIBES.match(text, end):
        return 0
    found = spans[-1][0] if spans and spans[-1][2] in CREDENTIAL_KINDS else -1  # as just now by its label
    if _END_OF_TIE.search(text, max(start - 5, 0), start):
        before = _BEFORE_NAME.search(text, max(start - 70, 0), start)
        if before and looks_chosen(before[1]):
            spans.append((*before.span(1), "password"))
    stop = _ENDS_SEARCH.search(text, end, end + _LONGEST_SENTENCE)
    words = _CANDIDATE.finditer(text, end, stop.end() if stop else end + _LONGEST_SENTENCE)
    for word in islice(words, _MOST_CANDIDATES):
        if end <= found <= word.start() or (stop and word.end() > stop.start()):
            break
        if looks_chosen(word[0]) and _is_meant(word[0], text[end : word.start()].rstrip(_OPENERS)):
            spans.append((*word.span(), "password"))
            return word.end()
    return 0


def _is_meant(word: str, between: str) -> bool:
    if _OTHER_SUBJECT.search(between):
        return False
    return bool(_POINTS.search(between) or _SPEAKS_FOR_ITSELF.match(word))


_OWNERS = [("as", "the"), ("as", "my"), ("as", "your"), ("is", "my")]
_LAST_WORD = Regex(r"""(?<!\S)["'`]?([^\s"'`]+)["'`]?$""")


def _before_its_name(match: re.Match[str], spans: list[Span]) -> int:
    """These phrases are so plain that the word need not look chosen."""
    word = _LAST_WORD.search(match.string, max(match.start() - 100, 0), match.start())
    kind, doubt = ("password", Doubt.SOME) if match["password"] else ("secret", Doubt.MUCH)
    if word and is_secret(word[1], doubt):
        spans.append((*word.span(1), kind))
    return 0


_USER = r"""["'`]?[\w.@\\-]{1,64}["'`]?"""
_SECOND = rf"""["'`]?({_WORD})(?![\w/])"""
_CHINESE_PAIRS = ("账号密码", "帐号密码", "用户名密码")
RULES = [
    Rule(_CLUES, _NAME, _in_sentence, label=True),
    Rule(
        [f" {tie} {whose} {name}" for tie, whose in _OWNERS for name in ("passw", "api ", "token", "secret")],
        r"(?i) \w+ \w+ (?:(?P<password>password)|api key|token|secret)\b",
        _before_its_name,
    ),
    # A user's name and then the password.
    place(
        "password",
        [" and passw", "/pass", "/ pass", "/密码", "和密码", "账密", "登录信息", *_CHINESE_PAIRS],
        rf"(?i)(?:(?: and |/ ?)pass(?:word|wd)?(?: are| is)?:? "
        rf"|(?:[^密]{{1,3}}密码?|登录信息)(?:分别)?[是为:： ]{{1,3}})"
        rf"{_USER}(?: and | ?[/|,，、和] ?| ){_SECOND}",
        looks_chosen,
    ),
    place(
        "password",
        ["log in ", "login ", "logged in ", "sign in ", "signed in "],
        rf"(?i)\w+ ?in (?:to \S{{1,60}} )?"
        rf"(?:as {_USER},? (?:with|using|pass|/) |(?:with|using) {_USER} (?:/|and) ){_SECOND}",
        looks_chosen,
    ),
    place(
        "password",
        ["admin / ", "admin and ", "root / ", "root and "],
        rf"(?i)\w+ (?:/|and) {_SECOND}",
        looks_chosen,
    ),
    place("password", ["u:"], rf"[uU]: ?[^ ]{{1,100}} [pP]: ?{_SECOND}", looks_chosen),
    place(
        "password",
        ["unlock", "decrypt "],
        rf"(?i)(?:unlocks?|decrypt)(?: [\w.]{{1,40}}){{0,3}} (?:with|using) {_SECOND}",
        looks_chosen,
    ),
]
