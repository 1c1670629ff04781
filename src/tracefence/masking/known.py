"""Values that are known to be secret, and so are masked wherever they appear."""

import json
import os
from typing import Any
from urllib.parse import quote

from tracefence.masking.masks import CREDENTIAL_KINDS
from tracefence.masking.names import field_named
from tracefence.masking.rule import ALPHANUMERIC, Span, starts_word
from tracefence.masking.values import Doubt, is_secret, is_words

Known = dict[str, str]  # each spelling of a value, and its kind


def raw_environment() -> dict[Any, Any]:
    """The dict behind os.environ. Comparing it takes a microsecond, and decoding it a hundred."""
    raw: dict[Any, Any] = os.environ._data  # type: ignore[attr-defined]
    return raw


def environment_secrets() -> Known:
    known: Known = {}
    for name, value in os.environ.copy().items():
        if len(value := value.strip()) < 8 or name in ("PWD", "OLDPWD", "GPG_KEY"):
            continue
        field = field_named("secret" if name == "TRACEFENCE_KEY" else name)
        if field and field.kind in CREDENTIAL_KINDS and is_distinctive(value, field.doubt):
            known |= spellings(value, field.kind)
    return known


def is_distinctive(value: str, doubt: Doubt) -> bool:
    """Whether masking every occurrence of a secret would spare ordinary text."""
    if doubt is Doubt.NONE and len(value) >= 16 and is_words(value):
        return not value.isupper() and is_secret(value, doubt)  # a pass phrase
    return len(value) >= 8 and is_secret(value, max(doubt, Doubt.SOME))


def spellings(value: str, kind: str) -> Known:
    """`value` as it is, and as it is written inside JSON, a repr and a URL."""
    forms = [value, json.dumps(value)[1:-1], json.dumps(value, ensure_ascii=False)[1:-1], repr(value)[1:-1]]
    return dict.fromkeys([*forms, quote(value, safe="", errors="replace")], kind)


def find_known(text: str, known: Known) -> list[Span]:
    spans = []
    for value, kind in known.items():
        start = text.find(value)
        while start >= 0:
            end = start + len(value)
            # A short value, such as a PIN, also turns up by chance inside longer words and numbers.
            if len(value) >= 8 or not value.isascii() or _is_whole_word(text, start, end):
                spans.append((start, end, kind))
            start = text.find(value, end)
    return spans


def _is_whole_word(text: str, start: int, end: int) -> bool:
    return starts_word(text, start) and (text[end : end + 1] or " ") not in ALPHANUMERIC
