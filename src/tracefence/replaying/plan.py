"""What if: which calls are live, from where on, and which results are replaced."""

from collections.abc import Iterable, Mapping
from typing import Any, TypeAlias

from tracefence.errors import did_you_mean
from tracefence.events.codec import as_text
from tracefence.replaying.errors import ReplayError
from tracefence.replaying.recording import Recording

Step: TypeAlias = int | str  # a number, or "TRACE:NUMBER" where there are several runs

_GROUPS = {"llm": "model", "tool": "tools", "retriever": "tools"}


class Plan:
    def __init__(
        self,
        recording: Recording,
        live: str | Iterable[str] = (),
        live_from: Step | None = None,
        results: Mapping[Step, Any] | None = None,
    ) -> None:
        self._recording = recording
        self.live = {live} if isinstance(live, str) else set(live)
        self._check_names()
        self.results = {self._replaceable(step): result for step, result in (results or {}).items()}
        self.has_turning_point = live_from is not None
        places = [(place.run, place.step) for place in recording.places]
        # Before the turning point all is replayed. From there on, what is named in `live` is live.
        if live_from is not None:
            self.live = self.live or set(_GROUPS.values())
            turning_point = self._place(live_from)
            self.before = [place < turning_point for place in places]
        elif self.results:
            self.before = [index <= max(self.results) for index in range(len(places))]
        else:
            self.before = [not self.live] * len(places)
        if live_from is None:  # a live tool is live throughout; only the model must get to the replaced call
            for index, call in enumerate(recording.calls):
                self.before[index] &= call.kind == "llm" or not self.allows_live(call.kind, call.name)
        for index in self.results:
            self.before[index] = True
        self._check_own_spans()
        self._check_results_are_whole()

    def allows_live(self, kind: str, name: str) -> bool:
        return _GROUPS[kind] in self.live or (kind != "llm" and name in self.live)

    def must_be_used(self, index: int) -> bool:
        """A live model may take another way from the turning point on."""
        call = self._recording.calls[index]
        if index in self.results:
            return True
        if call.own or call.inside or call.was_cut_short:
            return False
        return self.before[index] or not ("model" in self.live or self.allows_live(call.kind, call.name))

    def _check_names(self) -> None:
        calls = self._recording.calls
        known = sorted({*_GROUPS.values(), *(call.name for call in calls if call.kind != "llm")})
        for name in sorted(self.live - set(known), key=str):
            was_offered = any(f'"{name}"' in as_text(call.request.get("tools")) for call in calls)
            if not (was_offered or "model" in self.live):  # a live model may be given a new tool
                advice = did_you_mean(str(name), known) or f" Choose from: {', '.join(known)}."
                raise ReplayError(
                    f"Nothing in the recording is named {name!r}, so it cannot be live.{advice}"
                )

    def _check_own_spans(self) -> None:
        for index, call in enumerate(self._recording.calls):
            if call.own and not call.inside and not self.allows_live(call.kind, call.name):
                raise ReplayError(
                    f"The recording's {self._recording.describe(index)} was not made through LangChain or a "
                    "ToolRegistry, so a replay cannot answer for it. To let it run for real, make "
                    f"{'model' if call.kind == 'llm' else call.name!r} live."
                )

    def _check_results_are_whole(self) -> None:
        for index, reason in self._recording.unanswerable.items():
            call = self._recording.calls[index]
            is_live = self.allows_live(call.kind, call.name) and not self.before[index]
            if not (is_live or index in self.results):
                raise ReplayError(
                    f"{reason} To replay the rest, make {call.name!r} live or give it a result."
                )

    def _place(self, step: Step) -> tuple[int, int]:
        places = self._recording.places
        prefix, _, number = str(step).strip().lower().rpartition(":")
        runs = sorted({place.run for place in places if (place.trace_id or "").startswith(prefix)})
        if len(runs) > 1 or (prefix and not runs):
            ids = list(dict.fromkeys(place.trace_id[:8] for place in places if place.trace_id))
            if not ids:
                raise ReplayError(f"{step!r} names a run, but a test's recording has only steps, from 1.")
            choices = ", ".join(ids[:10]) + ", ..." * (len(ids) > 10)
            raise ReplayError(
                f"{step!r} does not say which run is meant. Give TRACE:STEP. The runs are: {choices}."
            )
        last = max((place.step for place in places if place.run in runs), default=0)
        if not (number.isdecimal() and 1 <= int(number) <= last + 1):
            raise ReplayError(f"{step!r} is not a step of the recording, whose last call is step {last}.")
        return runs[0] if runs else 0, int(number)

    def _replaceable(self, step: Step) -> int:
        calls, places = self._recording.calls, self._recording.places
        tools = [i for i, call in enumerate(calls) if call.kind != "llm" and not (call.own or call.inside)]
        found = [index for index in tools if calls[index].name == step]
        if not found and str(step).rpartition(":")[2].strip().isdecimal():
            place = self._place(step)
            found = [index for index in tools if (places[index].run, places[index].step) == place]
        if len(found) != 1:
            choices = ", ".join(map(self._recording.describe, (found or tools)[:10])) or "none"
            problem = "was called more than once" if found else "is no tool or retriever call of the agent's"
            raise ReplayError(f"No result can be replaced: {step!r} {problem}. The choices are: {choices}.")
        return found[0]
