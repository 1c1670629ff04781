"""Full values on their way to the log, where each is written once per segment."""

from collections.abc import Iterable, Sequence
from typing import Any

import msgspec

from tracefence.events.codec import REFERENCE, content_hash, history_hash
from tracefence.events.lines import Content


class Stored(dict[str, str]):
    """A masked value with a line of its own. Being the dict {"$content": hash}, it encodes as a reference."""

    __slots__ = ("encoded", "hash", "kinds", "length", "line", "parts", "truncated", "value")

    def __init__(
        self, value: Any, encoded: bytes, parts: Sequence["Stored"], kinds: frozenset[str], truncated: bool
    ) -> None:
        self.value = value  # with every reference replaced by what it stands for
        self.encoded = encoded
        self.parts = parts
        self.kinds = kinds
        self.truncated = truncated
        self.length = 0  # as text, if it is a message or was cut
        self.line = ""  # a message as a line of a transcript
        self[REFERENCE] = self.hash = content_hash(encoded)


class History(Stored):
    """A list of messages, as the history `base` plus one `last` message."""

    __slots__ = ("base", "last")

    def __init__(self, base: "History | None", last: Stored) -> None:
        self.base, self.last = base, last
        if base is None:
            self.kinds, self.truncated, self.length = last.kinds, last.truncated, last.length
        else:
            self.kinds = base.kinds | last.kinds if last.kinds else base.kinds
            self.truncated, self.length = base.truncated or last.truncated, base.length + 1 + last.length
        self[REFERENCE] = self.hash = history_hash(base.hash if base else None, last.hash)

    def after(self, known: Iterable[str] = ()) -> tuple["History | None", list[Stored]]:
        """The longest opening of this history that is `known`, and the messages that follow it."""
        messages = []
        node: History | None = self
        while node and node.hash not in known:
            messages.append(node.last)
            node = node.base
        return node, messages[::-1]


def plain(snapshot: Any) -> Any:
    """A snapshot with each reference replaced by the value that it stands for."""
    kind = type(snapshot)
    if kind is dict:
        return {key: item if type(item) is str else plain(item) for key, item in snapshot.items()}
    if kind is list:
        return [plain(item) for item in snapshot]
    if kind is History:
        return [message.value for message in snapshot.after()[1]]
    return snapshot.value if kind is Stored else snapshot


def add_content_lines(values: Iterable[Stored], written: set[str], lines: list[Any], ts: str) -> None:
    """Add a line for each value not yet `written`, after the lines of the values that it names."""
    for stored in values:
        if stored.hash in written:
            continue
        if isinstance(stored, History):
            base, messages = stored.after(written)
            add_content_lines(messages, written, lines, ts)
            items = [message.hash for message in messages]
            lines.append(Content(ts=ts, hash=stored.hash, base=base.hash if base else None, items=items))
        else:
            if stored.parts:
                add_content_lines(stored.parts, written, lines, ts)
            lines.append(Content(ts=ts, hash=stored.hash, value=msgspec.Raw(stored.encoded)))
        written.add(stored.hash)
