"""`GuardMiddleware`: the guard's rules for every tool of an agent."""

import threading
from collections import OrderedDict
from collections.abc import Awaitable, Callable, Iterable, Sequence
from typing import Any, TypeVar

import msgspec
from langchain.agents.middleware import AgentMiddleware, ModelRequest, ModelResponse, ToolCallRequest
from langchain_core.messages import AIMessage, SystemMessage, ToolMessage
from langchain_core.tools import BaseTool
from langchain_core.tools import tool as as_tool

from tracefence.errors import Denied, SettingsError, did_you_mean
from tracefence.guard import Refused, WorkspaceGuard
from tracefence.guard.arguments import PathArguments
from tracefence.guard.decisions import ARGUMENT_CHECK
from tracefence.guard.prompt import boundary
from tracefence.guard.tool_signs import ToolSigns
from tracefence.langchain.fenced_tool import (
    counted,
    fence_of,
    fenced,
    path_arguments,
    with_path_checks,
    with_reminder,
)
from tracefence.langchain.spending import calls_in_last_reply, messages_of, spent_in, stamp_totals
from tracefence.recorder.manual import span
from tracefence.settings import load_settings
from tracefence.tools.rules import Spent, ToolRules, call_key

T = TypeVar("T")

SETTINGS = ("tools", "path_arguments", "timeout", "timeouts", "max_failures", "max_calls", "max_tokens")
MAX_REMEMBERED = 1024


