"""An exception as the end of a span tells of it."""

from collections.abc import Iterator
from typing import Any

from tracefence.recorder.objects import describe_error

MOST_NAMED = 3
MAX_DEPTH = 8


def path_of(kind: type[BaseException]) -> str:
    """The `error_type` in the log, by which a replay finds the class again."""
    return f"{kind.__module__}.{kind.__qualname__}"


def text_of(error: BaseException) -> str:
    """A group's own text only counts its members, so the first of them are named."""
    if type(error).__str__ is not BaseExceptionGroup.__str__:
        return describe_error(error)
    members = list(dict.fromkeys(map(describe_error, _leaves(error))))
    return f"{describe_error(error)}: {'; '.join(members[:MOST_NAMED])}"


def group_of(group: BaseExceptionGroup[Any], depth: int = 0) -> dict[str, Any]:
    """All that a replay needs to raise it again."""
    return {"message": group.message, "errors": [_member(error, depth) for error in group.exceptions]}


def _member(error: BaseException, depth: int) -> dict[str, Any]:
    member: dict[str, Any] = {"error": describe_error(error), "error_type": path_of(type(error))}
    if isinstance(error, BaseExceptionGroup) and depth < MAX_DEPTH:
        member["error_group"] = group_of(error, depth + 1)
    return member


def _leaves(error: BaseException, depth: int = 0) -> Iterator[BaseException]:
    if isinstance(error, BaseExceptionGroup) and depth < MAX_DEPTH:
        for member in error.exceptions:
            yield from _leaves(member, depth + 1)
    else:
        yield error
