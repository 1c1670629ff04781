"""A run, put together from its lines. They may come in any order, twice, or not at all."""

from bisect import bisect_left
from collections.abc import Iterator
from copy import copy
from datetime import datetime, timedelta
from typing import Any

from tracefence.errors import TracefenceError
from tracefence.events.codec import BAD_LINE, as_text, decode_line
from tracefence.events.lines import Content, Event, SpanEvent, TokenUsage
from tracefence.events.messages import Message, as_message, gist, text_of
from tracefence.store.source import TraceLines
from tracefence.traces.calls import CallRecord, call_record
from tracefence.traces.contents import Contents, references
from tracefence.traces.folding import is_wrapper
from tracefence.traces.span import Span, usage_under


class Trace:
    """`spans` is in tree order: each span, then those inside it, by start time."""

    def __init__(self, trace_id: str, written: TraceLines) -> None:
        self.trace_id = trace_id
        self.key_ids = written.key_ids
        self.contents = Contents(written.fetch_content)
        self.lines = self._read(written.lines)
        self.events = [event for event, _ in self.lines]
        by_id: dict[str | None, Span] = {}
        for event in self.events:
            if isinstance(event, SpanEvent) and event.span_id not in by_id:
                by_id[event.span_id] = Span(event, self.contents, written.live)
        for event in self.events:
            if span := by_id.get(event.span_id):
                span.add(event)
        self._whole_roots = _link(by_id)
        self._hold(by_id, self._whole_roots)
        self.steps = [span for span in self.spans if not is_wrapper(span)]
        for number, span in enumerate(self.steps, 1):
            span.number = number

    def __repr__(self) -> str:
        return f"<Trace {self.trace_id} {self.status}, {len(self.spans)} spans>"

    def _hold(self, by_id: dict[str | None, Span], roots: list[Span]) -> None:
        self._by_id, self.roots = by_id, roots
        self._call_before: dict[Span, Span | None] = {}
        self._by_kind: dict[str, list[Span]] = {}
        for span in by_id.values():
            self._by_kind.setdefault(span.kind, []).append(span)
        self.spans = [span for _, span in self.tree(wrappers=True)]

    def part(self, spans: set[Span]) -> "Trace":
        """The run with only some of its spans. They keep their step numbers, and the run its status."""
        if len(spans) == len(self.spans):
            return self
        part, by_id = copy(self), {span_id: span for span_id, span in self._by_id.items() if span in spans}
        part._hold(by_id, [span for span in self.spans if span in spans and span.parent not in spans])
        part.steps = [span for span in part.spans if span.number]
        part.lines = [(event, line) for event, line in self.lines if event.span_id in by_id]
        part.events = [event for event, _ in part.lines]
        return part

    def _read(self, lines: list[bytes]) -> list[tuple[Event, bytes]]:
        events = []
        for line in dict.fromkeys(lines):
            try:
                decoded = decode_line(line)
            except BAD_LINE:
                continue  # the log's `problems` has it
            if isinstance(decoded, Content):
                self.contents.add(decoded, line)
            elif isinstance(decoded, Event) and decoded.trace_id == self.trace_id:
                events.append((decoded, line))
        return sorted(events, key=lambda pair: (pair[0].ts, pair[0].seq))

    def tree(self, *, wrappers: bool = False) -> Iterator[tuple[int, Span]]:
        """Each step with its depth. What is inside a folded wrapper takes the wrapper's place."""
        stack = [(0, root) for root in reversed(self.roots)]
        while stack:
            depth, span = stack.pop()
            if wrappers or span.number:
                yield depth, span
                depth += 1
            stack += [(depth, child) for child in reversed(span.children) if child.span_id in self._by_id]

    def step(self, name: int | str) -> Span:
        """A span by its step number, or by the start of its id."""
        if span := self._by_id.get(str(name)):
            return span
        if str(name).isdecimal():
            at = bisect_left(self.steps, int(name), key=lambda span: span.number or 0)
            if at < len(self.steps) and self.steps[at].number == int(name):
                return self.steps[at]
        found = [span for span in self.spans if len(str(name)) >= 4 and span.span_id.startswith(str(name))]
        if len(found) != 1:
            raise TracefenceError(
                f"Trace {self.trace_id[:8]} has no step {name!r}. "
                f"Give a number from 1 to {len(self.steps)}, or a span id."
            )
        return found[0]

    def span(self, span_id: str | None) -> Span | None:
        return self._by_id.get(span_id)

    def of_kind(self, kind: str) -> list[Span]:
        """The `tool`, `llm`, `retriever` or `chain` spans, in the order that they began."""
        return self._by_kind.get(kind, [])

    def first_sightings(self) -> Iterator[tuple[Span, Message]]:
        """Each distinct prompt message once, with the first model call that saw it."""
        seen: set[str] = set()
        for span in self.of_kind("llm"):
            named = references(span.start.full.get("prompt")) if span.start else []
            if not named:
                yield from ((span, message) for message in span.messages)
            for name in named:
                for item in self.contents.items(name, seen):
                    if item == name or item not in seen:
                        seen.add(item)
                        yield span, as_message(self.contents.value(item))

    def new_messages(self, span: Span) -> list[Message]:
        """The part of a model call's prompt that the call before it did not have."""
        if not self._call_before:
            latest: dict[Span | None, Span] = {}
            for call in self.of_kind("llm"):
                self._call_before[call], latest[call.scope] = latest.get(call.scope), call
        earlier = self._call_before[span]
        before, prompt = earlier.prompt if earlier else [], span.prompt
        shared = len(before)
        if prompt[:shared] != before:  # the history was trimmed or changed
            pairs = zip(map(as_message, before), map(as_message, prompt), strict=False)
            shared = next((at for at, (a, b) in enumerate(pairs) if a != b), shared)
        return list(map(as_message, prompt[shared:]))

    @property
    def calls(self) -> list[CallRecord]:
        return [call_record(span) for span in self.of_kind("tool")]

    @property
    def name(self) -> str:
        return self.roots[0].name if self.roots else ""

    @property
    def status(self) -> str:
        """That of its run; where several share the trace id, of one still open, or else of the last."""
        runs = [root for root in self._whole_roots if root.parent_span_id is None] or self._whole_roots
        still_open = [root for root in runs if root.end is None]
        return (still_open or runs)[-1].status if runs else "unfinished"

    @property
    def lost_beginning(self) -> bool:
        """Whether its first lines are not in the log: pruned, lost, or on another machine."""
        roots = self._whole_roots
        return not roots or any(root.start is None or root.parent_span_id for root in roots)

    @property
    def start_time(self) -> datetime:
        return self.roots[0].start_time if self.roots else datetime.fromisoformat(self.events[0].ts)

    @property
    def duration_ms(self) -> float | None:
        if not self.roots or any(root.end is None for root in self.roots):
            return None
        ends = (root.start_time + timedelta(milliseconds=root.duration_ms or 0) for root in self.roots)
        return round((max(ends) - self.start_time) / timedelta(milliseconds=1), 3)

    @property
    def session_id(self) -> str | None:
        return next(iter(self.labels("session_id")), None)

    @property
    def user_id(self) -> str | None:
        return next(iter(self.labels("user_id")), None)

    def labels(self, name: str) -> list[str]:
        """Its outermost `session_id`s or `user_id`s. A batch job has several."""
        found, stack = [], self.roots[::-1]
        while stack:
            span = stack.pop()
            is_root = span.parent_span_id not in self._by_id  # a part's label may lie outside it
            if label := span.label(name) if is_root else getattr(span.start, name, None):
                found.append(label)
            else:
                stack += (child for child in reversed(span.children) if child.span_id in self._by_id)
        return list(dict.fromkeys(found))

    @property
    def question(self) -> str | None:
        """A preview of what the run was asked."""
        if asked := next(filter(None, (root.field("question") for root in self.roots)), None):
            return str(asked)
        # A streamed run that was killed never learned its input.
        first = next((span for span in self.of_kind("llm") if span.start), None)
        return (gist(first.input, "user")[:1000] or None) if first else None

    @property
    def answer(self) -> str | None:
        """What the run answered, in full."""
        root = next((root for root in reversed(self.roots) if root.field("answer")), None)
        if root is None or root.end is None:
            return None
        if root.kind == "chain" or not root.is_whole:
            return as_text(root.value("answer"))
        return text_of(root.output) if root.kind == "llm" else as_text(root.output)

    @property
    def error(self) -> str | None:
        return self.roots[-1].error if self.roots else None

    @property
    def token_usage(self) -> TokenUsage | None:
        return usage_under(self.roots, self._by_id)

    def summary(self) -> dict[str, Any]:
        """One row of a list of runs."""
        usage = self.token_usage
        return {
            "trace_id": self.trace_id,
            "session_id": self.session_id,
            "user_id": self.user_id,
            "status": self.status,
            "name": self.name,
            "start_time": self.roots[0].start_ts if self.roots else self.events[0].ts,
            "duration_ms": self.duration_ms,
            "question": self.question,
            "model_calls": len(self.of_kind("llm")),
            "tool_calls": len(self.of_kind("tool")),
            "token_usage": usage and {"input": usage.input, "output": usage.output},
        }


def _link(spans: dict[str | None, Span]) -> list[Span]:
    """Hang each span under its parent, and return those left at the top."""
    roots = []
    for span in sorted(spans.values(), key=lambda span: span.start_ts):
        parent = spans.get(span.parent_span_id)
        # A span with no children yet cannot be its own ancestor, which spares the walk up.
        if parent is None or parent is span or (span.children and span in parent.ancestors()):
            roots.append(span)
        else:
            span.parent = parent
            parent.children.append(span)
    return roots
