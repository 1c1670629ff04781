"""Which spans are only a framework's wrapping around the steps that a user cares about."""

import re

from tracefence.events.lines import ChainStart, GuardDecision, Note
from tracefence.traces.span import Span

_FRAMEWORK_NAME = re.compile(
    r"(Runnable|ChannelWrite|ChannelRead|Branch|__start__|_write|LangGraph$|LLMChain$|Prompt$|Unnamed$|unnamed$).*"
    r"|\w*(Template|Parser|Selector)"
    r"|.+\.(before|after)_(agent|model)"  # a middleware's hooks
    r"|model|tools|agent|call_model|should_continue|tools_condition"
)


def is_wrapper(span: Span) -> bool:
    start = span.start
    if not isinstance(start, ChainStart) or start.run_id is None or span.parent is None:
        return False
    if span.is_origin or any(isinstance(event, Note | GuardDecision) for event in span.events):
        return False
    # Under a node lie its edges' routing functions.
    is_router = not start.node and not span.children and bool(span.parent.field("node"))
    return is_router or bool(_FRAMEWORK_NAME.fullmatch(span.name))
