"""One step in full on the terminal."""

from typing import Any

import msgspec

from tracefence.analysis.texts import laid_out
from tracefence.cli.run_view import describe_event, tokens
from tracefence.cli.screen import Screen, local_time, status_style
from tracefence.events.codec import as_text
from tracefence.events.lines import GuardDecision
from tracefence.events.messages import Message, calls_of, reasoning_of, text_of
from tracefence.events.text import duration
from tracefence.traces.calls import phases_of
from tracefence.traces.span import Span

_ROLE_STYLES = {"system": "warn", "user": "good", "assistant": "llm", "tool": "tool"}
_DETAILS = ("artifact", "command", "interrupt", "error", "traceback")


def print_step(screen: Screen, span: Span) -> None:
    title = f"Step {span.number}: " if span.number else ""
    screen.line((f"{title}{span.kind} {span.name}", "bold"), "  ", (span.status, status_style(span.status)))
    for name, fact in _facts(span).items():
        if fact:
            screen.paragraph(as_text(fact), (f"{name:<13} ", "dim"))
    if span.kind == "llm":
        _print_messages(screen, "Prompt", span.messages)
        _print_messages(screen, "Reply", [span.output] if span.end else [])
    else:
        _print_section(screen, "Thought", span.thought)
        _print_section(
            screen, {"tool": "Arguments", "retriever": "Query"}.get(span.kind, "Input"), span.input
        )
        for chunk in span.chunks:
            score = "" if chunk.score is None else f", score {chunk.score:g}"
            _print_section(
                screen, f"{chunk.rank}. {chunk.source or 'no source'} (id {chunk.id}{score})", chunk.text
            )
        if span.kind != "retriever":
            _print_section(screen, "Result" if span.kind == "tool" else "Output", span.output)
    for name in _DETAILS:
        _print_section(screen, name.capitalize(), span.value(name))
    _print_section(screen, "Files", msgspec.to_builtins(span.field("files")) or None)
    _print_events(screen, span)


def _facts(span: Span) -> dict[str, Any]:
    offered = span.field("tools")
    return {
        "span": f"{span.span_id} of trace {span.trace_id}",
        "started": local_time(span.start_time),
        "took": span.end and duration(span.duration_ms),
        "first token": span.field("first_token_ms") and duration(span.field("first_token_ms")),
        "model": span.field("model"),
        "parameters": span.value("parameters"),
        "tools offered": offered and ", ".join(offered),
        "finish reason": span.field("finish_reason"),
        "tokens": tokens(span.token_usage),
        "version": span.field("tool_version"),
        "call id": span.field("tool_call_id"),
        "phases": ", ".join(f"{name} {duration(ms)}" for name, ms in phases_of(span).items()),
        "failed phase": span.field("failed_phase"),
        "metadata": span.metadata,
        "masked": ", ".join(
            sorted({kind for line in (span.start, span.end) if line for kind in line.masked})
        ),
        "not in full": ", ".join(name for line in (span.start, span.end) if line for name in line.truncated),
    }


def _print_section(screen: Screen, title: str, value: Any) -> None:
    if value is not None and value != "":
        screen.line()
        screen.line((title, "bold"))
        screen.paragraph(laid_out(value), "  ")


def _print_messages(screen: Screen, title: str, messages: list[Message]) -> None:
    if messages:
        screen.line()
        screen.line((title, "bold"))
    for message in messages:
        about = " ".join(
            as_text(message[key]) for key in ("name", "tool_call_id", "status") if message.get(key)
        )
        screen.line("  ", (message["role"], _ROLE_STYLES.get(message["role"], "")), (f"  {about}", "dim"))
        if reasoning := reasoning_of(message):
            screen.paragraph(reasoning, "    ", ("thought: ", "dim"), style="thought")
        if text := text_of(message):
            screen.paragraph(text, "    ")
        for call in calls_of(message):
            screen.paragraph(f"{call.get('name')} {as_text(call.get('args'))}", "    ", ("▶ ", "tool"))


def _print_events(screen: Screen, span: Span) -> None:
    if span.events:
        screen.line()
    for event in span.events:
        if isinstance(event, GuardDecision):
            what = " ".join(filter(None, (event.operation, event.path or event.tool, event.reason)))
            screen.paragraph(what, (f"guard {event.decision} ({event.rule}, {event.level}): ", "warn"))
        elif described := describe_event(event):
            screen.paragraph(described[1], described[0])
