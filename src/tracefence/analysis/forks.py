"""Runs of one LangGraph thread that went back to an earlier checkpoint, and so left a branch behind.

The log has no checkpoints, so a fork is told by the history that the run began with.
"""

from collections.abc import Callable

from tracefence.events.messages import Message
from tracefence.traces.span import Span
from tracefence.traces.trace import Trace

_COMMAND_FIELDS = {"resume", "update", "goto", "graph"}


def left_behind_by(trace: Trace) -> Callable[[Span, Span | None], bool]:
    """Whether a tool call of an earlier run, and the reply that asked for it, are not in this run's past."""
    graph = next((span.parent for span in trace.spans if span.field("node")), None)
    if graph is None:
        return lambda call, reply: False
    opening = _conversation(next((span for span in trace.of_kind("llm") if span.scope is None), None))
    if graph.input is None or (isinstance(graph.input, dict) and _is_command(graph.input)):
        own = {span.field("tool_call_id") for span in trace.of_kind("tool")}
        inherited = {message.get("tool_call_id") for message in opening} - own - {None}
        return lambda call, reply: call.field("tool_call_id") not in inherited
    # After new input, a call may be missing because the history was trimmed. A fork has its beginning.
    while opening and opening[-1]["role"] == "user":
        opening.pop()
    return lambda call, reply: bool(opening) and _begins_with(reply, opening)


def _begins_with(model_call: Span | None, opening: list[Message]) -> bool:
    is_long_enough = model_call is not None and len(model_call.prompt) >= len(opening)  # seldom, if no fork
    return is_long_enough and _conversation(model_call)[: len(opening)] == opening


def _is_command(given: dict[str, object]) -> bool:
    return bool(given) and given.keys() <= _COMMAND_FIELDS


def _conversation(model_call: Span | None) -> list[Message]:
    """Without the system prompt, which may hold the time."""
    return [message for message in model_call.messages if message["role"] != "system"] if model_call else []
