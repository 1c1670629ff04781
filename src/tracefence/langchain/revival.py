"""A recording's answers as LangChain's objects."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy
from typing import Any

from langchain_core.documents import Document
from langchain_core.messages import (
    AIMessage,
    AIMessageChunk,
    BaseMessage,
    RemoveMessage,
    ToolMessage,
    convert_to_messages,
)
from langchain_core.outputs import (
    ChatGeneration,
    ChatGenerationChunk,
    ChatResult,
    Generation,
    GenerationChunk,
)
from langchain_core.tools import BaseTool
from pydantic import ValidationError

from tracefence.events.codec import as_text
from tracefence.events.messages import as_message, document_text, is_message
from tracefence.replaying.recording import Call
from tracefence.replaying.requests import plain_message, shape
from tracefence.replaying.results import as_returned
from tracefence.replaying.turn import Turn

_PIECE = re.compile(r"\s*\S{1,16}|\s+")


def chat_result(turn: Turn, call: Call) -> ChatResult:
    replies = [turn.output(), *deepcopy(call.details.get("alternatives", []))]
    with _building(turn):
        messages = [AIMessage(**_reply_fields(reply) | _about(call)) for reply in replies]
    return ChatResult(generations=[ChatGeneration(message=message) for message in messages])


def chat_chunks(turn: Turn, call: Call) -> Iterator[ChatGenerationChunk]:
    """Word by word. A stream that failed or was closed gives what it gave, and then ends as it did."""
    with _building(turn):
        fields = _reply_fields(deepcopy(call.output))
        AIMessage(**fields | _about(call))  # it is stricter than a chunk
    if isinstance(fields["content"], str):
        yield from (
            ChatGenerationChunk(message=AIMessageChunk(content=p)) for p in _PIECE.findall(fields["content"])
        )
        fields["content"] = ""
    if call.status != "cancelled":
        turn.output()
    yield ChatGenerationChunk(message=AIMessageChunk(**fields | _about(call), chunk_position="last"))


def completions(turn: Turn, call: Call) -> list[Generation]:
    texts = [turn.output(), *call.details.get("alternatives", [])]
    return [Generation(text=as_text(t), generation_info=_about(call)["response_metadata"]) for t in texts]


def completion_chunks(turn: Turn, call: Call) -> Iterator[GenerationChunk]:
    yield from (GenerationChunk(text=piece) for piece in _PIECE.findall(as_text(call.output)) or [""])
    if call.status != "cancelled":
        turn.output()


def documents(turn: Turn) -> list[Document]:
    found = turn.output()
    with _building(turn):
        return [_document(each) for each in (found if isinstance(found, list) else [found])]


def tool_result(turn: Turn, call: Call, tool: BaseTool, call_id: str | None, injected: Any) -> Any:
    """What the tool's body returns, for LangChain to end the call as it ended then."""
    output, artifact = turn.output(), None
    if turn.is_replaced:
        return (output, None) if _has_artifact(tool) and not isinstance(output, tuple) else output
    if call.status == "interrupted":
        _interrupt(call)
    with _building(turn):
        if "command" in call.details:
            output = _Reviver(turn, call, call_id, injected).commands(deepcopy(call.details["command"]))
        elif call_id is None:
            function = getattr(tool, "func", None) or getattr(tool, "coroutine", None) or type(tool)._run
            output = as_returned(_with_documents(output), None if _has_artifact(tool) else function)
        else:
            artifact = _with_documents(deepcopy(call.details.get("artifact")))
            status = "error" if call.status == "failure" else "success"
            output = ToolMessage(
                output, artifact=artifact, tool_call_id=call_id, name=tool.name, status=status
            )
    return (output, artifact) if _has_artifact(tool) else output


@contextmanager
def _building(turn: Turn) -> Iterator[None]:
    """A recording may have been edited. The agent must not take that for a failure of the call."""
    try:
        yield
    except ValidationError as error:
        fault = error.errors()[0]
        turn.refuse_answer(f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}.")
    except (TypeError, ValueError, LookupError, AttributeError) as error:
        turn.refuse_answer(f"{type(error).__name__}: {error}")


def _has_artifact(tool: BaseTool) -> bool:
    return tool.response_format == "content_and_artifact"


