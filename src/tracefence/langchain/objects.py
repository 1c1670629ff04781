"""LangChain's objects as the log stores them."""

from typing import Any

from langchain_core.documents import Document
from langchain_core.messages import BaseMessage
from langchain_core.prompt_values import ChatPromptValue, StringPromptValue
from langchain_core.runnables import Runnable

from tracefence.recorder.objects import register

_ROLES = {"human": "user", "ai": "assistant", "AIMessageChunk": "assistant", "tool": "tool"}


def message_data(message: BaseMessage) -> dict[str, Any]:
    """All that a model is shown. Ids, usage and response metadata would only keep equal messages apart."""
    fields = message.__dict__
    kind = fields["type"]
    role = fields.get("role") or _ROLES.get(kind) or kind.removesuffix("MessageChunk").lower()
    data = {"role": _ROLES.get(role, role), "content": fields["content"]}
    if kind == "remove":
        data["id"] = fields["id"]
    if calls := fields.get("tool_calls"):
        data["tool_calls"] = [{"id": c.get("id"), "name": c["name"], "args": c["args"]} for c in calls]
    if calls := fields.get("invalid_tool_calls"):
        data["invalid_tool_calls"] = [{k: c.get(k) for k in ("id", "name", "args", "error")} for c in calls]
    for key in ("name", "tool_call_id", "artifact"):
        if fields.get(key) is not None:
            data[key] = fields[key]
    if fields.get("status") == "error":
        data["status"] = "error"
    if extra := fields["additional_kwargs"]:
        # The provider's raw form of the calls is a second copy of them.
        extra = {k: v for k, v in extra.items() if v is not None and k != "tool_calls"}
        if extra:
            data["extra"] = extra
    return data


def _command_data(command: Any) -> dict[str, Any]:
    data = {}
    for key in ("graph", "update", "resume", "goto"):
        if (value := getattr(command, key)) is not None and value != ():
            data[key] = value
    return data


register(BaseMessage, message_data, message=True)
register(
    Document,
    lambda document: {"id": document.id, "text": document.page_content, "metadata": document.metadata},
)
register(ChatPromptValue, lambda prompt: list(prompt.messages))
register(StringPromptValue, lambda prompt: prompt.text)
register(Runnable, lambda runnable: f"<{type(runnable).__name__} {runnable.get_name()}>")

try:
    from langgraph.types import Command, Send
except ImportError:  # langchain-core alone is enough to record chains
    pass
else:
    register(Command, _command_data)
    register(Send, lambda send: {"node": send.node, "arg": send.arg})
