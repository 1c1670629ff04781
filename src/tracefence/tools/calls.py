"""One call through a registry, and a chain of them."""

import json
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, field
from typing import Any, Self, TypeAlias

from tracefence.errors import RecordingError
from tracefence.events.lines import Phase, Status
from tracefence.guard import Refused
from tracefence.recorder.manual import span
from tracefence.recorder.objects import describe_error
from tracefence.recorder.outcome import Outcome, status_of
from tracefence.tools.registered import BadArguments, RegisteredTool
from tracefence.tools.timeouts import ToolTimeout

Arguments: TypeAlias = Mapping[str, Any] | str | None
Step: TypeAlias = tuple[str, Arguments | Callable[[Any], Arguments]]


class UnknownTool(LookupError):
    """No tool goes by that name."""


@dataclass(frozen=True)
class ToolResult:
    """`output` is what the tool returned: whole, and not masked. `error` is fit to show to a model."""

    tool: str
    status: Status
    output: Any = None
    error: str | None = None
    exception: Exception | None = field(default=None, repr=False)
    duration_ms: float = 0
    trace_id: str | None = None
    span_id: str | None = None

    @property
    def ok(self) -> bool:
        return self.status == "success"


class Call:
    def __init__(
        self,
        name: str,
        arguments: Any,
        *,
        thought: str | None = None,
        call_id: str | None = None,
        metadata: Mapping[str, Any] | None = None,
        token_usage: Mapping[str, Any] | None = None,
    ) -> None:
        self.name, self.arguments, self._token_usage = str(name), _parsed(arguments), token_usage
        self.span = span(
            self.name, "tool", input=self.arguments, thought=thought, call_id=call_id, metadata=metadata
        )
        self.output: Any = None
        self.broken: Exception | None = None  # why a chain could not work out the arguments
        self._error: Exception | None = None
        self._began = time.perf_counter()

    @contextmanager
    def recorded(self, tool: RegisteredTool | None) -> Iterator[Outcome]:
        self.span.version = tool.version if tool else None
        with self.span as step:
            step.token_usage = self._token_usage
            yield step

    @contextmanager
    def caught(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            is_interrupt = any(kind.__name__ == "GraphBubbleUp" for kind in type(error).__mro__)
            if is_interrupt or isinstance(error, RecordingError):
                raise
            self._error = error

    def result(self) -> ToolResult:
        error, live = self._error, self.span.live
        is_ours = isinstance(error, Refused | ToolTimeout | UnknownTool | BadArguments)
        return ToolResult(
            tool=self.name,
            status="success" if error is None else status_of(error),
            output=self.output,
            error=None if error is None else str(error) if is_ours else describe_error(error),
            exception=error,
            duration_ms=round((time.perf_counter() - self._began) * 1e3, 3),
            trace_id=live.run.trace_id if live else None,
            span_id=live.span_id if live else None,
        )


class Chain:
    """Yields each step's call until one fails. One span holds them all, so the run ends with the last."""

    def __init__(self, name: str, steps: Iterable[Step]) -> None:
        self._steps = list(steps)
        for step in self._steps:
            if not (isinstance(step, tuple | list) and len(step) == 2 and isinstance(step[0], str)):
                raise TypeError(f"A step is a pair of a tool's name and its arguments, not {step!r}.")
        self._span = span(name, input=[tool for tool, _ in self._steps])
        self._last: Call | None = None
        self.results: list[ToolResult] = []

    def __enter__(self) -> Self:
        self._outcome = self._span.__enter__()
        return self

    def __exit__(self, *exception: Any) -> None:
        self._span.__exit__(*exception)

    def __iter__(self) -> Iterator[Call]:
        for name, arguments in self._steps:
            if self.results and not self.results[-1].ok:
                return
            try:
                call = Call(name, arguments(self._outcome.output) if callable(arguments) else arguments)
            except Exception as error:  # noqa: BLE001 - the steps so far have run, so their results must not be lost
                call = Call(name, None)
                call.broken = error
            yield call

    def under_last_step(self) -> AbstractContextManager[None]:
        return self._last.span.resumed() if self._last else nullcontext()

    def add(self, call: Call, result: ToolResult) -> None:
        self._last, self._outcome.output = call, result.output
        self.results.append(result)
        if not result.ok:
            self._outcome.fail(
                f"Step {len(self.results)}, {result.tool}: {result.error}", status=result.status
            )


@contextmanager
def failing_in(step: Outcome, phase: Phase) -> Iterator[None]:
    try:
        yield
    except Exception:
        step.failed_phase = phase
        raise


def _parsed(arguments: Any) -> Any:
    """Models give arguments as JSON text. What is no JSON object is kept as it came, for the log."""
    if isinstance(arguments, str):
        try:
            parsed = json.loads(arguments or "{}")
        except (ValueError, RecursionError):
            return arguments
        return parsed if isinstance(parsed, dict) else arguments
    return {} if arguments is None else dict(arguments) if isinstance(arguments, Mapping) else arguments
