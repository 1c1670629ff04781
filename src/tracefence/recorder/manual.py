"""Recording for code that uses no framework: `span`, `note`, and a guard's decisions."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from types import TracebackType
from typing import Any, Literal

from tracefence.events.lines import Event, GuardDecision, Kind, Note
from tracefence.events.times import now
from tracefence.recorder import current
from tracefence.recorder.blocks import Block
from tracefence.recorder.chain_span import ChainSpan
from tracefence.recorder.core import Recorder
from tracefence.recorder.draft import Draft
from tracefence.recorder.labels import NO_LABELS, Labels, current_labels
from tracefence.recorder.memo import Memo
from tracefence.recorder.model_span import ModelSpan
from tracefence.recorder.outcome import Outcome, require_one_of
from tracefence.recorder.retriever_span import RetrieverSpan
from tracefence.recorder.snapshot import Snapshot
from tracefence.recorder.spans import LiveSpan
from tracefence.recorder.tool_span import Request, ToolSpan


class span:  # lower case, as it is used like a function
    """Record a block of code as one step. With recording off it does nothing.

        with tracefence.span("lookup", kind="tool", input={"city": city}) as step:
            step.output = lookup(city)

    `input` is a tool's arguments, a model's prompt or a retriever's query. `version`, `call_id`
    and `thought` describe a tool call; `model` and `tools` describe a model call.
    """

    outlives_block = False  # whether it is `continued` after its `with` block

    def __init__(
        self,
        name: str,
        kind: Kind = "chain",
        *,
        input: Any = None,
        metadata: Mapping[str, Any] | None = None,
        version: str | None = None,
        call_id: str | None = None,
        thought: str | None = None,
        model: str | None = None,
        tools: list[Any] | None = None,
    ) -> None:
        require_one_of(Kind, "kind", kind)
        self.name, self.kind, self.input = name, kind, input
        self.version, self.call_id, self.thought = version, call_id, thought
        self.model, self.tools = model, tools
        self.labels = Labels(metadata=metadata) if metadata else NO_LABELS
        self.live: LiveSpan | None = None
        self._scope: current.Scope | None = None
        self._paused_in: tuple[Block[current.Scope | None], Block[Labels]] | None = None

    def __enter__(self) -> Outcome:
        outcome = self.begin()
        self._block = current.scope.set(self._scope or current.scope.get())
        return outcome

    def __exit__(self, kind: object, error: BaseException | None, traceback: TracebackType | None) -> None:
        current.scope.reset(self._block)
        if not self.outlives_block:
            self.finish(error)

    async def __aenter__(self) -> Outcome:
        return self.__enter__()

    async def __aexit__(
        self, kind: object, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        self.__exit__(kind, error, traceback)

    def begin(self) -> Outcome:
        """Write the start. Unlike `with`, this does not make the span the current one."""
        host = current.framework_span()
        parent = current.innermost(host)
        if recorder := parent.recorder if parent else current.default_recorder():
            try:
                self.live = self._start(recorder, parent)
                self._scope = current.Scope(self.live, host)
            except Exception as error:  # noqa: BLE001
                recorder.fault(error, starts=True)
        return self.live.outcome if self.live else Outcome()

    @contextmanager
    def resumed(self) -> Iterator[None]:
        """Make a span that has begun the current one for a stretch, such as one turn of a generator."""
        scopes, labels = current.scope.blocks, current_labels.blocks
        outer = scopes.get(), labels.get()
        # The generator may be paused inside blocks of its own, which are not its consumer's.
        inner = self._paused_in or (Block(self._scope or current.scope.get(), outer[0]), outer[1])
        scopes.set(inner[0])
        labels.set(inner[1])
        try:
            yield
        finally:
            self._paused_in = scopes.get(), labels.get()
            scopes.set(outer[0])
            labels.set(outer[1])

    @contextmanager
    def continued(self) -> Iterator[None]:
        """The last stretch of a span that outlives its block."""
        block = current.scope.set(self._scope)
        try:
            yield
        except BaseException as error:
            self.finish(error)
            raise
        else:
            self.finish()
        finally:
            current.scope.reset(block)

    def finish(self, error: BaseException | None = None) -> None:
        if self.live:
            try:
                self.live.end(error)
            except Exception as fault:  # noqa: BLE001
                self.live.recorder.fault(fault)

    def _input_of(self, live: LiveSpan) -> Any:
        return self.input

    def _start(self, recorder: Recorder, parent: LiveSpan | None) -> LiveSpan:
        identity = (recorder, parent, self.name, self.labels)
        if self.kind == "tool":
            tool = ToolSpan(*identity)
            tool.version, tool.call_id = self.version, self.call_id
            request = (
                Request(self.call_id, self.name, self.input, self.thought, None) if self.thought else None
            )
            tool.start(self.input, request)
            return tool
        if self.kind == "llm":
            model = ModelSpan(*identity)
            model.model = self.model or self.name
            model.start(self._input_of(model), self.tools)
            return model
        other = RetrieverSpan(*identity) if self.kind == "retriever" else ChainSpan(*identity)
        other.start(self._input_of(other))
        return other


def note(text: Any) -> None:
    """Add a note to the step that is running."""

    def make(draft: Draft, **ids: Any) -> Event:
        return Note(**ids, text=draft.text("text", draft.capture(text)))

    _write_here(make)


def guard_decision(
    decision: Literal["allow", "deny", "warn"],
    rule: str,
    level: str,
    *,
    operation: str | None = None,
    tool: str | None = None,
    path: str | None = None,
    reason: str | None = None,
    policy: Any = None,
) -> None:
    """Record a guard's decision in the step that is running. `policy` is stored once per segment."""

    def make(draft: Draft, **ids: Any) -> Event:
        event = GuardDecision(
            **ids, decision=decision, rule=draft.label(rule), level=level, operation=operation
        )
        event.tool = draft.label(tool)
        event.path = draft.path(path)
        event.reason = None if reason is None else draft.text("reason", draft.capture(reason))
        if policy is not None:
            draft.keep("policy", draft.capture(policy, Snapshot.whole))
        return event

    _write_here(make)


def _write_here(make: Callable[..., Event]) -> None:
    """Outside any span, the event belongs to no trace."""
    here = current.current_span()
    recorder = here.recorder if here else current.default_recorder()
    if recorder is None:
        return
    try:
        recorder.masker.notice_environment()
        draft = recorder.draft(here.run.memo if here else Memo())
        ids = {"trace_id": here and here.run.trace_id, "span_id": here and here.span_id}
        event = make(draft, **ids, ts=here.run.now() if here else now())
        recorder.write(draft, event)
    except Exception as error:  # noqa: BLE001
        recorder.fault(error)
