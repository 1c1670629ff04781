"""`@trace`: each call of a function as a span."""

import functools
import inspect
from collections.abc import AsyncGenerator, Callable, Generator
from typing import Any, TypeVar, overload

from tracefence.events.lines import Kind
from tracefence.recorder.current import current_span
from tracefence.recorder.manual import span
from tracefence.recorder.outcome import Outcome
from tracefence.recorder.tool_span import ToolSpan

F = TypeVar("F", bound=Callable[..., Any])
SpanMaker = Callable[[tuple[Any, ...], dict[str, Any]], span]

MAX_YIELDS = 100_000


class _Unrecorded(span):
    def begin(self) -> Outcome:
        return Outcome()


@overload
def trace(function: F, /) -> F: ...
@overload
def trace(name: str | None = None, *, kind: Kind = "chain", **details: Any) -> Callable[[F], F]: ...
def trace(name: Any = None, *, kind: Kind = "chain", **details: Any) -> Any:
    """Record each call of a function, with its arguments and its result. `details` go to `span`.

    Works on functions, coroutines and both kinds of generator, whose result is what they yield.
    """
    if callable(name) or isinstance(name, classmethod) or hasattr(name, "invoke"):
        return trace(kind=kind, **details)(name)
    span("", kind, **details)  # a misspelt detail fails here, not in every call

    def decorate(function: Callable[..., Any]) -> Any:
        if isinstance(function, staticmethod | classmethod):
            return type(function)(decorate(function.__func__))
        if hasattr(function, "invoke"):
            return function  # a LangChain tool or chain, which is recorded as it is
        label = name or getattr(function, "__name__", type(function).__name__)
        signature = inspect.signature(function)

        def make_span(args: tuple[Any, ...], kwargs: dict[str, Any]) -> span:
            here = current_span() if kind == "tool" else None
            if isinstance(here, ToolSpan) and here.run_id and here.raw_name == label:
                return _Unrecorded(label)  # `@tool` stands above this function, and has the call's span
            return span(label, kind, input=_input(signature, kind, args, kwargs), **details)

        if inspect.isasyncgenfunction(function):
            wrap = _async_generator
        elif inspect.isgeneratorfunction(function):
            wrap = _generator
        else:
            wrap = _coroutine if inspect.iscoroutinefunction(function) else _function
        return functools.wraps(function)(wrap(function, make_span))

    return decorate


def _input(signature: inspect.Signature, kind: Kind, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """The arguments by name. A model's prompt or a retriever's query is the first of them."""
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
    return next(iter(arguments.values()), None) if kind in ("llm", "retriever") else arguments


def _function(function: Callable[..., Any], make_span: SpanMaker) -> Callable[..., Any]:
    def traced(*args: Any, **kwargs: Any) -> Any:
        with make_span(args, kwargs) as step:
            step.output = function(*args, **kwargs)
            return step.output

    return traced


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
        is_text = self.span.kind != "retriever" and all(isinstance(item, str) for item in self.items)
        self._outcome.output = "".join(self.items) if is_text else self.items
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
