"""What a trace has already masked and stored, so that a growing history is not worked through again."""

from typing import Any, TypeAlias

from msgspec import to_builtins

from tracefence.store.content import History, Stored

MAX_CHARACTERS = 32_000_000
MAX_MESSAGES = 20_000
MAX_TRACKS = 6

Track: TypeAlias = tuple[
    list[Any], History
]  # a list of messages as it was last seen: their states, and itself

_EDITABLE = ("content", "tool_calls", "additional_kwargs")


class Memo:
    """Lives as long as its trace. Threads share it without a lock: a lost update only costs time.

    Messages are mutable, so each is remembered with its state, a copy of its fields. The copy shares
    their strings, which makes comparing it mostly a test of identity.
    """

    def __init__(self) -> None:
        self.masking: dict[str, Any] = {}
        self.strings: dict[str, Stored] = {}
        self._characters = 0
        self._messages: dict[int, tuple[Any, Stored]] = {}
        self._tracks: list[Track] = []

    def remember_string(self, text: str, stored: Stored) -> None:
        self._characters += len(text)
        if self._characters > MAX_CHARACTERS and len(self.strings) > 1:
            self.strings.clear()
            self._characters = len(text)
        self.strings[text] = stored

    def recall_message(self, message: Any) -> tuple[Any, Stored] | None:
        known = self._messages.get(id(message))
        try:
            return known if known and known[0] == getattr(message, "__dict__", message) else None
        except Exception:  # noqa: BLE001 - an artifact's own __eq__ may raise anything
            return None

    def remember_message(self, message: Any, stored: Stored) -> tuple[Any, Stored]:
        if len(self._messages) >= MAX_MESSAGES:
            self._messages.clear()
        state = getattr(message, "__dict__", message)
        try:
            if type(state) is dict:
                state = state.copy()
                for key in _EDITABLE:
                    if type(field := state.get(key)) in (list, dict):
                        state[key] = to_builtins(field)
            else:
                state = to_builtins(state)
        except (TypeError, ValueError, RecursionError):
            state = object()  # it cannot be copied, so it is never taken to be unchanged
        known = self._messages[id(message)] = (state, stored)
        return known

    def recall_opening(self, messages: list[Any]) -> Track | None:
        """The known list that `messages` begins with."""
        states = [getattr(message, "__dict__", message) for message in messages]
        try:
            for track in self._tracks:
                if track[0] == states[: len(track[0])]:
                    return track
        except Exception:  # noqa: BLE001
            pass
        return None

    def remember_track(self, track: Track, replacing: Track | None) -> None:
        tracks = [track]
        for other in self._tracks[: MAX_TRACKS - 1]:
            if other is not replacing:
                tracks.append(other)
        self._tracks = tracks