def _reply_fields(reply: Any) -> dict[str, Any]:
    message = as_message("" if reply is None else reply, "assistant")
    return {
        "content": message.get("content") or "",
        "name": message.get("name"),
        "tool_calls": message.get("tool_calls", []),
        "invalid_tool_calls": message.get("invalid_tool_calls", []),
        "additional_kwargs": message.get("extra", {}),
    }


def _about(call: Call) -> dict[str, Any]:
    about = {"response_metadata": deepcopy(call.details.get("response_metadata", {}))}
    if usage := call.token_usage:
        about["usage_metadata"] = {
            "input_tokens": usage.input,
            "output_tokens": usage.output,
            "total_tokens": usage.total,
            "input_token_details": {"cache_read": usage.cached, "cache_creation": usage.cache_write},
            "output_token_details": {"reasoning": usage.reasoning},
        }
    return about


def _document(value: Any) -> Document:
    if isinstance(value, Document):
        return value
    fields = value if isinstance(value, dict) else {}
    return Document(document_text(value), id=fields.get("id"), metadata=fields.get("metadata") or {})


def _is_document(value: Any) -> bool:
    return isinstance(value, dict) and value.keys() == {"id", "text", "metadata"}


def _with_documents(value: Any) -> Any:
    if _is_document(value):
        return _document(value)
    if isinstance(value, dict):
        return {key: _with_documents(item) for key, item in value.items()}
    return [_with_documents(item) for item in value] if isinstance(value, list) else value


def _interrupt(call: Call) -> None:
    from langgraph.types import interrupt

    asked = call.details["interrupt"][0]
    while True:  # each question that the tool had asked before is answered, and so returns
        interrupt(asked["value"], response_schema=asked.get("response_schema"))


class _Reviver:
    """Commands. One that hands on the history must hand on the live messages, or the graph has them twice."""

    def __init__(self, turn: Turn, call: Call, call_id: str | None, injected: Any) -> None:
        self._ids = {call.call_id: call_id}
        self._history = [(_gist(turn.masking.value(each)), each) for each in _live_messages(injected)]

    def commands(self, value: Any) -> Any:
        from langgraph.types import Command

        if isinstance(value, list):
            return [self.commands(item) for item in value]
        if is_message(value):
            return self._message(value, [])
        goto = value.get("goto", ())
        return Command(
            graph=value.get("graph"),
            update=self._state(value.get("update")),
            resume=value.get("resume"),
            goto=[self._target(each) for each in goto] if isinstance(goto, list) else self._target(goto),
        )

    def _target(self, target: Any) -> Any:
        from langgraph.types import Send

        return Send(target["node"], self._state(target["arg"])) if isinstance(target, dict) else target

    def _state(self, value: Any) -> Any:
        if isinstance(value, list):
            history = list(self._history)
            return [self._message(v, history) if _is_stored_message(v) else self._state(v) for v in value]
        if _is_stored_message(value):
            return self._message(value, list(self._history))
        if isinstance(value, dict) and not _is_document(value):
            return {key: self._state(item) for key, item in value.items()}
        return _with_documents(value)

    def _message(self, stored: dict[str, Any], history: list[tuple[str, BaseMessage]]) -> BaseMessage:
        gist = _gist(stored)
        if (known := next((i for i, pair in enumerate(history) if pair[0] == gist), None)) is not None:
            message = history[known][1]
            del history[: known + 1]
            return message
        if stored["role"] == "remove":
            return RemoveMessage(id=stored["id"])
        if stored["role"] == "assistant":
            return AIMessage(**_reply_fields(stored))
        if "tool_call_id" in stored:
            stored["tool_call_id"] = self._ids.get(stored["tool_call_id"]) or stored["tool_call_id"]
        return convert_to_messages([{k: v for k, v in stored.items() if k != "extra"}])[0]


def _is_stored_message(value: Any) -> bool:
    return isinstance(value, dict) and is_message(value)


def _gist(message: Any) -> str:
    return shape(plain_message(message))


def _live_messages(value: Any, depth: int = 0) -> Iterator[BaseMessage]:
    """In a tool's injected state or runtime."""
    if isinstance(value, BaseMessage):
        yield value
    elif depth < 5:
        inner = [getattr(value, name, None) for name in ("state", "messages")]
        items = value.values() if isinstance(value, dict) else value if isinstance(value, list) else inner
        for item in items:
            if item is not None:
                yield from _live_messages(item, depth + 1)
