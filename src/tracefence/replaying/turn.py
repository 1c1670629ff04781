"""One call of the running agent, from the player's decision to its answer."""

import asyncio
import copy
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NoReturn

from tracefence.events.lines import Status
from tracefence.recorder import current
from tracefence.recorder.manual import guard_decision, span
from tracefence.recorder.memo import Memo
from tracefence.recorder.spans import LiveSpan
from tracefence.replaying import differences
from tracefence.replaying.errors import ReplayError, Stopped
from tracefence.replaying.player import Asked, Player
from tracefence.replaying.rebuilding import error_of
from tracefence.replaying.recording import REFUSAL_FIELDS, Call
from tracefence.replaying.requests import Request

CANCELLATION_WAIT = 60  # seconds
_ENDED_AS: dict[str, Status] = {status: status for status in ("failure", "timeout", "denied", "cancelled")}


class Masking:
    """Puts live values in the form in which the log holds them, as the recorder of `span` does."""

    def __init__(self, span: LiveSpan | None) -> None:
        recorder = span.recorder if span else current.default_recorder()
        if recorder is None:
            raise ReplayError("Recording was turned off during the replay, which needs it.")
        self.masker = recorder.masker
        self._draft = recorder.draft(span.run.memo if span else Memo())

    def value(self, value: Any) -> Any:
        return self._draft.capture(value).plain

    def arguments(self, tool: str, arguments: dict[Any, Any]) -> Any:
        return self._draft.capture_arguments(tool, arguments).plain


class Turn:
    """`spans` record the call, one in each log. `request` makes its request from masked values."""

    def __init__(
        self,
        player: Player,
        kind: str,
        name: str,
        spans: Sequence[LiveSpan],
        request: Callable[[Masking], Request],
        raw: Any = None,
        call_id: str | None = None,
    ) -> None:
        self.player, self.kind, self.name, self.spans, self.raw = player, kind, name, spans, raw
        self.taken = False  # the code that would have made the call was reached
        self._index: int | None = None
        try:
            self.masking = Masking(spans[0] if spans else None)
            masked_name = self.masking.value(name)
            self._index = player.decide(
                Asked(kind, masked_name, request(self.masking), self.masking.masker, raw, call_id)
            )
        except ReplayError as error:
            player.fail(error)
        except Exception as error:  # noqa: BLE001 - the agent must neither swallow this nor go on live
            player.fail(ReplayError(f"The replay failed in itself, with a {type(error).__name__}."))
            if player.failure:
                player.failure.__cause__ = error
        self.call = None if self._index is None else player.recording.calls[self._index]
        self.is_live = self.call is None and player.failure is None
        self.is_replaced = self._index in player.plan.results
        for each in spans:
            each.outcome.replayed = not self.is_live
            self._link(each)

    def take(self) -> Call | None:
        """The recorded call, or None for a live one. Stops the run if it has parted from its recording."""
        self.taken = True
        if self.player.failure:
            self._stop()
        if self.call is None or self._index is None:
            return None
        self.player.answered(self._index)
        if self.is_replaced:
            for each in self.spans:
                each.outcome.metadata["replaced"] = True
            return self.call
        for each in self.spans:
            each.outcome.failed_phase = self.call.failed_phase
            if self.call.status == "timeout":
                each.outcome.fail(self.call.error or "", status="timeout")
            with _inside(each):
                self._write_what_it_did(self._index)
        return self.call

    def output(self) -> Any:
        """A copy of the result, which the agent may change. Raises what the call raised."""
        assert self.call is not None
        assert self._index is not None
        if self.is_replaced:
            if isinstance(result := self.player.plan.results[self._index], BaseException):
                raise result
            return result
        if self.call.was_cut_short:
            self.stop(
                f"there the call was {self.call.status}, so it has no answer", "Go live from that step."
            )
        if self.call.error_type or self.call.status in ("timeout", "denied"):
            raise error_of(self.call)
        return copy.deepcopy(self.call.output)

    async def wait_if_cancelled(self) -> None:
        """The agent's own timeout cancelled this call when it was recorded, and is given time to again."""
        if self.call and self.call.status == "cancelled" and not self.is_replaced:
            await asyncio.sleep(CANCELLATION_WAIT)

    def stop(self, what: str, hint: str = "") -> NoReturn:
        self._part(what, "", "", hint)
        self._stop()

    def refuse_answer(self, cause: str) -> NoReturn:
        """Its answer is not one that the framework can take, as after an edit by hand."""
        assert self._index is not None
        recording = self.player.recording
        source = "The result given for" if self.is_replaced else f"In {recording.name}, the answer of"
        self.player.fail(ReplayError(f"{source} {recording.describe(self._index)} cannot be used: {cause}"))
        self._stop()

    def ended(self, error: str | None) -> None:
        """A guard or a schema may refuse a call before it is taken. It must have then too."""
        if self.call is None or self.taken or self.call.status not in ("success", "interrupted"):
            return
        if error:
            self._part("the call is now refused before it runs", self.call.status, self.masking.value(error))
        elif self.kind == "retriever" and (self.is_replaced or self._index not in self.player.made_by):
            # One that only combines others, as an EnsembleRetriever does, has had their recorded answers.
            for each in self.spans:
                each.outcome.replayed = False
            reason = (
                f"The retriever {self.name} has its own `invoke`, which cannot be answered for and has run."
            )
            self.player.fail(ReplayError(reason))

    def _part(self, what: str, recorded: str, now: str, hint: str = "") -> None:
        if self._index is not None:
            recording = self.player.recording
            self.player.fail(
                differences.mismatch(recording, self._index, "outcome", what, recorded, now, hint)
            )

    def _stop(self) -> NoReturn:
        reason = str(self.player.failure).partition("\n")[0]
        for each in self.spans:
            each.outcome.replayed = True
            each.outcome.fail(reason, status="cancelled")
            if self.kind == "retriever":  # LangChain reports only an Exception of theirs
                each.end()
        raise Stopped(reason)

    def _link(self, recorded: LiveSpan) -> None:
        """Runs that go on side by side are told apart only by their calls."""
        while recorded.parent:
            recorded = recorded.parent
        if self._index is not None:
            recorded.outcome.metadata.setdefault("replay_of", self.player.source_of(self._index))

    def _write_what_it_did(self, index: int) -> None:
        """What the call did when it really ran, so that `diff`, `check` and `why` see the same run."""
        if isinstance(refusal := self.player.recording.calls[index].details.get("refusal"), dict):
            guard_decision("deny", **{name: refusal.get(name) for name in REFUSAL_FIELDS})  # type: ignore[arg-type]
        for inner in self.player.made_by.get(index, ()):
            call = self.player.recording.calls[inner]
            asked = call.request.get("prompt", call.request.get("arguments", call.request.get("query")))
            with span(call.name, call.kind, input=asked, tools=call.request.get("tools")) as step:
                step.replayed, step.output, step.token_usage = True, call.output, call.token_usage
                step.details["via"] = "replay"
                if status := _ENDED_AS.get(call.status):
                    step.fail(call.error or "", status=status, phase=call.failed_phase)
                self._write_what_it_did(inner)


@contextmanager
def _inside(recorded: LiveSpan) -> Iterator[None]:
    token = current.scope.set(current.Scope(recorded, current.framework_span()))
    try:
        yield
    finally:
        current.scope.reset(token)
