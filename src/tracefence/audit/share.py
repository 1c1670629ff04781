"""The part of a run that belongs in one person's audit. A batch job serves many people in one trace."""

import re

from tracefence.analysis.search import values_in
from tracefence.audit.subject import mentions
from tracefence.store.query import Query
from tracefence.traces.owners import labels_in, spans_for
from tracefence.traces.span import Span
from tracefence.traces.trace import Trace


def share_of(trace: Trace, query: Query, subject: re.Pattern[str] | None) -> set[Span]:
    """All of its spans, unless some are labelled as another user's or another session's."""
    spans = spans_for(trace, query)
    if subject and len(labels_in(trace, "user_id")) > 1:
        spans &= _concerning(trace, subject)
    return spans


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
