"""How text ties a value to a name, whatever the syntax: code, settings, markup or a sentence."""

import re

from tracefence.masking.masks import MASK
from tracefence.masking.rule import ALPHANUMERIC, QUOTE, Regex, run_start

NAME_CHARACTERS = ALPHANUMERIC + "_-"
CHINESE_VERB = r"(?:[\u4e00-\u9fff]{0,6}?(?:是|为|為|成|如下)了?)"
TO_INVALID_INPUT = (
    r"(?:\n|\\n)  [^\n]{1,200}? \[type=\w+, input_value="  # from its field, in Pydantic's error
)

_FLAG_ENDINGS = ("password", "passwd", "pass", "passphrase", "secret", "token", "key")
_FLAG = f"(?:{'|'.join(f'(?<=[-_i]{ending})' for ending in _FLAG_ENDINGS)})"
_COLOUR = r"(?:(?:\x1b|\\x1b|\\u001b)\[[\d;]{1,12}m){0,3}+"  # of a terminal
_STATE = r"(?: \[[a-z]++\])*+ \[ref=\w++\]"  # of a field in Playwright's snapshot of a page
# A quote as HTML, nginx, .NET and CSV write it.
_SPELLED_QUOTES = ("&#34;", "&#x22;", "&#x27;", r"\x22", r"\u0022", '""')
SPELLED_QUOTE = "|".join(map(re.escape, _SPELLED_QUOTES))
_CLOSE = rf"(?:{SPELLED_QUOTE})(?=:)|{QUOTE}]?|[]】]|\*\*|%5[Dd]"

# Each way is a named group, so a match's `lastgroup` says which it was.
_WAYS = {
    # - name: DB_PASSWORD, value: x
    "pair": rf"(?:,|\s|\\+n){{1,40}}{QUOTE}?(?:[Vv]alue|ParameterValue){QUOTE}? ?[:=] ?",
    # <password>x</password>
    "element": r"""(?:</\w+>\s{0,40}<(?:value|string)| \w+="[^"<>\n]{0,200}")?>(?:<!\[CDATA\[)?"""
    r"(?=[^<\n]{1,2000}+<[/!])",
    # password: str = "x"
    "typed": r"(?:(?:: ?[A-Za-z][\w\[\]| .]{1,24}| string) = | ?[=!]==? ?"
    r"| ?= ?(?:Secret\w{0,6}|String::from|new String|Buffer\.from|\[\]byte|(?i:md5|sha\d?|crypt|password))\()"
    r"""(?=[bruf]?\\*["'])""",
    # getenv("KEY") or "x", Field(default="x"), <input name="password" value="x">
    "default": r"(?:\) or |\)? (?:\|\||\?\?) |\)\.(?:send_?[kK]eys|fill|type)\(| --(?:body|value) "
    r"|(?:: [\w\[\]| ]{1,24})? = Field\((?:default=)?|(?:, \w+=\w+){0,2}, default="
    r"""|(?: (?:name|id|class|type)="[^"\n]{0,80}"){1,4} value=)(?=\\*["'])""",
    # set_password("x"), put("password", "x")
    # Also the next item in redis-cli's list and PHP's serialize(), and what a browser is to type in a field.
    "argument": r"""(?:, ?\\?"text\\?": ?|[(,] ?|(?:\n|\\n) *+\d*[02468]\) |;s:\d++:)(?=[bruf]?\\*["'])""",
    "invalid": rf"{TO_INVALID_INPUT}(?=\\*[\"'\d])",
    # On a line of its own.
    "below": r"(?: is|如下|[是为])?[:：](?: ?[|>]-?)? ?(?:\r?\n|\\n){1,2}(?:```\w*\n)?[ \t]{0,20}(?:- )?"
    r"(?=[^\s:]{4,500}+(?:\r?\n|$))",
    "assignment": rf"(?: ?[(（][^()（）\n]{{1,20}}[)）]|{_STATE})?{_COLOUR}[ \t]{{0,30}}"
    rf"(?::=|=>|\?=|[:=：＝](?![:=])|%3[Dd])(?:\*\* )?{_COLOUR}[ \t\u3000]{{0,30}}{_COLOUR}"
    r"""|(?<=")(?:(?:\r?\n){2}|(?:\\r\\n){2})(?=[^\r\n]{1,500}?(?:\r?\n|\\r\\n)--)""",  # a part of a form
    "sentence": r"(?: (?:for|of|to|on|I|you|we)(?: [\w.@'/-]{1,40}){1,5}?)?"
    r"(?:(?:(?:'s been| has been| was| is)? (?:set|changed|reset|updated) to|'s| is| was| to| as"
    r"| (?:will|should|might|may|could|would) be| from(?= [^\s/]{4,100} to ))"
    r"(?: now| still| just| currently| actually)?(?: ?: ?| )"
    rf"|(?: provided| used| given| received)?: )| ?{CHINESE_VERB}[:：]? ?",
    # | password | x |
    "cell": r"(?<![\]\"'-]) {1,30}[|│] {1,30}(?=[^\s|]{4,200}+ {1,30}[|│](?! *[^\s\\\"]))",
    # Only spaces, or in Chinese nothing, before something that is not a plain word.
    "gap": rf"(?!{_STATE})"
    r"(?:[ \t]{1,30}(?:[|–—-] +|-> )?|(?<![\x00-\x7f]))"
    r"""(?=[!-~]{0,24}?[\d!@#$%^&*]|["'`“「【]|[a-z]*[A-Z]\w*[A-Z]|(?<=[^\x00-\x7f])[a-z]{4})"""
    rf"|{_FLAG} ",
}
# Turns away, at little cost, a name that is followed by just another word.
_NOT_PROSE = (
    r"(?! (?!(?:is|was|for|of|to|from|on|you|we|will|should|might|may|could|would|has|set|changed"
    r"|reset|updated|as|string|value) |(?:provided|used|given|received):)"
    r"[a-z]++[ ,.\n])"
)
TIE = (
    rf"(?:{_FLAG}|{_NOT_PROSE})(?P<close>{_CLOSE})?"
    f"(?:{'|'.join(f'(?P<{way}>{pattern})' for way, pattern in _WAYS.items())})"
)

