"""Any callable, described as the plain function that LangChain needs to make a tool's schema."""

import functools
import inspect
from collections.abc import Callable
from typing import Any, get_type_hints


def described_as(function: Callable[..., Any]) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """As `functools.wraps`, for a wrapper that takes every argument by name."""
    inner, fixed = function, set[str]()
    while isinstance(inner, functools.partial):
        fixed.update(inner.keywords)  # the model may neither see nor change them
        inner = inner.func
    if not (inspect.isroutine(inner) or inspect.isclass(inner) or hasattr(inner, "__wrapped__")):
        inner = type(inner).__call__
    offered = [
        p.replace(kind=p.POSITIONAL_OR_KEYWORD) if p.kind is p.POSITIONAL_ONLY else p
        for p in inspect.signature(function).parameters.values()
        if p.name not in fixed
    ]
    # LangChain looks up each argument of the docstring here, so the fixed ones stay.
    hints = get_type_hints(inner, include_extras=True)

    def describe(wrapper: Any) -> Any:
        functools.update_wrapper(wrapper, inner)
        wrapper.__signature__, wrapper.__annotations__ = inspect.Signature(offered), hints
        return wrapper

    return describe
