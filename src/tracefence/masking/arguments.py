"""Credentials in a command that comes as a list of arguments, which are read as one line."""

import re
from collections.abc import Iterator

from tracefence.masking.masks import CREDENTIAL_KINDS
from tracefence.masking.rule import Finder, Regex, Rule, Span

_MOST_QUOTED = 200
# It stops where another list opens, or each of many unclosed lists would be read far into the rest.
_QUOTED = Regex(r"""(\\*["'])((?:(?![\[(]\1(?![],)])).){0,2000}?)\1(?:, |(?=[])]))""")


def credentials_in_each(arguments: list[str], find: Finder) -> Iterator[list[Span]]:
    words = list(map(_as_one_word, arguments))
    spans = [span for span in find(" ".join(words)) if span[2] in CREDENTIAL_KINDS]
    offset = 0
    for word in words:
        shifted = ((start - offset, end - offset, kind) for start, end, kind in spans)
        yield [span for span in shifted if 0 <= span[0] < span[1] <= len(word)]
        offset += len(word) + 1


def quoted_command(find: Finder) -> Rule:
    """The rule for such a list in text, as `subprocess` quotes it in an error."""

    def read(match: re.Match[str], spans: list[Span]) -> int:
        quoted: list[re.Match[str]] = []
        position = match.end()
        while len(quoted) < _MOST_QUOTED and (argument := _QUOTED.match(match.string, position)):
            quoted.append(argument)
            position = argument.end()
        if not quoted:
            return position
        for each, found in zip(quoted, credentials_in_each([each[2] for each in quoted], find), strict=True):
            spans += [(each.start(2) + start, each.start(2) + end, kind) for start, end, kind in found]
        return position

    return Rule(["command '", "args=["], r"Command '[\[(]|args=\[", read)


def _as_one_word(argument: str) -> str:
    """A password may hold spaces. An argument that is itself a header or a command is masked later."""
    return "" if ": " in argument or ("=" in argument and " " in argument) else argument.replace(" ", "_")
