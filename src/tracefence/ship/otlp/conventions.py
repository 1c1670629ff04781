"""Spans in the terms of OpenTelemetry's GenAI conventions. Those still change, so all the names are here."""

from collections.abc import Callable
from typing import Any, NamedTuple

from tracefence.events.codec import as_text
from tracefence.events.lines import AgentFinish, Event, GuardDecision, Note, ToolLateEnd
from tracefence.events.messages import Message, calls_of, reasoning_of, text_of
from tracefence.traces.span import Span

Attributes = dict[str, Any]


class Convention(NamedTuple):
    operation: str | None
    is_client: bool
    attributes: Callable[[Span], Attributes]
    content: Callable[[Span], Attributes]  # sent only when the user opts in


class Described(NamedTuple):
    name: str
    is_client: bool
    attributes: Attributes


def _model(span: Span) -> Attributes:
    usage = None if span.replayed else span.field("token_usage")
    first_token, finish = span.field("first_token_ms"), span.field("finish_reason")
    return {
        "gen_ai.request.model": span.field("model"),
        "gen_ai.provider.name": span.field("provider"),
        "gen_ai.response.finish_reasons": finish and [finish],
        "gen_ai.response.time_to_first_chunk": first_token and first_token / 1000,
        "gen_ai.usage.input_tokens": usage and usage.input,
        "gen_ai.usage.output_tokens": usage and usage.output,
        "gen_ai.usage.cache_read.input_tokens": (usage and usage.cached) or None,
        "gen_ai.usage.cache_creation.input_tokens": (usage and usage.cache_write) or None,
        "gen_ai.usage.reasoning.output_tokens": (usage and usage.reasoning) or None,
    }


def _messages(span: Span) -> Attributes:
    reply = span.end and _message(span.output) | {"finish_reason": span.field("finish_reason") or "unknown"}
    return {
        "gen_ai.input.messages": as_text([_message(message) for message in span.messages]),
        "gen_ai.output.messages": reply and as_text([reply]),
    }


def _message(message: Message) -> Attributes:
    if message["role"] == "tool":
        result = {
            "type": "tool_call_response",
            "id": message.get("tool_call_id"),
            "response": text_of(message),
        }
        return {"role": "tool", "parts": [result]}
    texts = {"reasoning": reasoning_of(message), "text": text_of(message)}
    parts: list[Attributes] = [{"type": kind, "content": text} for kind, text in texts.items() if text]
    parts += [
        {"type": "tool_call", "id": call.get("id"), "name": call.get("name"), "arguments": call.get("args")}
        for call in calls_of(message)
    ]
    return {"role": message["role"], "parts": parts}


def _documents(span: Span) -> Attributes:
    found = [{"id": chunk.id, "score": chunk.score} for chunk in span.field("documents") or ()]
    return {"gen_ai.retrieval.query.text": span.field("query"), "gen_ai.retrieval.documents": as_text(found)}


_CONVENTIONS = {
    "agent": Convention(
        "invoke_agent",
        False,
        lambda span: {"gen_ai.agent.name": span.name},
        lambda span: {
            "tracefence.question": span.field("question"),
            "tracefence.answer": span.field("answer"),
        },
    ),
    "llm": Convention("chat", True, _model, _messages),
    "tool": Convention(
        "execute_tool",
        False,
        lambda span: {
            "gen_ai.tool.name": span.name,
            "gen_ai.tool.call.id": span.field("tool_call_id"),
            "tracefence.tool.version": span.field("tool_version"),
            "tracefence.failed_phase": span.field("failed_phase"),
        },
        lambda span: {
            "gen_ai.tool.call.arguments": as_text(span.input),
            "gen_ai.tool.call.result": span.field("tool_output"),
            "tracefence.thought": span.thought,
        },
    ),
    "retriever": Convention("retrieval", True, lambda span: {"gen_ai.data_source.id": span.name}, _documents),
    "chain": Convention(None, False, lambda span: {}, lambda span: {}),
}


def describe(span: Span, with_content: bool) -> Described:
    finished = any(isinstance(event, AgentFinish) for event in span.events)
    is_agent = span.kind == "chain" and (span.parent_span_id is None or finished)
    convention = _CONVENTIONS["agent" if is_agent else span.kind]
    attributes = {
        "gen_ai.operation.name": convention.operation,
        "gen_ai.conversation.id": span.label("session_id"),
        "user.id": span.label("user_id"),
        "error.type": (span.value("error_type") or span.status) if is_error(span) else None,
        "tracefence.status": span.status,
        "tracefence.tags": span.tags or None,
        "tracefence.replayed": span.replayed or None,
        **convention.attributes(span),
        **(convention.content(span) if with_content else {}),
    }
    subject = span.field("model") or span.name
    name = f"{convention.operation} {subject}" if convention.operation else span.name
    return Described(name, convention.is_client, attributes)


def is_error(span: Span) -> bool:
    """A run that was cancelled, or that waits for a human, did not fail."""
    return span.failed or span.status == "unfinished"


def describe_event(event: Event, with_content: bool) -> tuple[str, Attributes] | None:
    if not isinstance(event, GuardDecision | Note | ToolLateEnd):
        return None
    fields = ("decision", "rule", "level", "operation", "tool", "status")
    content = ("path", "reason", "text") if with_content else ()
    return f"tracefence.{event.event}", {name: getattr(event, name, None) for name in (*fields, *content)}
