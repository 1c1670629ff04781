"""What an audit holds, and all that it knows to be absent. A bundle has this as coverage.json."""

from typing import Any, Literal, TypeAlias

import msgspec

from tracefence.audit.activity import Activity
from tracefence.audit.verdict import Verification
from tracefence.traces.span import Span

ShortfallKind: TypeAlias = Literal["unfinished", "clipped", "lost_value", "lost_beginning", "sampled"]

_REPORTED = frozenset({"tool_input", "tool_output", "thought", "error", "query", "documents"})


class Shortfall(msgspec.Struct):
    """A step, or a whole trace, of which the log does not have everything."""

    kind: ShortfallKind
    trace_id: str
    span_id: str | None = None
    name: str | None = None
    fields: list[str] = []


class Coverage(msgspec.Struct, kw_only=True):
    made_at: str
    scope: dict[str, str]  # the filters, masked
    verification: Verification  # of the whole log; its notices are those within the time range
    signer: str  # the fingerprint of the key that signed the bundle
    traces: int = 0
    calls: int = 0
    shortfalls: list[Shortfall] = []
    shared_traces: int = 0  # given only in part, as the rest is another user's or session's
    shortened_results: int = 0  # whole in the report, but a preview in the call records
    unsearchable: list[str] = []  # segments under another masking key, where the subject may be
    unread: list[str] = []  # pruned segments in the time range that are in no archive within reach
    ambiguous_subject: bool = False  # partial masks are shared by many people
    recorders: list[dict[str, Any]] = []  # each distinct set of recording settings in the time range

    @property
    def ok(self) -> bool:
        """Whether the log verified, and all of it could be read and searched."""
        return self.verification.ok and not (self.unsearchable or self.unread)

    @property
    def previews_only(self) -> bool:
        return any(recorder.get("capture") == "preview" for recorder in self.recorders)

    @property
    def is_complete(self) -> bool:
        """Whether, besides, nothing is known to be absent."""
        notices = [notice for notice in self.verification.notices if notice.kind != "foreign"]
        return self.ok and not (notices or self.shortfalls or self.previews_only)

    def summary(self) -> dict[str, Any]:
        own = msgspec.structs.asdict(self) | {"verification": self.verification.summary()}
        return {"ok": self.ok, "complete": self.is_complete, **own}

    def add(self, activity: Activity) -> None:
        """Call it after the trace's values have been read, as only that shows which are lost."""
        trace = activity.trace
        self.traces += 1
        self.shared_traces += activity.is_shared
        self.calls += len(activity.calls)
        doubts: dict[ShortfallKind, bool] = {
            "lost_beginning": trace.lost_beginning,
            "sampled": any(root.metadata.get("sampled") is True for root in trace.roots),
            "lost_value": bool(trace.contents.missing)
            or any("content_missing" in r.metadata for r in trace.roots),
            "unfinished": any(root.end is None for root in trace.roots),
        }
        self.shortfalls += [Shortfall(kind, trace.trace_id) for kind, holds in doubts.items() if holds]
        for span in activity.steps:
            if span.end is None:
                self.shortfalls.append(Shortfall("unfinished", trace.trace_id, span.span_id, span.name))
            if fields := _clipped_fields(span):
                self.shortfalls.append(Shortfall("clipped", trace.trace_id, span.span_id, span.name, fields))
        self.shortened_results += sum(bool(s.end and "tool_output" in s.end.clipped) for s in activity.calls)


def _clipped_fields(span: Span) -> list[str]:
    """Only those of which the report then has less than there was."""
    events = [] if span.kind == "llm" else [span.start, span.end, span.action]
    return sorted({name for event in events if event for name in event.truncated if name in _REPORTED})
