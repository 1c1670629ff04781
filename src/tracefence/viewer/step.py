"""What the templates show of one step."""

from typing import Any, NamedTuple

from tracefence.events.lines import FileChange, GuardDecision, Note
from tracefence.events.messages import Message, as_message, is_message
from tracefence.traces.span import Span
from tracefence.traces.trace import Trace

# These have a place of their own in the pane.
_PLACED = {"input", "output", "prompt", "message", "tool_input", "tool_output", "query", "documents"} | {
    "question",
    "answer",
    "thought",
    "error",
    "error_type",
    "error_group",
    "traceback",
    "interrupt",
    "metadata",
}


class Prompt(NamedTuple):
    title: str
    first: list[Message]  # shown at once
    whole: list[Message]  # a click away; empty if `first` is all of it


def prompt(trace: Trace, span: Span) -> Prompt:
    whole, new = span.messages, trace.new_messages(span)
    if len(new) < len(whole):
        return Prompt("New in this call", new, whole)
    # A later turn's first call has the whole conversation, and what matters comes after the last reply.
    replies = [index for index, message in enumerate(whole[:-1]) if message["role"] == "assistant"]
    return (
        Prompt("End of the prompt", whole[replies[-1] + 1 :], whole)
        if replies
        else Prompt("Prompt", whole, [])
    )


def question(span: Span) -> str | None:
    """It is a preview, so it says where it was cut. The input has all of it."""
    text: str | None = span.field("question")
    return f"{text}…" if "question" in listed(span, "clipped") else text


def split_state(value: Any) -> tuple[list[Message], Any]:
    """The messages in a chain's input or output, and the rest of it."""
    held = value.get("messages") if isinstance(value, dict) else value
    if not (isinstance(held, list) and held and all(map(is_message, held))):
        return [], value
    rest = {key: item for key, item in value.items() if key != "messages"} if held is not value else None
    return list(map(as_message, held)), rest or None


def other_values(span: Span) -> dict[str, Any]:
    """Whatever else was recorded, such as parameters, tool definitions and an artifact."""
    names = {name for line in (span.start, span.end) if line for name in line.full}
    values = {name: span.value(name) for name in sorted(names - _PLACED)} | {"metadata": span.metadata}
    return {name: value for name, value in values.items() if value not in (None, "", {}, [])}


def marks(span: Span) -> list[str]:
    """The icons for what a row's pane holds besides its input and output."""
    held = {
        "note": any(isinstance(event, Note) for event in span.events),
        "guard": any(isinstance(event, GuardDecision) and event.decision != "allow" for event in span.events),
        "file": any(change.before != change.after for change in file_changes(span)),
    }
    return [name for name, is_held in held.items() if is_held]


def file_changes(span: Span) -> list[FileChange]:
    """Those made after a timeout too."""
    return [change for line in (span.end, *span.events) for change in getattr(line, "files", ())]


def listed(span: Span, field: str) -> list[str]:
    """The names in a list that both its start and its end have: `masked`, `clipped` or `truncated`."""
    return sorted({name for line in (span.start, span.end) if line for name in getattr(line, field)})
