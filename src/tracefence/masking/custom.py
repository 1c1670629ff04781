"""A user's own rules, as `[masking]` gives them."""

import fnmatch
import re
from collections.abc import Callable, Container, Iterable
from typing import Any

from tracefence.errors import warn
from tracefence.masking.containers import in_brackets, opens_object
from tracefence.masking.masks import SENSITIVE, canonical, is_mask
from tracefence.masking.names import spelling
from tracefence.masking.rule import Regex, Span, starts_word
from tracefence.masking.ties import TIE, inside_mask, read_value
from tracefence.settings.masking import KIND, MaskingSettings

_TIE = Regex(TIE)
_KIND = Regex(KIND)
_REST_OF_VALUE = Regex(r"""[^\n\r"&;,|}，；。\\]{0,500}""")


class CustomRules:
    def __init__(self, settings: MaskingSettings) -> None:
        self.functions = {spelling(name): function for name, function in settings.field_functions().items()}
        self._names = names_pattern(self.functions) if self.functions else None
        self._patterns = {kind: re.compile(pattern) for kind, pattern in settings.patterns.items()}
        self._recognizers = settings.recognizers
        self.allowed = settings.allow
        self._failed: set[str] = set()
        self.finds = bool(self._names or self._patterns or self._recognizers)

    def find(self, text: str) -> list[Span]:
        spans = []
        for kind, pattern in self._patterns.items():
            group = "value" if "value" in pattern.groupindex else 0
            spans += [(*match.span(group), kind) for match in pattern.finditer(text) if match[group]]
        for recognizer in self._recognizers:
            try:
                spans += [_checked(text, *span) for span in recognizer(text)]
            except Exception as error:  # noqa: BLE001 (a user's code may raise anything)
                self._report(recognizer, error)
                spans.append((0, len(text), SENSITIVE))
        return spans

    def find_fields(self, text: str) -> list[tuple[int, int, str]]:
        """The values of the user's fields in text, each with its field's name."""
        return named_values(text, self._names) if self._names else []

    def apply(self, name: str, value: Any, fallback: Callable[[], Any]) -> Any:
        """What a field's own function makes of `value`; `fallback()` if it has none or that fails."""
        if (function := self.functions[name]) is None:
            return fallback()
        try:
            return function(value)
        except Exception as error:  # noqa: BLE001 (a user's code may raise anything)
            self._report(function, error)
            return fallback()

    def allows(self, kind: str, value: str) -> bool:
        return any(
            canonical(kind, value) == canonical(kind, allowed)
            or ("*" in allowed and fnmatch.fnmatchcase(value.lower(), allowed.lower()))
            for allowed in self.allowed
        )

    def _report(self, function: Any, error: Exception) -> None:
        name = getattr(function, "__name__", type(function).__name__)
        if name not in self._failed:
            self._failed.add(name)
            # Only the type, as the message may quote the value.
            warn(f"the masking function {name} raised {type(error).__name__}, so the whole value is masked.")


def _checked(text: str, start: int, end: int, kind: str) -> Span:
    if not 0 <= start < end <= len(text):
        raise IndexError
    kind = kind.lower()
    return int(start), int(end), kind if _KIND.fullmatch(kind) else SENSITIVE


def names_pattern(names: Iterable[str]) -> re.Pattern[str]:
    """Matches each of these spellings in any case and style, and as json.dumps escapes it."""
    forms = ["[-_ ]?".join(name) for name in sorted(names, key=len, reverse=True)]
    forms += [
        name.encode("unicode_escape").decode().replace("\\", r"\\+") for name in names if not name.isascii()
    ]
    return re.compile("|".join(forms), re.IGNORECASE)


def named_values(
    text: str, names: re.Pattern[str], ties: Container[str] = ("assignment", "pair", "element")
) -> list[tuple[int, int, str]]:
    """Whatever is assigned to one of `names` in text, each with the name's spelling."""
    found: list[tuple[int, int, str]] = []
    position = 0
    while name := names.search(text, position):
        start, position = name.span()
        whole = not name[0].isascii() or (starts_word(text, start) and text[start - 1 : start] != "_")
        tie = _TIE.match(text, position) if whole and not inside_mask(text, position) else None
        if tie and (tie.lastgroup in ties or (tie.lastgroup == "sentence" and not name[0].isascii())):
            written = re.sub(r"\\+u(....)", lambda escape: chr(int(escape[1], 16)), name[0])
            for start, position in _values(tie):
                if start < position and not is_mask(text[start:position]):
                    found.append((start, position, spelling(written)))
    return found


def _values(tie: re.Match[str]) -> Iterable[tuple[int, int]]:
    text, position = tie.string, tie.end()
    if opens_object.match(text, position):  # whole, as Java prints an object's values with no quotes
        *_, closing = in_brackets(text, position)
        return [(position, closing.end)]
    if text.startswith(("{", "["), position) and not is_mask(text[position : text.find("]", position) + 1]):
        return [leaf[1:] for leaf in in_brackets(text, position)]
    value = read_value(tie, position)
    if value and value[2]:
        return [value[:2]]
    if value and value[0] > position:  # the text was cut off before its closing quote
        position = value[0]
    rest = (_REST_OF_VALUE.match(text, position) or tie)[0].rstrip()
    return [] if rest in ("null", "None") or rest.startswith("[") else [(position, position + len(rest))]
