"""A copy of a LangChain tool with checks and a time limit around it.

The checks run inside the tool's own run, so LangChain reports one call, with the model's arguments, and
any handler sees a refusal. Outside the run, a refusal or a timeout becomes a message for the model.
"""

import functools
from collections.abc import Callable
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import dataclass, replace
from typing import Any

from langchain_core.messages import ToolMessage
from langchain_core.tools import BaseTool

from tracefence.errors import Denied
from tracefence.events.lines import Phase
from tracefence.guard.arguments import PathArguments, repacked, unpacked
from tracefence.guard.decisions import tool_span
from tracefence.guard.gate import Gate
from tracefence.guard.refusal import Refused
from tracefence.guard.tool_signs import Parameter, ToolSigns
from tracefence.tools.rules import Spent, ToolRules, call_key
from tracefence.tools.timeouts import Deadline, ToolTimeout

_PATH_FORMATS = ("path", "file-path", "directory-path")


@dataclass(frozen=True)
class Fence:
    """What holds for one tool."""

    paths: tuple[PathArguments, ...] = ()
    held_by: tuple[Gate, ...] = ()  # the guards whose rules need no further check of the arguments
    timeout: float | None = None  # None leaves it to the rules
    keeps_time: bool = False  # the tool ends itself after `time_limit`
    told: tuple[type[Exception], ...] = (Denied, ToolTimeout)  # these go to the model, and the run goes on
    rules: ToolRules | None = None
    spent_in: Callable[[Any], Spent] | None = None  # by the callbacks of a run, where no middleware counts
    body: Any = None  # the tool's own `_run` and `_arun`


@dataclass
class _Call:
    deadline: Deadline
    refused: Refused | None = None
    key: str = ""
    spent: Spent | None = None
    failed: bool = False


_call: ContextVar[_Call | None] = ContextVar("tracefence_call", default=None)
# What the middleware has counted, for the tool that it is about to run.
counted: ContextVar[tuple[str, Spent] | None] = ContextVar("tracefence_counted", default=None)
time_limit: ContextVar[float] = ContextVar("tracefence_time_limit", default=0)


def fence_of(tool: BaseTool) -> Fence:
    found: Fence | None = vars(tool).get("_fence")
    if found:
        return found
    functions = [f for f in (getattr(tool, "func", None), getattr(tool, "coroutine", None)) if f]
    decorated = [set(getattr(function, "_held_by", ())) for function in functions] or [set()]
    return Fence(held_by=tuple(set.intersection(*decorated)), body=(tool._run, tool._arun))


def fenced(tool: BaseTool, **changes: Any) -> BaseTool:
    """`tool` itself is left as it is. Fencing a fenced tool changes its fence and adds no second one."""
    fence, copy = replace(fence_of(tool), **changes), tool.model_copy()
    runner = _Runner(copy, fence)
    body, async_body = fence.body

    @functools.wraps(body)  # LangChain reads the signature to see what to pass
    def _run(*args: Any, **kwargs: Any) -> Any:
        return runner.run_body(body, args, kwargs)

    @functools.wraps(async_body)
    async def _arun(*args: Any, **kwargs: Any) -> Any:
        return await runner.arun_body(async_body, args, kwargs)

    vars(copy).update(_fence=fence, _run=_run, _arun=_arun, run=runner.run, arun=runner.arun)
    return copy


def with_path_checks(gate: Gate, tool: BaseTool, declared: Any = None) -> dict[str, Any]:
    """The changes to the tool's fence that make it keep to `gate`."""
    fence = fence_of(tool)
    if gate in fence.held_by and declared is None:
        return {}
    paths = path_arguments(gate, tool, declared)
    return {"paths": (*fence.paths, paths), "held_by": (*fence.held_by, gate)}


