"""Any callable, described as the plain function that LangChain needs to make a tool's schema."""

import functools
import inspect
from collections.abc import Callable
from inspect import Parameter
from typing import Any, get_type_hints

from langchain_core.tools import BaseTool
from pydantic import BaseModel, create_model, model_validator

from tracefence.functions import layers
from tracefence.tools.partials import offered_signature


def described_as(function: Callable[..., Any]) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """As `functools.wraps`, for a wrapper that takes every argument by name."""
    partials = [layer for layer in layers(function) if isinstance(layer, functools.partial)]
    inner = partials[-1].func if partials else function
    if not (inspect.isroutine(inner) or inspect.isclass(inner) or hasattr(inner, "__wrapped__")):
        inner = type(inner).__call__
    signature = _for_langchain(offered_signature(function))
    # LangChain looks up each argument of the docstring here, so those that a partial has fixed stay.
    hints = get_type_hints(inner, include_extras=True)

    def describe(wrapper: Any) -> Any:
        functools.update_wrapper(wrapper, inner)
        wrapper.__signature__, wrapper.__annotations__ = signature, hints
        return wrapper

    return describe


def gather_unknown_arguments(tool: BaseTool, stars: str, known: set[str]) -> None:
    """LangChain drops what the schema does not list, so it is moved into the dict for `**kwargs`."""
    schema: Any = tool.args_schema
    if not issubclass(schema, BaseModel) or stars not in schema.model_fields:
        return

    def gathered(given: Any) -> Any:
        unknown = {name: value for name, value in given.items() if name not in known}
        listed = given.get(stars) or {}
        return given | {stars: listed | unknown} if unknown and isinstance(listed, dict) else given

    validators: Any = {"gathered": model_validator(mode="before")(gathered)}
    tool.args_schema = create_model(schema.__name__, __base__=schema, __validators__=validators)


def _for_langchain(signature: inspect.Signature) -> inspect.Signature:
    parameters = [
        p.replace(kind=p.POSITIONAL_OR_KEYWORD) if p.kind is p.POSITIONAL_ONLY else p
        for p in signature.parameters.values()
    ]
    # LangChain keeps a parameter with one of these names only if the function has a starred one too.
    # The underscore keeps the added one out of the schema.
    for name, starred in (("args", Parameter.VAR_POSITIONAL), ("kwargs", Parameter.VAR_KEYWORD)):
        if name in signature.parameters and all(p.kind is not starred for p in parameters):
            parameters.append(Parameter(f"_{name}", starred))
    return inspect.Signature(sorted(parameters, key=lambda p: p.kind))
