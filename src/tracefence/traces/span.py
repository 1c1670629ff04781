"""One step of a run, as read back from its events."""

from collections.abc import Container, Iterable, Iterator
from datetime import datetime
from functools import cached_property
from typing import Any

from tracefence.events import lines
from tracefence.events.codec import as_text
from tracefence.events.lines import FAILED, Kind, SpanEnd, SpanEvent, SpanStart, TokenUsage
from tracefence.events.messages import Message, as_message, document_text
from tracefence.traces.contents import Contents

_INPUT_FIELD = {"chain": "input", "llm": "prompt", "tool": "tool_input", "retriever": "query"}
_OUTPUT_FIELD = {"chain": "output", "llm": "message", "tool": "tool_output", "retriever": "documents"}


class Span:
    """Its start or its end may be missing. `start`, `end`, `action` and `events` are the lines themselves."""

    def __init__(self, first: SpanEvent, contents: Contents, live: bool) -> None:
        self.trace_id, self.span_id, self.parent_span_id = first.trace_id, first.span_id, first.parent_span_id
        self.kind: Kind = first.kind
        self.name = first.name
        self.start_ts = first.start_time if isinstance(first, SpanEnd) else first.ts
        self.start: SpanStart | None = None
        self.end: SpanEnd | None = None
        self.action: lines.AgentAction | None = None
        self.events: list[lines.Event] = []  # notes, guard decisions, an agent's finish, a late end
        self.parent: Span | None = None
        self.children: list[Span] = []
        self.number: int | None = None  # its step number; a framework's wrapper has none
        self.contents = contents
        self.live = live

    def __repr__(self) -> str:
        return f"<Span {self.kind} {self.name!r} {self.status}>"

    def add(self, event: lines.Event) -> None:
        if isinstance(event, SpanStart):
            self.start = event
        elif isinstance(event, SpanEnd):
            self.end = event
        elif isinstance(event, lines.AgentAction):
            self.action = event
        else:
            self.events.append(event)

    @property
    def title(self) -> str:
        """A model call goes by its model, and any other step by its name."""
        return self.field("model") or self.name

    @property
    def status(self) -> str:
        return self.end.status if self.end else "running" if self.live else "unfinished"

    @property
    def failed(self) -> bool:
        return self.status in FAILED

    @property
    def error(self) -> str | None:
        return self.end.error if self.end else None

    @property
    def start_time(self) -> datetime:
        return datetime.fromisoformat(self.start_ts)

    @property
    def end_time(self) -> datetime | None:
        return datetime.fromisoformat(self.end.ts) if self.end else None

    @property
    def duration_ms(self) -> float | None:
        return self.end.duration_ms if self.end else None

    @property
    def replayed(self) -> bool:
        return bool(self.end and self.end.replayed)

    def field(self, name: str) -> Any:
        """A field as it stands on the span's end or else its start, so perhaps clipped."""
        value = getattr(self.end, name, None)
        return getattr(self.start, name, None) if value is None else value

    def value(self, name: str) -> Any:
        """A field in full, or another value such as `artifact`, `traceback`, `tools` or `parameters`."""
        for event in (self.end, self.start):
            if event and (value := full_value(event, name, self.contents)) is not None:
                return value
        return None

    @cached_property
    def input(self) -> Any:
        """A chain's input, a model's prompt, a tool's arguments or a retriever's query, in full."""
        return self.value(_INPUT_FIELD[self.kind])

    @cached_property
    def output(self) -> Any:
        """A chain's output, a model's message, a tool's result or a retriever's documents, in full."""
        if isinstance(self.end, lines.LlmEnd):
            previews = {"role": "assistant", "content": self.end.output, "tool_calls": self.end.tool_calls}
            return as_message(self.value("message") or previews, "assistant")
        if isinstance(self.end, lines.RetrieverEnd) and "documents" not in self.end.full:
            return [{"id": chunk.id, "text": chunk.text} for chunk in self.end.documents]
        return self.value(_OUTPUT_FIELD[self.kind])

    @property
    def messages(self) -> list[Message]:
        """The exact prompt that a model saw."""
        return list(map(as_message, self.prompt))

    @property
    def prompt(self) -> list[Any]:
        """The items of that prompt, as they were recorded."""
        if self.kind != "llm" or self.input is None:
            return []
        return self.input if isinstance(self.input, list) else [self.input]

    @property
    def chunks(self) -> list[lines.Chunk]:
        """What a retriever found, each with its whole text."""
        if not isinstance(self.end, lines.RetrieverEnd):
            return []
        texts = [document_text(document) for document in self.output] if isinstance(self.output, list) else []
        return [
            lines.Chunk(c.id, c.source, c.rank, c.score, texts[i] if i < len(texts) else c.text)
            for i, c in enumerate(self.end.documents)
        ]

    @property
    def thought(self) -> str | None:
        """Why a tool was called, or the reasoning in a model's reply."""
        if self.action:
            return as_text(full_value(self.action, "thought", self.contents)) or None
        return self.end.thought if isinstance(self.end, lines.LlmEnd) else None

    @property
    def awaited(self) -> Any:
        """What an interrupted graph asked for, without LangGraph's wrapping."""
        asked = self.value("interrupt")
        if isinstance(asked, list) and all(isinstance(item, dict) and "value" in item for item in asked):
            return asked[0]["value"] if len(asked) == 1 else [item["value"] for item in asked] or None
        return asked

    @property
    def is_whole(self) -> bool:
        """Whether its values were recorded in full: not so past a limit, or under `capture="preview"`."""
        return not any(event.truncated for event in (self.start, self.end) if event)

    @property
    def token_usage(self) -> TokenUsage | None:
        """Its own, or else the sum over the calls nested in it. None if none is known."""
        return usage_under([self])

    @property
    def metadata(self) -> dict[str, Any]:
        """Its own, over that of the spans around it."""
        merged: dict[str, Any] = {}
        for span in reversed([self, *self.ancestors()]):
            for event in (span.start, span.end if span is self else None):
                if event and isinstance(own := full_value(event, "metadata", self.contents), dict):
                    merged |= own
        return merged

    @property
    def tags(self) -> list[str]:
        spans = reversed([self, *self.ancestors()])
        return list(dict.fromkeys(tag for span in spans if span.start for tag in span.start.tags))

    def label(self, name: str) -> str | None:
        """The nearest `session_id` or `user_id`."""
        return next(filter(None, (span.field(name) for span in (self, *self.ancestors()))), None)

    @cached_property
    def scope(self) -> "Span | None":
        """The tool call that this span is inside. A sub-agent in a tool has a context of its own."""
        return next((span for span in self.ancestors() if span.kind == "tool"), None)

    @property
    def is_origin(self) -> bool:
        """Whether it did not succeed for a reason of its own, and not because a span inside it did not."""
        return self.status != "success" and all(child.status != self.status for child in self.children)

    def ancestors(self) -> Iterator["Span"]:
        span = self.parent
        while span:
            yield span
            span = span.parent

    def summary(self, *, full: bool = False) -> dict[str, Any]:
        """The step as plain data: with previews of its input and output, or with all of its values."""
        usage = self.token_usage if full or self.kind != "chain" else None
        row = {
            "step": self.number,
            "trace_id": self.trace_id,
            "span_id": self.span_id,
            "parent_span_id": self.parent_span_id,
            "kind": self.kind,
            "name": self.name,
            "status": self.status,
            "start_time": self.start_ts,
            "duration_ms": self.duration_ms,
            "token_usage": usage and {"input": usage.input, "output": usage.output},
            "thought": self.thought,
            "error": self.error,
        }
        if not full:
            output = self.field("output" if self.kind == "llm" else _OUTPUT_FIELD[self.kind])
            return row | {"input": self.field(_INPUT_FIELD[self.kind]), "output": output}
        names = {name for event in (self.start, self.end) if event for name in event.full}
        names -= {_INPUT_FIELD[self.kind], _OUTPUT_FIELD[self.kind]}
        row |= {"input": self.input, "output": self.output, "metadata": self.metadata}
        return {name: self.value(name) for name in sorted(names)} | row


def usage_under(spans: Iterable[Span], only: Container[str | None] | None = None) -> TokenUsage | None:
    """The tokens of `spans` and of what is inside them, leaving out any whose id is not in `only`."""
    total, stack = None, list(spans)
    while stack:
        span = stack.pop()
        if only is not None and span.span_id not in only:
            continue
        if (own := span.field("token_usage")) is None or (
            not own.total and span.kind == "llm" and span.children
        ):
            stack += span.children
        elif not span.replayed:
            total = own if total is None else total + own
    return total


def full_value(event: lines.Event, name: str, contents: Contents) -> Any:
    value = event.full[name] if name in event.full else getattr(event, name, None)
    return contents.resolve(value)
