"""Looking at a user's function without breaking on it."""

import functools
import inspect
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from types import SimpleNamespace
from typing import Any, get_type_hints


def layers(function: Callable[..., Any]) -> Iterator[Callable[..., Any]]:
    """`function`, and then what lies inside each partial or decorator."""
    inner: Any = function
    while inner is not None:
        yield inner
        inner = inner.func if isinstance(inner, functools.partial) else getattr(inner, "__wrapped__", None)


def signature_of(function: Callable[..., Any]) -> inspect.Signature:
    """From Python 3.14 an annotation may name what is not defined yet, or only for a type checker.

    All of them are then given as text, as under `from __future__ import annotations`.
    """
    try:
        return inspect.signature(function)
    except Exception:
        if sys.version_info >= (3, 14):
            from annotationlib import Format

            return inspect.signature(function, annotation_format=Format.STRING)
        raise


def evaluated(annotation: Any, function: Callable[..., Any]) -> Any:
    """One at a time, so that an annotation that cannot be evaluated stays as it is and costs no other."""
    with suppress(Exception):
        *_, inner = layers(function)
        names = getattr(inner, "__globals__", None) or vars(sys.modules[inner.__module__])
        holder = SimpleNamespace(__annotations__={"it": annotation})
        return get_type_hints(holder, names, include_extras=True)["it"]
    return annotation


def without_alias(kind: Any) -> Any:
    """What a `type` statement or a `NewType` stands for."""
    with suppress(Exception):  # an alias is evaluated only now
        return without_alias(kind.__value__ if hasattr(kind, "__value__") else kind.__supertype__)
    return kind
