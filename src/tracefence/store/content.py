"""Full values on their way to the log, where each is written once per segment."""

from collections.abc import Iterable, Sequence
from collections.abc import Set as AbstractSet
from typing import Any

from msgspec import Raw

from tracefence.events.codec import REFERENCE, content_hash, history_hash
from tracefence.events.lines import Content


class Stored(dict[str, str]):
    """A masked value with a line of its own. Being the dict {"$content": hash}, it encodes as a reference."""

    __slots__ = ("encoded", "hash", "kinds", "length", "line", "parts", "truncated", "value")

    line: str  # a message as a line of a transcript

    def __init__(
        self, value: Any, encoded: bytes, parts: Sequence["Stored"], kinds: AbstractSet[str], truncated: bool
    ) -> None:
        self.value = value  # with every reference replaced by what it stands for
        self.encoded = encoded
        self.parts = parts
        self.kinds = kinds
        self.truncated = truncated
        self.length = 0  # as text, if it is a message or was cut
        self[REFERENCE] = self.hash = content_hash(encoded)


class History(Stored):
    """A list of messages, which are its `parts`. `openings` has the hash of the list up to each of them."""

    __slots__ = ("openings",)

    def __init__(self, base: "History | None", added: list[Stored]) -> None:
        if base is None:
            self.parts, openings, digest = added, [], ""
            kinds: AbstractSet[str] = frozenset()
            length, truncated = -1, False
        else:
            self.parts, openings, digest = [*base.parts, *added], base.openings.copy(), base.hash
            kinds, length, truncated = base.kinds, base.length, base.truncated
        for message in added:
            openings.append(digest := history_hash(digest, message.hash))
            length += message.length + 1
            if message.kinds:
                kinds = kinds | message.kinds
            if message.truncated:
                truncated = True
        self.openings: list[str] = openings
        self.kinds, self.length, self.truncated = kinds, length, truncated
        self[REFERENCE] = self.hash = digest


def plain(snapshot: Any) -> Any:
    """A snapshot with each reference replaced by the value that it stands for."""
    kind = type(snapshot)
    if kind is Stored:
        return snapshot.value
    if kind is dict:
        copy = snapshot.copy()
        for key, item in snapshot.items():
            if type(item) is not str:
                copy[key] = plain(item)
        return copy
    if kind is list:
        return list(map(plain, snapshot))
    return [message.value for message in snapshot.parts] if kind is History else snapshot


def add_content_lines(values: Iterable[Stored], written: set[str], lines: list[Any], ts: str) -> None:
    """Add a line for each value not yet `written`, after the lines of the values that it names."""
    for stored in values:
        if stored.hash in written:
            continue
        if type(stored) is History:
            _add_history_line(stored, written, lines, ts)
        else:
            if stored.parts:
                add_content_lines(stored.parts, written, lines, ts)
            lines.append(Content(ts=ts, hash=stored.hash, value=Raw(stored.encoded)))
        written.add(stored.hash)


def _add_history_line(history: History, written: set[str], lines: list[Any], ts: str) -> None:
    """It builds on the longest opening of the history that is already written."""
    line, count = Content(ts=ts, hash=history.hash), 0
    for opening in reversed(history.openings):
        if opening in written:
            line.base = opening
            break
        count += 1
    for message in history.parts[-count:]:
        if message.hash not in written:
            add_content_lines((message,), written, lines, ts)
        line.items.append(message.hash)
    lines.append(line)
