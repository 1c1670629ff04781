"""Labels for the runs in a block of code: session, user, tags, metadata and an upstream trace id."""

import hashlib
import re
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from types import MappingProxyType
from typing import Any, NamedTuple

from tracefence.recorder.blocks import BlockVariable


class Labels(NamedTuple):
    session_id: Any = None
    user_id: Any = None
    tags: tuple[Any, ...] = ()
    metadata: Mapping[str, Any] = MappingProxyType({})
    trace_id: str | None = None

    def over(self, outer: "Labels") -> "Labels":
        """These labels, with those of `outer` wherever these are silent."""
        return Labels(
            outer.session_id if self.session_id is None else self.session_id,
            outer.user_id if self.user_id is None else self.user_id,
            (*outer.tags, *(tag for tag in self.tags if tag not in outer.tags)),
            {**outer.metadata, **self.metadata},
            self.trace_id or outer.trace_id,
        )


NO_LABELS = Labels()
current_labels = BlockVariable("tracefence_labels", NO_LABELS)


@contextmanager
def context(
    session_id: Any = None,
    user_id: Any = None,
    tags: Iterable[str] | str = (),
    trace_id: Any = None,
    **metadata: Any,
) -> Iterator[None]:
    """Label the runs inside the block. Blocks nest, and the inner one wins.

    `trace_id` is 32 hex digits, a UUID or a W3C `traceparent`. Any other request id is hashed into
    a trace id, and kept as the metadata `upstream_id`.
    """
    if trace_id:
        given = str(trace_id).strip()
        trace_id = _as_trace_id(given.lower())
        if trace_id is None:
            trace_id = hashlib.sha256(given.encode(errors="replace")).hexdigest()[:32]
            metadata["upstream_id"] = given
    tags = (tags,) if isinstance(tags, str) else tuple(tags or ())
    labels = Labels(session_id, user_id, tags, metadata, trace_id or None)
    block = current_labels.set(labels.over(current_labels.get()))
    try:
        yield
    finally:
        current_labels.reset(block)


def opentelemetry_ids() -> tuple[str, str] | None:
    """The trace id and span id of the active OpenTelemetry span, if the program uses OpenTelemetry."""
    get_current_span = getattr(sys.modules.get("opentelemetry.trace"), "get_current_span", None)
    active = get_current_span().get_span_context() if get_current_span else None
    return (f"{active.trace_id:032x}", f"{active.span_id:016x}") if active and active.is_valid else None


def _as_trace_id(text: str) -> str | None:
    if traceparent := re.fullmatch(r"[0-9a-f]{2}-([0-9a-f]{32})-[0-9a-f]{16}-[0-9a-f]{2}", text):
        return traceparent[1]
    digits = text.replace("-", "")
    return digits if re.fullmatch(r"[0-9a-f]{32}", digits) else None
