"""A tool in a registry."""

import inspect
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

from tracefence.errors import did_you_mean
from tracefence.guard.decorator import argument_checker
from tracefence.guard.gate import Gate
from tracefence.tools.partials import fixed_keywords, offered_signature

Bound = tuple[tuple[Any, ...], dict[str, Any]]


class BadArguments(TypeError):
    """The arguments of a call do not fit the tool."""


@dataclass(frozen=True, kw_only=True)
class RegisteredTool:
    name: str
    version: str | None = None
    description: str
    sensitive: tuple[str, ...] = ()
    timeout: float | None = None  # zero is no limit
    arguments: tuple[str, ...]
    parameters: str = field(repr=False)  # as in a signature, for a prompt
    function: Callable[..., Any] = field(repr=False)
    bind: Callable[[dict[str, Any]], Bound] = field(repr=False)  # raises if the arguments may not be used
    langchain_tool: Any = field(default=None, repr=False)  # if that is what was registered

    @property
    def is_async(self) -> bool:
        return any(map(inspect.iscoroutinefunction, (self.function, type(self.function).__call__)))


def from_function(function: Any, name: str | None, gate: Gate | None, paths: Any) -> RegisteredTool:
    if not callable(function):
        raise TypeError(f"A tool is a function or a LangChain tool, not {function!r}. Give a name as name=.")
    name = name or getattr(function, "__name__", "")
    if not name or name == "<lambda>":
        raise ValueError(f"{function!r} has no name of its own. Pass name=.")
    signature, fixed = offered_signature(function), fixed_keywords(function)
    check = argument_checker(gate, function, name, paths) if gate else None

    def bind(arguments: dict[str, Any]) -> Bound:
        kwargs = dict(arguments)
        try:
            args = _take_positional(signature, kwargs)
            _spread_keywords(signature, kwargs)
            if overridden := fixed & kwargs.keys():  # `**kwargs` would take it
                raise TypeError(f"got an unexpected keyword argument {min(overridden)!r}")
            signature.bind(*args, **kwargs)
        except TypeError as error:
            unknown = next((str(key) for key in kwargs if key not in signature.parameters), "")
            advice = did_you_mean(unknown, signature.parameters)
            raise BadArguments(f"{name}{signature}: {error}.{advice}") from None
        return check(args, kwargs) if check else (args, kwargs)

    return RegisteredTool(
        name=name,
        description=(inspect.getdoc(getattr(function, "func", function)) or "").partition("\n\n")[0],
        arguments=(*signature.parameters, *sorted(fixed)),
        parameters=str(signature),
        function=function,
        bind=bind,
    )


def _take_positional(signature: inspect.Signature, arguments: dict[str, Any]) -> tuple[Any, ...]:
    """Removes those that cannot be passed by name. `*args` is given as a list, under its name."""
    parameters = signature.parameters.values()
    star = next((p.name for p in parameters if p.kind is p.VAR_POSITIONAL), "")
    rest = arguments.pop(star, None) if star else None
    if not isinstance(rest, list | tuple | None):
        raise TypeError(f"{star!r} must be a list")
    leading = [
        p for p in parameters if p.kind is p.POSITIONAL_ONLY or (rest and p.kind is p.POSITIONAL_OR_KEYWORD)
    ]
    if missing := [p.name for p in leading if p.name not in arguments and p.default is p.empty]:
        raise TypeError(f"missing a required argument: {missing[0]!r}")
    return (*(arguments.pop(p.name, p.default) for p in leading), *(rest or ()))


def _spread_keywords(signature: inspect.Signature, arguments: dict[str, Any]) -> None:
    """`**kwargs` may be given as a dict under its name, which is how LangChain describes it to a model."""
    stars = next((p.name for p in signature.parameters.values() if p.kind is p.VAR_KEYWORD), "")
    if stars and isinstance(arguments.get(stars), dict | None):
        more = arguments.pop(stars, None) or {}
        if misplaced := more.keys() & {*arguments, *signature.parameters} - {stars}:
            raise TypeError(f"{min(misplaced)!r} does not belong in {stars!r}")
        arguments.update(more)


def checked_sensitive(name: str, fields: Iterable[str], arguments: Iterable[str]) -> tuple[str, ...]:
    """A field may lie inside an argument or a result, so only a near miss of an argument is misspelt."""
    import difflib

    declared = (fields,) if isinstance(fields, str) else tuple(fields)
    others = [argument for argument in arguments if argument not in declared]
    for missed in set(declared) - set(arguments):
        if meant := difflib.get_close_matches(missed, others, n=1, cutoff=0.8):
            raise ValueError(
                f"{name} has no argument {missed!r} to keep out of the log. Did you mean {meant[0]!r}?"
            )
    return declared
