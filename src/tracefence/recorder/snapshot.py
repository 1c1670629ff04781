"""Any live object to masked JSON, in one pass. Long texts and messages become stored values."""

import hashlib
from typing import Any

from tracefence.events.codec import as_text, encode, is_reserved_key
from tracefence.events.messages import as_message, is_message, render
from tracefence.masking.walk import NotSmallError, Walk
from tracefence.recorder.memo import Memo
from tracefence.recorder.objects import conversion_of, placeholder, without_data_url, without_inline_file
from tracefence.store.content import History, Stored, plain

MAX_VALUE_BYTES = 1024**2
HEAD_CHARACTERS = 128 * 1024
MAX_DEPTH = 48
LONG_TEXT = 512  # from here on, a line of its own is cheaper than a second copy
SHORT_HISTORY = 2  # up to here, naming each message is cheaper than a history line


class Snapshot(Walk, kw_only=True):
    """The walk over one value, and afterwards its result, which any number of events can use.

    Nearly all values are small, and one with few items can be neither cyclic nor too deep. So this walk
    only counts them, and gives up past the `most`.
    """

    memo: Memo
    most: int = MAX_DEPTH
    result: Any = None
    parts: list[Stored] = []  # the stored values that the result names
    cut: bool = False  # whether a limit was met
    has_messages: bool = False
    fits: bool = False  # whether it is known to be its own preview

    @property
    def plain(self) -> Any:
        """The result, with each reference replaced by its value."""
        return plain(self.result) if self.parts else self.result

    def mapping_with_care(self, mapping: dict[Any, Any]) -> dict[Any, Any]:
        return Walk.mapping_with_care(self, without_inline_file(mapping))

    def sequence(self, items: list[Any]) -> Any:
        size = len(items)
        if size > SHORT_HISTORY and self.most >= 0 and is_history(items):
            return self.history(items)
        self.items += size
        if self.items > self.most:
            raise NotSmallError
        if size == 1 and type(only := items[0]) is not tuple:  # which may be a name and a value
            return [self.value(only)]
        return Walk.sequence(self, items)

    def text(self, text: str) -> str:
        return Walk.text(self, text if text.isascii() else _well_formed(text))

    def string(self, text: str) -> Any:
        if len(text) < LONG_TEXT:
            return self.text(text)
        stored = self.memo.strings.get(text)
        if stored is None:
            inner = self.inner()
            stored = inner.store(inner.text(without_data_url(text) if text.startswith("data:") else text))
            self.memo.remember_string(text, stored)
        return self.use(stored)

    def integer(self, number: int) -> Any:
        bits = number.bit_length()
        if bits < 64 or number == -(2**63):
            return Walk.integer(self, number)
        return self.text(str(number)) if bits < 2000 else f"<int of {bits} bits>"

    def key(self, key: Any) -> Any:
        if type(key) is not str:
            inner = self.inner()
            inner.result = inner.value(key)
            self.kinds |= inner.kinds
            return as_text(inner.plain) or "null"
        masked = Walk.key(self, key)
        return "$" + masked if key[:1] == "$" and is_reserved_key(key) else masked

    def other(self, value: Any) -> Any:
        convert, is_chat_message = conversion_of(type(value))  # type: ignore[arg-type]  # a type is hashable
        try:
            if is_chat_message:
                return self.message(value)
            data = convert(value)
            if type(data) is float:
                return data
            self.most -= 1  # an object may stand for another
            if self.most < 0:
                raise NotSmallError
            return self.value(data)
        except NotSmallError:
            raise
        except Exception:  # noqa: BLE001 - one odd object must not cost its neighbours
            return placeholder(value)

    def message(self, message: Any) -> Stored:
        self.has_messages = True
        return self.use((self.memo.recall_message(message) or self._new_message(message))[1])

    def history(self, messages: list[Any]) -> Stored:
        """`messages`, which must not be empty, as an earlier history plus additions."""
        self.has_messages = True
        memo = self.memo
        place, states, history = memo.recall_opening(messages)
        if len(states) < len(messages):
            states, added = states.copy(), []
            for message in messages[len(states) :]:
                state, stored = memo.recall_message(message) or self._new_message(message)
                states.append(state)
                added.append(stored)
            history = History(history, added)
            memo.remember_history(place, states, history)
        return self.use(history)

    def whole(self, value: Any) -> Stored:
        """`value` as a stored value, however small it is."""
        return self.use(self._stored(value))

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
        if len(encoded) > MAX_VALUE_BYTES:
            return self._store_large(result)
        return Stored(plain(result) if self.parts else result, encoded, self.parts, self.kinds, self.cut)

    def inner(self) -> "Snapshot":
        """A walk for a part of this one's value."""
        return Snapshot(self.masker, self.memory, memo=self.memo, most=self.most - self.items - 1)

    def _new_message(self, message: Any) -> tuple[Any, Stored]:
        convert, is_chat_message = conversion_of(type(message))  # type: ignore[arg-type]
        stored = self._stored(convert(message) if is_chat_message else message)
        stored.line = line = render(as_message(stored.value))
        stored.length = stored.length or len(line)
        return self.memo.remember_message(message, stored)

    def _stored(self, value: Any) -> Stored:
        inner = self.inner()
        result = inner.value(value)
        return result if type(result) is Stored else inner.store(result)

    def _store_large(self, result: Any) -> Stored:
        if type(result) is dict:  # cut its large fields, and keep the rest
            result = {key: self._cut_if_large(item) for key, item in result.items()}
            if len(encoded := encode(result)) <= MAX_VALUE_BYTES:
                return self.store(result, encoded)
        text = as_text(plain(result) if self.parts else result)
        digest = hashlib.sha256(text.encode()).hexdigest()
        head = f"{text[:HEAD_CHARACTERS]}\n<cut from {len(text)} characters, sha256 {digest}>"
        stored = Stored(head, encode(head), (), self.kinds, truncated=True)
        stored.length = len(text)
        return stored

    def _cut_if_large(self, item: Any) -> Any:
        encoded = encode(item)
        if len(encoded) <= MAX_VALUE_BYTES // 16:
            return item
        stored = self.store(item, encoded)
        self.parts = self.parts.copy()  # `stored` has the list, and must not come to name itself
        return self.use(stored)


def is_history(items: list[Any]) -> bool:
    return len(items) > SHORT_HISTORY and _is_any_message(items[0]) and _is_any_message(items[-1])


def _is_any_message(value: Any) -> bool:
    return conversion_of(type(value))[1] or is_message(value)  # type: ignore[arg-type]


def _well_formed(text: str) -> str:
    """Lone surrogates have no UTF-8 form."""
    try:
        text.encode()
    except UnicodeEncodeError:
        return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    return text
