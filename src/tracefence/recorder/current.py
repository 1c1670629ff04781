"""Which recorder is on, and which span the running code is inside."""

from collections.abc import Callable
from typing import NamedTuple

from tracefence.masking.redaction import maskers_in_force
from tracefence.recorder.blocks import BlockVariable
from tracefence.recorder.core import Recorder
from tracefence.recorder.labels import current_labels
from tracefence.recorder.spans import LiveSpan


class Scope(NamedTuple):
    """A span of the user's own, and the framework's span that was current when it began."""

    span: LiveSpan
    host: LiveSpan | None


scope: BlockVariable[Scope | None] = BlockVariable("tracefence_scope", None)

# Each returns the span of its framework's current run. An integration adds its own when imported.
framework_spans: list[Callable[[], LiveSpan | None]] = []

# The recorders that `record()` turned on. The last one is in force.
turned_on: list[Recorder] = []


def framework_span() -> LiveSpan | None:
    for find in framework_spans:
        if span := find():
            return span
    return None


def innermost(host: LiveSpan | None) -> LiveSpan | None:
    """The user's span if it began inside the framework's span `host`; otherwise `host` began inside it."""
    own = scope.get()
    return own.span if own and (host is None or own.host is host) else host


def current_span() -> LiveSpan | None:
    return innermost(framework_span())


def default_recorder() -> Recorder | None:
    return next(reversed(turned_on), None)


maskers_in_force.append(lambda: recorder.masker if (recorder := default_recorder()) else None)


def current_trace_id() -> str | None:
    """The id of the trace that is being recorded here, to log or to pass downstream."""
    span = current_span()
    return span.run.trace_id if span else current_labels.get().trace_id
