"""E-mail addresses, read outwards from the @ so that the work is linear."""

import re

from tracefence.masking.clues import after
from tracefence.masking.masks import SPELLED_AT, SPELLED_DOT
from tracefence.masking.rule import ALPHANUMERIC, Regex, Rule, Span, run_start

_ACCENTED = "".join(map(chr, range(0xC0, 0x180))).replace("×", "").replace("÷", "")
_PLAIN = ALPHANUMERIC + "._+-"
_LOCAL = _PLAIN + _ACCENTED
_FILE_TYPES = frozenset(
    ["png", "jpg", "jpeg", "gif", "svg", "webp", "js", "ts", "css", "json", "py", "txt", "service", "tgz"]
)
_IN_URLS = ("password", "token")
_JOINT = Regex(r"(?:(?<=\b[OoDd])'|%2[Bb])$")  # o'brien, and a + in a URL
_LOGIN = Regex(r"(?://|\b(?:ssh|scp|sftp|rsync) (?:-\w+ (?:\S+ )?)*)$")
_CHINESE_NAME = Regex(r"(?<![\u4e00-\u9fff])[\u4e00-\u9fff]{1,4}$")


def _address(match: re.Match[str], spans: list[Span]) -> int:
    text, (at, end) = match.string, match.span()
    if match["top"].lower() in _FILE_TYPES or match["path"]:
        return end
    if spans and spans[-1][1] >= at > spans[-1][0] and spans[-1][2] in _IN_URLS:
        return end
    start = run_start(text, at, _PLAIN, 128)
    if text[start - 1] not in ' "' or start == at or text[start] in ".+-":
        start = _start_of_odd_name(text, at)
    if start < at and text[start:at] != "git" and not (text[start - 1] in "/ " and _is_login(text, start)):
        spans.append((start, end, "email"))
    return end


def _start_of_odd_name(text: str, at: int) -> int:
    start = run_start(text, at, _LOCAL, 128)
    if text[start - 1] in "'Bb" and (joint := _JOINT.search(text, max(start - 3, 0), start)):
        start = run_start(text, joint.start(), _LOCAL, 32)
    while start < at and text[start] in ".+-":
        start += 1
    if start == at and (name := _CHINESE_NAME.search(text, max(at - 5, 0), at)):
        return name.start()
    return start


def _is_login(text: str, start: int) -> bool:
    before = text[start - 40 if start > 40 else 0 : start]
    return ("ssh " in before or "scp " in before or before[-1:] == "/") and bool(_LOGIN.search(before))


_PROVIDERS = "gmail outlook hotmail yahoo icloud protonmail foxmail qq 163 126 sina"
_PART = r"[A-Za-z0-9-]{1,40}+"
_SPELLED = Regex(
    rf"(?:(?<![A-Za-z0-9+\\-])|(?<=\\[nrt]))(?P<name>{_PART}(?:(?:{SPELLED_DOT}|[.+]|_(?!at_)){_PART}){{0,4}}?)"
    rf"(?P<at>{SPELLED_AT}|@)(?:{_PART}(?:{SPELLED_DOT}|\.)){{1,4}}"
    r"(?P<top>(?i:com|org|net|edu|gov|info|dev|[a-z]{2}))(?![A-Za-z0-9(])"
)
# What comes before "at example dot com" when that is a site.
_NO_NAME = Regex(
    r"(?i)\w{2,}(?:ed|ing|ble|ly|ion|ounts?)|look|us|me|it|him|her|them|you|up|in|out|more|online|here|there|is|are"
    r"|was|am|re|m|works?|found|live|over|site|docs|one|now|shop|apply|register|e?-?mail|address|inbox"
)


def _spelled_address(clue: re.Match[str], spans: list[Span]) -> int:
    text, position = clue.string, clue.start()
    for address in _SPELLED.finditer(text, max(position - 100, 0), position + 160):
        if address.start() <= position + 40 and address.end() > position:
            is_site = address["at"].lower() == " at " and _NO_NAME.fullmatch(address["name"])
            if not is_site and address["top"].lower() not in _FILE_TYPES:
                spans.append((*address.span(), "email"))
            return address.end()
    return position + 40  # the same surroundings need not be searched for each clue in them


RULES = [
    Rule(
        [
            *(
                f"{left}{sign}{right}"
                for left, right in ("[]", "()", "{}", "<>")
                for sign in ("at", "@", "dot")
            ),
            *["[.]", "(.)", " dot ", "_dot_"],
            *after((at + name for at in ("#", " at ", " @ ") for name in _PROVIDERS.split()), "."),
        ],
        "",
        _spelled_address,
    ),
    Rule(
        ["@", "%40"],
        r"(?<!\s)(?:@|%40)(?:[A-Za-z0-9\xc0-\u017f-]{1,63}+\.|[\u4e00-\u9fff]{1,10}\.(?=c[no]|net)){1,8}"
        r"(?P<top>[a-z]{2,24}+|[A-Z]{2,24}+|Com|Org|Net|Cn|Edu)(?!\(\))(?=(?P<path>:[/~])?)",
        _address,
    ),
]
