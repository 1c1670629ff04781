"""A flight recorder and workspace guard for LLM agents."""

from importlib import import_module

TYPE_CHECKING = False  # importing typing would triple the cost of importing this package
if TYPE_CHECKING:
    from tracefence.analysis.findings import rule
    from tracefence.api import record
    from tracefence.errors import TracefenceError
    from tracefence.guard import WorkspaceGuard
    from tracefence.log import open_log
    from tracefence.masking import redact, sensitive
    from tracefence.recorder.current import current_trace_id
    from tracefence.recorder.decorator import trace
    from tracefence.recorder.labels import context
    from tracefence.recorder.manual import note, span
    from tracefence.replay_api import replay
    from tracefence.tools import ToolRegistry

__version__ = "0.1.0"

# Each name is loaded on first use.
_HOMES = {
    "TracefenceError": "errors",
    "ToolRegistry": "tools",
    "WorkspaceGuard": "guard",
    "context": "recorder.labels",
    "current_trace_id": "recorder.current",
    "note": "recorder.manual",
    "open_log": "log",
    "record": "api",
    "redact": "masking",
    "replay": "replay_api",
    "rule": "analysis.findings",
    "sensitive": "masking",
    "span": "recorder.manual",
    "trace": "recorder.decorator",
}
__all__ = [
    "ToolRegistry",
    "TracefenceError",
    "WorkspaceGuard",
    "context",
    "current_trace_id",
    "note",
    "open_log",
    "record",
    "redact",
    "replay",
    "rule",
    "sensitive",
    "span",
    "trace",
]


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'tracefence' has no attribute {name!r}")
    globals()[name] = value = getattr(import_module(f"tracefence.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
