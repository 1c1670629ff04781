import click

from tracefence.cli.findings_view import count_in_brief
from tracefence.cli.options import json_option, reads_log, takes_filters
from tracefence.cli.screen import Piece, Screen, complain, local_time, print_json, status_style
from tracefence.events.text import duration, one_line
from tracefence.log import Log
from tracefence.store.query import Filters
from tracefence.traces.reader import HOW_TO_RECORD
from tracefence.traces.trace import Trace

HEADERS = ("trace", "started", "status", "findings", "time", "calls", "tokens", "session", "question")


@click.command()
@click.option("-n", "--limit", type=click.IntRange(1), default=20, show_default=True, help="How many runs.")
@takes_filters()
@json_option
@reads_log
def ls(log: Log, limit: int, filters: Filters, as_json: bool) -> None:
    """List runs, newest first."""
    rows: list[dict[str, Piece]] = []
    found, check = False, log.checker()
    for trace in log.traces(limit=limit, **filters):
        found = True
        if as_json:
            print_json([trace.summary() | {"findings": len(check(trace))}])
        else:
            rows.append(_row(trace) | {"findings": count_in_brief(check(trace))})
    if not found:
        where = log.source.location
        complain(
            f"No run in {where} matches." if filters else f"There are no runs in {where}. {HOW_TO_RECORD}"
        )
    elif rows:
        screen = Screen()
        dropped = {"session"} if screen.width < 110 or not any(row["session"] for row in rows) else set()
        dropped |= {"calls", "tokens", "time"} if screen.width < 80 else set()
        headers = [header for header in HEADERS if header not in dropped]
        screen.table(headers, [[row[h] for h in headers] for row in rows], right=("time", "calls", "tokens"))


def _row(trace: Trace) -> dict[str, Piece]:
    return {
        "trace": (trace.trace_id[:8], "bold"),
        "started": local_time(trace.start_time)[5:],
        "status": (trace.status, status_style(trace.status)),
        "time": duration(trace.duration_ms),
        "calls": str(len(trace.of_kind("tool"))),
        "tokens": f"{trace.token_usage.total:,}" if trace.token_usage else "-",
        "session": one_line(trace.session_id, 20),
        "question": one_line(trace.question or trace.name, 300),
    }
