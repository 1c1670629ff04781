"""Recorded errors as Python objects again.

A recording is data from anywhere, so nothing that it names is imported, and no constructor of the
program's is called because a recording says so.
"""

import ast
import builtins
import re
import sys
from contextlib import suppress
from typing import Any

import msgspec

from tracefence.errors import Denied
from tracefence.guard import Refused
from tracefence.recorder.failures import path_of
from tracefence.replaying.recording import Call
from tracefence.tools.timeouts import ToolTimeout

_NOT_A_LITERAL = (ValueError, SyntaxError, TypeError, RecursionError, MemoryError)
_OS_ERROR = re.compile(r"\[Errno (\d{1,5})] (.*?)(?:: ('.*'|\".*\"))?", re.DOTALL)
_NAMED_MEMBERS = re.compile(r"( \(\d+ sub-exceptions?\)): .*", re.DOTALL)
_VALIDATION_ERROR = "pydantic_core._pydantic_core.ValidationError"
_PROBLEM = re.compile(
    r"^(?:(\S.*)\n)?  (\S.*) \[type=(\w+), input_value=(.*), input_type=\w+]$", re.MULTILINE
)
_BY_STATUS: dict[str, type[Exception]] = {"timeout": TimeoutError, "denied": Denied}


def error_of(call: Call) -> Exception:
    """It reads as the recorded one did, and is caught by the same `except` if its class is loaded."""
    text = call.error or ""
    if call.error_type is None and call.status == "timeout":
        return ToolTimeout(text)
    path = call.error_type or "Exception"
    name = re.sub(r"\W", "", path.rpartition(".")[2])
    message = "" if text == name else text.removeprefix(f"{name}: ")
    kind = _loaded(path)
    if "error_group" in call.details:
        if group := _group(call, kind):
            return group
        message = _NAMED_MEMBERS.sub(r"\1", message)  # it was too large to be kept whole
    if kind is Refused:
        return Refused(message.removeprefix("Refused: "))
    if kind and path == _VALIDATION_ERROR and (invalid := _validation_error(kind, message)):
        return invalid
    error = _built_in(kind, message) if kind and vars(builtins).get(name) == kind else None
    error = (
        error or _bare(kind, message) or _lookalike(kind or _BY_STATUS.get(call.status), path, name, message)
    )
    metadata = call.details.get("response_metadata")
    if isinstance(metadata, dict) and type(metadata.get("status_code")) is int:
        vars(error)["status_code"] = metadata["status_code"]
    return error


def _group(call: Call, kind: type[Exception] | None) -> Exception | None:
    """With its members, which `except*` looks at."""
    with suppress(TypeError, ValueError, LookupError):
        group = call.details["error_group"]
        members = [
            error_of(
                msgspec.structs.replace(
                    call, status="failure", error=each["error"], error_type=each["error_type"], details=each
                )
            )
            for each in group["errors"]
        ]
        own = kind if kind and issubclass(kind, ExceptionGroup) else ExceptionGroup
        if own.__str__ is ExceptionGroup.__str__:  # another would need the attributes that it had
            return ExceptionGroup.__new__(own, group["message"], members)
    return None


def _loaded(path: str) -> type[Exception] | None:
    found, seen, stack = None, set(), [Exception]
    while stack:
        kind = stack.pop(0)
        if id(kind) not in seen and "_stands_in" not in vars(kind):
            seen.add(id(kind))
            stack += type.__subclasses__(kind)
            if path_of(kind) == path:
                found = kind  # the last, if a script was run twice
    return found


def _built_in(kind: type[Exception], message: str) -> Exception | None:
    """With the arguments that it had, as a framework may show its `repr` to the model."""
    arguments: list[Any] = [message] if message else []
    with suppress(*_NOT_A_LITERAL):
        if issubclass(kind, KeyError):
            arguments = [ast.literal_eval(message)]
        elif issubclass(kind, OSError) and (parts := _OS_ERROR.fullmatch(message)):
            arguments = [int(parts[1]), parts[2], *([ast.literal_eval(parts[3])] if parts[3] else [])]
    with suppress(TypeError):  # a few need more than a message
        if str(error := kind(*arguments)) == message:
            return error
    return None


def _validation_error(kind: Any, message: str) -> Exception | None:
    """Pydantic's error cannot be imitated, and LangChain shows the model its fields and their messages."""
    heading, _, rest = message.partition("\n")
    title, custom = heading.partition(" for ")[2], sys.modules["pydantic_core"].PydanticCustomError
    problems = []
    for place, text, code, shown in _PROBLEM.findall(rest):
        problem = {"type": code, "loc": tuple(place.split(".")) if place else (), "input": shown}
        with suppress(*_NOT_A_LITERAL):
            problem["input"] = ast.literal_eval(shown)
        try:
            kind.from_exception_data(title, [problem])
        except (KeyError, TypeError):  # a user's own code, or one whose message has parameters
            problem["type"] = custom(code, text)
        problems.append(problem)
    return kind.from_exception_data(title, problems) if problems else None


def _bare(kind: type[Exception] | None, message: str) -> Exception | None:
    """The class itself, if it leaves its text to Python."""
    if kind is None or kind.__str__ not in (BaseException.__str__, OSError.__str__):
        return None
    if (error := _blank(kind)) is not None:
        error.args = (message,) if message else ()
    return error


def _lookalike(kind: type[Exception] | None, path: str, name: str, message: str) -> Exception:
    """Of a new class with the recorded name, below the nearest class that allows it."""
    members = {
        "_stands_in": True,
        "__module__": path.rpartition(".")[0],
        "__str__": lambda self: message,
        "__repr__": lambda self: f"{name}({message!r})",
    }
    for base in (kind or Exception).__mro__:
        with suppress(TypeError):
            if issubclass(base, Exception) and (error := _blank(type(name, (base,), members))) is not None:
                error.args = (message,)
                return error
    return Exception(message)


def _blank(kind: type[Exception]) -> Exception | None:
    """Made by Python's own base class, so that no `__new__` or `__init__` of the program's runs."""
    for base in (OSError, Exception):
        if issubclass(kind, base):
            with suppress(TypeError):
                return base.__new__(kind)
    return None
