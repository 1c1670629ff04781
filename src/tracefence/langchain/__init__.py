"""LangChain and LangGraph. This is the only part of tracefence that imports them."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tracefence.langchain.handler import AgentLogHandler
    from tracefence.langchain.middleware import GuardMiddleware
    from tracefence.langchain.toolkit import file_tools, shell_tool

# These tell the recorder of LangChain's objects and runs. An `import` statement may be lazy, and never run.
import_module(f"{__name__}.objects")
import_module(f"{__name__}.runs")

# Each name is loaded on first use: recording needs only langchain-core, and the middleware all of langchain.
_HOMES = {
    "AgentLogHandler": "handler",
    "GuardMiddleware": "middleware",
    "file_tools": "toolkit",
    "shell_tool": "toolkit",
}
__all__ = ["AgentLogHandler", "GuardMiddleware", "file_tools", "shell_tool"]


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    globals()[name] = value = getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return __all__
