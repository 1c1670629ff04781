import ctypes
import gc
import sys
import threading
import webbrowser

import click

from tracefence.cli.options import reads_log
from tracefence.cli.screen import complain
from tracefence.events.text import printable
from tracefence.log import Log
from tracefence.viewer.server import USUAL_PORT, Viewer

_M_ARENA_MAX = -8


@click.command()
@click.argument("trace_id", metavar="[TRACE]", required=False)
@click.option(
    "--port",
    metavar="N",
    type=click.IntRange(0, 65535),
    help=f"[default: {USUAL_PORT}, or else any free one]",
)
@click.option(
    "--host", metavar="ADDRESS", default="127.0.0.1", show_default=True, help="The address to listen on."
)
@click.option("--no-browser", is_flag=True, help="Only print the address.")
@reads_log
def view(log: Log, trace_id: str | None, port: int | None, host: str, no_browser: bool) -> None:
    """Open the log in a browser: the list of runs, or the run TRACE.

    The viewer only reads. The address that it prints has a token, without which it answers nobody.
    """
    # Indexing shows its progress here, and a log or a rule that cannot be read stops the command here.
    log.problems()
    log.checker()
    path = f"/runs/{log.trace(trace_id).trace_id}" if trace_id else "/"
    viewer = Viewer(log, host, port)
    click.echo(printable(viewer.url(path)))
    if not viewer.access.is_local:
        complain(f"Other machines can reach {host}, and the traffic is not encrypted. Prefer an SSH tunnel.")
    complain(f"Showing {log.source.location}. Ctrl-C stops.")
    _use_one_heap()
    gc.freeze()  # so that the collection after a page need not look at the modules
    # On the main thread the server would take Ctrl-C for itself, and wait for a long search to end.
    serving = threading.Thread(target=viewer.serve, daemon=True)
    serving.start()
    if not no_browser:
        webbrowser.open(viewer.url(path, once=True))
    serving.join()


def _use_one_heap() -> None:
    """glibc gives each thread a heap of its own, and each would grow to hold the largest page."""
    if sys.platform == "linux" and (mallopt := getattr(ctypes.CDLL(None), "mallopt", None)):
        mallopt(_M_ARENA_MAX, 1)
