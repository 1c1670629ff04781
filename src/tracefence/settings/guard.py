"""The `[guard]` table: where the agent may go and which tools it may call."""

import re
from pathlib import Path
from typing import Annotated, Any, Literal, Self, TypeAlias

import msgspec

from tracefence.settings.types import Duration, Table

Access: TypeAlias = Literal["list", "read", "write"]
Count = Annotated[int, msgspec.Meta(ge=1)]


class Timeout(float):
    """Seconds, as for a `Duration`. No limit is written "off" or None, and held as zero."""

    @classmethod
    def parse(cls, value: Any) -> Self:
        return cls(0 if value is None or value is False or value == "off" else Duration.parse(value))


class GuardSettings(Table, frozen=True):
    root: Path | None = None
    read_only: bool = False
    roots: dict[str, Path] = msgspec.field(default_factory=dict)
    read_only_roots: dict[str, Path] = msgspec.field(default_factory=dict)
    allow: tuple[str, ...] | None = None
    deny: tuple[str, ...] = ()
    deny_write: tuple[str, ...] = ()
    unprotect: tuple[str, ...] = ()
    allow_hard_links: bool = False

    tools: tuple[str, ...] | None = None
    path_arguments: dict[str, tuple[str, ...] | dict[str, Access]] = msgspec.field(default_factory=dict)
    timeout: Timeout = Timeout(30)
    timeouts: dict[str, Timeout] = msgspec.field(default_factory=dict)
    max_failures: Count | None = None
    max_calls: Count | None = None
    max_tokens: Count | None = None

    shell_network: bool = False
    shell_folders: tuple[Path, ...] = ()

    def __post_init__(self) -> None:
        for name in (*self.roots, *self.read_only_roots):
            if not re.fullmatch(r"[\w-]+", name) or re.fullmatch("[A-Za-z]|file", name):
                raise ValueError(f'{name!r} cannot name a root. Use a word such as "docs"')
        for name in self.roots.keys() & self.read_only_roots.keys():
            raise ValueError(f"the root {name!r} is named twice, once as read-only")
        for pattern in (*(self.allow or ()), *self.deny, *self.deny_write, *self.unprotect):
            _check_pattern(pattern)


_SEVERAL = r"[,;，；、]\s*[*.]|/[,;，；、]|\*\.\w+ \*\.|[,;]\s|[\x00-\x1f]"


def _check_pattern(pattern: str) -> None:
    """One that would silently match nothing would make a weaker guard."""
    text = pattern.strip().replace("\\", "/")
    if not text:
        raise ValueError("a pattern is empty")
    if text.startswith("!"):
        raise ValueError(f'{pattern!r}: "!" does not negate a pattern. Use allow, deny or unprotect')
    if ".." in text.split("/"):
        raise ValueError(f'{pattern!r}: a pattern is relative to the workspace and cannot hold ".."')
    if re.search(_SEVERAL, re.sub(r"\{.*?\}|\[.*?\]", "", text)):
        raise ValueError(f"{pattern!r} is not one pattern. Give each its own string, with / in paths")
