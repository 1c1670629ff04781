"""The viewer's own words, in English and Chinese. The English text is the key into zh.toml."""

import tomllib
from functools import cache
from pathlib import Path
from typing import Any

LANGUAGES = {"en": "en", "zh": "zh-Hans"}  # each with its tag in a page


def preferred_language(wishes: str) -> str:
    """The first that we have of a browser's Accept-Language, which it sends in order."""
    codes = (wish.strip()[:2].lower() for wish in wishes.split(","))
    return next((code for code in codes if code in LANGUAGES), "en")


class Words:
    def __init__(self, language: str) -> None:
        file = Path(__file__).with_name(f"{language}.toml")
        self._tables: dict[str, dict[str, str]] = (
            {} if language == "en" else tomllib.loads(file.read_text(encoding="utf-8"))
        )

    def __call__(self, text: str, **values: Any) -> str:
        """`text` with its `{values}` filled in. "one|many" chooses by `n`."""
        text = self._tables.get("words", {}).get(text, text)
        if not values:
            return text
        forms = text.split("|")
        return forms[0 if values.get("n") == 1 else -1].format(**values)

    def rule_title(self, rule: str) -> str:
        return self._tables.get("rules", {}).get(rule) or rule.replace("-", " ").capitalize()

    def mask_label(self, kind: str) -> str:
        return self._tables.get("masks", {}).get(kind, kind)


words_in = cache(Words)
