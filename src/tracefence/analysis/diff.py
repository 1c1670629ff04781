"""Two runs, aligned step by step, and the places where they part."""

import difflib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby, zip_longest
from typing import Any

import msgspec

from tracefence.analysis.texts import legible
from tracefence.events.codec import pretty
from tracefence.events.messages import Message, calls_of, text_of
from tracefence.events.text import signature
from tracefence.masking import MASK
from tracefence.traces.span import Span
from tracefence.traces.trace import Trace

MAX_LINES = 1000  # matching lines takes quadratic time

_sorted_json = msgspec.json.Encoder(order="sorted").encode


@dataclass(frozen=True)
class Difference:
    """`aspect` is question, model, prompt, tools, parameters, reply, step, tool, version, arguments,
    query, documents, status, result or answer."""

    aspect: str
    a: str
    b: str
    span_a: Span | None = None
    span_b: Span | None = None

    def lines(self, context: int = 2) -> list[str]:
        """The hunks of a unified diff, over at most `MAX_LINES` from where the two sides part."""
        a, b = legible(self.a).splitlines(), legible(self.b).splitlines()
        if a == b:  # it is in their escapes that they differ
            a, b = self.a.splitlines(), self.b.splitlines()
        start = max(_shared_opening(a, b) - context, 0)
        end = start + MAX_LINES
        lines = list(difflib.unified_diff(a[start:end], b[start:end], lineterm="", n=context))[2:]
        last_hunk = max((at for at, line in enumerate(lines) if line[0] == "@"), default=0)
        if a[end:] != b[end:]:
            if last_hunk and lines[-1][0] in "+-":  # it runs up to the cut, and may be due only to that
                del lines[last_hunk:]
            lines += ["@@", f" (not compared past line {end:,})"]
        return lines

    def summary(self) -> dict[str, Any]:
        sides = {"a": self.span_a, "b": self.span_b}
        row: dict[str, Any] = {"aspect": self.aspect}
        for side, span in sides.items():
            row |= {f"step_{side}": span and span.number, f"span_id_{side}": span and span.span_id}
        return row | {"a": self.a, "b": self.b}


@dataclass(frozen=True)
class Pair:
    """Steps that correspond. One is None where only the other run took the step."""

    a: Span | None
    b: Span | None
    differences: list[Difference]


@dataclass(frozen=True)
class Comparison:
    a: Trace
    b: Trace
    pairs: list[Pair]
    differences: list[Difference]  # in order, so the first is where the runs part


def diff(a: Trace, b: Trace) -> Comparison:
    """Ids, times, the wording of thoughts and the order of parallel calls are not differences."""
    comparer = _Comparer(a, b)
    comparer.compare("question", a.question, b.question)
    pairs = [comparer.pair(*spans) for spans in _aligned(_steps(a), _steps(b))]
    comparer.compare("answer", a.answer, b.answer)
    if not any(difference.aspect == "status" for difference in comparer.found):
        comparer.compare("status", a.status, b.status)
    return Comparison(a, b, pairs, comparer.found)


def _steps(trace: Trace) -> list[Span]:
    def outer_call(span: Span) -> Span:
        return next((s for s in reversed([span, *span.ancestors()]) if s.kind == "tool"), span)

    def decision(span: Span) -> object:
        action = outer_call(span).action
        return (action and action.decided_by) or span

    steps, stack = [], trace.roots[::-1]
    while stack:
        span = stack.pop()
        steps += [span] * (span.kind != "chain")
        is_parallel = span.name.startswith("RunnableParallel")  # its branches start in any order
        stack += reversed(sorted(span.children, key=_shape) if is_parallel else span.children)
    return [
        span
        for _, parallel in groupby(steps, decision)
        for span in sorted(parallel, key=lambda span: _identity(outer_call(span)))
    ]


def _shape(span: Span) -> list[str]:
    return [span.name, *sorted(name for child in span.children for name in _shape(child))]


def _identity(span: Span) -> tuple[str, str, bytes]:
    return span.kind, "" if span.kind == "llm" else span.name, _sorted_json(span.field("tool_input"))


