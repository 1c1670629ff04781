"""The fields that a tool has declared sensitive, and the calls of such a tool."""

import difflib
import functools
import inspect
import re
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

from tracefence.errors import did_you_mean
from tracefence.functions import signature_of
from tracefence.masking.containers import opens_object
from tracefence.masking.custom import named_values, names_pattern
from tracefence.masking.masks import SENSITIVE, is_mask
from tracefence.masking.names import spelling
from tracefence.masking.rule import Regex, Span

T = TypeVar("T")

DECLARED: dict[str, frozenset[str]] = {}
_FUNCTIONS: dict[
    frozenset[str], tuple[str, ...]
] = {}  # the fields declared on functions, by their parameters
_INJECTED = {"self", "config", "runtime", "callbacks", "state", "tool_call_id"}

# The keys under which each family of agents puts a call's tool and its arguments.
_CALLS = {
    "name": ("args", "arguments", "input", "partial_json"),
    "tool": ("tool_input",),
    "tool_name": ("input_params", "args", "arguments"),
    "action": ("action_input",),
}
_REACT_INPUT = Regex(r"""[\s*`]*Action\s*\d*\s*Input\s*\d*\s*:[ *]*"?([^\n]*?)"?[ \r]*(?:\n|$)""")


def declare_sensitive(tool_name: str, fields: Iterable[str]) -> None:
    """Have these arguments of a tool masked from now on, in every call of it in this process."""
    names = [fields] if isinstance(fields, str) else list(fields)
    if not all(isinstance(name, str) and spelling(name) for name in names):
        raise TypeError('Sensitive fields are given by name, as in @sensitive("address", "salary").')
    if names:
        DECLARED[tool_name] = DECLARED.get(tool_name, frozenset()) | frozenset(map(spelling, names))


def sensitive(*fields: str) -> Callable[[T], T]:
    """Decorate a function or a tool object, to have these arguments of it masked."""
    if not fields or not all(isinstance(field, str) for field in fields):
        raise TypeError('Name the fields to mask, as in @sensitive("address", "salary").')

    def declare(tool: T) -> T:
        name = getattr(tool, "name", None) or getattr(tool, "__name__", None)
        if not isinstance(name, str):
            raise TypeError(f"@sensitive needs a function or a tool with a name, not {type(tool).__name__}.")
        _refuse_unknown(fields, name, getattr(tool, "func", None) or tool)
        declare_sensitive(name, fields)
        if code := getattr(inspect.unwrap(tool), "__code__", None):  # type: ignore[arg-type]
            parameters = frozenset(code.co_varnames[: code.co_argcount + code.co_kwonlyargcount])
            _FUNCTIONS[parameters] = _FUNCTIONS.get(parameters, ()) + fields
        return tool

    return declare


def recognise_renamed(tool_name: str, parameters: Iterable[Any]) -> None:
    """A declared function may become a tool of another name, as under `@tool("pay")`. Its parameters tell."""
    if _FUNCTIONS and tool_name not in DECLARED:
        given = set(parameters)
        for own, fields in _FUNCTIONS.copy().items():
            if given == own - _INJECTED or (given <= own and given & set(fields) and len(given) > 1):
                declare_sensitive(tool_name, fields)


def _refuse_unknown(fields: Iterable[str], tool_name: str, function: Any) -> None:
    """A misspelt field would leak in silence. One may be nested, so only flat signatures can tell."""
    if not inspect.isfunction(function):
        return
    parameters = signature_of(function).parameters
    types = {getattr(each.annotation, "__name__", str(each.annotation)) for each in parameters.values()}
    open_ended = any(each.kind is each.VAR_KEYWORD for each in parameters.values())
    if types and types <= {"str", "int", "float", "bool"} and not open_ended:
        for field in fields:
            if spelling(field) not in map(spelling, parameters):
                raise TypeError(f"{tool_name} has no argument {field!r}.{did_you_mean(field, parameters)}")


def is_declared(tool_name: str) -> bool:
    """A model that misspells a tool's name still gives it the same values."""
    if tool_name not in DECLARED and DECLARED and (meant := nearest(tool_name[:100], frozenset(DECLARED))):
        DECLARED[tool_name] = DECLARED[meant]
    return tool_name in DECLARED


@functools.lru_cache(maxsize=4096)
def nearest(name: str, choices: frozenset[str]) -> str | None:
    """The choice of which `name` may be a misspelling."""
    spelled = {spelling(choice): choice for choice in choices}
    return next((spelled[near] for near in difflib.get_close_matches(spelling(name), spelled, 1, 0.72)), None)


def call_in(mapping: dict[Any, Any]) -> tuple[str, list[str]] | None:
    """If `mapping` is a call of a tool with declared fields: the tool, and the keys of its arguments."""
    for key, argument_keys in _CALLS.items():
        name = mapping.get(key)
        if (
            type(name) is str
            and (keys := [key for key in argument_keys if key in mapping])
            and is_declared(name)
        ):
            return name, keys
    return None


def spans_in_arguments(tool_name: str, text: str) -> list[Span]:
    """The declared fields in arguments that are text: JSON, whole or broken, or else one bare value."""
    if text.lstrip().startswith("{"):
        return _fields_in(text, DECLARED[tool_name])
    return [(0, len(text), SENSITIVE)] if text and not is_mask(text) else []


def spans_in_text(text: str) -> list[Span]:
    """The declared fields in calls that are written out as text, as a ReAct agent writes them."""
    spans = []
    for name, fields in DECLARED.copy().items():
        if name in text:
            spans += _fields_in(text, fields, quoted_only=True)
            for mention in re.finditer(re.escape(name), text):
                given = _REACT_INPUT.match(text, mention.end())
                if given and given[1] and not given[1].startswith("{") and not is_mask(given[1]):
                    spans.append((*given.span(1), SENSITIVE))
    return spans


def _fields_in(text: str, fields: frozenset[str], quoted_only: bool = False) -> list[Span]:
    values = named_values(text, _pattern(fields))
    if quoted_only:  # not the tool's signature or schema in a prompt
        values = [value for value in values if _is_literal(text, value[0])]
    return [(start, end, SENSITIVE) for start, end, _ in values]


def _is_literal(text: str, start: int) -> bool:
    if _SCHEMA_KEY.search(text, max(start - 20, 0), start):
        return False
    return text[start - 1] in "\"'>" or text[start].isdigit() or bool(opens_object.match(text, start))


_SCHEMA_KEY = Regex(r"""["'](?:type|title|description)\\*["']: ?\\*["']$""")
_pattern = functools.lru_cache(maxsize=256)(names_pattern)
