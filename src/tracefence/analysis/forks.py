"""Runs of one LangGraph thread that went back to an earlier checkpoint, and so left a branch behind.

The log has no checkpoints, so a fork is told by the history that the run began with. That a call is missing
from it shows nothing, as the history may have been trimmed: the call must have followed that same history.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from functools import cache

from tracefence.events.messages import Message
from tracefence.traces.span import Span
from tracefence.traces.trace import Trace

IsLeft = Callable[[Span, Span | None], bool]

_COMMAND_FIELDS = {"resume", "update", "goto", "graph"}


def left_behind_by(trace: Trace, earlier: Sequence[Trace]) -> IsLeft:
    """Whether a tool call of an earlier run, and the reply that asked for it, are not in this run's past."""
    graph = next((span.parent for span in trace.spans if span.field("node")), None)
    if graph is None:
        return lambda call, reply: False
    first = next((span for span in trace.of_kind("llm") if span.scope is None), None)
    if graph.input is None or (isinstance(graph.input, dict) and _is_command(graph.input)):
        return _left_by_resuming(trace, first)
    return _left_by_new_input(_conversation(first), earlier)


def _left_by_resuming(trace: Trace, first: Span | None) -> IsLeft:
    """The run may begin with the tool calls that were waiting at the checkpoint."""
    history = _conversation(first)
    before_model = (span for span in trace.of_kind("tool") if not first or span.start_ts <= first.start_ts)
    waiting = Counter(filter(None, (span.field("tool_call_id") for span in before_model)))
    # Counted, since some models give every call the same id.
    inherited = Counter(filter(None, (message.get("tool_call_id") for message in history))) - waiting
    if waiting:
        history = _without_last(_without_last(history, "tool"), "assistant")

    def is_left(call: Span, reply: Span | None) -> bool:
        call_id = call.field("tool_call_id")
        return call_id not in inherited and (call_id in waiting or _begins_with(reply, history))

    return is_left


def _left_by_new_input(opening: list[Message], earlier: Sequence[Trace]) -> IsLeft:
    """A checkpoint ends in an earlier run's reply. A greeting or an example that opens each turn does not."""
    history = _without_last(opening, "user")

    @cache  # it reads every earlier prompt, and is seldom needed
    def is_checkpoint() -> bool:
        prompts = (_conversation(reply) for trace in earlier for reply in trace.of_kind("llm"))
        return len(history) > 1 and history[:-1] in prompts

    return lambda call, reply: _begins_with(reply, history) and is_checkpoint()


def _begins_with(model_call: Span | None, history: list[Message]) -> bool:
    if not history or model_call is None or len(model_call.prompt) < len(history):  # as is usual with no fork
        return False
    return _conversation(model_call)[: len(history)] == history


def _without_last(messages: list[Message], role: str) -> list[Message]:
    end = len(messages)
    while end and messages[end - 1]["role"] == role:
        end -= 1
    return messages[:end]


def _is_command(given: dict[str, object]) -> bool:
    return bool(given) and given.keys() <= _COMMAND_FIELDS


def _conversation(model_call: Span | None) -> list[Message]:
    """Without the system prompt, which may hold the time."""
    return [message for message in model_call.messages if message["role"] != "system"] if model_call else []
