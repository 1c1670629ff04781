"""Holding a model's reply to the tools that it was offered."""

import re
from typing import Any

from tracefence.traces.span import Span

_BARE_NAME = re.compile(r"[\w.-]+")


def not_offered(reply: Span) -> list[str]:
    """The tools that it calls and was not offered, if the log has the names of all that were."""
    if not (offered := reply.field("tools")):
        return []
    others = [name for name in _called(reply) if name not in offered]
    if not (others and reply.start and "tools" in reply.start.full):  # only previews may have been kept
        return []
    definitions = reply.value("tools")
    return others if isinstance(definitions, list) and all(map(_names_its_tools, definitions)) else []


def _called(reply: Span) -> list[str]:
    calls = reply.field("tool_calls") or []
    if not calls and reply.field("finish_reason") == "tool_use":  # Anthropic's own client
        blocks = reply.output.get("content") or ()
        calls = [block for block in blocks if isinstance(block, dict) and block.get("type") == "tool_use"]
    names = (call.get("name") for call in calls if isinstance(call, dict))
    return [name for name in names if name and isinstance(name, str)]


def _names_its_tools(definition: Any) -> bool:
    """Not so a Python function, an MCP server, a namespace, or a provider's form that is not known here."""
    if isinstance(definition, str):
        return bool(_BARE_NAME.fullmatch(definition))
    if not isinstance(definition, dict) or "tools" in definition:
        return False
    return not definition.keys().isdisjoint(("name", "function", "function_declarations"))
