"""The fields of one event: masked first, clipped second, with the full values kept beside them."""

from collections.abc import Callable
from typing import Any

import msgspec

from tracefence.events.codec import as_text, encode
from tracefence.events.lines import Event
from tracefence.events.messages import gist
from tracefence.masking import Masker
from tracefence.masking.declared import DECLARED
from tracefence.masking.walk import NotSmallError
from tracefence.recorder.bounded import BoundedSnapshot
from tracefence.recorder.memo import Memo
from tracefence.recorder.snapshot import LONG_TEXT, Snapshot
from tracefence.settings import Settings
from tracefence.store.content import Stored

MAX_LABEL = 256
MAX_PATH = 4096
FEW_ITEMS = 6


class Draft(msgspec.Struct):
    settings: Settings
    masker: Masker
    memo: Memo
    kinds: set[str] = set()
    values: list[Stored] = []  # those that `full` names
    full: dict[str, Any] = {}
    clipped: dict[str, int] = {}
    truncated: list[str] = []

    def capture(self, value: Any, how: Callable[[Snapshot, Any], Any] = Snapshot.value) -> Snapshot:
        memo = self.memo
        walk = Snapshot(self.masker, memo.masking, memo=memo)
        try:
            walk.result = how(walk, value)
        except NotSmallError:
            walk = BoundedSnapshot(self.masker, memo.masking, memo=memo)
            walk.result = how(walk, value)
        return walk

    def capture_arguments(self, tool_name: str, arguments: dict[Any, Any]) -> Snapshot:
        if not DECLARED:
            return self.capture(arguments)
        return self.capture(arguments, lambda walk, value: walk.arguments(tool_name, value))

    def label(self, value: Any, limit: int = MAX_LABEL) -> Any:
        """A name or an id: masked, of bounded length, and with no full value. None stays None."""
        if value is None or (type(value) is str and value in self.masker.clean and not self.memo.masking):
            return value
        captured = self.capture(value)
        self.kinds |= captured.kinds
        return as_text(captured.plain)[:limit]

    def path(self, path: str | None) -> Any:
        """Bytes that are not UTF-8 are escaped, as the file tools list them, so that two names stay two."""
        return self.label(path and path.encode(errors="backslashreplace").decode(), MAX_PATH)

    def clip(self, field: str, masked_text: str, limit: int) -> str:
        if len(masked_text) <= limit:
            return masked_text
        self.clipped[field] = len(masked_text)
        return masked_text[:limit]

    def text(self, field: str, captured: Snapshot, limit: int | None = None) -> str:
        """A preview that is always a string. Unless told, it has the `limit` of an output."""
        result, limit = captured.result, self.settings.output_chars if limit is None else limit
        value = result.value if type(result) is Stored else captured.plain
        if value is None or (type(value) is str and len(value) <= limit):
            self.kinds |= captured.kinds
            return value or ""
        self.keep(field, captured)
        preview = self.clip(field, as_text(value), limit)
        if type(result) is Stored and result.truncated and result.length:
            self.clipped[field] = result.length
        return preview

    def data(self, field: str, captured: Snapshot) -> Any:
        """A preview of the same shape as the value."""
        if captured.fits:
            return captured.result
        value = captured.plain
        preview = self.shrink(field, value)
        if preview is not value or captured.cut:
            self.keep(field, captured)
        elif captured.kinds:
            self.kinds |= captured.kinds
        else:
            captured.fits = value is captured.result
        return preview

    def shrink(self, field: str, masked_value: Any) -> Any:
        encoded, limit = encode(masked_value), self.settings.output_chars
        if len(encoded) <= limit or (length := len(encoded.decode())) <= limit:
            return masked_value
        self.clipped[field] = length
        return _shrink(masked_value, max(limit, 100))

    def question(self, field: str, captured: Snapshot) -> str | None:
        """A preview of what the user asked, within a value."""
        return self.clip(field, gist(captured.plain, "user"), self.settings.prompt_chars) or None

    def answer(self, field: str, masked_text: str) -> str | None:
        """Its preview. A long one is kept whole, though it is part of another value too."""
        if len(masked_text) > self.settings.output_chars:
            self.keep(field, self.capture(masked_text, _as_it_is))
        return self.clip(field, masked_text, self.settings.output_chars) or None

    def prompt(self, prompt: Any) -> str:
        """The newest messages that fit: the opening of a prompt is the same in every call."""
        limit = self.settings.prompt_chars
        if type(prompt) is not list or not prompt:
            captured = self.capture(prompt)
            self.text("prompt", captured, limit)
            return as_text(captured.plain)[-limit:]
        captured = self.capture(prompt, Snapshot.history)
        self.keep("prompt", captured)
        history = captured.result
        if history.length > limit:
            self.clipped["prompt"] = history.length
        newest_first = reversed(history.parts)
        preview: str = next(newest_first).line[:limit]
        for message in newest_first:
            if len(preview) + message.length >= limit:
                break
            preview = f"{message.line}\n{preview}"
        return preview

    def keep(self, field: str, captured: Snapshot) -> None:
        """Put the whole value under `full`, inline if it is small and as a stored value if not."""
        if captured.kinds:
            self.kinds |= captured.kinds
        if self.settings.capture != "full":
            self.truncated.append(field)
        elif captured.items > FEW_ITEMS and len(encoded := encode(captured.result)) >= LONG_TEXT:
            stored = self.full[field] = captured.store(captured.result, encoded)
            self.values.append(stored)
            if stored.truncated:
                self.truncated.append(field)
        else:
            self.full[field] = captured.result
            self.values += captured.parts
            if captured.cut:
                self.truncated.append(field)

    def complete(self, event: Event) -> Event:
        """Add to `event` what was learned while its fields were made."""
        if self.full:
            event.full = self.full
        if self.clipped:
            event.clipped = self.clipped
        if self.truncated:
            event.truncated = self.truncated
        if self.kinds:
            event.masked = sorted(self.kinds)
        return event


def _as_it_is(walk: Snapshot, masked_text: str) -> Stored:
    return walk.use(walk.inner().store(masked_text))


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
