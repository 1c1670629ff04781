"""`ToolRegistry`."""

import asyncio
import dataclasses
import functools
import inspect
import types
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar, overload

import msgspec

from tracefence.errors import SettingsError, did_you_mean
from tracefence.guard import WorkspaceGuard
from tracefence.masking import declare_sensitive
from tracefence.recorder.outcome import Outcome
from tracefence.settings import load_settings
from tracefence.settings.guard import Timeout
from tracefence.tools import bridge, files
from tracefence.tools.calls import Arguments, Call, Chain, Step, ToolResult, UnknownTool, failing_in
from tracefence.tools.registered import BadArguments, RegisteredTool, checked_sensitive, from_function
from tracefence.tools.rules import ToolRules
from tracefence.tools.text import FileToolError
from tracefence.tools.timeouts import Deadline

T = TypeVar("T")

_DEFAULT: Any = object()

# Set during a replay. It is told of each call, and may give a function to run in place of the tool's.
stand_in: Callable[[str, Any, RegisteredTool | None], Callable[..., Any] | None] | None = None


class ToolRegistry:
    """The tools that an agent may call. Each call is timed, held to a time limit and recorded.

    With a `guard`, path arguments are checked too, and its list of tools and its timeouts apply.
    """

    def __init__(self, guard: WorkspaceGuard | None = None) -> None:
        self._guard = guard
        self._rules = ToolRules(guard.settings, guard._gate) if guard else ToolRules(load_settings().guard)
        self._tools: dict[str, RegisteredTool] = {}

    def __contains__(self, name: object) -> bool:
        return name in self._tools

    def __iter__(self) -> Iterator[RegisteredTool]:
        return iter(list(self._tools.values()))

    def __len__(self) -> int:
        return len(self._tools)

    @overload
    def register(self, tool: T, /, *, sensitive: Iterable[str], **details: Any) -> T: ...
    @overload
    def register(self, /, *, sensitive: Iterable[str], **details: Any) -> Callable[[T], T]: ...
    def register(self, tool: Any = None, /, *, sensitive: Iterable[str], **details: Any) -> Any:
        """Add a function or a LangChain tool, and return it unchanged. Also a decorator.

        `sensitive` names the fields to keep out of the log; say `sensitive=[]` if there are none.
        `details` are `name`, `version`, `description`, `timeout` (seconds, or None for no limit), and
        `paths` as for a guard's decorator.
        """
        if tool is None:
            return lambda tool: self.register(tool, sensitive=sensitive, **details)
        entry = self._describe(tool, sensitive, **details)
        if self._tools.setdefault(entry.name, entry) is not entry:
            raise ValueError(f"A tool named {entry.name!r} is already registered. Pass another name=.")
        declare_sensitive(entry.name, entry.sensitive)
        return tool

    def register_file_tools(self) -> None:
        """Add the file tools of this registry's guard."""
        if self._guard is None:
            raise SettingsError("File tools need a workspace: ToolRegistry(WorkspaceGuard(...)).")
        for function in files.FileTools(self._guard).functions():
            self.register(_typed(function), sensitive=[], version=files.VERSION, paths=[])

    def invoke(self, name: str, arguments: Arguments = None, **details: Any) -> ToolResult:
        """Call a tool. A failure, a timeout and a refusal are results too, and are not raised.

        `details` go to the log: `thought`, `call_id`, `metadata` and `token_usage`.
        """
        return self._invoke(Call(name, arguments, **details))

    async def ainvoke(self, name: str, arguments: Arguments = None, **details: Any) -> ToolResult:
        return await self._ainvoke(Call(name, arguments, **details))

    def run_chain(self, steps: Iterable[Step], name: str = "tool_chain") -> list[ToolResult]:
        """Call tools in order, each recorded as the child of the last, until one does not succeed.

        A step is a name and its arguments, or a name and a function from the last output to them.
        """
        with Chain(name, steps) as chain:
            for call in chain:
                with chain.under_last_step():
                    chain.add(call, self._invoke(call))
        return chain.results

    async def arun_chain(self, steps: Iterable[Step], name: str = "tool_chain") -> list[ToolResult]:
        with Chain(name, steps) as chain:
            for call in chain:
                with chain.under_last_step():
                    chain.add(call, await self._ainvoke(call))
        return chain.results

    def prompt(self) -> str:
        """The tools that may be called, one to a line, for a system prompt."""
        lines = (
            f"- {tool.name}{tool.parameters}: {' '.join(tool.description.split())}".removesuffix(": ")
            for tool in self._allowed()
        )
        return "\n".join(lines)

    def to_langchain(self) -> list[Any]:
        """The tools that may be called, as LangChain tools with the same versions, checks and timeouts."""
        return [
            bridge.langchain().to_langchain(tool, self._guard and self._guard._gate)
            for tool in self._allowed()
        ]

    def _invoke(self, call: Call) -> ToolResult:
        tool = self._tools.get(call.name)
        deadline = Deadline(call.name, (tool and tool.timeout) or 0)
        with call.caught():
            if tool and tool.is_async:  # in a thread of its own, as this one may have a running loop
                return deadline.in_thread(lambda: asyncio.run(self._ainvoke(call)))
            call.output = deadline.wait_for(lambda: self._run(call, tool, deadline))
        return call.result()

    async def _ainvoke(self, call: Call) -> ToolResult:
        tool = self._tools.get(call.name)
        deadline = Deadline(call.name, (tool and tool.timeout) or 0)
        with call.caught():
            if tool and tool.is_async:
                with call.recorded(tool) as step:
                    work = self._admit(call, tool, step)()
                    step.output = call.output = await deadline.cancel_when_over(work)
            else:
                call.output = await deadline.await_thread(lambda: self._run(call, tool, deadline))
        return call.result()

    def _run(self, call: Call, tool: RegisteredTool | None, deadline: Deadline) -> Any:
        with call.recorded(tool) as step, deadline.watching():
            step.output = self._admit(call, tool, step)()
            if inspect.iscoroutine(step.output):  # from a plain function that wraps an async one
                step.output = asyncio.run(step.output)
            return step.output

    def _admit(self, call: Call, tool: RegisteredTool | None, step: Outcome) -> Callable[[], Any]:
        """The tool's function with its checked arguments, if the call may be made."""
        step.details["via"] = "registry"  # a replay can answer for this span, unlike for one of the user's
        if (answer := stand_in and stand_in(call.name, call.arguments, tool)) and tool:
            tool = dataclasses.replace(tool, function=answer)
        with failing_in(step, "selection"):
            if tool is None:
                names = [tool.name for tool in self._allowed()]
                advice = did_you_mean(call.name, names) or f" The tools are: {', '.join(names) or 'none'}."
                raise UnknownTool(f"There is no tool named {call.name!r}.{advice}")
            refused = self._rules.refusal(tool.name)
            if self._guard or self._rules.settings.tools is not None:
                self._rules.record(tool.name, refused)
            if refused:
                raise refused
        with failing_in(step, "parameters"):
            if call.broken:
                raise call.broken
            if not isinstance(call.arguments, dict):
                raise BadArguments(f"The arguments of {tool.name}{tool.parameters} must be a JSON object.")
            args, kwargs = tool.bind(call.arguments)
        return functools.partial(tool.function, *args, **kwargs)

    def _allowed(self) -> list[RegisteredTool]:
        return [tool for tool in self if self._rules.allows(tool.name)]

    def _describe(
        self,
        tool: Any,
        sensitive: Iterable[str],
        name: str | None = None,
        version: str | None = None,
        description: str | None = None,
        timeout: Any = _DEFAULT,
        paths: Any = None,
    ) -> RegisteredTool:
        gate = self._guard._gate if self._guard else None
        if paths and gate is None:
            raise SettingsError("paths= needs a workspace: ToolRegistry(WorkspaceGuard(...)).")
        own = None if timeout is _DEFAULT else Timeout.parse(timeout)
        describe = bridge.langchain().from_langchain if bridge.is_langchain_tool(tool) else from_function
        found: RegisteredTool = describe(tool, name, gate, paths)
        return dataclasses.replace(
            found,
            version=found.version if version is None else str(version),
            description=description or found.description,
            sensitive=checked_sensitive(found.name, sensitive, found.arguments),
            timeout=self._rules.timeout(found.name, found.timeout if own is None else own),
        )


def _typed(method: Any) -> Callable[..., str]:
    """A file tool that checks its arguments. A model may write "false", and that string is true."""
    signature = inspect.signature(method)

    @functools.wraps(method.__func__)
    def checked(self: files.FileTools, *args: Any, **kwargs: Any) -> str:
        arguments = signature.bind(*args, **kwargs).arguments
        for name, value in arguments.items():
            try:
                arguments[name] = msgspec.convert(value, method.__annotations__[name], strict=False)
            except msgspec.ValidationError as error:
                raise FileToolError(f"{name}: {error}.") from None
        return str(method(**arguments))

    return types.MethodType(checked, method.__self__)
