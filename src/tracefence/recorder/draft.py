"""The fields of one event: masked first, clipped second, with the full values kept beside them."""

from typing import Any, NamedTuple

from tracefence.events.codec import as_text, encode
from tracefence.events.lines import Event
from tracefence.events.messages import as_message, gist, render
from tracefence.masking import Masker
from tracefence.recorder.memo import Memo
from tracefence.recorder.snapshot import LONG_TEXT, Snapshot
from tracefence.settings import Settings
from tracefence.store.content import History, Stored, plain

MAX_LABEL = 256
MAX_PATH = 4096
_NO_KINDS: frozenset[str] = frozenset()


class Captured(NamedTuple):
    """A value after masking, ready to be put in any number of events."""

    snapshot: Any
    parts: list[Stored]
    kinds: frozenset[str]
    cut: bool
    has_messages: bool

    @property
    def value(self) -> Any:
        return plain(self.snapshot) if self.parts else self.snapshot


class Draft:
    def __init__(self, settings: Settings, masker: Masker, memo: Memo) -> None:
        self._settings = settings
        self._walk = Snapshot(masker, memo)
        self._kinds = _NO_KINDS
        self._full: dict[str, Any] = {}
        self._clipped: dict[str, int] = {}
        self._truncated: list[str] = []
        self.values: list[Stored] = []

    def capture(self, value: Any) -> Captured:
        return self._captured(self._walk.value(value))

    def capture_arguments(self, tool_name: str, arguments: dict[Any, Any]) -> Captured:
        return self._captured(self._walk.arguments(tool_name, arguments))

    def capture_message(self, message: Any) -> Captured:
        return self._captured(self._walk.use(self._walk.message(message)[1]))

    def capture_whole(self, value: Any) -> Captured:
        """As a stored value however small it is, for one that many events will name."""
        return self._captured(self._walk.use(self._walk.stored(value)))

    def capture_each(self, values: list[Any]) -> Captured:
        """A list of stored values, for items that turn up again in other lists."""
        return self._captured([self._walk.use(self._walk.stored(value)) for value in values])

    def label(self, value: Any, limit: int = MAX_LABEL) -> str:
        """A name, an id or a path: masked, of bounded length, and with no full value."""
        if type(value) is not str:
            captured = self.capture(value)
            self._kinds |= captured.kinds
            return as_text(captured.value)[:limit]
        masked = self._walk.text(value)
        if self._walk.kinds:
            self._kinds |= self._captured(masked).kinds
        return masked[:limit]

    def optional_label(self, value: Any) -> str | None:
        return None if value is None else self.label(value)

    def clip(self, field: str, masked_text: str, limit: int) -> str:
        if len(masked_text) <= limit:
            return masked_text
        self._clipped[field] = len(masked_text)
        return masked_text[:limit]

    def text(self, field: str, captured: Captured, limit: int) -> str:
        """A preview that is always a string."""
        value = captured.value
        preview = self.clip(field, as_text(value), limit)
        if type(captured.snapshot) is Stored and captured.cut and type(value) is str:
            self._clipped[field] = captured.snapshot.length
        if preview is value or value is None:
            self._kinds |= captured.kinds
        else:
            self.keep(field, captured)
        return preview

    def data(self, field: str, captured: Captured, limit: int) -> Any:
        """A preview of the same shape as the value."""
        preview = self.shrink(field, captured.value, limit)
        if field in self._clipped or captured.cut:
            self.keep(field, captured)
        else:
            self._kinds |= captured.kinds
        return preview

    def shrink(self, field: str, masked_value: Any, limit: int) -> Any:
        encoded = encode(masked_value)
        if len(encoded) <= limit or (length := len(encoded.decode())) <= limit:
            return masked_value
        self._clipped[field] = length
        return _shrink(masked_value, max(limit, 100))

    def gist(self, field: str, captured: Captured, role: str) -> str | None:
        """A preview of the question or the answer within a value."""
        limit = self._settings.prompt_chars if role == "user" else self._settings.output_chars
        return self.clip(field, gist(captured.value, role), limit) or None

    def prompt(self, prompt: Any, limit: int) -> str:
        """The newest messages that fit: the opening of a prompt is the same in every call."""
        if type(prompt) is list and prompt:
            history = self._walk.history(prompt)
            self.keep("prompt", self._captured(self._walk.use(history)))
            return self._newest_messages(history, limit)
        captured = self.capture(prompt)
        text = as_text(captured.value)
        self.text("prompt", captured, limit)
        return text[-limit:]

    def keep(self, field: str, captured: Captured) -> None:
        """Put the whole value under `full`, inline if it is small and as a stored value if not."""
        self._kinds |= captured.kinds
        if self._settings.capture != "full":
            self._truncated.append(field)
            return
        snapshot, parts, cut = captured.snapshot, captured.parts, captured.cut
        if not isinstance(snapshot, Stored) and len(encoded := encode(snapshot)) >= LONG_TEXT:
            self._walk.parts = parts
            snapshot = self._walk.store(snapshot, encoded)
            self._walk.restart()
            parts, cut = [snapshot], cut or snapshot.truncated
        self._full[field] = snapshot
        self.values += parts
        if cut:
            self._truncated.append(field)

    def complete(self, event: Event) -> Event:
        """Add to `event` what was learned while its fields were made."""
        event.full, event.clipped, event.truncated = self._full, self._clipped, self._truncated
        if self._kinds:
            event.masked = sorted(self._kinds)
        return event

    def _captured(self, snapshot: Any) -> Captured:
        walk = self._walk
        kinds = frozenset(walk.kinds) if walk.kinds else _NO_KINDS
        captured = Captured(snapshot, walk.parts, kinds, walk.cut, walk.has_messages)
        walk.kinds.clear()
        walk.restart()
        return captured

    def _newest_messages(self, history: History, limit: int) -> str:
        lines, room, node = (
            [render(as_message(history.last.value))],
            limit - history.last.length,
            history.base,
        )
        while node and node.last.length < room:
            lines.append(render(as_message(node.last.value)))
            room, node = room - node.last.length - 1, node.base
        if history.length > limit:
            self._clipped["prompt"] = history.length
        return "\n".join(reversed(lines))[:limit]


def _shrink(value: Any, room: int) -> Any:
    """`value` in about `room` characters, shared evenly among its first items."""
    if type(value) is str:
        return value[:room]
    if type(value) not in (dict, list) or not value:
        return value
    count = min(len(value), room // 24)
    share = room // max(count, 1) - 8
    if type(value) is list:
        return [_shrink(item, share) for item in value[:count]]
    return {key[:MAX_LABEL]: _shrink(item, share) for key, item in list(value.items())[:count]}
