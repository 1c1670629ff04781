"""What a trace has already masked and stored, so that a growing history is not worked through again."""

from collections.abc import Sequence
from itertools import repeat
from typing import Any, TypeAlias

from msgspec import to_builtins

from tracefence.store.content import History, Stored

MAX_CHARACTERS = 32_000_000
MAX_MESSAGES = 20_000
MAX_TRACKS = 6

# A list of messages as it was last seen: its place among the tracks, its messages' states, and itself.
Track: TypeAlias = tuple[int | None, list[Any], Any]

_NO_TRACK: Track = (None, [], None)
_EDITED_IN_PLACE = ("content", "tool_calls", "invalid_tool_calls", "additional_kwargs")
_FIELDS = repeat("__dict__")


class Memo:
    """Lives as long as its trace. Threads share it without a lock: a lost update only costs time.

    Messages are mutable, so each is remembered with its state, a copy of its fields. The copy shares
    their strings, which makes comparing it mostly a test of identity.
    """

    # If its run is in a session: which, what masking depends on, and the tracks of the run before.
    session: Any = None
    rules: Any = None
    inherited: Sequence[Track] = ()

    def __init__(self) -> None:
        self.masking: dict[str, Any] = {}
        self.strings: dict[str, Stored] = {}
        self._characters = 0
        self._messages: dict[int, tuple[Any, Stored]] = {}
        self.tracks: list[Track] = []
        self._started = 0  # how many tracks there have been

    def remember_string(self, text: str, stored: Stored) -> None:
        self._characters += len(text)
        if self._characters > MAX_CHARACTERS and len(self.strings) > 1:
            self.strings.clear()
            self._characters = len(text)
        self.strings[text] = stored

    def recall_message(self, message: Any) -> tuple[Any, Stored] | None:
        """Its state and its stored value, if it has not changed since."""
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
            if state is not message:
                state = state.copy()
                for key in _EDITED_IN_PLACE:
                    if type(state.get(key, "")) is not str:
                        state[key] = to_builtins(state[key])
            else:
                state = to_builtins(state)
        except (TypeError, ValueError, RecursionError):
            state = object()  # it cannot be copied, so it is never taken to be unchanged
        known = self._messages[id(message)] = (state, stored)
        return known

    def recall_opening(self, messages: list[Any]) -> Track:
        """The known list that `messages` begins with, or else an empty one."""
        states = list(map(getattr, messages, _FIELDS, messages))
        try:
            for track in self.tracks:
                if track[1] == states[: len(track[1])]:
                    return track
            for _, known, history in () if self.masking else self.inherited:
                if known == states[: len(known)]:
                    return None, known, history
        except Exception:  # noqa: BLE001
            pass
        return _NO_TRACK

    def remember_history(self, place: int | None, states: list[Any], history: History) -> None:
        """In the `place` of its opening, or else of the track that was started longest ago."""
        if place is None:
            place = self._started % MAX_TRACKS
            self._started += 1
        self.tracks[place : place + 1] = [(place, states, history)]
