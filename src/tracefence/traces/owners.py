"""Whose steps are whose. A batch job serves many users and sessions in one trace."""

from tracefence.store.query import Query
from tracefence.traces.span import Span
from tracefence.traces.trace import Trace


def part_for(trace: Trace, query: Query) -> Trace:
    return trace.part(spans_for(trace, query)) if query.user or query.session else trace


def spans_for(trace: Trace, query: Query) -> set[Span]:
    """All of its spans, unless some are labelled as another user's or session's than the query's."""
    spans, users = set(trace.spans), labels_in(trace, "user_id")
    if query.user and users.difference(query.user):
        spans = {span for span in spans if span.label("user_id") in query.user}
    if query.session and (labels_in(trace, "session_id").difference(query.session) or len(users) > 1):
        spans = {span for span in spans if _is_in_session(span, query.session)}
    return spans


def labels_in(trace: Trace, name: str) -> set[str]:
    return {label for span in trace.spans if (label := span.field(name))}


def _is_in_session(span: Span, spellings: tuple[str, ...]) -> bool:
    """A sub-agent with a thread of its own still works for the session around it."""
    user = span.label("user_id")
    return any(
        outer.label("session_id") in spellings and outer.label("user_id") == user
        for outer in (span, *span.ancestors())
    )
