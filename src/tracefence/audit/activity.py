"""What one trace contributes to an audit."""

from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

from tracefence.events.codec import as_text
from tracefence.events.lines import GuardDecision, ToolLateEnd
from tracefence.traces.span import Span, full_value
from tracefence.traces.trace import Trace


class FileUse(NamedTuple):
    span: Span | None
    ts: str
    operation: str
    path: str
    hashes: tuple[str | None, str | None] | None  # None if a guard allowed the use but did not see it


class Refusal(NamedTuple):
    span: Span | None
    ts: str
    decision: str
    rule: str | None
    subject: str
    reason: str


class Activity:
    """The live steps in a `share` of a trace: all, or the calls of `tools` and what is inside those."""

    def __init__(self, trace: Trace, tools: Collection[str], share: set[Span]) -> None:
        self.trace, self._tools, self._share = trace, tools, share
        self.is_shared = len(share) < len(trace.spans)
        self.has_roots = share.issuperset(trace.roots)  # or else the question and answer speak of others too
        self.calls = [span for span in self._steps("tool") if not tools or span.name in tools]
        self.models, self.retrievals = self._steps("llm"), self._steps("retriever")
        guarded = [event for event in trace.events if isinstance(event, GuardDecision)]
        self._decisions = [(trace.span(e.span_id), e) for e in guarded if self._concerns(e)]
        stated = [event for event in guarded if "policy" in event.full]
        # A guard states its policy once in a trace, perhaps while it served another user.
        own = [event for event in stated if self._is_in_share(event)] or stated * bool(self._decisions)
        self.policies: list[Any] = [full_value(event, "policy", trace.contents) for event in own]

    @property
    def is_empty(self) -> bool:
        """Whether it is only a replay, or has nothing that was asked for."""
        steps = [span for span in self._share if span.kind != "chain"]
        is_replay = any(span.replayed for span in self._share) and all(span.replayed for span in steps)
        return is_replay or (self.is_shared and not self._share) or bool(self._tools and not self.calls)

    def labels(self, name: str) -> list[str]:
        """Each `user_id` or `session_id` among its steps."""
        found = (span.label(name) for span in self.trace.spans if span in self._share)
        return list(dict.fromkeys(filter(None, found)))

    @property
    def steps(self) -> list[Span]:
        return [*self.calls, *self.retrievals, *self.models]

    def files(self) -> Iterator[FileUse]:
        seen = set()
        for span in self.calls:
            for end in filter(None, (span.end, late_end(span))):
                for change in getattr(end, "files", ()):
                    seen.add((span, change.path))
                    yield FileUse(span, end.ts, change.operation, change.path, (change.before, change.after))
        for owner, event in self._decisions:
            call = _call_around(owner)
            if event.decision != "deny" and event.path and event.operation and (call, event.path) not in seen:
                yield FileUse(call, event.ts, event.operation, event.path, None)

    def refusals(self) -> Iterator[Refusal]:
        """A guard's refusals and warnings, and calls that were denied by something else."""
        explained = set()
        for owner, event in self._decisions:
            if event.decision != "allow":
                explained.add(call := _call_around(owner))
                subject = " ".join(filter(None, (event.operation, event.path))) or event.tool or ""
                reason = as_text(full_value(event, "reason", self.trace.contents))
                yield Refusal(call, event.ts, event.decision, event.rule, subject, reason)
        for span in self.calls:
            if span.status == "denied" and span not in explained:
                yield Refusal(span, span.start_ts, "deny", None, span.name, span.error or "")

    def _steps(self, kind: str) -> list[Span]:
        return [span for span in self.trace.of_kind(kind) if self._counts(span)]

    def _counts(self, span: Span) -> bool:
        around = (outer.name for outer in (span, *span.ancestors()) if outer.kind == "tool")
        is_wanted = not self._tools or any(name in self._tools for name in around)
        return is_wanted and span in self._share and not span.replayed

    def _is_in_share(self, event: GuardDecision) -> bool:
        return not self.is_shared or self.trace.span(event.span_id) in self._share

    def _concerns(self, event: GuardDecision) -> bool:
        span = self.trace.span(event.span_id)
        if (span and span.replayed) or not self._is_in_share(event):
            return False
        return not self._tools or event.tool in self._tools or bool(span and self._counts(span))


def late_end(span: Span) -> ToolLateEnd | None:
    return next((event for event in span.events if isinstance(event, ToolLateEnd)), None)


def _call_around(span: Span | None) -> Span | None:
    return span if span is None or span.kind == "tool" else span.scope
