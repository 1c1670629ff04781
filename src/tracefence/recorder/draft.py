"""The fields of one event: masked first, clipped second, with the full values kept beside them."""

from typing import Any

from tracefence.events.codec import as_text, encode
from tracefence.events.lines import Event
from tracefence.events.messages import gist
from tracefence.masking import Masker
from tracefence.recorder.memo import Memo
from tracefence.recorder.snapshot import LONG_TEXT, MAX_ITEMS, Snapshot
from tracefence.settings import Settings
from tracefence.store.content import History, Stored

MAX_LABEL = 256
MAX_PATH = 4096
FEW_ITEMS = 6


class Draft:
    def __init__(self, settings: Settings, masker: Masker, memo: Memo) -> None:
        self._settings, self._masker, self._memo = settings, masker, memo
        self.kinds: set[str] = set()
        self.values: list[Stored] = []
        self._full: dict[str, Any] = {}
        self._clipped: dict[str, int] = {}
        self._truncated: list[str] = []

    def walk(self) -> Snapshot:
        return Snapshot(self._masker, self._memo)

    def capture(self, value: Any) -> Snapshot:
        walk = Snapshot(self._masker, self._memo)
        walk.result = walk.value(value)
        return walk

    def capture_arguments(self, tool_name: str, arguments: dict[Any, Any]) -> Snapshot:
        walk = self.walk()
        walk.result = walk.arguments(tool_name, arguments)
        return walk

    def capture_whole(self, value: Any) -> Snapshot:
        """As a stored value however small it is, for one that many events will name."""
        walk = self.walk()
        walk.result = walk.use(walk.stored(value))
        return walk

    def label(self, value: Any, limit: int = MAX_LABEL) -> Any:
        """A name, an id or a path: masked, of bounded length, and with no full value. None stays None."""
        if value is None or (type(value) is str and value in self._masker.clean and not self._memo.masking):
            return value
        captured = self.capture(value)
        self.kinds |= captured.kinds
        return as_text(captured.plain)[:limit]

    def clip(self, field: str, masked_text: str, limit: int) -> str:
        if len(masked_text) <= limit:
            return masked_text
        self._clipped[field] = len(masked_text)
        return masked_text[:limit]

    def text(self, field: str, captured: Snapshot, limit: int) -> str:
        """A preview that is always a string."""
        result = captured.result
        value = result.value if type(result) is Stored else captured.plain
        if value is None or (type(value) is str and len(value) <= limit):
            self.kinds |= captured.kinds
            return value or ""
        self.keep(field, captured)
        preview = self.clip(field, as_text(value), limit)
        if type(result) is Stored and result.length:
            self._clipped[field] = result.length
        return preview

    def data(self, field: str, captured: Snapshot, limit: int) -> Any:
        """A preview of the same shape as the value."""
        value = captured.plain
        preview = self.shrink(field, value, limit)
        if preview is not value or captured.cut:
            self.keep(field, captured)
        elif captured.kinds:
            self.kinds |= captured.kinds
        return preview

    def shrink(self, field: str, masked_value: Any, limit: int) -> Any:
        encoded = encode(masked_value)
        if len(encoded) <= limit or (length := len(encoded.decode())) <= limit:
            return masked_value
        self._clipped[field] = length
        return _shrink(masked_value, max(limit, 100))

    def gist(self, field: str, captured: Snapshot, role: str, last_reply: str = "") -> str | None:
        """A preview of the question or the answer within a value. A long answer is kept whole."""
        limit = self._settings.prompt_chars if role == "user" else self._settings.output_chars
        text = gist(captured.plain, role, last_reply)
        if len(text) > limit and role != "user":
            walk = self.walk()
            walk.result = walk.use(walk.store(text))
            self.keep(field, walk)
        return self.clip(field, text, limit) or None

    def prompt(self, prompt: Any, limit: int) -> str:
        """The newest messages that fit: the opening of a prompt is the same in every call."""
        walk = self.walk()
        if type(prompt) is not list or not prompt:
            walk.result = walk.value(prompt)
            self.text("prompt", walk, limit)
            return as_text(walk.plain)[-limit:]
        history = walk.history(prompt)
        walk.result = walk.use(history)
        self.keep("prompt", walk)
        if history.length > limit:
            self._clipped["prompt"] = history.length
        preview = history.last.line[:limit]
        node: History | None = history.base
        while node and len(preview) + node.last.length < limit:
            preview, node = f"{node.last.line}\n{preview}", node.base
        return preview

    def keep(self, field: str, captured: Snapshot) -> None:
        """Put the whole value under `full`, inline if it is small and as a stored value if not."""
        if captured.kinds:
            self.kinds |= captured.kinds
        if self._settings.capture != "full":
            self._truncated.append(field)
            return
        result, parts, cut = captured.result, captured.parts, captured.cut
        if MAX_ITEMS - captured.room > FEW_ITEMS and len(encoded := encode(result)) >= LONG_TEXT:
            result = captured.store(result, encoded)
            parts, cut = [result], result.truncated
        self._full[field] = result
        self.values += parts
        if cut:
            self._truncated.append(field)

    def keep_null(self, field: str) -> None:
        """For a preview that is always a string, and so cannot tell None from nothing."""
        self._full[field] = None

    def complete(self, event: Event) -> Event:
        """Add to `event` what was learned while its fields were made."""
        event.full, event.clipped, event.truncated = self._full, self._clipped, self._truncated
        if self.kinds:
            event.masked = sorted(self.kinds)
        return event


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
