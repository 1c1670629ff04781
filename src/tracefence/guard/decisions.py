"""A guard's decisions and the files that it touched, as the log gets them."""

import hashlib
from typing import IO, Any, Literal, cast
from weakref import WeakSet

import msgspec

from tracefence.events.lines import FileChange
from tracefence.guard.refusal import Refused
from tracefence.recorder import current
from tracefence.recorder.manual import guard_decision
from tracefence.recorder.tool_span import ToolSpan
from tracefence.settings.guard import GuardSettings

ARGUMENT_CHECK = "argument-check"


class Decisions:
    """Writes `guard` events. The first in each trace carries the policy."""

    def __init__(self, settings: GuardSettings) -> None:
        described = msgspec.to_builtins(settings, enc_hook=lambda v: +v if isinstance(v, float) else str(v))
        self._policy = {name: value for name, value in described.items() if value is not None}
        self._stated: WeakSet[object] = WeakSet()

    def is_stated(self) -> bool:
        span = current.current_span()
        return span is None or span.run in self._stated

    def write(self, decision: Literal["allow", "deny", "warn"], rule: str, level: str, **facts: Any) -> None:
        span = current.current_span()
        scope = span.run if span else current.default_recorder()
        if scope is None:
            return
        if scope not in self._stated:
            self._stated.add(scope)
            facts["policy"] = self._policy
        if isinstance(span, ToolSpan):
            facts.setdefault("tool", span.name)
        guard_decision(decision, rule, level, **facts)

    def deny(self, refused: Refused, level: str, **facts: Any) -> None:
        self.write("deny", refused.rule, level, path=refused.path, reason=refused.reason, **facts)


def is_recording() -> bool:
    return bool(current.turned_on or current.current_span())


def tool_span() -> ToolSpan | None:
    """The tool call that is being recorded here, if any."""
    span = current.current_span()
    while span:
        if isinstance(span, ToolSpan):
            return span
        span = span.parent
    return None


def touched(path: str, operation: str, before: str | None, after: str | None) -> None:
    if span := tool_span():
        span.outcome.files.append(FileChange(path, operation, before, after))


def rewritten(tool: str, arguments: dict[str, Any]) -> None:
    """A call's record has the arguments as they were asked for. The tool got these in their place."""
    if arguments and (span := tool_span()) and span.name == tool:
        span.outcome.metadata["rewritten_params"] = (
            span.outcome.metadata.get("rewritten_params", {}) | arguments
        )


def digest(file: IO[bytes]) -> str:
    file.seek(0)
    return hashlib.file_digest(cast(Any, file), "sha256").hexdigest()
