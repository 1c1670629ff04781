"""Calls that a model asked for, and that no tool was seen to run."""

from tracefence.recorder.spans import LiveSpan
from tracefence.recorder.tool_span import Request, ToolSpan


def start_inferred(parent: LiveSpan, request: Request) -> ToolSpan:
    tool = ToolSpan(parent.recorder, parent, request.tool)
    tool.start(request.arguments, request, inferred=True)
    return tool


def is_unknown(request: Request) -> bool:
    offered = request.reply.tools_offered if request.reply else None
    return bool(offered and request.tool not in offered)


def settle_unknown(span: LiveSpan, error: str = "") -> None:
    """At the end of a run, record calls to tools that were never on offer, or that its `error` says so of."""
    for request in span.run.requests.copy():
        if (is_unknown(request) or f"Tool {request.tool} not found" in error) and span.run.take(request):
            tool = start_inferred(span, request)
            tool.outcome.fail(f"{request.tool} is not one of the tools on offer.", phase="selection")
            tool.end(duration_ms=0)
