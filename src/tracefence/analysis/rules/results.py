"""Steps that succeeded, but whose result is a problem."""

import bisect
from collections.abc import Iterator

from tracefence.analysis.case import Case
from tracefence.analysis.findings import Found, Phrase, rule
from tracefence.analysis.rules.error_text import error_in
from tracefence.analysis.rules.wording import called, grouped, say
from tracefence.analysis.texts import glimpse
from tracefence.events.text import duration, one_line
from tracefence.traces.span import Span

_CUT_OFF = ("length", "max_tokens", "max_output_tokens", "model_context_window_exceeded")
SLOW_FROM_MS = 250
SLOW_MIN_HISTORY = 10


@rule(
    "error-in-output",
    "warning",
    "The call counts as a success. Raise an exception, so that it is seen and can be retried; then mend "
    "its cause.",
)
def error_in_output(case: Case) -> Iterator[Found]:
    def describe(span: Span) -> Phrase | None:
        if not (error := error_in(span)):
            return None
        return say(
            "{tool} returned an error as its result: {error}", tool=span.name, error=glimpse(error, 200)
        )

    return grouped(case.tools, describe)


@rule(
    "empty-retrieval",
    "warning",
    "Check that the index is loaded, and that its filter and score threshold let this query through.",
)
def empty_retrieval(case: Case) -> Iterator[Found]:
    # One part of an ensemble may find nothing while the whole does.
    outermost = (span for span in case.retrievers if not (span.parent and span.parent.kind == "retriever"))
    empty = [span for span in outermost if span.status == "success" and not span.field("documents")]

    def describe(span: Span) -> Phrase:
        return say('{name} found nothing for "{query}".', name=span.name, query=one_line(span.field("query")))

    return grouped(empty, describe)


@rule(
    "secret-exposed",
    "error",
    "It is masked in the log, but the model's provider got it. Rotate it, and keep it out of the result, "
    "with `tracefence.redact` if need be.",
)
def secret_exposed(case: Case) -> Iterator[Found]:
    carrying = [span for span in case.tools if span.field("masked_in_output")]
    carrying += [span for span in case.retrievers if span.scope is None and span.end and span.end.masked]
    if not carrying:
        return iter(())
    from tracefence.masking import CREDENTIAL_KINDS  # slow to load, and seldom needed

    last_seen = {kind: span.start_ts for span in case.models if span.start for kind in span.start.masked}

    def describe(span: Span) -> Phrase | None:
        assert span.end is not None
        found = CREDENTIAL_KINDS.intersection(span.field("masked_in_output") or span.end.masked)
        # With no model call on record, the result went to one that was not recorded.
        sent = [kind for kind in sorted(found) if not case.models or last_seen.get(kind, "") >= span.end.ts]
        if not sent:
            return None
        return say(
            "The result of {name} carried a credential ({kinds}) to the model.",
            name=span.name,
            kinds=", ".join(sent),
        )

    return grouped(carrying, describe)


@rule(
    "truncated-reply",
    "warning",
    "Raise `max_tokens`, or ask for less in one reply. Reasoning counts towards the limit.",
)
def truncated_reply(case: Case) -> Iterator[Found]:
    cut = [span for span in case.models if (span.field("finish_reason") or "").lower() in _CUT_OFF]
    return grouped(
        cut, lambda span: say("The reply of {model} was cut off at its token limit.", model=span.title)
    )


@rule("slow", "info", "Compare its arguments and its result with those of a usual call.")
def slow(case: Case) -> Iterator[Found]:
    for span in case.tools:
        took = span.duration_ms or 0
        if span.status != "success" or took < SLOW_FROM_MS:
            continue
        others = case.durations(span.name).copy()
        if (own := bisect.bisect_left(others, took - 0.001)) < len(others):
            del others[own]
        if len(others) >= SLOW_MIN_HISTORY:
            median, usual_worst = others[len(others) // 2], others[len(others) * 95 // 100]
            if took > 5 * median and took > 3 * usual_worst:
                usual = say("its median over {n} other calls is {time}", n=len(others), time=duration(median))
                yield Found(
                    say("{call} took {time}; {usual}.", call=called(span), time=duration(took), usual=usual),
                    span,
                )
