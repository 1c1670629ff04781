"""A call to a tool, and the model's request that led to it."""

from contextlib import suppress
from typing import TYPE_CHECKING, Any

import msgspec

from tracefence.events.lines import (
    FAILED,
    AgentAction,
    Event,
    FileChange,
    SpanEnd,
    ToolEnd,
    ToolLateEnd,
    ToolStart,
)
from tracefence.masking.declared import recognise_renamed
from tracefence.recorder.draft import Draft
from tracefence.recorder.outcome import Outcome
from tracefence.recorder.run import Run
from tracefence.recorder.spans import LiveSpan

if TYPE_CHECKING:
    from tracefence.recorder.model_span import Reply


class Request(msgspec.Struct, eq=False):
    """A call that a model asked for."""

    call_id: str | None
    tool: str
    arguments: Any
    thought: str | None
    reply: "Reply | None"
    resumed_in: str | None = None  # the graph that brought it from an earlier run, with no reply

    @property
    def graph_id(self) -> str | None:
        return self.reply.graph_id if self.reply else self.resumed_in


class ToolSpan(LiveSpan):
    call_id: Any = None
    version: Any = None
    timed_out = False

    def start(self, arguments: Any, request: Request | None = None, inferred: bool = False) -> None:
        """`arguments` that are not a dict, such as a ReAct agent's bare string, go under "input"."""
        request = request or claim(self.run, self.raw_name, self.call_id, arguments, self)
        if request is None and self.call_id and (again := self.run.taken.get(self.call_id)):
            request = again if again.tool == self.raw_name else None
        if request and self.call_id is None:
            self.call_id = request.call_id
        if not isinstance(arguments, dict):
            arguments = {} if arguments is None else {"input": arguments}
        name, draft = str(self.raw_name), self.draft()
        recognise_renamed(name, arguments)
        self._arguments = draft.capture_arguments(name, dict(arguments))
        event = ToolStart(
            **self._start_fields(draft),
            tool=self.name,
            tool_version=draft.label(self.version),
            tool_call_id=draft.label(self.call_id),
            tool_input=draft.data("tool_input", self._arguments),
            inferred=inferred,
        )
        if self.parent is None:
            event.question = draft.question("question", self._arguments)
        self._begin(draft, event, self._action(request, draft, event) if request else None)

    def time_out(self, message: str) -> None:
        """End the span while the tool may still be running. Its real end is then written as a late one."""
        self.outcome, running = Outcome(), self.outcome
        self.outcome.fail(message, status="timeout")
        self.end()
        self.outcome, self.timed_out = running, True

    def end(self, error: BaseException | None = None, duration_ms: float | None = None) -> None:
        if not self.timed_out:
            super().end(error, duration_ms)
            return
        self.timed_out = False
        draft = self.draft()
        status, message = self._verdict(draft, self.outcome, error)
        event = ToolLateEnd(
            ts=self.run.now(),
            trace_id=self.run.trace_id,
            span_id=self.span_id,
            tool=self.name,
            status=status,
            duration_ms=self.elapsed_ms(),
            error=message,
            tool_output=draft.text("tool_output", draft.capture(self.outcome.output)),
            files=self._files(draft),
        )
        self.recorder.write(draft, event)

    def _end_event(self, draft: Draft, fields: dict[str, Any]) -> SpanEnd:
        outcome = self.outcome
        self.recorder.masker.notice_environment()  # the tool may have loaded a secret
        output = draft.capture(outcome.output)
        event = ToolEnd(
            **fields,
            session_id=self.session_id,
            user_id=self.user_id,
            tool=self.name,
            tool_version=draft.label(self.version),
            tool_call_id=draft.label(self.call_id),
            tool_input=draft.data("tool_input", self._arguments),
            tool_output=draft.text("tool_output", output),
            token_usage=outcome.usage(),
            phases=outcome.phases,
            files=self._files(draft) if outcome.files else [],
        )
        if outcome.output is None and event.status == "success":
            draft.full["tool_output"] = None  # its preview cannot tell None from ""
        if output.kinds:
            event.masked_in_output = sorted(output.kinds)
        if event.status in FAILED:
            event.failed_phase = outcome.failed_phase or "execution"
        if self.parent is None:
            event.answer = event.tool_output or None
        return event

    def _files(self, draft: Draft) -> list[FileChange]:
        return [
            msgspec.structs.replace(change, path=draft.path(change.path)) for change in self.outcome.files
        ]

    def _action(self, request: Request, start_draft: Draft, start: ToolStart) -> Event:
        draft, reply = self.draft(), request.reply
        captured = draft.capture(request.thought)
        if reply and reply.kinds and request.thought:  # it was masked with the reply
            captured.kinds.update(kind for kind in reply.kinds if f"[{kind}:" in request.thought)
        action = AgentAction(
            trace_id=start.trace_id,
            span_id=start.span_id,
            tool=start.tool,
            tool_input=draft.data("tool_input", self._arguments),
            thought=draft.text("thought", captured, draft.settings.thought_chars) or None,
            decided_by=reply.span_id if reply else None,
            decision_ms=reply.duration_ms if reply else None,
        )
        start_draft.values += draft.values
        return draft.complete(action)


def claim(
    run: Run, tool: Any, call_id: Any, arguments: Any = None, at: LiveSpan | None = None
) -> Request | None:
    """Take the open request that a call answers. Ids alone do not settle it: models reuse them."""
    found = [r for r in run.requests if (r.call_id == call_id if call_id and r.call_id else r.tool == tool)]
    if at and found and (len(found) > 1 or not isinstance(at, ToolSpan)):
        # Parallel copies of a subgraph each answer only their own model.
        elsewhere = run.open.keys() - {span.span_id for span in (at, *at.ancestors())}
        found = [request for request in found if request.graph_id not in elsewhere]
    if len(found) > 1:
        with suppress(Exception):  # an argument's own __eq__ may raise anything
            found.sort(key=lambda request: (request.tool != tool, request.arguments != arguments))
    for request in found:
        if run.take(request):
            return request
    return None
