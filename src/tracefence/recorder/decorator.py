"""`@trace`: each call of a function as a span."""

import functools
import inspect
from collections.abc import AsyncGenerator, Callable, Coroutine, Generator
from types import CoroutineType
from typing import Any, TypeVar, overload

from tracefence.events.lines import Kind
from tracefence.functions import signature_of
from tracefence.masking.declared import DECLARED
from tracefence.recorder.current import current_span
from tracefence.recorder.manual import span
from tracefence.recorder.outcome import Outcome
from tracefence.recorder.spans import LiveSpan
from tracefence.recorder.streams import assembled
from tracefence.recorder.tool_span import ToolSpan

F = TypeVar("F", bound=Callable[..., Any])
SpanMaker = Callable[[tuple[Any, ...], dict[str, Any]], span]

MAX_YIELDS = 100_000
_INPUT_NAMES = {"llm": ("messages", "prompt", "input", "contents"), "retriever": ("query", "question")}


class _Unrecorded(span):
    def begin(self) -> Outcome:
        return Outcome()


class _Call(span):
    """Its `input` is the arguments by name, of which a model's prompt or a retriever's query is one."""

    function_name = ""

    def _input_of(self, live: LiveSpan) -> Any:
        arguments = self.input
        if self.kind != "tool" and self.function_name in DECLARED:  # a tool's span masks them itself
            arguments = live.draft().capture_arguments(self.function_name, arguments).plain
        if self.kind not in _INPUT_NAMES:
            return arguments
        named = (arguments[name] for name in _INPUT_NAMES[self.kind] if arguments.get(name) is not None)
        return next(named, next(iter(arguments.values()), None))


@overload
def trace(function: F, /) -> F: ...
@overload
def trace(name: str | None = None, *, kind: Kind = "chain", **details: Any) -> Callable[[F], F]: ...
def trace(name: Any = None, *, kind: Kind = "chain", **details: Any) -> Any:
    """Record each call of a function, with its arguments and its result. `details` go to `span`.

    Works on functions, coroutines and both kinds of generator, whose result is what they yield.
    """
    if callable(name) or isinstance(name, classmethod | property) or hasattr(name, "invoke"):
        return trace(kind=kind, **details)(name)
    span("", kind, **details)  # a misspelt detail fails here, not in every call

    def decorate(function: Callable[..., Any]) -> Any:
        if isinstance(function, staticmethod | classmethod):
            return type(function)(decorate(function.__func__))
        if hasattr(function, "invoke"):
            return function  # a LangChain tool or chain, which is recorded as it is
        if isinstance(function, type | property):
            raise TypeError("@trace takes a function. Put it on a class's methods, or below @property.")
        function_name = getattr(function, "__name__", type(function).__name__)
        label = name or function_name
        signature = _signature(function)

        def make_span(args: tuple[Any, ...], kwargs: dict[str, Any]) -> span:
            here = current_span() if kind == "tool" else None
            if isinstance(here, ToolSpan) and here.run_id and here.raw_name == label:
                return _Unrecorded(label)  # `@tool` stands above this function, and has the call's span
            call = _Call(label, kind, input=_arguments(signature, args, kwargs), **details)
            call.function_name = function_name
            if kind == "llm" and call.tools is None:
                call.tools = _definitions(call.input.get("tools"))
            return call

        if inspect.isasyncgenfunction(function):
            wrap = _async_generator
        elif inspect.isgeneratorfunction(function):
            wrap = _generator
        else:
            wrap = _coroutine if inspect.iscoroutinefunction(function) else _function
        traced = functools.wraps(function)(wrap(function, make_span))
        vars(traced).update(_methods(function))
        return traced

    return decorate


def _signature(function: Callable[..., Any]) -> inspect.Signature:
    try:
        return signature_of(function)
    except ValueError:  # many builtins have none
        return inspect.signature(lambda *args, **kwargs: None)


def _methods(function: Callable[..., Any]) -> dict[str, Any]:
    """Those of a callable object, such as `cache_clear`. `functools.wraps` copies only its `__dict__`."""
    kind = type(function)
    public = (name for name in dir(kind) if not name.startswith("_"))
    members = {name: inspect.getattr_static(kind, name, None) for name in public}  # no property is run
    methods = (name for name, member in members.items() if callable(member) and inspect.isroutine(member))
    return {name: getattr(function, name) for name in methods}


