import click

from tracefence.analysis.findings import Finding
from tracefence.cli.findings_view import count_in_brief
from tracefence.cli.options import json_option, limit_option, reads_log, takes_filters
from tracefence.cli.screen import Piece, Screen, complain, local_time, print_json, status_style
from tracefence.events.text import duration, one_line
from tracefence.log import Log
from tracefence.store.query import Filters
from tracefence.traces.reader import how_to_fill
from tracefence.traces.trace import Trace

NUMBERS = ("time", "calls", "tokens")


@click.command()
@limit_option
@takes_filters()
@json_option
@reads_log
def ls(log: Log, limit: int, filters: Filters, as_json: bool) -> None:
    """List runs, newest first."""
    rows: list[dict[str, Piece]] = []
    found, check = False, log.checker()
    for trace in log.parts(limit=limit or None, **filters):
        found = True
        if as_json:
            print_json([trace.summary() | {"findings": len(check(trace))}])
        else:
            rows.append(_row(trace, check(trace)))
    if not found:
        where = log.source.location
        empty = f"There are no runs in {where}. {how_to_fill(where)}"
        complain(f"No run in {where} matches." if filters else empty)
    elif rows:
        if not any(row["session"] for row in rows):
            rows = [{header: cell for header, cell in row.items() if header != "session"} for row in rows]
        Screen().table(rows, right=NUMBERS, spare=("session", "calls", "tokens", "time", "started"))


def _row(trace: Trace, findings: list[Finding]) -> dict[str, Piece]:
    others = len(trace.labels("session_id")[1:])
    return {
        "trace": (trace.trace_id[:8], "bold"),
        "started": local_time(trace.start_time)[5:],
        "status": (trace.status, status_style(trace.status)),
        "findings": count_in_brief(findings),
        "time": duration(trace.duration_ms),
        "calls": str(len(trace.of_kind("tool"))),
        "tokens": f"{usage.total:,}" if (usage := trace.token_usage) else "-",
        "session": one_line(trace.session_id, 20) + (f" +{others}" if others else ""),
        "question": one_line(trace.question or trace.name, 300),
    }
