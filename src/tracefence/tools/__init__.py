"""Tools with names, versions and timeouts. They need no framework and no recording."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tracefence.tools.calls import ToolResult
    from tracefence.tools.registry import ToolRegistry
    from tracefence.tools.timeouts import ToolTimeout

# Loaded on first use: the registry builds on the guard, which borrows from this package.
_HOMES = {"ToolRegistry": "registry", "ToolResult": "calls", "ToolTimeout": "timeouts"}
__all__ = ["ToolRegistry", "ToolResult", "ToolTimeout"]


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