class GuardMiddleware(AgentMiddleware[Any, Any]):
    """Holds every tool of an agent to `guard`: its paths, its list of tools, its timeouts and its budgets.

    A refusal goes back to the model as an error message, and the run goes on. `settings` take the place
    of the guard's own: tools, path_arguments, timeout, timeouts, max_failures, max_calls and max_tokens.
    """

    def __init__(self, guard: WorkspaceGuard, **settings: Any) -> None:
        for name in settings.keys() - SETTINGS:
            advice = did_you_mean(name, SETTINGS) or " Rules about files go to WorkspaceGuard."
            raise SettingsError(f"{name!r} is not a setting of GuardMiddleware.{advice}")
        if settings.get("tools") is not None and not isinstance(settings["tools"], str):
            settings["tools"] = [_name_of(tool) for tool in settings["tools"]]
        given = load_settings(guard=settings).guard
        merged = msgspec.structs.replace(guard.settings, **{name: getattr(given, name) for name in settings})
        self.guard = guard
        self._rules = ToolRules(merged, guard._gate)
        self._boundary = boundary(guard._gate)
        self._mutex = threading.Lock()
        self._fenced: OrderedDict[int, tuple[BaseTool, BaseTool]] = OrderedDict()
        self._executor_runs: OrderedDict[Any, Spent] = OrderedDict()

    def wrap_tools(self, tools: Iterable[BaseTool | Callable[..., Any]]) -> list[BaseTool]:
        """Copies of `tools` that keep to these rules by themselves, for an `AgentExecutor`."""
        if self._rules.settings.max_tokens:
            raise SettingsError(
                "max_tokens cannot be kept by tools alone, which never see the model's usage. "
                "Use create_agent, or pass max_tokens=None."
            )
        every = (tool if isinstance(tool, BaseTool) else as_tool(tool) for tool in tools)
        return [self._fence(tool, spent_in=self._spent_by_executor) for tool in every]

    def wrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[Any], ModelResponse[Any]]
    ) -> Any:
        return self._last_word(request) or self._stamped(request, handler(self._informed(request)))

    async def awrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[Any], Awaitable[ModelResponse[Any]]]
    ) -> Any:
        return self._last_word(request) or self._stamped(request, await handler(self._informed(request)))

    def wrap_tool_call(self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Any]) -> Any:
        key, spent = _count(request)
        token = counted.set((key, spent))
        try:
            result = handler(self._guarded(request, key, spent))
        except Denied as denied:
            result = _error_message(request, denied)
        finally:
            counted.reset(token)
        return self._reminded(request, result, spent.failures[key])

    async def awrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Awaitable[Any]]
    ) -> Any:
        key, spent = _count(request)
        token = counted.set((key, spent))
        try:
            result = await handler(self._guarded(request, key, spent))
        except Denied as denied:
            result = _error_message(request, denied)
        finally:
            counted.reset(token)
        return self._reminded(request, result, spent.failures[key])

    def _informed(self, request: ModelRequest[Any]) -> ModelRequest[Any]:
        """The model is told the boundary, and is not offered tools that would be refused."""
        system = request.system_message
        if system is None:
            system = SystemMessage(self._boundary)
        elif self._boundary not in system.text:  # it is, where the user passed guard.prompt()
            content = system.content
            added = {"type": "text", "text": self._boundary}
            longer = f"{content}\n\n{self._boundary}" if isinstance(content, str) else [*content, added]
            system = system.model_copy(update={"content": longer})
        tools = [tool for tool in request.tools if self._rules.allows(_name_of(tool))]
        return request.override(system_message=system, tools=tools)

    def _last_word(self, request: ModelRequest[Any]) -> AIMessage | None:
        """Ends a run that is past a limit. After the call budget, the model has one turn to answer."""
        settings = self._rules.settings
        if not (settings.max_calls or settings.max_tokens or settings.max_failures):
            return None
        messages = messages_of(request.state)
        spent = spent_in(messages)
        refused = self._rules.over_tokens(spent)
        if settings.max_calls and spent.calls - calls_in_last_reply(messages) > settings.max_calls:
            refused = Refused(f"the budget of {settings.max_calls} tool calls is used up.", "call-budget")
        if (
            settings.max_failures
            and (worst := max(spent.failures.values(), default=0)) >= settings.max_failures
        ):
            refused = self._rules.loop(worst)
        if refused is None:
            return None
        self._rules.decisions.deny(refused, ARGUMENT_CHECK, operation="stop")
        return AIMessage(f"The run was stopped: {refused.reason}")

    def _stamped(self, request: ModelRequest[Any], response: ModelResponse[Any]) -> ModelResponse[Any]:
        has_budget = bool(self._rules.settings.max_calls or self._rules.settings.max_tokens)
        stamp_totals(messages_of(request.state), response.result, has_budget)
        return response

    def _guarded(self, request: ToolCallRequest, key: str, spent: Spent) -> ToolCallRequest:
        tool, call = request.tool, request.tool_call
        if tool is not None and _runs_as_usual(tool):
            return request.override(tool=self._fenced_once(tool))
        # Another middleware will supply the tool, or its class has its own way in: check the bare call.
        try:
            if refused := self._rules.refusal(call["name"], key, spent):
                raise refused
            declared = self._rules.settings.path_arguments.get(call["name"])
            if tool is None:
                paths = PathArguments(self.guard._gate, ToolSigns(call["name"]), declared, open_ended=True)
            else:
                paths = path_arguments(self.guard._gate, tool, declared)
            arguments = paths.resolve(call["args"])
        except Refused as refusal:
            with span(call["name"], "tool", input=call["args"], call_id=call["id"]) as step:
                self._rules.record(call["name"], refusal)
                step.fail(str(refusal), status="denied", phase="parameters" if refusal.path else "selection")
            raise
        if tool is None:
            return request.override(tool_call={**call, "args": arguments})
        return request.override(tool_call={**call, "args": arguments}, tool=self._fenced_once(tool))

    def _fence(self, tool: BaseTool, **changes: Any) -> BaseTool:
        gate, declared = self.guard._gate, self._rules.settings.path_arguments.get(tool.name)
        if gate not in fence_of(tool).held_by:
            changes |= with_path_checks(gate, tool, declared)
        return fenced(tool, rules=self._rules, **changes)

    def _fenced_once(self, tool: BaseTool) -> BaseTool:
        with self._mutex:  # the entry keeps `tool` alive, so its id is not reused
            return _remembered(self._fenced, id(tool), lambda: (tool, self._fence(tool, spent_in=None)))[1]

    def _spent_by_executor(self, callbacks: Any) -> Spent:
        if (run := getattr(callbacks, "parent_run_id", None)) is None:
            return Spent()
        with self._mutex:
            return _remembered(self._executor_runs, run, Spent)

    def _reminded(self, request: ToolCallRequest, result: Any, earlier_failures: int) -> Any:
        if not (isinstance(result, ToolMessage) and result.status == "error"):
            return result
        return with_reminder(result, self._rules.reminder(request.tool_call["name"], earlier_failures + 1))


def _count(request: ToolCallRequest) -> tuple[str, Spent]:
    call = request.tool_call
    return call_key(call["name"], call["args"]), spent_in(messages_of(request.state), call["id"])


def _error_message(request: ToolCallRequest, error: Exception) -> ToolMessage:
    call = request.tool_call
    return ToolMessage(str(error), tool_call_id=call["id"], name=call["name"], status="error")


def _runs_as_usual(tool: BaseTool) -> bool:
    entries: Sequence[Any] = [getattr(type(tool), name) for name in ("invoke", "ainvoke", "run", "arun")]
    return all(entry.__module__.startswith(("langchain_core.", "tracefence.")) for entry in entries)


def _name_of(tool: Any) -> str:
    if isinstance(tool, dict):  # a provider's own tool
        return str(tool.get("name") or tool.get("function", {}).get("name") or tool.get("type"))
    return str(getattr(tool, "name", None) or getattr(tool, "__name__", tool))


def _remembered(cache: OrderedDict[Any, T], key: Any, make: Callable[[], T]) -> T:
    if key not in cache:
        cache[key] = make()
        if len(cache) > MAX_REMEMBERED:
            cache.popitem(last=False)
    cache.move_to_end(key)
    return cache[key]
