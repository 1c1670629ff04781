"""How a step ended."""

import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, get_args

import msgspec

from tracefence.errors import Denied
from tracefence.events.lines import FileChange, Phase, Status, TokenUsage

_NUMBERS = (int, float)
_PLAIN_USAGE = {"input", "output", "input_tokens", "output_tokens", "total_tokens"}


class Outcome(msgspec.Struct, eq=False, dict=True):
    """What `with span(...) as step` gives: set on it whatever the step's end should say."""

    output: Any = None
    token_usage: Mapping[str, Any] | TokenUsage | None = None
    status: Status | None = None
    error: str | None = None
    failed_phase: Phase | None = None
    replayed: bool = False
    metadata: dict[str, Any] = {}
    phases: dict[Phase, float] = {}
    files: list[FileChange] = []
    details: dict[str, Any] = {}  # further full values, such as a tool's artifact

    def fail(self, error: str, *, status: Status = "failure", phase: Phase | None = None) -> None:
        """Mark the step as failed without raising. This wins over any exception that follows."""
        require_one_of(Status, "status", status)
        require_one_of(Phase, "phase", phase or "execution")
        self.status, self.error, self.failed_phase = status, error, phase or self.failed_phase

    @contextmanager
    def phase(self, name: Phase) -> Iterator[None]:
        """Time one phase of a tool call. An exception inside makes it the `failed_phase`."""
        require_one_of(Phase, "phase", name)
        began = time.perf_counter()
        try:
            yield
        except BaseException:
            self.failed_phase = self.failed_phase or name
            raise
        finally:
            self.phases[name] = round(self.phases.get(name, 0) + (time.perf_counter() - began) * 1e3, 3)

    def usage(self) -> TokenUsage | None:
        """`token_usage` in the log's terms. It may use those, or LangChain's, OpenAI's or Anthropic's."""
        given = self.token_usage
        if given is None or isinstance(given, TokenUsage):
            return given
        fields = (
            given if type(given) is dict or isinstance(given, Mapping) else getattr(given, "__dict__", {})
        )
        spent = _count(fields, "input_tokens", "input", "prompt_tokens")
        made = _count(fields, "output_tokens", "output", "completion_tokens")
        if spent is None and made is None:
            return None
        if fields.keys() <= _PLAIN_USAGE:
            return TokenUsage(spent or 0, made or 0)
        details = {
            **fields,
            **_details(fields, "input", "prompt"),
            **_details(fields, "output", "completion"),
        }
        cached = _count(details, "cached", "cache_read", "cached_tokens", "prompt_cache_hit_tokens") or 0
        written = _count(details, "cache_write", "cache_creation", "cache_write_tokens") or 0
        if "prompt_tokens" not in fields and not cached and not written:
            # Anthropic counts these beside the input tokens, and the log among them.
            cached = _count(fields, "cache_read_input_tokens") or 0
            written = _count(fields, "cache_creation_input_tokens") or 0
            spent = (spent or 0) + cached + written
        reasoning = _count(details, "reasoning", "reasoning_tokens") or 0
        return TokenUsage(spent or 0, made or 0, cached, written, reasoning)


def require_one_of(choices: Any, name: str, value: object) -> None:
    """A mistyped word is refused where it is typed, with recording on or off, so it never reaches the log."""
    if value not in get_args(choices):
        raise ValueError(f"{name} must be one of {', '.join(map(repr, get_args(choices)))}, not {value!r}")


def status_of(error: BaseException) -> Status:
    """By type, never by message. HTTP clients each have a timeout class that is no TimeoutError."""
    if isinstance(error, Denied):
        return "denied"
    if isinstance(error, SystemExit):
        return "failure" if error.code else "success"
    if any("Timeout" in kind.__name__ for kind in type(error).__mro__):
        return "timeout"
    return "failure" if isinstance(error, Exception) else "cancelled"


def _count(fields: Mapping[str, Any], *names: str) -> int | None:
    for name in names:
        if name in fields and type(count := fields[name]) in _NUMBERS and 0 <= count < 2**53:
            return int(count)
    return None


def _details(fields: Mapping[str, Any], side: str, openai_side: str) -> Mapping[str, Any]:
    names = (f"{side}_token_details", f"{side}_tokens_details", f"{openai_side}_tokens_details")
    found = next(filter(None, map(fields.get, names)), None)
    return found if isinstance(found, dict) else getattr(found, "__dict__", {})
