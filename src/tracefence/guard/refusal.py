"""What a guard raises."""

from typing import NamedTuple

from tracefence.errors import Denied


class Rule(NamedTuple):
    """`why` completes a sentence that starts with the path."""

    name: str
    why: str

    def refuse(self, path: str) -> "Refused":
        shown = path if len(path) <= 300 else path[:300] + "…"
        return Refused(f"{shown!r} {self.why}", self.name, shown)


class Refused(Denied):
    """A `PermissionError` whose message is written for the model, and whose `rule` is in the log."""

    def __init__(self, reason: str, rule: str = "", path: str | None = None) -> None:
        super().__init__(reason)
        self.reason, self.rule, self.path = reason, rule, path

    def __str__(self) -> str:
        return f"Refused: {self.reason}"
