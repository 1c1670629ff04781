"""How findings name calls and count them. Each template given to `say` has its Chinese in viewer/zh.toml."""

from collections.abc import Callable, Iterable, Iterator

from tracefence.analysis.findings import Found, Phrase
from tracefence.events.text import signature
from tracefence.traces.span import Span


def say(template: str, **values: object) -> Phrase:
    return Phrase(template, tuple(values.items()))


def followed(first: Phrase, then: Phrase | None) -> Phrase:
    return say("{first} {then}", first=first, then=then) if then else first


def called(span: Span) -> str | Phrase:
    if span.kind == "tool":
        return signature(span.name, span.field("tool_input"), 60)
    return say("The call to {model}", model=span.title) if span.kind == "llm" else span.name


def times(count: int) -> Phrase:
    return say("twice") if count == 2 else say("{n:,} times", n=count)


def grouped(spans: Iterable[Span], describe: Callable[[Span], Phrase | None]) -> Iterator[Found]:
    """One finding for all the spans that are described alike, and none for those that are not described."""
    groups: dict[Phrase, list[Span]] = {}
    for span in spans:
        if message := describe(span):
            groups.setdefault(message, []).append(span)
    return counted(groups)


def counted(groups: dict[Phrase, list[Span]]) -> Iterator[Found]:
    for message, alike in groups.items():
        with_count = say("{message} ({times})", message=message, times=times(len(alike)))
        yield Found(with_count if len(alike) > 1 else message, alike)
