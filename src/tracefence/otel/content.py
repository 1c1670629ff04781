"""Messages, tool definitions and documents, from either convention's form into the log's."""

from collections.abc import Iterator
from typing import Any

from tracefence.events.messages import Message, reasoning_of
from tracefence.otel.attributes import Attributes, parsed

_TEXT_PARTS = {"text": "text", "reasoning": "reasoning", "thinking": "reasoning"}
_SERVER_PARTS = ("server_tool_call", "server_tool_call_response")


def prompt_of(attributes: Attributes) -> Any:
    """A list of messages; or whatever else the span gives as the model's input."""
    given = attributes.json("prompt")
    if not isinstance(given, list):
        return given or _first_text(attributes["text_prompts"], "prompt") or attributes.json("input")
    messages = [message for item in given for message in _messages(item)]
    if all(message["role"] == "system" for message in messages) and type(text := attributes["input"]) is str:
        messages.append({"role": "user", "content": text})  # the Responses API takes a bare question
    if instructions := attributes.json("instructions"):
        parts = instructions if isinstance(instructions, list) else [instructions]
        system = list(_from_parts({"role": "system"}, parts))
        if messages[: len(system)] != system:
            messages[:0] = system
    return _with_tool_names(messages)


def replies_of(attributes: Attributes) -> list[Any]:
    """The model's reply, then any alternatives to it."""
    given, raw = attributes.json("reply"), attributes.json("output")
    response = raw[0] if isinstance(raw, list) and len(raw) == 1 else raw
    if _field(response, "object") == "response":
        return [_from_response(_listed(response.get("output")))]
    if not isinstance(given, list):
        text = given or _first_text(attributes["text_replies"], "completion") or raw
        return [] if text is None else [{"role": "assistant", "content": text}]
    replies = [message for item in given for message in _messages(item)]
    candidates = attributes["candidates"] or _field(attributes.json("parameters"), "n") or 1
    if len(replies) > 1 and candidates == 1:  # then they are pieces of one reply
        replies = [_joined(replies)]
    if replies and not reasoning_of(replies[0]) and (reasoning := _raw_reasoning(raw)):
        replies[0].setdefault("extra", {})["reasoning_content"] = reasoning
    return replies


def answer_of(attributes: Attributes) -> Any:
    """What an agent's own span gives as its output."""
    messages = [message for item in _listed(attributes.json("reply")) for message in _messages(item)]
    return messages[-1] if messages else attributes.json("output")


def tools_of(attributes: Attributes) -> list[Any] | None:
    given = attributes.json("tools")
    if not isinstance(given, list):
        return None
    return [parsed(_field(tool, "tool", "json_schema")) or tool for tool in given]


def documents_of(attributes: Attributes) -> Any:
    given = attributes.json("documents")
    return [_document(item) for item in given] if isinstance(given, list) else given


def _document(item: Any) -> Any:
    fields = item.get("document", item) if isinstance(item, dict) else item
    if not isinstance(fields, dict):
        return fields
    # The GenAI conventions ask only for an id and a score.
    return {"content": ""} | {k: parsed(v) if k == "metadata" else v for k, v in fields.items()}


def _messages(item: Any) -> Iterator[Message]:
    fields = item.get("message", item) if isinstance(item, dict) else item
    if not isinstance(fields, dict):
        yield {"role": "user", "content": fields}
        return
    role = str(fields.get("role") or "user")
    head = {"role": "assistant" if role == "model" else role}
    head |= {key: fields[key] for key in ("name", "tool_call_id") if fields.get(key)}
    if isinstance(parts := fields.get("parts"), list):
        yield from _from_parts(head, parts)
        return
    blocks = [_field(block, "message_content") or block for block in _listed(fields.get("contents"))]
    message = head | {"content": _content([_block(b) for b in blocks]) or fields.get("content") or ""}
    if calls := _listed(fields.get("tool_calls")):
        message["tool_calls"] = [_openai_call(_field(call, "tool_call") or call) for call in calls]
    yield message


