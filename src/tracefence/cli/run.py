import multiprocessing
import os
from pathlib import Path

import click

from tracefence.api import record
from tracefence.cli.options import dir_option
from tracefence.cli.script import SCRIPT_ARGUMENTS, run_script


class _RecordsWhenUnpickled:
    """A spawned worker gets its parent's config by pickle. It would have run a `record()` in the script."""

    def __init__(self, folder: str | Path | None) -> None:
        self._folder = record(folder).dir

    def __reduce__(self) -> tuple[object, ...]:
        return _RecordsWhenUnpickled, (self._folder,)


@click.command(context_settings=SCRIPT_ARGUMENTS)
@dir_option
@click.option("-m", "is_module", is_flag=True, help="SCRIPT is a module's name, as with `python -m`.")
@click.argument("script")
@click.argument("arguments", nargs=-1, type=click.UNPROCESSED)
def run(folder: str | None, is_module: bool, script: str, arguments: tuple[str, ...]) -> None:
    """Run a Python script, unchanged, with recording on. The exit status is the script's.

    Options for tracefence come before SCRIPT; all that follows it goes to the script.
    """
    if folder:
        os.environ["TRACEFENCE_DIR"] = os.path.abspath(folder)  # for a script that calls `record()` itself
    config = multiprocessing.current_process()._config  # type: ignore[attr-defined]
    config["tracefence"] = _RecordsWhenUnpickled(folder)
    raise SystemExit(run_script(script, arguments, is_module=is_module))
