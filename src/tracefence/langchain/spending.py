"""What a run has spent, read from its messages, so that it holds across threads, checkpoints and resumes."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from langchain_core.messages import AIMessage, HumanMessage, ToolMessage

from tracefence.tools.rules import Spent, call_key

# Running totals on a reply. They outlast a middleware that drops or summarises the older messages.
TOTALS, FAILURES = "tracefence_spent", "tracefence_failures"
MAX_FAILURES_CARRIED = 100


def messages_of(state: Any) -> Sequence[Any]:
    if isinstance(state, list):
        return state
    found = state.get("messages") if isinstance(state, Mapping) else getattr(state, "messages", None)
    return found or []


def current_turn(messages: Sequence[Any]) -> Sequence[Any]:
    """A run begins with the user's latest message."""
    starts = (i for i in range(len(messages), 0, -1) if isinstance(messages[i - 1], HumanMessage))
    return messages[next(starts, 0) :]


def spent_in(messages: Sequence[Any], before_call: str | None = None) -> Spent:
    """With `before_call`, the last reply's calls count only up to the one with that id."""
    spent = Spent()
    asked: dict[str | None, Any] = {}
    for message in current_turn(messages):
        if isinstance(message, AIMessage):
            asked = {call["id"]: call for call in message.tool_calls}
            tokens = message.usage_metadata["total_tokens"] if message.usage_metadata else 0
            totals = spent.calls + len(message.tool_calls), spent.tokens + tokens
            spent.calls, spent.tokens = message.response_metadata.get(TOTALS, totals)
            if carried := message.response_metadata.get(FAILURES):
                spent.failures |= Counter(carried)
        elif isinstance(message, ToolMessage) and (call := asked.get(message.tool_call_id)):
            failed = message.status == "error"
            if failed or spent.failures:
                spent.note(call_key(call["name"], call["args"]), failed)
    if before_call is not None and before_call in asked:
        spent.calls -= len(asked) - list(asked).index(before_call)
    return spent


def stamp_totals(history: Sequence[Any], replies: Sequence[Any], has_budget: bool) -> None:
    for reply in replies:
        if isinstance(reply, AIMessage):
            for name in (TOTALS, FAILURES):
                reply.response_metadata.pop(name, None)  # a cached reply may carry another run's
            spent = spent_in([*history, reply])
            if has_budget:
                reply.response_metadata[TOTALS] = [spent.calls, spent.tokens]
            if spent.failures:
                reply.response_metadata[FAILURES] = dict(list(spent.failures.items())[-MAX_FAILURES_CARRIED:])


def calls_in_last_reply(messages: Sequence[Any]) -> int:
    return next((len(m.tool_calls) for m in reversed(current_turn(messages)) if isinstance(m, AIMessage)), 0)
