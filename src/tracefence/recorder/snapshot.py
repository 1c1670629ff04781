"""Any live object to masked JSON, in one bounded pass. Long texts and messages become stored values."""

import hashlib
from itertools import islice
from typing import Any

from tracefence.events.codec import as_text, encode, is_reserved_key
from tracefence.events.messages import as_message, is_message, render
from tracefence.masking import Masker, Walk
from tracefence.recorder.memo import Memo
from tracefence.recorder.objects import conversion_of, placeholder, without_data_url, without_inline_file
from tracefence.store.content import History, Stored, plain

MAX_VALUE_BYTES = 1024**2
HEAD_CHARACTERS = 128 * 1024
MAX_DEPTH = 48
MAX_ITEMS = 400_000  # in one field or message
LONG_TEXT = 512  # from here on, a line of its own is cheaper than a second copy
SHORT_HISTORY = 2  # up to here, naming each message is cheaper than a history line


class Snapshot(Walk):
    """The walk over one value, and afterwards its result, which any number of events can use."""

    result: Any = None
    cut = False  # whether a limit was met
    has_messages = False
    room = MAX_ITEMS

    def __init__(self, masker: Masker, memo: Memo, ancestors: set[int] | None = None) -> None:
        Walk.__init__(self, masker, memo.masking)
        self.parts: list[Stored] = []  # the stored values that the result names
        self._memo = memo
        self._ancestors = set() if ancestors is None else ancestors

    @property
    def plain(self) -> Any:
        """The result, with each reference replaced by its value."""
        return plain(self.result) if self.parts else self.result

    def text(self, text: str) -> str:
        return Walk.text(self, text if text.isascii() else _well_formed(text))

    def string(self, text: str) -> Any:
        if len(text) < LONG_TEXT:
            return self.text(text)
        stored = self._memo.strings.get(text)
        if stored is None:
            inner = Snapshot(self.masker, self._memo)
            stored = inner.store(inner.text(without_data_url(text) if text.startswith("data:") else text))
            self._memo.remember_string(text, stored)
        return self.use(stored)

    def integer(self, number: int) -> Any:
        if -(2**63) <= number < 2**63:
            return Walk.integer(self, number)
        bits = number.bit_length()
        return self.text(str(number)) if bits < 2000 else f"<int of {bits} bits>"

    def key(self, key: Any) -> Any:
        if type(key) is not str:
            inner = Snapshot(self.masker, self._memo, self._ancestors)
            inner.result = inner.value(key)
            self.kinds |= inner.kinds
            return as_text(inner.plain) or "null"
        masked = Walk.key(self, key)
        return "$" + masked if key[:1] == "$" and is_reserved_key(key) else masked

    def mapping(self, mapping: dict[Any, Any]) -> Any:
        identity, ancestors, size = id(mapping), self._ancestors, len(mapping)
        if identity in ancestors or len(ancestors) >= MAX_DEPTH:
            return self._dead_end(identity)
        if "data" in mapping or "base64" in mapping:
            mapping = without_inline_file(mapping)
        if size > self.room >> 1:
            size = self._cut_short()
            mapping = dict(islice(mapping.items(), size)) | {"...": f"<{len(mapping) - size} more>"}
        self.room -= size
        ancestors.add(identity)
        try:
            return Walk.mapping(self, mapping)
        finally:
            ancestors.discard(identity)

    def sequence(self, items: list[Any]) -> Any:
        identity, ancestors, size = id(items), self._ancestors, len(items)
        if identity in ancestors or len(ancestors) >= MAX_DEPTH:
            return self._dead_end(identity)
        ancestors.add(identity)
        try:
            if size > SHORT_HISTORY and _is_any_message(items[0]) and _is_any_message(items[-1]):
                return self.use(self.history(items))
            if size > self.room >> 1:
                size = self._cut_short()
                items = [*items[:size], f"<{len(items) - size} more>"]
            self.room -= size
            return Walk.sequence(self, items)
        finally:
            ancestors.discard(identity)

    def other(self, value: Any) -> Any:
        convert, is_chat_message = conversion_of(type(value))  # type: ignore[arg-type]  # a type is hashable
        if is_chat_message and (known := self._memo.recall_message(value)):
            self.has_messages = True
            return self.use(known[1])
        identity, ancestors = id(value), self._ancestors
        if identity in ancestors or len(ancestors) >= MAX_DEPTH:
            return self._dead_end(identity)
        ancestors.add(identity)
        try:
            if is_chat_message:
                return self.use(self.message(value)[1])
            data = convert(value)
            return data if type(data) is float else self.value(data)
        except Exception:  # noqa: BLE001 - one odd object must not cost its neighbours
            return placeholder(value)
        finally:
            ancestors.discard(identity)

    def message(self, message: Any) -> tuple[Any, Stored]:
        """The state in which a message is, and the message stored whole."""
        self.has_messages = True
        if known := self._memo.recall_message(message):
            return known
        convert, is_chat_message = conversion_of(type(message))  # type: ignore[arg-type]
        stored = self.stored(convert(message) if is_chat_message else message)
        stored.line = line = render(as_message(stored.value))
        stored.length = max(stored.length, len(line))
        return self._memo.remember_message(message, stored)

    def history(self, messages: list[Any]) -> History:
        """`messages`, which must not be empty, as an earlier history plus additions."""
        self.has_messages = True
        opening = self._memo.recall_opening(messages)
        if opening and len(opening[0]) == len(messages):
            return opening[1]
        states, history = (opening[0].copy(), opening[1]) if opening else ([], None)
        for message in messages[len(states) :]:
            state, stored = self.message(message)
            states.append(state)
            history = History(history, stored)
        assert history is not None
        self._memo.remember_track((states, history), replacing=opening)
        return history

    def stored(self, value: Any) -> Stored:
        """`value` as a stored value, however small it is."""
        inner = Snapshot(self.masker, self._memo, self._ancestors)
        result = inner.value(value)
        return result if type(result) is Stored else inner.store(result)

    def use(self, stored: Stored) -> Stored:
        self.parts.append(stored)
        if stored.kinds:
            self.kinds |= stored.kinds
        if stored.truncated:
            self.cut = True
        return stored

    def store(self, result: Any, encoded: bytes | None = None) -> Stored:
        """All that this walk has gathered, as one stored value."""
        encoded = encoded or encode(result)
        if len(encoded) > MAX_VALUE_BYTES and type(result) is dict:  # cut its large fields, and keep the rest
            result = {key: self._cut_if_large(item) for key, item in result.items()}
            encoded = encode(result)
        value = plain(result) if self.parts else result
        if len(encoded) <= MAX_VALUE_BYTES:
            return Stored(value, encoded, self.parts.copy(), frozenset(self.kinds), self.cut)
        text = as_text(value)
        digest = hashlib.sha256(text.encode()).hexdigest()
        head = f"{text[:HEAD_CHARACTERS]}\n<cut from {len(text)} characters, sha256 {digest}>"
        stored = Stored(head, encode(head), (), frozenset(self.kinds), truncated=True)
        stored.length = len(text)
        return stored

    def _cut_if_large(self, item: Any) -> Any:
        encoded = encode(item)
        return self.use(self.store(item, encoded)) if len(encoded) > MAX_VALUE_BYTES // 16 else item

    def _dead_end(self, identity: int) -> str:
        if identity in self._ancestors:
            return "<cycle>"
        self.cut = True
        return "<too deep>"

    def _cut_short(self) -> int:
        """How many items a container may have. Half of the room is held back for its neighbours."""
        self.cut = True
        return self.room >> 1


def _is_any_message(value: Any) -> bool:
    return conversion_of(type(value))[1] or is_message(value)  # type: ignore[arg-type]


def _well_formed(text: str) -> str:
    """Lone surrogates have no UTF-8 form."""
    try:
        text.encode()
    except UnicodeEncodeError:
        return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    return text
