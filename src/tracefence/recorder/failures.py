"""An exception as the end of a span tells of it."""

from collections.abc import Iterator
from typing import Any

from tracefence.recorder.objects import describe_error

MOST_NAMED = 3


def type_of(error: BaseException) -> str:
    return f"{type(error).__module__}.{type(error).__qualname__}"


def text_of(error: BaseException) -> str:
    """A group's own text only counts its members, so the first of them are named."""
    if not isinstance(error, BaseExceptionGroup):
        return describe_error(error)
    members = list(dict.fromkeys(map(describe_error, _leaves(error))))
    return f"{describe_error(error)}: {'; '.join(members[:MOST_NAMED])}"


def group_of(group: BaseExceptionGroup[Any]) -> dict[str, Any]:
    """All that a replay needs to raise it again."""
    return {"message": group.message, "errors": list(map(_member, group.exceptions))}


def _member(error: BaseException) -> dict[str, Any]:
    member: dict[str, Any] = {"error": describe_error(error), "error_type": type_of(error)}
    if isinstance(error, BaseExceptionGroup):
        member["error_group"] = group_of(error)
    return member


def _leaves(error: BaseException) -> Iterator[BaseException]:
    if isinstance(error, BaseExceptionGroup):
        for member in error.exceptions:
            yield from _leaves(member)
    else:
        yield error
