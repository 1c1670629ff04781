"""The tools that come with a guard."""

from collections.abc import Callable
from typing import Any

from langchain_core.tools import BaseTool, StructuredTool
from pydantic import ValidationError

from tracefence.guard import WorkspaceGuard
from tracefence.langchain.fenced_tool import fenced, forbid_unknown_arguments, time_limit
from tracefence.tools import files
from tracefence.tools.rules import ToolRules
from tracefence.tools.text import FileToolError


def file_tools(guard: WorkspaceGuard) -> list[BaseTool]:
    """read_file, write_file, edit_file, list_files, glob, grep, move, copy and delete, held by `guard`.

    Where the guard has no root that can be written, only the four that read are returned.
    """
    return [
        _tool(guard, function, (OSError, FileToolError)) for function in files.FileTools(guard).functions()
    ]


def shell_tool(guard: WorkspaceGuard, *, timeout: float | None = None) -> BaseTool:
    """A tool named `shell`, whose commands the kernel holds to the guard's rules.

    Raises if commands cannot be confined on this machine.
    """
    from tracefence.guard.shell import CommandFailed, check_confinement

    check_confinement(guard._gate)

    def shell(command: str) -> str:
        """Run a shell command in the workspace. It cannot reach other files. Each call starts afresh.

        Args:
            command: The command line.
        """
        finished = guard.run(command, timeout=time_limit.get())
        if finished.status:
            raise CommandFailed(
                f"The command exited with status {finished.status}.\n{finished.output}".strip()
            )
        return finished.output or "[No output.]"

    return _tool(guard, shell, told=(OSError, CommandFailed), timeout=timeout, keeps_time=True)


def _tool(guard: WorkspaceGuard, function: Callable[..., str], told: Any, **fence: Any) -> BaseTool:
    tool = StructuredTool.from_function(
        function, parse_docstring=True, metadata={"tool_version": files.VERSION}
    )
    forbid_unknown_arguments(tool)
    rules = ToolRules(guard.settings, guard._gate)
    return fenced(tool, held_by=(guard._gate,), rules=rules, told=(*told, ValidationError), **fence)
