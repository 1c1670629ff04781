"""The part of a run that belongs in one person's audit. A batch job serves many people in one trace."""

import re

from tracefence.analysis.search import values_in
from tracefence.audit.subject import mentions
from tracefence.store.query import Query
from tracefence.traces.span import Span
from tracefence.traces.trace import Trace


def share_of(trace: Trace, query: Query, subject: re.Pattern[str] | None) -> set[Span]:
    """All of its spans, unless some are labelled as another user's or another session's."""
    spans = set(trace.spans)
    users = _labels(trace, "user_id")
    if query.user and users.difference(query.user):
        spans = {span for span in spans if span.label("user_id") in query.user}
    if query.session and _labels(trace, "session_id").difference(query.session):
        spans = {span for span in spans if _is_in_session(span, query.session)}
    if subject and len(users) > 1:
        spans &= _concerning(trace, subject)
    return spans


def _labels(trace: Trace, name: str) -> set[str]:
    return {label for span in trace.spans if (label := span.field(name))}


def _is_in_session(span: Span, spellings: tuple[str, ...]) -> bool:
    """A sub-agent with a thread of its own still works for the session around it."""
    user = span.label("user_id")
    return any(
        outer.label("session_id") in spellings and outer.label("user_id") == user
        for outer in (span, *span.ancestors())
    )


def _concerning(trace: Trace, subject: re.Pattern[str]) -> set[Span]:
    """The steps of each user in whose steps the subject appears, and any other call that holds it."""
    holders = {span for span, _, value in values_in(trace) if span and mentions(value, subject)}
    # A message is credited above only to the first model call that saw it.
    holders.update(span for span in trace.of_kind("llm") if mentions(span.input, subject))
    users = {span.label("user_id") for span in holders} - {None}
    if not users:
        return set(trace.spans)  # nothing tells whose steps concern the subject
    calls = {span for span in holders if span.kind != "chain"}
    return calls | {span for span in trace.spans if span.label("user_id") in users}
