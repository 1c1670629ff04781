"""The fields that a tool has declared sensitive."""

from collections.abc import Callable, Iterable
from typing import TypeVar

T = TypeVar("T")

DECLARED: dict[str, frozenset[str]] = {}


def declare_sensitive(tool_name: str, fields: Iterable[str]) -> None:
    DECLARED[tool_name] = DECLARED.get(tool_name, frozenset()) | frozenset(fields)


def sensitive(*fields: str) -> Callable[[T], T]:
    """Decorate a function or a tool object, to have these arguments of it masked."""

    def declare(tool: T) -> T:
        declare_sensitive(getattr(tool, "name", None) or getattr(tool, "__name__", ""), fields)
        return tool

    return declare
