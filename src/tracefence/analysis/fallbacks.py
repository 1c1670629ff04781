"""LangChain's `with_fallbacks` around a tool or a retriever."""

from functools import cached_property

from tracefence.traces.span import Span
from tracefence.traces.trace import Trace


class Fallbacks:
    def __init__(self, trace: Trace) -> None:
        self._trace = trace

    def made_up_for(self, span: Span) -> bool:
        """Whether one went on from this failed step to an alternative that worked."""
        branch = span
        while parent := branch.parent:
            for wrapper in self._wrappers.get(parent, ()):
                # Beside the wrapper, an unrelated step may have run at the same time.
                is_alternative = wrapper is parent or _has_same_input(wrapper, branch)
                # The fallback of a whole ToolNode is given the state, and only tells the model of the error.
                stands_for_it = not span.action or _has_same_input(wrapper, span)
                if is_alternative and stands_for_it and _went_on(wrapper, branch, parent.children):
                    return True
            if not parent.failed:
                break
            branch = parent
        return False

    @cached_property
    def _wrappers(self) -> dict[Span | None, list[Span]]:
        """By the parent of their alternatives: the wrapper itself, or its own if it was given a config."""
        found: dict[Span | None, list[Span]] = {}
        for span in self._trace.of_kind("chain"):
            if span.name == "RunnableWithFallbacks" and span.status == "success":
                found.setdefault(span if span.children else span.parent, []).append(span)
        return found


def _went_on(wrapper: Span, failed: Span, siblings: list[Span]) -> bool:
    if not (wrapper.end and failed.end and wrapper.start_ts <= failed.start_ts <= wrapper.end.ts):
        return False
    since, until = failed.end.ts, wrapper.end.ts
    return any(s.end and s.status == "success" and since <= s.start_ts <= s.end.ts <= until for s in siblings)


def _has_same_input(wrapper: Span, step: Span) -> bool:
    """A tool may be given its arguments, its only argument or a model's whole call."""
    given, taken = wrapper.input, step.input
    if isinstance(given, dict):
        return taken in (given, given.get("args", given)) or given.get("name") == step.name
    return given == taken or (isinstance(taken, dict) and [given] == list(taken.values()))
