"""Findings, and the rules that raise them."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, NamedTuple, TypeAlias

from tracefence.errors import TracefenceError
from tracefence.traces.span import Span

if TYPE_CHECKING:
    from tracefence.analysis.case import Case

Severity: TypeAlias = Literal["info", "warning", "error"]
Translate: TypeAlias = Callable[[str], str]

SEVERITIES: tuple[Severity, ...] = ("info", "warning", "error")


@dataclass(frozen=True)
class Finding:
    rule: str
    severity: Severity
    trace_id: str
    span_ids: list[str]  # those of earlier turns of the conversation too
    steps: list[int]  # the step numbers of those in this trace
    message: str
    hint: str

    def is_at_least(self, severity: Severity) -> bool:
        return SEVERITIES.index(self.severity) >= SEVERITIES.index(severity)


class Phrase(NamedTuple):
    """A message with its values kept apart, so that it can be put in another language."""

    template: str
    values: tuple[tuple[str, object], ...]

    def worded(self, translate: Translate) -> str:
        values = {
            name: value.worded(translate) if isinstance(value, Phrase) else value
            for name, value in self.values
        }
        return translate(self.template).format_map(values)


class Found(NamedTuple):
    """What a rule yields. A plain `(message, span)` or `(message, spans)` will do."""

    message: str | Phrase
    spans: Span | Sequence[Span]
    hint: str | None = None
    severity: Severity | None = None


@dataclass(frozen=True)
class Rule:
    name: str
    severity: Severity
    hint: str
    function: Callable[["Case"], Iterable[Found]]


def rule(
    name: str, severity: Severity = "warning", hint: str = ""
) -> Callable[[Callable[["Case"], Iterable[Found]]], Rule]:
    """Make a rule of a function that takes a `Case` and yields `(message, spans)` for each thing found."""
    if severity not in SEVERITIES:
        raise TracefenceError(f"The severity of rule {name!r} must be one of {', '.join(SEVERITIES)}.")
    return lambda function: Rule(name, severity, hint, function)
