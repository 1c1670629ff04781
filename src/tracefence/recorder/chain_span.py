"""An agent, a graph, a node or any stretch of a user's code."""

from typing import Any

from tracefence.events.lines import AgentFinish, ChainEnd, ChainStart, SpanEnd
from tracefence.recorder.draft import Draft
from tracefence.recorder.snapshot import Snapshot
from tracefence.recorder.spans import LiveSpan


class ChainSpan(LiveSpan):
    late_input: Any = None  # a streamed chain has its real input only at its end
    finish: tuple[Any, Any] | None = None  # an agent's final output, and the thought before it

    def start(self, input: Any = None) -> None:
        draft = self.draft()
        event = ChainStart(**self._start_fields(draft), node=self.node)
        self._put_input(draft, event, input)
        self._begin(draft, event)

    def _end_event(self, draft: Draft, fields: dict[str, Any]) -> SpanEnd:
        event = ChainEnd(**fields)
        if self.late_input is not None:
            self._put_input(draft, event, self.late_input)
        output = draft.capture(self.outcome.output)
        event.output = _preview(draft, "output", output, "assistant")
        if self.parent is None and event.status == "success":
            event.answer = draft.gist("answer", output, "assistant", self._last_word)
        if self.finish and event.status == "success":
            answer, thought = self.finish
            self._write_finish(
                output if answer is self.outcome.output else draft.capture(answer), thought, event.ts
            )
        return event

    @property
    def _last_word(self) -> str:
        reply = self.run.last_reply
        return reply.text if reply and not reply.has_calls else ""

    def _put_input(self, draft: Draft, event: ChainStart | ChainEnd, value: Any) -> None:
        captured = draft.capture(value)
        event.input = _preview(draft, "input", captured, "user")
        if self.parent is None:
            event.question = draft.gist("question", captured, "user")

    def _write_finish(self, answer: Snapshot, thought: Any, ts: str) -> None:
        draft = self.draft()
        draft.kinds |= answer.kinds
        final_output = draft.gist("final_output", answer, "assistant", self._last_word)
        if final_output is None:
            return
        event = AgentFinish(
            ts=ts, trace_id=self.run.trace_id, span_id=self.span_id, final_output=final_output
        )
        if thought:
            event.thought = draft.text("thought", draft.capture(thought), draft.settings.thought_chars)
        self.write(draft, event)


def _preview(draft: Draft, field: str, captured: Snapshot, role: str) -> Any:
    """Messages have their previews on the model and tool lines, so a node only names them."""
    if not captured.has_messages:
        return draft.data(field, captured)
    draft.keep(field, captured)
    return None if draft.settings.capture == "full" else draft.gist(field, captured, role)
