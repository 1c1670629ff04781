"""Any live object to masked JSON, in one bounded pass. Long texts and messages become stored values."""

import hashlib
from itertools import islice
from typing import Any

from tracefence.events.codec import as_text, encode, is_reserved_key
from tracefence.events.messages import as_message, is_message, render
from tracefence.masking import Masker, Walk
from tracefence.recorder.memo import Memo, Track
from tracefence.recorder.objects import conversion_of, placeholder, without_data_url, without_inline_file
from tracefence.store.content import History, Stored, plain

MAX_VALUE_BYTES = 1024**2
HEAD_CHARACTERS = 128 * 1024
MAX_DEPTH = 48
MAX_ITEMS = 400_000  # in one field or message
LONG_TEXT = 512  # from here on, a line of its own is cheaper than a second copy
SHORT_HISTORY = 2  # up to here, naming each message is cheaper than a history line


class Snapshot(Walk):
    """`parts` collects the stored values that the results name, and `cut` says that a limit was hit."""

    def __init__(self, masker: Masker, memo: Memo) -> None:
        super().__init__(masker, memo.masking)
        self._memo = memo
        self._ancestors: set[int] = set()
        self._room = MAX_ITEMS
        self.parts: list[Stored] = []
        self.cut = False
        self.has_messages = False

    def text(self, text: str) -> str:
        return super().text(text if text.isascii() else _well_formed(text))

    def string(self, text: str) -> Any:
        if len(text) < LONG_TEXT:
            return self.text(text)
        stored = self._memo.strings.get(text)
        if stored is None:
            inner = self._inner()
            stored = inner.store(inner.text(without_data_url(text)))
            self._memo.remember_string(text, stored)
        return self.use(stored)

    def integer(self, number: int) -> Any:
        if -(2**63) <= number < 2**63:
            return super().integer(number)
        bits = number.bit_length()
        return self.text(str(number)) if bits < 2000 else f"<int of {bits} bits>"

    def key(self, key: Any) -> Any:
        if type(key) is not str:
            return as_text(plain(self._inner_value(key))) or "null"
        masked = super().key(key)
        return "$" + masked if key[:1] == "$" and is_reserved_key(key) else masked

    def mapping(self, mapping: dict[Any, Any]) -> Any:
        identity = id(mapping)
        if stand_in := self._enter(identity):
            return stand_in
        try:
            if "data" in mapping or "base64" in mapping:
                mapping = without_inline_file(mapping)
            if left_out := self._spend(len(mapping)):
                mapping = dict(islice(mapping.items(), len(mapping) - left_out)) | {
                    "...": f"<{left_out} more>"
                }
            return super().mapping(mapping.copy())  # another thread may be changing it
        finally:
            self._ancestors.discard(identity)

    def sequence(self, items: list[Any]) -> Any:
        identity = id(items)
        if stand_in := self._enter(identity):
            return stand_in
        try:
            if len(items) > SHORT_HISTORY and _is_any_message(items[0]) and _is_any_message(items[-1]):
                return self.use(self.history(items))
            if left_out := self._spend(len(items)):
                items = [*items[: len(items) - left_out], f"<{left_out} more>"]
            return super().sequence(items)
        finally:
            self._ancestors.discard(identity)

    def other(self, value: Any) -> Any:
        convert, is_chat_message = conversion_of(type(value))  # type: ignore[arg-type]  # a type is hashable
        if stand_in := self._enter(id(value)):
            return stand_in
        try:
            if is_chat_message:
                return self.use(self.message(value)[1])
            data = convert(value)
            return data if type(data) is float else self.value(data)
        except Exception:  # noqa: BLE001 - one odd object must not cost its neighbours
            return placeholder(value)
        finally:
            self._ancestors.discard(id(value))

    def message(self, message: Any) -> tuple[Any, Stored]:
        """A message stored whole, and the state in which it was."""
        self.has_messages = True
        if known := self._memo.recall_message(message):
            return known
        convert, is_chat_message = conversion_of(type(message))  # type: ignore[arg-type]
        stored = self.stored(convert(message) if is_chat_message else message)
        if not (stored.truncated and stored.length):
            stored.length = len(render(as_message(stored.value)))
        return self._memo.remember_message(message, stored)

    def history(self, messages: list[Any]) -> History:
        """`messages`, which must not be empty, as an earlier history plus additions."""
        self.has_messages = True
        opening = self._memo.recall_opening(messages)
        if opening and len(opening.states) == len(messages):
            return opening.history
        states, history = (opening.states.copy(), opening.history) if opening else ([], None)
        for message in messages[len(states) :]:
            state, stored = self.message(message)
            states.append(state)
            history = History(history, stored)
        assert history is not None
        self._memo.remember_track(Track(states, history), replacing=opening)
        return history

    def stored(self, value: Any) -> Stored:
        inner = self._inner()
        snapshot = inner.value(value)
        return snapshot if type(snapshot) is Stored else inner.store(snapshot)

    def use(self, stored: Stored) -> Stored:
        self.parts.append(stored)
        self.kinds |= stored.kinds
        self.cut |= stored.truncated
        return stored

    def store(self, snapshot: Any, encoded: bytes | None = None) -> Stored:
        """All that this walk has gathered, as one stored value."""
        encoded = encoded or encode(snapshot)
        value = plain(snapshot) if self.parts else snapshot
        if len(encoded) <= MAX_VALUE_BYTES:
            stored = Stored(value, encoded, self.parts, frozenset(self.kinds), self.cut)
            stored.length = len(value) if type(value) is str else 0
            return stored
        text = as_text(value)
        digest = hashlib.sha256(text.encode()).hexdigest()
        head = f"{text[:HEAD_CHARACTERS]}\n<cut from {len(text)} characters, sha256 {digest}>"
        stored = Stored(head, encode(head), (), frozenset(self.kinds), truncated=True)
        stored.length = len(text)
        return stored

    def restart(self) -> None:
        """Begin on another field, with the limits fresh."""
        self.parts, self.cut, self.has_messages, self._room = [], False, False, MAX_ITEMS

    def _inner(self) -> "Snapshot":
        inner = Snapshot(self.masker, self._memo)
        inner._ancestors = self._ancestors
        return inner

    def _inner_value(self, value: Any) -> Any:
        inner = self._inner()
        snapshot = inner.value(value)
        self.kinds |= inner.kinds
        return snapshot

    def _enter(self, identity: int) -> str | None:
        """A stand-in, if going into this container would loop or go too deep."""
        if identity in self._ancestors:
            return "<cycle>"
        if len(self._ancestors) >= MAX_DEPTH:
            self.cut = True
            return "<too deep>"
        self._ancestors.add(identity)
        return None

    def _spend(self, count: int) -> int:
        """How many of `count` items there is no room for. Half is held back for neighbours."""
        allowed = count if count <= self._room >> 1 else self._room >> 1
        self._room -= allowed
        if allowed < count:
            self.cut = True
        return count - allowed


def _is_any_message(value: Any) -> bool:
    return conversion_of(type(value))[1] or is_message(value)  # type: ignore[arg-type]


def _well_formed(text: str) -> str:
    """Lone surrogates have no UTF-8 form."""
    try:
        text.encode()
    except UnicodeEncodeError:
        return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    return text
