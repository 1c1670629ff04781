"""Whether a provider's sampler may keep spans from the processor."""

import re

from opentelemetry.sdk.trace import ReadableSpan

_KEEPS_ALL = r"(AlwaysOnSampler|TraceIdRatioBased\{1(\.0)?\})"
_NEVER_DROPS = re.compile(rf"{_KEEPS_ALL}|AlwaysRecordSampler\{{.*")
_FOLLOWS_PARENT = re.compile(rf"ParentBased\{{root:{_KEEPS_ALL},.*localParentSampled:{_KEEPS_ALL},.*")


def may_drop_spans(span: ReadableSpan, has_remote_parent: bool) -> bool:
    """The default sampler keeps all that begins here, but lets a caller upstream decide for its requests."""
    sampler = getattr(span, "_sampler", None)  # a processor is never told of its provider
    description = sampler.get_description() if sampler else ""
    if _NEVER_DROPS.fullmatch(description):
        return False
    return has_remote_parent or not _FOLLOWS_PARENT.fullmatch(description)
