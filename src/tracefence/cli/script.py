"""Running a user's script in this process, as `python` itself would."""

import builtins
import importlib.util
import os
import runpy
import sys
from collections.abc import Sequence
from importlib.machinery import PathFinder
from pathlib import Path
from types import ModuleType

from tracefence.errors import TracefenceError

SCRIPT_ARGUMENTS = {"allow_interspersed_args": False}

# Recording and replay have hooked into the loaded LangChain, whose classes do not mix with a second copy's.
_LOADED_ONCE = {
    *("langchain_core", "langgraph", "langsmith", "msgspec"),
    *("pydantic", "pydantic_core", "annotated_types", "typing_extensions", "typing_inspection"),
}


def run_script(script: str, arguments: Sequence[str], *, is_module: bool) -> int | str | None:
    """Returns what to exit with. An exception is printed as Python prints it, without our own frames."""
    sys.argv = [script, *arguments]
    home = script if os.path.isdir(script) else os.path.dirname(os.path.realpath(script))
    sys.path[0] = os.getcwd() if is_module else home
    _forget_modules_hidden_by(sys.path[0])
    if is_module and not importlib.util.find_spec(script.partition(".")[0] or "_"):
        raise TracefenceError(f"There is no module {script!r} in this folder or this environment.")
    if not is_module and not os.path.exists(script):
        advice = "Leave out the word python." if script.startswith("python") else "For a module, use -m."
        raise TracefenceError(f"There is no script {script!r}. {advice}")
    # It is never put back, because its threads and exit handlers outlive it.
    main = sys.modules["__main__"] = ModuleType("__main__")
    vars(main)["__builtins__"] = builtins  # `exec` would put in its dict
    try:
        if is_module or os.path.isdir(script):
            runpy._run_module_as_main(script if is_module else "__main__", is_module)  # type: ignore[attr-defined]
        else:
            main.__file__ = os.path.join(os.getcwd(), script)
            exec(compile(Path(script).read_bytes(), main.__file__, "exec", dont_inherit=True), vars(main))
    except SystemExit as request:
        return request.code
    except BaseException as error:  # noqa: BLE001
        frames = error.__traceback__
        while frames and frames.tb_frame.f_globals.get("__name__") in (__name__, "runpy"):
            frames = frames.tb_next
        sys.excepthook(type(error), error.with_traceback(frames), frames)
        return 130 if isinstance(error, KeyboardInterrupt) else 1
    return 0


def _forget_modules_hidden_by(folder: str) -> None:
    """Under `python`, the script's own click.py would win. Code that has imported ours keeps it."""
    loaded = list(sys.modules)
    at_startup = loaded[: loaded.index("site") + 1] if "site" in loaded else []
    packages = {name.partition(".")[0] for name in loaded} - {*at_startup, "__main__", "tracefence"}
    hidden = {package for package in packages if _is_hidden(package, folder)}
    if hidden & _LOADED_ONCE:  # the folder bundles its libraries, as after `pip install --target .`
        return
    for name in loaded:
        if name.partition(".")[0] in hidden:
            del sys.modules[name]


def _is_hidden(package: str, folder: str) -> bool:
    own = PathFinder.find_spec(package, [folder])
    origin = getattr(getattr(sys.modules.get(package), "__spec__", None), "origin", None)
    return bool(own and own.origin and origin not in (own.origin, "built-in", "frozen"))
