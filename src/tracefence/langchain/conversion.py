"""Between LangChain's tools and those of a registry or a guard. `tracefence.tools.bridge` loads this."""

import asyncio
import inspect
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from uuid import uuid4

from langchain_core.runnables import ensure_config
from langchain_core.tools import BaseTool, StructuredTool
from pydantic import ValidationError

from tracefence.functions import signature_of
from tracefence.guard.gate import Gate
from tracefence.langchain.fenced_tool import (
    fence_of,
    fenced,
    forbid_unknown_arguments,
    is_async,
    time_limit,
    with_path_checks,
)
from tracefence.langchain.runs import OpenRun, open_runs
from tracefence.langchain.signatures import described_as, gather_unknown_arguments
from tracefence.langchain.tool_calls import failed_phase
from tracefence.recorder.current import current_span
from tracefence.tools.calls import failing_in
from tracefence.tools.files import FileTools
from tracefence.tools.registered import RegisteredTool
from tracefence.tools.rules import ToolRules
from tracefence.tools.text import FileToolError
from tracefence.tools.timeouts import Deadline


def protect(gate: Gate, tool: BaseTool, declared: Any) -> BaseTool:
    return fenced(tool, rules=ToolRules(gate.settings, gate), **with_path_checks(gate, tool, declared))


def to_langchain(entry: RegisteredTool, gate: Gate | None) -> BaseTool:
    """LangChain's run of the tool is the record of the call, so the registry opens no span."""
    tool: BaseTool = entry.langchain_tool or _structured(entry)
    metadata = {**(tool.metadata or {}), **({"tool_version": entry.version} if entry.version else {})}
    tool = tool.model_copy(update={"description": entry.description or entry.name, "metadata": metadata})
    if entry.langchain_tool:
        return fenced(tool, timeout=entry.timeout)
    is_file_tool = isinstance(getattr(entry.function, "__self__", None), FileTools)
    parameters = signature_of(entry.function).parameters.values()
    if stars := next((each.name for each in parameters if each.kind is each.VAR_KEYWORD), None):
        gather_unknown_arguments(tool, stars, known={each.name for each in parameters})
    # Pydantic leaves a name such as `_runtime` out of the schema, and LangGraph still injects it.
    elif not any(each.name.startswith("_") for each in parameters):
        forbid_unknown_arguments(tool)
    told = (*fence_of(tool).told, *(OSError, FileToolError, ValidationError) * is_file_tool)
    return fenced(
        tool, timeout=entry.timeout, keeps_time=entry.is_async, told=told, held_by=(gate,) if gate else ()
    )


def from_langchain(tool: BaseTool, name: str | None, gate: Gate | None, paths: Any) -> RegisteredTool:
    """The registry's span is the record of the call, so LangChain's run of the tool is joined to it."""
    tool = tool.model_copy(update={"name": name or tool.name})
    tool = fenced(tool, **(with_path_checks(gate, tool, paths) if gate else {}))
    raising = tool.model_copy(update={"handle_tool_error": False, "handle_validation_error": False})

    # Through the class, and so past the fence's own time limit and messages: the registry has its own.
    def call(**arguments: Any) -> Any:
        with _joined_to_current_span() as options:
            return type(raising).run(raising, arguments, **options)

    async def call_async(**arguments: Any) -> Any:
        with _joined_to_current_span() as options:
            return await type(raising).arun(raising, arguments, **options)

    schemas = tool.args
    return RegisteredTool(
        name=tool.name,
        version=(tool.metadata or {}).get("tool_version"),
        description=tool.description,
        timeout=fence_of(tool).timeout,
        arguments=tuple(schemas),
        parameters=f"({', '.join(_parameter(key, schema) for key, schema in schemas.items())})",
        function=call_async if is_async(tool) else call,
        bind=lambda arguments: ((), dict(arguments)),
        langchain_tool=tool,
    )


def _structured(entry: RegisteredTool) -> BaseTool:
    like_the_tool = described_as(entry.function)

    def bound(arguments: dict[str, Any]) -> Any:
        span = current_span()
        if span is None:
            return entry.bind(arguments)
        with failing_in(span.outcome, "parameters"):
            return entry.bind(arguments)

    @like_the_tool
    def call(**arguments: Any) -> Any:
        args, kwargs = bound(arguments)
        return entry.function(*args, **kwargs)

    @like_the_tool
    async def call_async(**arguments: Any) -> Any:
        return await call(**arguments)

    @like_the_tool
    def call_and_wait(**arguments: Any) -> Any:
        return asyncio.run(Deadline(entry.name, time_limit.get()).cancel_when_over(call_async(**arguments)))

    documented = "\nArgs:" in (inspect.getdoc(call) or "")
    return StructuredTool.from_function(
        func=call_and_wait if entry.is_async else call,
        coroutine=call_async if entry.is_async else None,
        name=entry.name,
        description=entry.description or entry.name,
        parse_docstring=documented,
    )


@contextmanager
def _joined_to_current_span() -> Iterator[dict[str, Any]]:
    """A handler leaves alone a run that another has opened, and puts the run's children under its span."""
    config, run_id, span = ensure_config(), uuid4(), current_span()
    runs = open_runs(span.recorder.settings.dir) if span else {}
    if span:
        runs[run_id.int] = OpenRun(span, owner=None, labels=None, last_reply_before=None)
    try:
        yield {"run_id": run_id, "config": config, "callbacks": config.get("callbacks")}
    except Exception as error:
        if span:
            span.outcome.failed_phase = span.outcome.failed_phase or failed_phase(error)
        raise
    finally:
        runs.pop(run_id.int, None)


def _parameter(name: str, schema: Any) -> str:
    schema = schema if isinstance(schema, dict) else {}
    kind = f": {schema['type']}" if isinstance(schema.get("type"), str) else ""
    return name + kind + (f" = {schema['default']!r}" if "default" in schema else "")
