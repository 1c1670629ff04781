"""Recorded values as HTML. This is the only place where they meet tags outside a template's escaping."""

import json
import re
from typing import Any

from markupsafe import Markup, escape

from tracefence.analysis.texts import glimpse, laid_out
from tracefence.events.codec import as_text
from tracefence.events.text import printable
from tracefence.masking import MASK
from tracefence.viewer.language import Words

MAX_COLOURED = 100_000  # characters; past it the tags would outweigh the text
SHORT = 64  # characters of an object or an array that reads better on one line

_LINE_BREAK = re.compile(r"\n *")
_INNERMOST = re.compile(r"[\[{]\n(?:.*(?<![\[{])\n){1,12}? *[\]}]")
_JSON_TOKEN = re.compile(r'("(?:[^"\\]|\\.)*+")(\s*:)?|-?\d[\d.eE+-]*|true|false|null')
_ESCAPE = re.compile(r"\\.")
_CODE = re.compile("`([^`]+)`")


class Marker:
    def __init__(self, words: Words) -> None:
        self._words = words

    def text(self, value: Any) -> Markup:
        """Escaped, with a chip for each mask. Copying a chip gives the mask as the log has it."""
        return Markup(MASK.sub(self._chip, str(escape(printable(as_text(value))))))

    def glimpse(self, value: Any, limit: int = 200) -> Markup:
        return self.text(glimpse(value, limit))

    def formatted(self, value: Any) -> Markup:
        """Indented and coloured if it is JSON, and else as `text`."""
        if not is_json(value):
            return self.text(value)
        text = _INNERMOST.sub(_on_one_line, laid_out(value))
        if len(text) > MAX_COLOURED:
            return self.text(text)
        # Between the tokens of valid JSON there is only punctuation, which needs no escaping.
        return Markup(_JSON_TOKEN.sub(self._token, text))

    def advice(self, hint: str) -> Markup:
        """A rule's own words, in which backticks set off code."""
        return Markup(_CODE.sub(r"<code>\1</code>", str(self.text(hint))))

    def _token(self, token: re.Match[str]) -> str:
        if token[1] is None:
            return f'<span class="literal">{token[0]}</span>'
        text = _ESCAPE.sub(
            lambda e: r'<span class="break">\n</span>' if e[0] == r"\n" else e[0], self.text(token[1])
        )
        return f'<span class="{"key" if token[2] else "string"}">{text}</span>{token[2] or ""}'

    def _chip(self, mask: re.Match[str]) -> str:
        label = f"{self._words.mask_label(mask['kind'])} {mask['tag'][:4]}"
        return f'<span class="mask" data-label="{label}" title="{mask[0]}"><span>{mask[0]}</span></span>'


def is_json(value: Any) -> bool:
    """Whether it is structured, or is a string that holds an object or an array."""
    if not isinstance(value, str):
        return value is not None
    try:
        return value[:1] in ("{", "[") and bool(json.loads(value, parse_constant=int, parse_int=str))
    except (ValueError, RecursionError):
        return False


def _on_one_line(innermost: re.Match[str]) -> str:
    line = _LINE_BREAK.sub(" ", innermost[0])
    return line if len(line) <= SHORT and r"\n" not in line else innermost[0]
