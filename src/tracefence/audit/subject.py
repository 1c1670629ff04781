"""Finds the traces that hold one person's phone number, e-mail address or other identifier."""

import re
from collections.abc import Iterable
from typing import Any

import msgspec

from tracefence.analysis.search import Hit, search, values_in
from tracefence.analysis.texts import strings_in, unescaped
from tracefence.audit.survey import Survey
from tracefence.errors import TracefenceError
from tracefence.events.text import plural
from tracefence.masking import MASK
from tracefence.store.query import Query
from tracefence.traces.reader import Reader


class Subject:
    """`shown` is how the report names it: in clear only if the log has it in clear."""

    def __init__(self, reader: Reader, value: str, query: Query, survey: Survey) -> None:
        self._value = value.strip()
        self._forms = {self._value}
        self.trace_ids: set[str] = set()
        self.unsearchable: list[str] = []  # segments in which its mask cannot be recognised
        alone, *_ = needles = reader.masker.needles(self._value)
        if len(MASK.findall(alone)) > 1:
            raise TracefenceError("The subject holds several values. Write a report for each.")
        self.shown = alone if alone != self._value else f"[subject{needles[-1] if needles[1:] else ']'}"
        styles = self._mask_styles(reader, query, survey)
        self.is_ambiguous = "partial" in styles
        for style in styles or {reader.settings.mask}:
            # The recorder may have been given another style of mask than this reader has.
            self._search(Reader(reader.source, msgspec.structs.replace(reader.settings, mask=style)), query)
        if self.unsearchable and not self.trace_ids:
            raise TracefenceError(
                f"Cannot tell whether the subject is in the log. The masking key at hand, "
                f"{reader.masker.key_id}, is not that of {plural(len(self.unsearchable), 'segment')}, such "
                f"as {self.unsearchable[0]}. Set TRACEFENCE_KEY to the recorder's key, or narrow the "
                "time range."
            )

    @property
    def pattern(self) -> re.Pattern[str]:
        """Matches every form that it takes in the log."""
        return _whole(self._forms)

    def _mask_styles(self, reader: Reader, query: Query, survey: Survey) -> set[str]:
        styles, key_id = set(), reader.masker.key_id
        for stretch in survey.stretches_within(query):
            if stretch.header and stretch.header.settings.get("mask") == "partial":
                styles.add("partial")  # these masks have no key
                continue
            styles.add("tag")
            if stretch.header and stretch.header.key_id != key_id:
                self.unsearchable.append(stretch.file)
        extracts = {file.name for file in survey.checked if file.is_extract}
        for key, names in reader.source.key_ids().items():
            self.unsearchable += [name for name in names if name in extracts and key != key_id]
        self.unsearchable = list(dict.fromkeys(self.unsearchable))
        return styles

    def _search(self, reader: Reader, query: Query) -> None:
        forms = [form for form in reader.masker.needles(self._value) if form.strip("*")]
        self._forms.update(forms)
        masks, clear = _whole(form for form in forms if form != self._value), _whole([self._value])
        for hit in search(reader, self._value, query):
            if _holds(hit, masks):
                self.trace_ids.add(hit.trace.trace_id)
            elif _holds(hit, clear):
                self.trace_ids.add(hit.trace.trace_id)
                self.shown = self._value if self.shown.startswith("[subject") else self.shown


def _whole(forms: Iterable[str]) -> re.Pattern[str]:
    """A search also finds user_12 in user_123, who is someone else. Chinese has no such edges."""
    edge = "[A-Za-z0-9_]"
    choices = [
        f"(?<!{edge})" * bool(re.match(edge, form))
        + re.escape(form)
        + f"(?!{edge})" * bool(re.match(edge, form[-1]))
        for form in forms
    ]
    return re.compile("|".join(choices) or "(?!)", re.IGNORECASE)


def _holds(hit: Hit, pattern: re.Pattern[str]) -> bool:
    return any(mentions(value, pattern) for _, _, value in values_in(hit.trace))


def mentions(value: Any, pattern: re.Pattern[str]) -> bool:
    texts = strings_in(value)
    return any(pattern.search(text) or ("\\" in text and pattern.search(unescaped(text))) for text in texts)