_QUOTED = Regex(
    r"""[bruf]?(\\{0,7}(?:"{3}|["'`])|&quot;|&#39;)(.*?)(?<!\\)\1"""
    r"|[“‘「『【](.{1,200}?)[”’」』】]|\*\*([^\s*]\S{3,200}?)\*\*"
)
_BARE_CHARACTER = (
    r"""[^\x00-\x20"'`\\<&;,\u2000-\uffff]++|["'`](?=\w)|\\(?![nrtu"'\\])|<(?!/|br)"""
    r"""|(?<![)\]}>])[&;,](?![\w .-]{1,30}[=:]|amp;|quot;|[\s"'`\\&\u2000-\uffff]|$)"""
)
_BARE = Regex(rf"{QUOTE}?((?:{_BARE_CHARACTER})++)")
LONGEST_JUDGED = 256
_LONGEST_QUOTED = 4000
_VERBS = ("use ", "is ", "has ")  # use_token is a switch, but "use token" is followed by one


def name_before(text: str, start: int, end: int) -> str:
    """The whole of the name that `text[start:end]` ends, with the word before it if it is one word."""
    if not text[start].isascii():
        return text[max(start - 2, 0) : end].lstrip(ALPHANUMERIC)  # Redis密码 is no "is 密码"
    first = run_start(text, start, NAME_CHARACTERS, 40)
    if first == start > 1 and text[first - 1] in " .":
        earlier = run_start(text, first - 1, ALPHANUMERIC, 16)
        first = first if text[earlier:first].lower() in _VERBS else earlier
    return text[first:end]


def inside_mask(text: str, name_end: int) -> bool:
    """Whether a name is only the kind in a mask."""
    return text[name_end + 13 : name_end + 14] == "]" and bool(
        MASK.match(text, max(text.rfind("[", max(name_end - 41, 0), name_end), 0))
    )


def read_value(tie: re.Match[str], position: int) -> tuple[int, int, bool] | None:
    """Where the value after a name starts and ends, and whether it is delimited.

    Of a bare value only the head is read, or a long line of names would be read once for each.
    """
    text = tie.string
    if tie.lastgroup == "element":
        value = text[position : text.index("<", position)].removesuffix("]]>")
        return position, position + len(value), True
    if (quote := tie["close"]) in _SPELLED_QUOTES:
        start = position + len(quote)
        end = text.find(quote, start, start + _LONGEST_QUOTED) if text.startswith(quote, position) else -1
        return (start, end, True) if end > 0 else None
    if quoted := _QUOTED.match(text, position):
        start, end = quoted.span(quoted.lastindex or 0)
        # In `input("Password: ") + "x"` the first quote ends a string; it does not start one.
        closing = not tie["close"] and text.startswith((" ", ", ", ',"', ")", "}", "+ ", ".format"), start)
        return None if closing else (start, end, True)
    bare = _BARE.match(text, position, position + LONGEST_JUDGED + 1)
    return bare and (*bare.span(1), False)


def end_of_bare_value(text: str, start: int) -> int:
    return bare.end() if (bare := _BARE.match(text, start)) else start
