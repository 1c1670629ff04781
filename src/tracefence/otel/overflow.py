"""Attributes past the provider's limit on their number.

OpenInference spends several on each message, so a long history evicts the reply and the token counts.
Raising the limit would change what the user's exporters send. A copy changes nothing.
"""

import weakref
from collections.abc import Mapping
from typing import Any

from opentelemetry.sdk.trace import Span


def watch_attributes(span: Span) -> dict[str, Any]:
    """A dict that gets every attribute set on `span` from now on."""
    seen, kind = dict(span.attributes or {}), type(span)
    itself = weakref.proxy(span)  # or the span would hold itself, and be freed late

    def set_attribute(key: str, value: Any) -> None:
        kind.set_attribute(itself, key, value)
        if type(key) is str:
            seen[key] = value

    def set_attributes(attributes: Mapping[str, Any]) -> None:
        kind.set_attributes(itself, attributes)
        seen.update((key, value) for key, value in attributes.items() if type(key) is str)

    vars(span).update(set_attribute=set_attribute, set_attributes=set_attributes)
    return seen
