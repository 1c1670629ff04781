import multiprocessing
import os

import click

from tracefence.api import record
from tracefence.cli.options import dir_option
from tracefence.cli.script import SCRIPT_ARGUMENTS, run_script


class _RecordsWhenUnpickled:
    """A spawned worker gets its parent's config by pickle. It would have run a `record()` in the script."""

    def __reduce__(self) -> tuple[object, ...]:
        return _record_in_worker, ()


def _record_in_worker() -> _RecordsWhenUnpickled:
    record()
    return _RecordsWhenUnpickled()


@click.command(context_settings=SCRIPT_ARGUMENTS)
@dir_option
@click.option("-m", "is_module", is_flag=True, help="SCRIPT is a module's name, as with `python -m`.")
@click.argument("script")
@click.argument("arguments", nargs=-1, type=click.UNPROCESSED)
def run(folder: str | None, is_module: bool, script: str, arguments: tuple[str, ...]) -> None:
    """Run a Python script, unchanged, with recording on. The exit status is the script's.

    Options for tracefence come before SCRIPT; all that follows it goes to the script.
    """
    os.environ["TRACEFENCE_DIR"] = str(record(folder).dir)  # for a script that calls `record()` itself
    multiprocessing.current_process()._config["tracefence"] = _RecordsWhenUnpickled()  # type: ignore[attr-defined]
    raise SystemExit(run_script(script, arguments, is_module=is_module))