def _arguments(signature: inspect.Signature, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
    try:
        bound = signature.bind(*args, **kwargs)
    except TypeError:
        return {"args": args, **kwargs}  # the call itself will raise
    bound.apply_defaults()
    arguments = dict(bound.arguments)
    first = next(iter(arguments), None)
    if first == "self" or (first == "cls" and isinstance(arguments[first], type)):
        del arguments[first]
    for name, parameter in signature.parameters.items():
        if parameter.kind is parameter.VAR_KEYWORD:
            arguments |= arguments.pop(name)
    return arguments


def _definitions(tools: Any) -> list[Any] | None:
    """Only those as a provider takes them: the names of functions and other objects are not recorded."""
    return tools if type(tools) is list and all(type(tool) is dict for tool in tools) else None


def _function(function: Callable[..., Any], make_span: SpanMaker) -> Callable[..., Any]:
    def traced(*args: Any, **kwargs: Any) -> Any:
        recorded = make_span(args, kwargs)
        with recorded as step:
            result = function(*args, **kwargs)
            if recorded.live and type(result) is CoroutineType:
                recorded.outlives_block = True
                awaited: Any = _awaited(_Pending(result, recorded), step)
                awaited.__name__, awaited.__qualname__ = result.__name__, result.__qualname__
                return awaited
            step.output = result
            return result

    return traced


class _Pending:
    """A coroutine that is cancelled or closed before its first step runs none of `_awaited`."""

    def __init__(self, coroutine: Coroutine[Any, Any, Any], recorded: span) -> None:
        self.coroutine, self.span, self.began = coroutine, recorded, False

    def __del__(self) -> None:
        if not self.began:
            self.coroutine.close()
            self.span.finish(GeneratorExit())


async def _awaited(pending: _Pending, step: Outcome) -> Any:
    """Behind a plain wrapper, as in OpenAI's async client, the work is done after the call returns."""
    pending.began = True
    with pending.span.continued():
        step.output = await pending.coroutine
        return step.output


def _coroutine(function: Callable[..., Any], make_span: SpanMaker) -> Callable[..., Any]:
    async def traced(*args: Any, **kwargs: Any) -> Any:
        with make_span(args, kwargs) as step:
            step.output = await function(*args, **kwargs)
            return step.output

    return traced


class _Stream:
    """The span of a generator, which is current only while the generator itself runs."""

    def __init__(self, recorded: span) -> None:
        self.span = recorded
        self.items: list[Any] = []

    def __enter__(self) -> "_Stream":
        self._outcome: Outcome = self.span.begin()
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        try:
            self._outcome.output = self.items if self.span.kind == "retriever" else assembled(self.items)
        except Exception:  # noqa: BLE001 - they only looked like a model's chunks
            self._outcome.output = self.items
        self.span.finish(error)

    def add(self, item: Any) -> Any:
        if self.span.live and len(self.items) < MAX_YIELDS:
            self.items.append(item.copy() if type(item) in (dict, list) else item)  # it may be used again
        return item


def _generator(function: Callable[..., Any], make_span: SpanMaker) -> Callable[..., Any]:
    def traced(*args: Any, **kwargs: Any) -> Generator[Any, Any, Any]:
        with _Stream(make_span(args, kwargs)) as stream:
            generator = function(*args, **kwargs)
            resume, value = generator.send, None
            while True:
                try:
                    with stream.span.resumed():
                        item = resume(value)
                except StopIteration as stop:
                    return stop.value
                try:
                    resume, value = generator.send, (yield stream.add(item))
                except BaseException as error:  # noqa: BLE001 - thrown on into the generator, GeneratorExit too
                    resume, value = generator.throw, error

    return traced


def _async_generator(function: Callable[..., Any], make_span: SpanMaker) -> Callable[..., Any]:
    async def traced(*args: Any, **kwargs: Any) -> AsyncGenerator[Any, Any]:
        with _Stream(make_span(args, kwargs)) as stream:
            generator = function(*args, **kwargs)
            resume, value = generator.asend, None
            while True:
                try:
                    with stream.span.resumed():
                        item = await resume(value)
                except StopAsyncIteration:
                    return
                try:
                    resume, value = generator.asend, (yield stream.add(item))
                except BaseException as error:  # noqa: BLE001
                    resume, value = generator.athrow, error

    return traced
