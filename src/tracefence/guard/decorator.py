"""`@guard`: a function or a tool object whose path arguments are checked before it runs."""

import copy
import functools
import inspect
import re
from collections.abc import Callable, Iterator
from typing import Any, Literal, get_args, get_origin

from tracefence.errors import SettingsError
from tracefence.functions import evaluated, signature_of, without_alias
from tracefence.guard.arguments import PathArguments
from tracefence.guard.gate import Gate
from tracefence.guard.path_names import holds_text
from tracefence.guard.tool_signs import Parameter, ToolSigns
from tracefence.tools import bridge

# Through which the tool classes of the common frameworks are called.
_ENTRY_POINTS = (
    *("__call__", "run", "arun", "_run", "_arun", "invoke", "ainvoke", "call", "acall", "forward"),
    *("func", "_fn", "_async_fn"),
)
_PATH_TYPE = re.compile(r"(?:\b|Pure|Posix|Windows|File|Directory|New|Str|Any)Path(?:Like)?\b")
_STRING_TYPE = re.compile(r"<class 'str'>|str(?: \| None)?|(?:typing\.)?Optional\[str\]")
_FRAMEWORK_ARGUMENTS = ("self", "cls", "config", "runtime", "run_manager", "callbacks", "state", "ctx")


def protect(gate: Gate, tool: Any, declared: Any) -> Any:
    if bridge.is_langchain_tool(tool):
        return bridge.langchain().protect(gate, tool, declared)
    if inspect.isroutine(tool) or isinstance(tool, functools.partial):
        return checked_function(gate, tool, declared, must_have_paths=True)
    if isinstance(tool, type) or not any(hasattr(tool, name) for name in _ENTRY_POINTS):
        raise TypeError(f"A guard wraps a function or a tool object, not {tool!r}. For a path, use check().")
    return _GuardedObject(gate, tool, declared)


def checked_function(
    gate: Gate, function: Any, declared: Any, name: str | None = None, must_have_paths: bool = False
) -> Callable[..., Any]:
    name = name or getattr(getattr(function, "func", function), "__name__", "tool")
    check = argument_checker(gate, function, name, declared, must_have_paths)

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        args, kwargs = check(args, kwargs)
        return function(*args, **kwargs)

    @functools.wraps(function)
    async def call_async(*args: Any, **kwargs: Any) -> Any:
        return await call(*args, **kwargs)

    checked = call_async if inspect.iscoroutinefunction(function) else call
    vars(checked)["_held_by"] = (gate, *getattr(function, "_held_by", ()))  # spares it a second check
    return checked


def argument_checker(
    gate: Gate, function: Any, name: str, declared: Any = None, must_have_paths: bool = False
) -> Callable[[tuple[Any, ...], dict[str, Any]], tuple[tuple[Any, ...], dict[str, Any]]]:
    signature = signature_of(function)
    parameters = signature.parameters.values()
    keywords = next((p.name for p in parameters if p.kind is p.VAR_KEYWORD), None)
    described = {
        p.name: _described(p, function) for p in parameters if p.name not in (*_FRAMEWORK_ARGUMENTS, keywords)
    }
    described = dict.fromkeys(signature.parameters, Parameter()) | described
    signs = ToolSigns(name, inspect.getdoc(getattr(function, "func", function)) or "", described)
    paths = PathArguments(gate, signs, declared, open_ended=bool(keywords))
    own = [p for p in parameters if p.name not in _FRAMEWORK_ARGUMENTS or paths.is_path(p.name)]
    undeclared = declared is None and name not in gate.settings.path_arguments
    if must_have_paths and undeclared and not any(paths.is_path(p.name) for p in own):
        typed = dict.fromkeys(_only_candidate(name, own), Parameter(is_path=True))
        paths = PathArguments(gate, ToolSigns(name, parameters=described | typed))

    def check(args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[tuple[Any, ...], dict[str, Any]]:
        bound = signature.bind(*args, **kwargs)
        bound.apply_defaults()
        named = {p.name: bound.arguments[p.name] for p in own if p.name != keywords}
        bound.arguments.update(paths.check(named))
        if keywords:
            bound.arguments[keywords] = paths.check(bound.arguments[keywords])
        return bound.args, bound.kwargs

    return check


def _described(parameter: inspect.Parameter, function: Any) -> Parameter:
    written = parameter.annotation
    parts = list(_parts_of(evaluated(written, function)))
    notes = [note for part in parts for note in getattr(part, "__metadata__", ()) if isinstance(note, str)]
    types = [part for part in parts if not hasattr(part, "__metadata__")]
    # A name such as `FilePath` tells, even where it stands for `str`.
    names = [written] if isinstance(written, str) and not re.search("['\"]", written) else []
    whole = next((part for part in types if without_alias(part) is part), None)
    return Parameter(
        description=" ".join(notes),
        is_path=any(_PATH_TYPE.search(str(get_origin(each) or each)) for each in (*names, *types)),
        is_string=written is parameter.empty or bool(_STRING_TYPE.fullmatch(str(whole))),
        is_optional=parameter.default is not parameter.empty,
    )


def _parts_of(kind: Any, depth: int = 6) -> Iterator[Any]:
    """`kind`, and then the types that it stands for or holds. An alias may hold itself."""
    yield kind
    if get_origin(kind) is Literal:
        return
    if hasattr(kind, "__metadata__"):
        inner = (kind.__origin__,)
    else:
        inner = get_args(kind) if (meant := without_alias(kind)) is kind else (meant,)
    for each in inner if depth else ():
        yield from _parts_of(each, depth - 1)


def _only_candidate(name: str, parameters: list[inspect.Parameter]) -> list[str]:
    """A guard that found nothing to check would only seem to protect."""
    candidates = [
        p.name
        for p in parameters
        if p.kind is not p.VAR_KEYWORD
        and not holds_text(p.name)
        and (isinstance(p.default, str) or p.default in (p.empty, None))
        and (p.annotation is p.empty or re.search(r"str|bytes|Any", str(p.annotation)))
    ]
    if len(candidates) != 1 and (candidates or not any(p.kind is p.VAR_KEYWORD for p in parameters)):
        raise SettingsError(
            f"Cannot tell which arguments of {name} are paths. Name them: @guard(paths=[...]), "
            "or annotate them as Path."
        )
    return candidates


class _GuardedObject:
    """Stands in for a tool object of any framework, with a check on each way to call it."""

    def __init__(self, gate: Gate, tool: Any, declared: Any) -> None:
        name = str(getattr(tool, "name", type(tool).__name__))
        tool = copy.copy(tool)
        entries, misfits = {}, []
        for entry in _ENTRY_POINTS:
            if callable(method := getattr(tool, entry, None)):
                try:
                    entries[entry] = checked_function(gate, method, declared, name)
                except SettingsError as error:  # such as invoke(input), beside a forward() that has the names
                    entries[entry] = checked_function(gate, method, [], name)
                    misfits.append(error)
        if misfits and len(misfits) == len(entries):
            raise misfits[0]
        getattr(tool, "__dict__", {}).update(entries)  # one entry point may hand bare arguments to another
        vars(self).update(entries, _guarded_tool=tool)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return vars(self).get("__call__", self._guarded_tool)(*args, **kwargs)

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_guarded_tool"), name)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self._guarded_tool)  # frameworks ask isinstance
