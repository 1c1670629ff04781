"""Finding text in full values."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from tracefence.analysis.texts import strings_in, unescaped
from tracefence.errors import TracefenceError
from tracefence.events.lines import Event
from tracefence.store.query import Query
from tracefence.traces.owners import part_for
from tracefence.traces.reader import Reader
from tracefence.traces.span import Span, full_value
from tracefence.traces.trace import Trace

CONTEXT = 40  # characters on each side of a match
MAX_TEXT = 10_000

_NAMES = {"tool_input": "arguments", "tool_output": "result", "message": "reply", "text": "note"}
_VALUES = (
    "question",
    "thought",
    "tool_input",
    "tool_output",
    "query",
    "input",
    "output",
    "error",
    "text",
    "reason",
)
_LABELS = ("path", "name", "model", "session_id", "user_id", "tags", "metadata", "tool_call_id", "prompt")


@dataclass(frozen=True)
class Match:
    span: Span | None
    field: str
    before: str
    text: str
    after: str


@dataclass(frozen=True)
class Hit:
    """A trace that holds the text. A value passed from step to step is listed where it first appears."""

    trace: Trace
    matches: list[Match]

    def summary(self) -> dict[str, Any]:
        matches = [
            {
                "span_id": match.span and match.span.span_id,
                "step": match.span and match.span.number,
                "name": match.span and match.span.name,
                "field": match.field,
                "excerpt": match.before + match.text + match.after,
            }
            for match in self.matches
        ]
        return self.trace.summary() | {"matches": matches}


def search(reader: Reader, text: str, query: Query) -> Iterator[Hit]:
    if not text.strip() or len(text) > MAX_TEXT:
        raise TracefenceError(f"Give a text to search for, of 1 to {MAX_TEXT:,} characters.")
    text = text.encode(errors="replace").decode()
    forms = list({text, *reader.masker.needles(text)})
    pattern = re.compile("|".join(map(re.escape, forms)), re.IGNORECASE)

    def hits() -> Iterator[Hit]:
        for trace_id in reader.source.search(_as_stored(forms), query):
            trace = part_for(reader.load(trace_id), query)
            if query.status in (None, trace.status) and (matches := list(_matches(trace, pattern, forms))):
                yield Hit(trace, matches)

    return hits()


def _as_stored(forms: Sequence[str]) -> list[str]:
    """A byte scan folds only ASCII case, and text may be inside a string of JSON, with its escapes."""
    cased = {
        variant
        for form in forms
        for variant in (form, form.lower(), form.upper(), form.title(), form.capitalize())
    }
    escaped = {json.dumps(form, ensure_ascii=in_ascii)[1:-1] for form in cased for in_ascii in (True, False)}
    return sorted(cased | escaped | {form.replace("'", "\\'") for form in escaped})


def _matches(trace: Trace, pattern: re.Pattern[str], forms: Sequence[str]) -> Iterator[Match]:
    seen: set[str] = set()
    walked: dict[int, Any] = {}
    lowered = [form.lower() for form in forms]
    for span, field, value in values_in(trace):
        for text in strings_in(value, walked):
            if text in seen:
                continue
            seen.add(text)
            for reading in (text, unescaped(text)) if "\\" in text else (text,):
                # `in` is many times faster than a pattern that ignores case.
                if any(map(reading.lower().__contains__, lowered)) and (found := pattern.search(reading)):
                    start, end = found.span()
                    before, after = reading[max(start - CONTEXT, 0) : start], reading[end : end + CONTEXT * 2]
                    yield Match(span, _NAMES.get(field, field), before, found[0], after)
                    break


def values_in(trace: Trace) -> Iterator[tuple[Span | None, str, Any]]:
    """Steps first, then prompts, then the state around them, so that text is credited to its source."""
    in_chains = [event for event in trace.events if getattr(event, "kind", None) == "chain"]
    yield from (
        (root, "question", root.field("question")) for root in trace.roots if not _clips(root, "question")
    )
    for event in trace.events:
        if getattr(event, "kind", None) != "chain":
            yield from _fields(trace, event, skipping="prompt")
    for span, message in trace.first_sightings():
        yield span, f"{message['role']} prompt", [value for key, value in message.items() if key != "role"]
    for event in in_chains:
        yield from _fields(trace, event, skipping="")


def _fields(trace: Trace, event: Event, skipping: str) -> Iterator[tuple[Span | None, str, Any]]:
    names = dict.fromkeys(
        [*event.full, *(name for name in (*_VALUES, *_LABELS) if getattr(event, name, None))]
    )
    for name in names:
        is_preview = name in event.clipped and name not in event.full and event.full
        if name != skipping and not is_preview:
            yield trace.span(event.span_id), name, full_value(event, name, trace.contents)


def _clips(span: Span, field: str) -> bool:
    return any(field in event.clipped for event in (span.start, span.end) if event)