def _from_parts(head: Message, parts: list[Any]) -> Iterator[Message]:
    """The results of tools are parts of a message there, and messages of their own here."""
    blocks, calls, server_side, has_results = [], [], [], False
    for part in parts:
        kind = _field(part, "type")
        if kind in _SERVER_PARTS or _field(part, "builtin"):
            server_side.append(part)  # the provider ran it, and no span will follow
        elif kind == "tool_call":
            calls.append(_call(part.get("id"), part.get("name"), part.get("arguments")))
        elif kind == "tool_call_response":
            has_results = True
            result = {"role": "tool", "content": part.get("response", part.get("result"))}
            yield result | {"tool_call_id": part.get("id"), "name": part.get("name")}
        else:
            blocks.append(_block(part))
    if blocks or calls or server_side or not has_results:
        message = head | {"content": _content(blocks)}
        if calls:
            message["tool_calls"] = calls
        if server_side:
            message["extra"] = {"server_tools": server_side}
        yield message


def _block(part: Any) -> Any:
    kind = _field(part, "type")
    if type(kind) is str and kind in _TEXT_PARTS:
        return {"type": _TEXT_PARTS[kind], "text": part.get("content") or part.get("text") or ""}
    if kind in ("blob", "binary"):  # under `data`, a file is replaced by its size and hash
        rest = {key: value for key, value in part.items() if key != "content" and value is not None}
        return {"mime_type": part.get("media_type") or "binary"} | rest | {"data": part.get("content")}
    return part


def _content(blocks: list[Any]) -> Any:
    return blocks[0]["text"] if len(blocks) == 1 and _field(blocks[0], "type") == "text" else blocks or ""


def _openai_call(call: Any) -> dict[str, Any]:
    return _call(_field(call, "id"), _field(call, "function", "name"), _field(call, "function", "arguments"))


def _call(call_id: Any, name: Any, arguments: Any) -> dict[str, Any]:
    return {"id": call_id, "name": str(name or "unknown"), "args": parsed(arguments)}


def _with_tool_names(messages: list[Message]) -> list[Message]:
    names = {}
    for message in messages:
        for call in message.get("tool_calls", ()):
            names[str(call["id"])] = call["name"]
        if message["role"] == "tool" and not message.get("name"):
            message["name"] = names.get(str(message.get("tool_call_id")))
    return messages


def _from_response(items: list[Any]) -> Message:
    """The items of OpenAI's Responses API are parts of one reply. A streamed one comes in no other form."""
    parts = []
    for item in items:
        kind = _field(item, "type")
        if kind in ("message", "reasoning"):
            pieces = _listed(item.get("summary") or item.get("content"))
            texts = (_field(piece, "text") or _field(piece, "refusal") for piece in pieces)
            parts += [{"type": "text" if kind == "message" else kind, "content": text} for text in texts]
        elif kind in ("function_call", "custom_tool_call"):
            call = {"id": item.get("call_id"), "arguments": item.get("arguments", item.get("input"))}
            parts.append({"type": "tool_call", "name": item.get("name"), **call})
        else:
            parts.append({"type": "server_tool_call", "server_tool_call": item})
    return next(_from_parts({"role": "assistant"}, parts))


def _joined(items: list[Message]) -> Message:
    blocks: list[Any] = []
    for content in filter(None, (item["content"] for item in items)):
        blocks += content if isinstance(content, list) else [{"type": "text", "text": content}]
    reply = {"role": "assistant", "content": _content(blocks)}
    if calls := [call for item in items for call in item.get("tool_calls", ())]:
        reply["tool_calls"] = calls
    if ran := [part for item in items for part in _listed(_field(item, "extra", "server_tools"))]:
        reply["extra"] = {"server_tools": ran}
    return reply


def _raw_reasoning(response: Any) -> str:
    """OpenInference leaves `reasoning_content` out of the messages, but has it in the raw response."""
    choices = _listed(_field(response, "choices") or response)
    message = (_field(choices[0], "message") or choices[0]) if choices else None
    return reasoning_of(message) if isinstance(message, dict) else ""


def _first_text(items: Any, key: str) -> Any:
    return next((_field(item, key, "text") for item in _listed(items)), None)


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []


def _field(value: Any, *path: str) -> Any:
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    return value
