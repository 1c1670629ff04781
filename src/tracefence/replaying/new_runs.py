"""The runs that are recorded while a replay or a test lasts."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tracefence.recorder.core import Recorder
from tracefence.recorder.labels import Labels
from tracefence.recorder.objects import describe_error
from tracefence.recorder.spans import LiveSpan, watchers
from tracefence.replaying.player import Player
from tracefence.replaying.turn import Turn


class NewRuns:
    """Notes each run, in whichever thread and log. With a `player`, also links it to its source."""

    def __init__(self, player: Player | None = None) -> None:
        self.turns: dict[LiveSpan, Turn] = {}  # of the calls that are under way
        self._player = player
        self._recorders: dict[str, Recorder] = {}
        self._suffix = f"/replay-{os.urandom(3).hex()}"
        self._trace_ids: dict[str, str] = {}
        self._contexts: dict[int, tuple[Labels, Labels]] = {}

    def __iter__(self) -> Iterator[tuple[Path, str]]:
        """The log folder and trace id of each run so far, with all of its lines written."""
        for trace_id, recorder in list(self._recorders.items()):
            recorder.flush()
            yield recorder.settings.dir, trace_id

    @contextmanager
    def watched(self) -> Iterator[None]:
        watchers.append(self)
        try:
            yield
        finally:
            watchers.remove(self)

    def made(self, span: LiveSpan) -> None:
        if self._player:
            self._relabel(span, self._player)
        if span.parent is None:
            self._recorders.setdefault(span.run.trace_id, span.recorder)

    def ending(self, span: LiveSpan, error: BaseException | None) -> None:
        outcome = span.outcome
        if turn := self.turns.pop(span, None):
            turn.ended(outcome.error or (None if outcome.status else _refusal(error)))
        elif self._player and "model" not in self._player.plan.live:
            # A call that could never run, such as one to an unknown tool, is the recorded model's.
            outcome.replayed |= outcome.failed_phase in ("intent", "selection", "parameters")

    def _relabel(self, span: LiveSpan, player: Player) -> None:
        """Unchanged code gives the ids that it gave before, but must not add to that trace or session."""
        if span.parent is None:
            span.labels = Labels(metadata={"replay_of": player.next_source()}).over(span.labels)
            if span.context.trace_id:
                span.run.trace_id = self._trace_ids.setdefault(span.context.trace_id, os.urandom(16).hex())
        span.labels = self._in_new_session(span.labels)
        if span.context.session_id is not None:  # the recorder tells a new context by its identity
            pair = span.context, self._in_new_session(span.context)
            span.context = self._contexts.setdefault(id(span.context), pair)[1]

    def _in_new_session(self, labels: Labels) -> Labels:
        if labels.session_id is None:
            return labels
        return labels._replace(session_id=f"{labels.session_id}{self._suffix}")


def _refusal(error: BaseException | None) -> str | None:
    return describe_error(error) if isinstance(error, Exception) else None
