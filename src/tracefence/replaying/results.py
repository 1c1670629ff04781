"""A tool's recorded result as the type that its own code says it returns."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from types import UnionType
from typing import Any, Union, get_args, get_origin

import msgspec

from tracefence.functions import evaluated, signature_of, without_alias
from tracefence.recorder.objects import conversion_of


def as_returned(output: Any, function: Callable[..., Any] | None) -> Any:
    """`output` is the log's plain data, and stays so if it does not fit."""
    if function is None:
        return output
    try:
        kind = evaluated(signature_of(function).return_annotation, function)
    except ValueError:  # many builtins have no signature
        return output
    if fitting := _fitting(output, [kind]):
        return fitting[0]
    return _as_only_class(output, without_alias(kind))


def _as_only_class(output: Any, union: Any) -> Any:
    """msgspec cannot choose among the classes of a union. It is the one with just these fields, if any is."""
    if type(output) is not dict or get_origin(union) not in (Union, UnionType):
        return output
    fitting = [each for each in _fitting(output, get_args(union)) if _field_names(each) == output.keys()]
    return fitting[0] if len(fitting) == 1 and not isinstance(fitting[0], dict) else output


def _field_names(value: Any) -> Any:
    logged = conversion_of(type(value))[0](value)  # type: ignore[arg-type]  # a type is hashable
    return logged.keys() if isinstance(logged, dict) else None


def _fitting(output: Any, kinds: Iterable[Any]) -> list[Any]:
    found = []
    for kind in kinds:
        with suppress(Exception):  # a mask may not fit its field, and a validator may raise anything
            found.append(
                msgspec.convert(output, kind, dec_hook=lambda model, data: model.model_validate(data))
            )
    return found
