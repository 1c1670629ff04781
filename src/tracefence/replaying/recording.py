"""What a replay answers from: the model, tool and retriever calls of one or more runs, in order."""

from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, TypeAlias

import msgspec

from tracefence.events.lines import Phase, TokenUsage

CallKind: TypeAlias = Literal["llm", "tool", "retriever"]

REFUSAL_FIELDS = ("rule", "level", "operation", "tool", "path", "reason")  # of a guard's decision


class Call(msgspec.Struct, omit_defaults=True, kw_only=True):
    """One call and how it ended. These fields are those of a recording's file, so none may change."""

    kind: CallKind
    name: str
    inside: int | None = None  # the position, from 1, of the call that made this one
    call_id: str | None = None
    request: dict[str, Any]
    status: str = "success"
    output: Any = None
    error: str | None = None
    error_type: str | None = None
    failed_phase: Phase | None = None
    token_usage: TokenUsage | None = None
    # artifact, command, interrupt, refusal, alternatives, response_metadata, error_group
    details: dict[str, Any] = {}
    masked: bool = False  # something in its request was masked
    twin: bool = False  # it ran beside a call that differs from it only in masked values
    own: bool = False  # a span of the user's own code, for which nothing can stand in

    @property
    def was_cut_short(self) -> bool:
        return self.status in ("cancelled", "running", "unfinished")

    @property
    def never_ran(self) -> bool:
        return self.failed_phase in ("selection", "parameters")


class Place(NamedTuple):
    """Where a call is in its source: the run's position and id, and the step as `show` numbers it."""

    run: int
    trace_id: str | None
    step: int


@dataclass
class Recording:
    name: str  # of its file, or the id of its first trace
    calls: list[Call] = field(default_factory=list)
    places: list[Place] = field(default_factory=list)
    key_ids: frozenset[str] = frozenset()
    has_partial_masks: bool = False
    unanswerable: dict[int, str] = field(default_factory=dict)  # calls whose result is not whole, and why
    is_one_trace: bool = False
    session_id: str | None = None  # of that one trace

    def describe(self, index: int) -> str:
        """As in "step 3 (tool get_weather)"."""
        call, place = self.calls[index], self.places[index]
        where = f" of {(place.trace_id or '')[:8]}" if self.places[0].run != self.places[-1].run else ""
        return f"step {place.step}{where} ({title(call.kind, call.name)})"


def title(kind: str, name: str) -> str:
    return "model call" if kind == "llm" else f"{kind} {name}"
