"""Deciding, call by call, between a recorded answer, a live call and a stop."""

import threading
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import chain, groupby
from typing import Any

from tracefence.errors import TracefenceError
from tracefence.events.codec import as_text
from tracefence.masking import Masker
from tracefence.replaying import differences
from tracefence.replaying.errors import ReplayError
from tracefence.replaying.people import Comparison, Pairs, masks_in
from tracefence.replaying.plan import Plan
from tracefence.replaying.recording import Recording, title
from tracefence.replaying.requests import Normaliser, Request


@dataclass(frozen=True)
class Asked:
    """A call that the running agent wants to make. `request` is masked, and `raw` is as the agent gave it."""

    kind: str
    name: str
    request: Request
    masker: Masker
    raw: Any = field(default=None, repr=False)
    call_id: str | None = None


class Player:
    """Threads share it. After its first `failure` it decides nothing more."""

    def __init__(self, recording: Recording, plan: Plan, normaliser: Normaliser) -> None:
        self.recording, self.plan, self.normaliser = recording, plan, normaliser
        self.failure: TracefenceError | None = None
        calls = recording.calls
        self._requests = [normaliser.request(call.request) for call in calls]
        self._masks = masks_in([[call.request, call.output, call.error, call.details] for call in calls])
        self._pairs: Pairs = {}
        self._mutex = threading.RLock()
        self.made_by: dict[int | None, list[int]] = {}
        for index, call in enumerate(calls):
            self.made_by.setdefault(call.inside - 1 if call.inside else None, []).append(index)
        # Those that can be asked for now. A call inside another joins them while that one's code may run.
        self._unused = dict.fromkeys(index for index in self.made_by.get(None, []) if not calls[index].own)

    def decide(self, asked: Asked) -> int | None:
        """The recorded call that answers. None means live, unless there is a `failure`."""
        with self._mutex:
            if self.failure is None:
                try:
                    return self._decide(asked, self.normaliser.request(asked.request))
                except TracefenceError as failure:
                    self.failure = failure
            return None

    def answered(self, index: int) -> None:
        """The call's own code will not run, so it will ask for none of the calls that it made."""
        with self._mutex:
            for inner in self.made_by.get(index, ()):
                self._unused.pop(inner, None)

    def fail(self, failure: TracefenceError) -> None:
        with self._mutex:
            self.failure = self.failure or failure

    def finish(self) -> None:
        with self._mutex:
            if left := [index for index in sorted(self._unused) if self.plan.must_be_used(index)]:
                self.fail(differences.unused(self.recording, left))

    def next_source(self) -> str:
        """The run that is due."""
        with self._mutex:
            due = next(iter(self._unused), len(self.recording.calls) - 1)
        return self.source_of(due) if due >= 0 else self.recording.name

    def source_of(self, index: int) -> str:
        return self.recording.places[index].trace_id or self.recording.name

    def _decide(self, asked: Asked, request: Request) -> int | None:
        plan = self.plan
        may_be_live = plan.allows_live(asked.kind, asked.name)
        matches = self._matches(asked, request)
        index, pairs = next(matches, (None, {}))
        if index is not None and (plan.before[index] or not may_be_live):
            if pairs and (
                self.recording.calls[index].twin or (not plan.before[index] and "model" in plan.live)
            ):
                self._refuse_to_guess(index, pairs, matches)
            self._pairs |= pairs
            self._use(index)
            return index
        overdue = (i for i in self._unused if plan.before[i] and plan.must_be_used(i))
        if not may_be_live or (index is None and self._holds_back(asked, next(overdue, None))):
            raise self._difference(asked, request)
        self._check_arguments(asked)
        self._pass_over(index, asked, request)
        return None

    def _holds_back(self, asked: Asked, overdue: int | None) -> bool:
        """Nothing goes live before the turning point, but for a tool that is live throughout."""
        return overdue is not None and (asked.kind == "llm" or self.plan.has_turning_point)

    def _comparison(self, asked: Asked) -> Comparison:
        same_key = self.recording.key_ids == {asked.masker.key_id}
        return Comparison(self._pairs, self._masks, asked.masker, same_key)

    def _is_alike(self, index: int, asked: Asked) -> bool:
        call = self.recording.calls[index]
        return call.kind == asked.kind and (call.kind == "llm" or call.name == asked.name)

    def _matches(self, asked: Asked, request: Request) -> Iterator[tuple[int, Pairs]]:
        """In order. But of equal calls in one reply, which race each other, each takes its own."""
        own = [index for index in self._due() if self._has_id_of(index, asked)] if asked.call_id else []
        for index in chain(own, self._unused):
            if self._is_alike(index, asked):
                comparison = self._comparison(asked)
                if comparison.same(self._requests[index], request):
                    yield index, comparison.new

    def _due(self) -> list[int]:
        """The next call and those like it that follow at once, as they may be parallel."""
        calls = self.recording.calls
        required = (index for index in self._unused if self.plan.must_be_used(index))
        return list(next(groupby(required, lambda index: calls[index].kind == "llm"), (None, ()))[1])

    def _has_id_of(self, index: int, asked: Asked) -> bool:
        return asked.call_id is not None and self.recording.calls[index].call_id == asked.call_id

    def _refuse_to_guess(self, index: int, pairs: Pairs, others: Iterator[tuple[int, Pairs]]) -> None:
        """Order tells people apart, unless their calls raced each other or a live model chose the order."""
        calls = self.recording.calls
        rivals = (i for i, theirs in others if theirs != pairs and (calls[i].twin or not calls[index].twin))
        if (rival := next(rivals, None)) is not None:
            raise ReplayError(
                f"A call could be {self.recording.describe(index)} or {self.recording.describe(rival)}. They "
                "differ only in masked values, and their order does not say whose is whose. Replay the log "
                "with the TRACEFENCE_KEY that recorded it, or make the calls one after another."
            )

    def _pass_over(self, index: int | None, asked: Asked, request: Request) -> None:
        """A live call takes the place of its recorded one, and still shows who is who."""
        if index is None and asked.kind == "llm":
            index = self._nearest(asked, request, [i for i in self._unused if self._is_alike(i, asked)])
        if index is None:
            return
        recorded, comparison = self._requests[index], self._comparison(asked)
        if not self.recording.calls[index].twin:
            differences.likeness(recorded, request, comparison)
            self._pairs |= comparison.new
        self._use(index)

    def _use(self, index: int) -> None:
        del self._unused[index]
        if inner := self.made_by.get(index):
            self._unused = dict.fromkeys(sorted([*self._unused, *inner]))

    def _check_arguments(self, asked: Asked) -> None:
        if asked.kind == "llm":
            return
        masked = next(iter(masks_in(asked.raw)), None)
        if masked is None and self.recording.has_partial_masks and "****" in repr(asked.raw):
            masked = "a partial mask"
        # A user's own function may have made a mask of any form.
        as_recorded = (
            call.request for call in self.recording.calls if call.masked and call.name == asked.name
        )
        if masked is None and any(
            each.get("arguments", each.get("query")) == asked.raw for each in as_recorded
        ):
            masked = "a masked value"
        if masked:
            raise ReplayError(
                f"The live {title(asked.kind, asked.name)} was not called, as it would get {masked} in place "
                "of the real value. Keep it recorded, or go live before the value is first masked."
            )

    def _nearest(self, asked: Asked, request: Request, indexes: list[int]) -> int | None:
        def likeness(index: int) -> tuple[bool, int]:
            comparison = self._comparison(asked)
            return self._has_id_of(index, asked), differences.likeness(
                self._requests[index], request, comparison
            )

        return max(indexes, key=likeness, default=None)

    def _difference(self, asked: Asked, request: Request) -> TracefenceError:
        calls, due = self.recording.calls, self._due()
        inner = [index for index in self._unused if calls[index].inside and self._is_alike(index, asked)]
        alike = [index for index in (*inner, *(due or self._unused)) if self._is_alike(index, asked)]
        hint = self._hint(asked, request)
        if (index := self._nearest(asked, request, alike)) is None:
            return differences.other_call(
                self.recording, next(iter(due), None), asked.kind, asked.name, request, hint
            )
        recorded, comparison = self._requests[index], self._comparison(asked)
        return differences.changed_request(self.recording, index, recorded, request, comparison, hint)

    def _hint(self, asked: Asked, request: Request) -> str:
        plan = self.plan
        if asked.kind == "llm" and plan.results and "model" not in plan.live:
            return "To see what the model makes of a replaced result, make 'model' live."
        if asked.kind != "llm" and "model" in plan.live and not plan.allows_live(asked.kind, asked.name):
            return f"To answer it, make {asked.name!r} live too."
        if self.recording.has_partial_masks and "****" not in as_text(request):
            return 'The run was recorded with mask="partial", so replay it with that setting.'
        if self.recording.is_one_trace and not self._unused:
            return differences.only_one_run(self.recording)
        if self.recording.is_one_trace and 0 in self._unused and self._begins_otherwise(asked, request):
            return f"{differences.only_one_run(self.recording)}\n{differences.VOLATILE}"
        return ""

    def _begins_otherwise(self, asked: Asked, request: Request) -> bool:
        """With another kind of call, another question, or less history than the recorded run had."""
        then, now = self._requests[0].get("prompt"), request.get("prompt")
        if not (isinstance(then, list) and isinstance(now, list)):
            return not self._is_alike(0, asked)
        return len(now) < len(then) or not self._comparison(asked).same(then[-1:], now[-1:])
