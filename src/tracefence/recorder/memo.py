"""What a trace has already masked and stored, so that a growing history is not worked through again."""

from typing import Any, NamedTuple

from tracefence.store.content import History, Stored

MAX_CHARACTERS = 32_000_000
MAX_MESSAGES = 20_000
MAX_TRACKS = 6


class Track(NamedTuple):
    """A list of messages as it was last seen."""

    states: list[Any]
    history: History


class Memo:
    """Lives as long as its trace. Threads share it without a lock: a lost update only costs time."""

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
        """Messages are mutable and ids are reused, so the id finds a candidate and equality confirms it."""
        known = self._messages.get(id(message))
        return known if known and _equal(known[0], state_of(message)) else None

    def remember_message(self, message: Any, stored: Stored) -> tuple[Any, Stored]:
        if len(self._messages) >= MAX_MESSAGES:
            self._messages.clear()
        known = self._messages[id(message)] = (_copy(state_of(message), set()), stored)
        return known

    def recall_opening(self, messages: list[Any]) -> Track | None:
        """The known list that `messages` begins with."""
        states = [getattr(message, "__dict__", message) for message in messages]
        for track in self._tracks:
            if _equal(track.states, states[: len(track.states)]):
                return track
        return None

    def remember_track(self, track: Track, replacing: Track | None) -> None:
        self._tracks = [track, *[other for other in self._tracks[: MAX_TRACKS - 1] if other is not replacing]]


def state_of(message: Any) -> Any:
    return getattr(message, "__dict__", message)


def _copy(value: Any, seen: set[int]) -> Any:
    """New containers around the same leaves, so that comparing is mostly a test of identity."""
    if id(value) in seen or len(seen) > 500:
        return value
    seen.add(id(value))
    if type(value) is dict:
        return {k: _copy(v, seen) if type(v) in (dict, list) else v for k, v in value.items()}
    if type(value) is list:
        return [_copy(v, seen) if type(v) in (dict, list) else v for v in value]
    return value


def _equal(known: Any, state: Any) -> bool:
    try:
        return bool(known == state)
    except Exception:  # noqa: BLE001 - an artifact's own __eq__ may raise anything
        return False
