import atexit
import os

import click

from tracefence.api import Recording
from tracefence.cli.options import dir_option
from tracefence.cli.screen import complain
from tracefence.cli.script import SCRIPT_ARGUMENTS, run_script
from tracefence.cli.workers import record_with_workers
from tracefence.store.segments import segment_files

NOTHING_RECORDED = (
    "Nothing was recorded in {}. LangChain and LangGraph runs are recorded by themselves; "
    "for other code, use `@tracefence.trace` or `tracefence.otel`."
)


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
    recording = record_with_workers(folder)
    status = run_script(script, arguments, is_module=is_module)
    if not status:
        atexit.register(_say_if_empty, recording)  # once the script's own threads have ended
    raise SystemExit(status)


def _say_if_empty(recording: Recording) -> None:
    recording.flush()
    if not segment_files(recording.dir):
        complain(NOTHING_RECORDED.format(recording.dir))
