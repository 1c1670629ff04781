"""Full values: following the references in an event to the content lines that they name."""

from collections.abc import Callable, Iterator
from typing import Any

import msgspec

from tracefence.events.codec import BAD_LINE, REFERENCE, decode_line, is_reserved_key
from tracefence.events.lines import Content
from tracefence.store.content import Stored, plain

MISSING = "<missing from the log>"
MAX_NESTING = 200


class Contents:
    """The content that one trace can name. Values are shared between spans, so do not change them."""

    def __init__(self, fetch: Callable[[str], bytes | None] = lambda _: None) -> None:
        self._fetch = fetch
        self._lines: dict[str, tuple[Content, bytes] | None] = {}
        self._values: dict[str, Any] = {}
        self._histories: dict[str | None, list[Any]] = {}
        self.missing: set[str] = set()

    def add(self, content: Content, line: bytes) -> None:
        self._lines[content.hash] = content, line

    def resolve(self, value: Any, depth: int = 0) -> Any:
        """`value` with each reference replaced by what it names."""
        if type(value) is list:
            return [self.resolve(item, depth + 1) for item in value] if depth < MAX_NESTING else MISSING
        if isinstance(value, Stored):  # not from the log, but on its way there
            return self.resolve(plain(value), depth)
        if type(value) is not dict:
            return value
        if depth >= MAX_NESTING:
            return MISSING
        if type(value.get(REFERENCE)) is str:
            return self.value(value[REFERENCE], depth + 1)
        return {_unescaped(key): self.resolve(item, depth + 1) for key, item in value.items()}

    def value(self, content_hash: str, depth: int = 0) -> Any:
        if content_hash not in self._values:
            self._values[content_hash] = MISSING  # what a forged circle of references ends in
            content = self._content(content_hash)
            if content and content.items:
                # Turn after turn, each history is built on the one before it.
                opening = self._histories.get(content.base, [])
                items = content.items if opening else self.items(content_hash)
                history = opening + [self.value(item, depth + 1) for item in items]
                self._values[content_hash] = self._histories[content_hash] = history
            elif content:
                self._values[content_hash] = self.resolve(self._decoded(content), depth)
        return self._values[content_hash]

    def items(self, history_hash: str, seen: set[str] | None = None) -> list[str]:
        """The hashes of a history's messages, oldest first, from after any opening that is in `seen`."""
        stretches, seen = [], set() if seen is None else seen
        link: str | None = history_hash
        while link and link not in seen:
            seen.add(link)
            content = self._content(link)
            stretches.append(content.items if content and content.items else [link])
            link = content.base if content else None
        return [item for stretch in reversed(stretches) for item in stretch]

    def lines_named_by(self, value: Any, done: set[str]) -> Iterator[bytes]:
        """The content lines that `value` needs and that are not `done`, each after those that it names."""
        stack = [(name, False) for name in references(value)]
        while stack:
            name, is_ready = stack.pop()
            if is_ready:
                yield self._lines[name][1]  # type: ignore[index]
            elif name not in done and (content := self._content(name)):
                done.add(name)
                named = (
                    [*content.items[::-1], content.base]
                    if content.items
                    else references(self._decoded(content))
                )
                stack += [(name, True), *((inner, False) for inner in named if inner)]

    def _content(self, content_hash: str) -> Content | None:
        if content_hash not in self._lines:
            self._lines[content_hash] = None
            try:
                line = self._fetch(content_hash)
                if line and type(content := decode_line(line)) is Content and content.hash == content_hash:
                    self.add(content, line)
            except BAD_LINE:
                pass  # counted as missing just below
        if known := self._lines[content_hash]:
            return known[0]
        self.missing.add(content_hash)
        return None

    def _decoded(self, content: Content) -> Any:
        try:
            return msgspec.json.decode(content.value)
        except BAD_LINE:
            self.missing.add(content.hash)
            return MISSING


def references(value: Any) -> list[str]:
    """The hashes that a value names directly."""
    found, stack = [], [value]
    while stack:
        item = stack.pop()
        if isinstance(item, dict) and type(item.get(REFERENCE)) is str:
            found.append(item[REFERENCE])
        elif isinstance(item, dict | list):
            stack += item.values() if isinstance(item, dict) else item
    return found


def _unescaped(key: str) -> str:
    return key[1:] if key[:2] == "$$" and is_reserved_key(key) else key
