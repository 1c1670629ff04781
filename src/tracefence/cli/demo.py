import importlib.util
import shlex

import click

from tracefence.api import record
from tracefence.cli.options import dir_option
from tracefence.cli.run_view import print_run
from tracefence.cli.screen import Screen
from tracefence.errors import TracefenceError
from tracefence.log import open_log


@click.command()
@dir_option
def demo(folder: str | None) -> None:
    """Record a sample agent that goes wrong, and show its run. It needs no key and no network."""
    if not importlib.util.find_spec("langchain"):
        raise TracefenceError(
            "The demo runs a LangChain agent. Install LangChain first: pip install langchain"
        )
    from tracefence.demo.agent import EXPECTED_FACT, run_demo

    with record(folder, ship="") as recording:
        run_demo()
    with open_log(recording.dir) as log:
        runs = list(log.traces(tag="demo", limit=2))
        if len(runs) < 2:
            raise TracefenceError(f"The demo could not be recorded in {recording.dir}. Try another --dir.")
        bad, good = runs
        screen = Screen()
        print_run(screen, bad, log.check(bad))
    screen.line()
    screen.line(("Now try", "bold"))
    for command, what in {
        f'why --expect "{EXPECTED_FACT}"': "where the right fact was lost",
        f"diff {good.trace_id[:8]}": "against a run that went well",
        "search 13812345678": "finds the masked number",
        "view": "the same in a browser",
        "verify": "checks the hash chain",
    }.items():
        line = f"  tracefence {command}{f' --dir {shlex.quote(folder)}' if folder else ''}"
        screen.line(line.ljust(38), (f"  # {what}", "dim"))