def _aligned(a: list[Span], b: list[Span], precision: int = 3) -> Iterator[tuple[Span | None, Span | None]]:
    """First by tool and arguments; what is left between those, by tool, and then by kind."""
    keys = [[_identity(span)[:precision] for span in side] for side in (a, b)]
    if precision == 0 or keys[0] == keys[1]:
        yield from zip_longest(a, b)
        return
    shared = _shared_opening(*keys)
    yield from zip(a[:shared], b[:shared], strict=True)
    a, b = a[shared:], b[shared:]
    matcher = difflib.SequenceMatcher(None, keys[0][shared:], keys[1][shared:], autojunk=len(a) > 1000)
    for operation, i, i_end, j, j_end in matcher.get_opcodes():
        yield from _aligned(a[i:i_end], b[j:j_end], precision - 1 if operation == "replace" else 0)


def _shared_opening(a: Sequence[object], b: Sequence[object]) -> int:
    return next((at for at, (x, y) in enumerate(zip(a, b, strict=False)) if x != y), min(len(a), len(b)))


class _Comparer:
    def __init__(self, a: Trace, b: Trace) -> None:
        self._a, self._b = a, b
        self._same_key = a.key_ids == b.key_ids
        self._lone_call = False
        self.found: list[Difference] = []

    def compare(self, aspect: str, x: Any, y: Any, a: Span | None = None, b: Span | None = None) -> None:
        if x != y and (sides := (self._text(x), self._text(y)))[0] != sides[1]:
            self.found.append(Difference(aspect, *sides, a, b))

    def pair(self, a: Span | None, b: Span | None) -> Pair:
        before = len(self.found)
        lone = None if a and b else a or b
        # A tool call that only one run made is bound to be followed by a model call.
        follows_lone_call, self._lone_call = self._lone_call, bool(lone and lone.kind == "tool")
        if lone and lone.kind == "llm" and follows_lone_call:
            pass
        elif a is None or b is None or a.kind != b.kind:
            self.compare("step", _title(a), _title(b), a, b)
        elif a.kind != "llm" and a.name != b.name:
            self.compare("tool", _title(a), _title(b), a, b)
        else:
            if a.kind == "llm":
                self._compare_prompts(a, b)
            for (aspect, x), y in zip(_aspects(a).items(), _aspects(b).values(), strict=True):
                if aspect != "reply" or (x and y and (x, y) != (self._a.answer, self._b.answer)):
                    self.compare(aspect, x, y, a, b)
        return Pair(a, b, self.found[before:])

    def _compare_prompts(self, a: Span, b: Span) -> None:
        """Once the runs have parted, the replies and results in their prompts are bound to differ."""
        skipped = ("assistant", "tool") if self.found else ()
        x, y = (
            _transcript([message for message in trace.new_messages(span) if message["role"] not in skipped])
            for trace, span in ((self._a, a), (self._b, b))
        )
        question_differs = bool(self.found) and self.found[0].aspect == "question"
        if not question_differs or x != y.replace(self._b.question or "\0", self._a.question or ""):
            self.compare("prompt", x, y, a, b)

    def _text(self, value: Any) -> str:
        text = pretty(value if isinstance(value, str) or value is None else _sorted_json(value).decode())
        return text if self._same_key else MASK.sub(r"[\g<kind>]", text)


def _transcript(messages: list[Message]) -> str:
    """Without the calls, which are compared as steps, and with parallel results in a fixed order."""
    lines = []
    for role, alike in groupby((m for m in messages if not calls_of(m)), lambda message: message["role"]):
        texts = [f"{role}: {text_of(message)}" for message in alike]
        lines += sorted(texts) if role == "tool" else texts
    return "\n".join(lines)


def _aspects(span: Span) -> dict[str, Any]:
    status = f"{span.status}: {span.error}" if span.error else span.status
    if span.kind == "tool":
        version = span.field("tool_version")
        return {"version": version, "arguments": span.input, "status": status, "result": span.output or None}
    if span.kind == "retriever":
        chunks = "\n".join(f"{chunk.rank}. {chunk.source or ''}: {chunk.text}" for chunk in span.chunks)
        return {"query": span.input, "status": status, "documents": chunks}
    return {
        "model": span.field("model"),
        "tools": span.value("tools"),
        "parameters": span.value("parameters"),
        "status": status,
        "reply": text_of(span.output) if span.end and not span.field("tool_calls") else None,
    }


def _title(span: Span | None) -> str:
    if span is None:
        return ""
    if span.kind == "llm":
        return f"model call to {span.title}"
    return signature(span.name, span.field("tool_input") if span.kind == "tool" else span.field("query"))
