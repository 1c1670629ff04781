"""Which calls an agent may make: its list of tools, its budgets, and calls that keep failing."""

import hashlib
import json
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from tracefence.errors import did_you_mean
from tracefence.guard.decisions import ARGUMENT_CHECK, Decisions
from tracefence.guard.gate import Gate
from tracefence.guard.refusal import Refused
from tracefence.settings.guard import GuardSettings

TELL_AT_FAILURES = 3


@dataclass
class Spent:
    """What one run has used so far."""

    calls: int = 0
    tokens: int = 0
    failures: Counter[str] = field(default_factory=Counter)  # since the same call last succeeded

    def note(self, key: str, failed: bool) -> None:
        if failed:
            self.failures[key] += 1
        else:
            self.failures.pop(key, None)


def call_key(tool: str, arguments: Any) -> str:
    """A hash, since it is kept in the agent's state after the arguments have been dropped from it."""
    try:
        text = json.dumps([tool, arguments], sort_keys=True, default=repr)
    except (TypeError, ValueError, RecursionError):
        text = ascii([tool, arguments])
    return hashlib.sha256(text.encode()).hexdigest()[:16]


class ToolRules:
    def __init__(self, settings: GuardSettings, gate: Gate | None = None) -> None:
        self.settings = settings
        self.decisions = gate.decisions if gate and gate.settings == settings else Decisions(settings)

    def allows(self, tool: str) -> bool:
        return self.settings.tools is None or tool in self.settings.tools

    def timeout(self, tool: str, own: float | None = None) -> float:
        """A limit set for the tool by name, else the tool's own, else the general one."""
        return self.settings.timeouts.get(tool, self.settings.timeout if own is None else own)

    def refusal(self, tool: str, key: str = "", spent: Spent | None = None) -> Refused | None:
        """Why this call may not be made. `spent` does not count the call itself."""
        settings = self.settings
        if not self.allows(tool):
            allowed = settings.tools or ()
            listed = f"Allowed: {', '.join(allowed) or 'none'}.{did_you_mean(tool, allowed)}"
            return Refused(f"the tool {tool!r} is not allowed. {listed}", "tool-list")
        if spent is None:
            return None
        if settings.max_calls and spent.calls >= settings.max_calls:
            reason = f"the budget of {settings.max_calls} tool calls is used up. Answer with what you have."
            return Refused(reason, "call-budget")
        if settings.max_failures and spent.failures[key] >= settings.max_failures:
            return self.loop(spent.failures[key])
        return self.over_tokens(spent)

    def over_tokens(self, spent: Spent) -> Refused | None:
        if self.settings.max_tokens and spent.tokens >= self.settings.max_tokens:
            return Refused(f"the budget of {self.settings.max_tokens} tokens is used up.", "token-budget")
        return None

    @staticmethod
    def loop(failures: int) -> Refused:
        return Refused(
            f"the same call has failed {failures} times with the same arguments.", "repeated-failure"
        )

    def record(self, tool: str, refused: Refused | None) -> None:
        """Call this inside the call's span. With nothing to decide, it only states the policy once."""
        if refused:
            self.decisions.deny(refused, ARGUMENT_CHECK, operation="call", tool=tool)
        elif self.settings.tools is not None or not self.decisions.is_stated():
            self.decisions.write("allow", "tool-list", ARGUMENT_CHECK, operation="call", tool=tool)

    def reminder(self, tool: str, failures: int) -> str:
        """What to add to the error of a call that has now failed so many times."""
        if failures < TELL_AT_FAILURES:
            return ""
        reason = f"This call has now failed {failures} times with the same arguments."
        self.decisions.write(
            "warn", "repeated-failure", ARGUMENT_CHECK, operation="call", tool=tool, reason=reason
        )
        return f"\n\n{reason} Change the arguments, use another tool, or tell the user what is in the way."