def path_arguments(gate: Gate, tool: BaseTool, declared: Any) -> PathArguments:
    parameters = {name: _described(schema) for name, schema in tool.args.items()}
    annotations = tool.metadata or {}
    with suppress(KeyError, TypeError):  # metadata is the user's, so "mcp" may hold anything
        annotations = annotations["mcp"]["tool"]["annotations"] or annotations
    read_only = True in (annotations.get("readOnlyHint"), annotations.get("read_only_hint"))
    signs = ToolSigns(tool.name, tool.description, parameters)
    return PathArguments(gate, signs, declared, open_ended=not parameters, read_only=read_only)


def forbid_unknown_arguments(tool: BaseTool) -> None:
    """To ignore a model's append=True would lose the file's text."""
    schema: Any = tool.args_schema
    schema.model_config["extra"] = "forbid"
    schema.model_rebuild(force=True)


def is_async(tool: BaseTool) -> bool:
    if hasattr(tool, "coroutine"):
        return tool.coroutine is not None
    return type(tool)._arun is not BaseTool._arun


def _described(schema: Any) -> Parameter:
    if not isinstance(schema, dict):
        return Parameter()
    choices = [_described(choice) for choice in schema.get("anyOf", ())]
    inner = [*choices, *([_described(schema["items"])] if "items" in schema else [])]
    is_untyped = schema.keys().isdisjoint(("type", "anyOf", "$ref"))
    is_string = (is_untyped or schema.get("type") == "string") and "enum" not in schema
    return Parameter(
        description=str(schema.get("description") or "".join(each.description for each in inner)),
        is_path=schema.get("format") in _PATH_FORMATS or any(each.is_path for each in inner),
        is_string=is_string or any(choice.is_string for choice in choices),
        is_optional="default" in schema,
    )


