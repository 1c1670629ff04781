"""How findings name calls and count them."""

from collections.abc import Callable, Iterable, Iterator

from tracefence.analysis.findings import Found
from tracefence.events.text import signature
from tracefence.traces.span import Span


def called(span: Span) -> str:
    if span.kind == "tool":
        return signature(span.name, span.field("tool_input"), 60)
    return f"The call to {span.field('model') or span.name}" if span.kind == "llm" else span.name


def times(count: int) -> str:
    return {1: "once", 2: "twice"}.get(count, f"{count:,} times")


def grouped(spans: Iterable[Span], describe: Callable[[Span], str | None]) -> Iterator[Found]:
    """One finding for all the spans that are described alike, and none for those that are not described."""
    groups: dict[str, list[Span]] = {}
    for span in spans:
        if message := describe(span):
            groups.setdefault(message, []).append(span)
    for message, alike in groups.items():
        yield Found(message if len(alike) == 1 else f"{message} ({times(len(alike))})", alike)
