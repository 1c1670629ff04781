"""An agent, a graph, a node or any stretch of a user's code."""

from typing import Any

from tracefence.events.lines import AgentFinish, ChainEnd, ChainStart, SpanEnd
from tracefence.events.messages import gist
from tracefence.recorder.draft import Draft
from tracefence.recorder.snapshot import Snapshot
from tracefence.recorder.spans import LiveSpan


class ChainSpan(LiveSpan):
    opens_graph = False  # the first node of its graph in this run
    late_input: Any = None  # a streamed chain has its real input only at its end
    finish: tuple[Any, Any] | None = None  # an agent's final output, and the thought before it
    _given: Snapshot | None = None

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
        if (self.parent is None or self.finish) and event.status == "success":
            self._put_answer(draft, event, output)
        return event

    def _put_answer(self, draft: Draft, event: ChainEnd, output: Snapshot) -> None:
        reply = self.run.last_reply
        last_word = reply.text if reply and not reply.has_calls else ""
        given = self._given.plain if self._given and last_word else None
        answer = gist(output.plain, "assistant", last_word, given)
        if self.parent is None:
            event.answer = draft.answer("answer", answer)
        if self.finish:
            final, thought = self.finish
            if final is not self.outcome.output:
                output = draft.capture(final)
                answer = gist(output.plain, "assistant", last_word, given)
            if answer:
                self._write_finish(event.ts, answer, output.kinds, thought)

    def _put_input(self, draft: Draft, event: ChainStart | ChainEnd, value: Any) -> None:
        captured = self._given = draft.capture(value)
        event.input = _preview(draft, "input", captured, "user")
        if self.parent is None:
            event.question = draft.question("question", captured)

    def _write_finish(self, ts: str, answer: str, kinds: set[str], thought: Any) -> None:
        draft = self.draft()
        draft.kinds |= kinds
        final_output = draft.answer("final_output", answer) or ""
        event = AgentFinish(
            ts=ts, trace_id=self.run.trace_id, span_id=self.span_id, final_output=final_output
        )
        if thought:
            event.thought = draft.text("thought", draft.capture(thought), draft.settings.thought_chars)
        self.recorder.write(draft, event)


def _preview(draft: Draft, field: str, captured: Snapshot, role: str) -> Any:
    """Messages have their previews on the model and tool lines, so a node only names them."""
    if not captured.has_messages:
        return draft.data(field, captured)
    draft.keep(field, captured)
    if draft.settings.capture == "full":
        return None
    return (
        draft.question(field, captured) if role == "user" else draft.answer(field, gist(captured.plain, role))
    )