class _Runner:
    def __init__(self, tool: BaseTool, fence: Fence) -> None:
        self._tool, self._fence = tool, fence

    @functools.cached_property
    def _schemas(self) -> dict[str, Any]:
        return self._tool.args

    def run(self, tool_input: Any, *args: Any, **kwargs: Any) -> Any:
        call, tool_input = self._begin(tool_input, kwargs)
        wait = call.deadline.in_thread if self._fence.keeps_time else call.deadline.wait_for
        try:
            result = wait(lambda: self._run_as(call, tool_input, args, kwargs))
        except self._fence.told as error:
            result = self._told(call, error, kwargs)
        return self._counted(call, result)

    async def arun(self, tool_input: Any, *args: Any, **kwargs: Any) -> Any:
        call, tool_input = self._begin(tool_input, kwargs)
        token = _call.set(call)
        try:
            if is_async(self._tool):
                result = await type(self._tool).arun(self._stand_in(call), tool_input, *args, **kwargs)
            else:
                waiter = Deadline(self._tool.name, 0) if self._fence.keeps_time else call.deadline
                result = await waiter.await_thread(lambda: self._run_as(call, tool_input, args, kwargs))
        except self._fence.told as error:
            result = self._told(call, error, kwargs)
        finally:
            _call.reset(token)
        return self._counted(call, result)

    def run_body(self, body: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        call = self._take_call()
        with call.deadline.watching():
            args, kwargs = self._admit(call, args, kwargs)
            result = body(*args, **kwargs)
        call.failed = False
        return result

    async def arun_body(self, body: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        call = self._take_call()
        args, kwargs = self._admit(call, args, kwargs)
        result = await call.deadline.cancel_when_over(body(*args, **kwargs))
        call.failed = False
        return result

    def _begin(self, tool_input: Any, kwargs: dict[str, Any]) -> tuple[_Call, Any]:
        name, fence = self._tool.name, self._fence
        if isinstance(tool_input, str) and self._tool.args_schema is not None:
            tool_input = self._from_text(tool_input)
        call = self._new_call()
        if fence.rules is None:
            return call, tool_input
        key, spent = counted.get() or ("", None)
        if fence.spent_in:
            call.key = key = call_key(name, tool_input)
            call.spent = spent = fence.spent_in(kwargs.get("callbacks"))
        call.refused, call.failed = fence.rules.refusal(name, key, spent), True
        if call.spent:
            call.spent.calls += 1
        return call, tool_input

    def _new_call(self) -> _Call:
        name, fence = self._tool.name, self._fence
        return _Call(
            Deadline(name, fence.rules.timeout(name, fence.timeout) if fence.rules else fence.timeout or 0)
        )

    def _from_text(self, text: str) -> Any:
        """A text-based agent gives one string. It is the arguments as JSON, or else the first of them."""
        names = list(self._schemas)
        arguments = unpacked(text)
        if isinstance(arguments, dict) and (len(names) > 1 or set(arguments) <= set(names)):
            return arguments
        return {names[0]: text} if names else text

    def _run_as(self, call: _Call, tool_input: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        token = _call.set(call)
        try:
            return type(self._tool).run(self._stand_in(call), tool_input, *args, **kwargs)
        finally:
            _call.reset(token)

    def _stand_in(self, call: _Call) -> BaseTool:
        """A refused call is refused whatever its arguments are, so they are not even parsed."""
        if not call.refused:
            return self._tool
        tool = self._tool.model_copy()
        vars(tool)["_to_args_and_kwargs"] = lambda *_: ((), {})
        return tool

    def _take_call(self) -> _Call:
        """Tools that this one calls must not take its call for theirs."""
        call = _call.get() or self._new_call()
        time_limit.set(call.deadline.seconds)
        _call.set(None)
        counted.set(None)
        return call

    def _admit(
        self, call: _Call, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> tuple[tuple[Any, ...], dict[str, Any]]:
        phase: Phase = "selection"
        try:
            if self._fence.rules:
                self._fence.rules.record(self._tool.name, call.refused)
            if call.refused:
                raise call.refused
            phase = "parameters"
            for paths in self._fence.paths:
                args, kwargs = self._check(paths, args, kwargs)
        except Refused:
            if span := tool_span():
                span.outcome.failed_phase = phase
            raise
        return args, kwargs

    def _check(
        self, paths: PathArguments, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> tuple[tuple[Any, ...], dict[str, Any]]:
        schemas = self._schemas
        given = self._tool._filter_injected_args(kwargs)
        if "config" not in schemas:
            given.pop("config", None)
        for name, schema in schemas.items():  # the tool would take a default path from its own folder
            default = schema.get("default") if isinstance(schema, dict) else None
            if not args and name not in given and default and paths.is_path(name):
                given[name] = default
        if args and isinstance(packed := unpacked(args[0]), dict):
            args = (repacked(args[0], packed, paths.check(packed)), *args[1:])
        elif args:
            args = (*paths.check({next(iter(schemas), "tool_input"): args[0]}).values(), *args[1:])
        return args, kwargs | paths.check(given)

    def _told(self, call: _Call, error: Exception, kwargs: dict[str, Any]) -> Any:
        call.failed = True
        text = str(error) if isinstance(error, Refused) else f"Error: {error}"
        if (call_id := kwargs.get("tool_call_id")) is None:
            return text
        return ToolMessage(text, tool_call_id=call_id, name=self._tool.name, status="error")

    def _counted(self, call: _Call, result: Any) -> Any:
        if call.spent is None or self._fence.rules is None:
            return result
        call.spent.note(call.key, call.failed)
        return with_reminder(
            result, self._fence.rules.reminder(self._tool.name, call.spent.failures[call.key])
        )


def with_reminder(result: Any, reminder: str) -> Any:
    if not reminder or not isinstance(result, str | ToolMessage):
        return result
    if isinstance(result, str):
        return result + reminder
    content = result.content
    longer = (
        content + reminder if isinstance(content, str) else [*content, {"type": "text", "text": reminder}]
    )
    return result.model_copy(update={"content": longer})
