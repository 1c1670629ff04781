"""The histories of recent sessions, so that a turn works only through the messages that it adds."""

from operator import attrgetter
from typing import Any, NamedTuple
from uuid import UUID

from tracefence.events.codec import encode
from tracefence.masking.declared import DECLARED
from tracefence.masking.known import raw_environment
from tracefence.recorder.memo import Memo, Track

MAX_BYTES = 16_000_000
_SIZE = attrgetter("size")


class _Conversation(NamedTuple):
    rules: Any
    tracks: list[Track]
    size: int


class Conversations:
    """Only saves time: a history is used again only where masking it afresh would give the same.

    Threads share it without a lock, as each step is atomic and a lost entry is merely masked again.
    """

    def __init__(self) -> None:
        self._by_session: dict[Any, _Conversation] = {}

    def resume(self, session: Any, memo: Memo) -> None:
        if isinstance(session, str | int | UUID):
            memo.session, memo.rules = session, (raw_environment().copy(), DECLARED.copy())
            earlier = self._by_session.pop(session, None)
            if earlier and earlier.rules == memo.rules:
                memo.inherited = earlier.tracks

    def keep(self, memo: Memo) -> None:
        if memo.session is None or memo.masking or not memo.tracks or not (size := _size_of(memo.tracks)):
            return
        self._by_session[memo.session] = _Conversation(memo.rules, memo.tracks, size)
        kept = self._by_session.copy()
        total = sum(map(_SIZE, kept.values()))
        for session, oldest in kept.items():
            if total <= MAX_BYTES:
                break
            total -= oldest.size
            self._by_session.pop(session, None)


def _size_of(tracks: list[Track]) -> int | None:
    """Their rough size in bytes. None if they hold objects of the agent's, which must not be kept."""
    states = list({id(state): state for track in tracks for state in track[1]}.values())
    if any(type(state) is dict and state.get("artifact") is not None for state in states):
        return None
    try:
        return 20_000 + 4 * len(encode(states))  # a text is there raw, masked, encoded and as a line
    except (TypeError, ValueError, RecursionError):
        return None
