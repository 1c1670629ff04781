"""What a generator yielded, put together, since masking cannot find a value that lies in several pieces."""

from itertools import accumulate, groupby
from typing import Any

from tracefence.masking import scanner
from tracefence.recorder.objects import conversion_of
from tracefence.recorder.responses import are_completion_chunks, completion_of, fields_of
from tracefence.recorder.server_events import payloads_of

_TOKEN_KEYS = ("content", "text", "token", "delta", "chunk", "data", "answer", "message")


def assembled(items: list[Any]) -> Any:
    """Text and a model's chunks become one value. Other items stay a list."""
    if all(isinstance(item, str) for item in items):
        return assembled(payloads) if (payloads := payloads_of(items)) else _joined(items)
    if are_completion_chunks(items):
        return completion_of(items)
    if all(type(item) is tuple and len(item) == 2 and _is_message(item[0]) for item in items):
        items = _by_task(items)
    whole: list[Any] = []
    ended = accumulate((fields_of(item).get("chunk_position") == "last" for item in items), initial=0)
    for (are_chunks, _), run in groupby(items, lambda item: (_is_message_chunk(item), next(ended))):
        first, *rest = map(_addable, run)
        whole += [first + rest] if are_chunks and rest else [first, *rest]
    for key in _TOKEN_KEYS:
        _join_tokens([item for item in whole if type(item) is dict and isinstance(item.get(key), str)], key)
    return whole[0] if len(whole) == 1 and _is_message_chunk(whole[0]) else whole


def _addable(item: Any) -> Any:
    """LangChain drops the text that is added to an empty list of blocks."""
    return item.model_copy(update={"content": ""}) if _is_message_chunk(item) and item.content == [] else item


def _by_task(pairs: list[tuple[Any, Any]]) -> list[Any]:
    """LangGraph's stream of messages, in which nodes that run in parallel take turns."""
    tasks: dict[Any, list[Any]] = {}
    for message, about in pairs:
        tasks.setdefault(about.get("langgraph_checkpoint_ns"), []).append(message)
    return [message for messages in tasks.values() for message in messages]


def _join_tokens(events: list[dict[str, Any]], key: str) -> None:
    """The first of these copies gets the whole text, if that shows a value which its pieces do not."""
    pieces = [event[key] for event in events]
    whole, apart = _found_in(pieces)
    if whole - apart:
        for event in events:
            event[key] = ""
        events[0][key] = _joined(pieces)


def _joined(pieces: list[str]) -> str:
    """A piece gets a line of its own if it holds a value that its neighbours would hide from masking."""
    whole, apart = _found_in(pieces)
    if not (hidden := apart - whole):
        return "".join(pieces)
    lines: list[list[str]] = [[]]
    for start, piece in zip(accumulate(map(len, pieces), initial=0), pieces, strict=False):
        if not hidden.isdisjoint(range(start, start + len(piece))):
            lines += ([piece], [])
        else:
            lines[-1].append(piece)
    return "\n".join(filter(None, map("".join, lines)))


def _found_in(pieces: list[str]) -> tuple[set[int], set[int]]:
    """The places in the joined text that masking finds: reading it whole, and reading piece by piece."""
    starts = accumulate(map(len, pieces), initial=0)
    apart = {start + at for start, piece in zip(starts, pieces, strict=False) for at in _places(piece)}
    return set(_places("".join(pieces))), apart


def _places(text: str) -> list[int]:
    return [at for start, end, _ in scanner.find(text) for at in range(start, end)]


def _is_message(item: Any) -> bool:
    return conversion_of(type(item))[1]  # type: ignore[arg-type]  # a type is hashable


def _is_message_chunk(item: Any) -> bool:
    """LangChain's, which can be added to a list of its kind."""
    return _is_message(item) and fields_of(item).get("type") == "AIMessageChunk"
