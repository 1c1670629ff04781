from typing import Any

import click

from tracefence.analysis.stats import GROUPINGS, key_names
from tracefence.cli.options import json_option, reads_log, takes_filters
from tracefence.cli.screen import Piece, Screen, print_json
from tracefence.events.text import dollars, duration, plural, size
from tracefence.log import Log
from tracefence.store.query import Filters
from tracefence.store.source import Grouping

TABLE_ROWS = 50
SPARE_COLUMNS = ("p99", "model calls", "p50", "tokens out", "tokens in", "p95")
UNPRICED = "?: a model's price or usage is unknown. Add prices under [prices] in tracefence.toml."


@click.command()
@click.option("--by", type=click.Choice(GROUPINGS), help="What to group by.  [default: tool, then model]")
@click.option(
    "-n",
    "--limit",
    metavar="N",
    type=click.IntRange(1),
    help=f"How many groups.  [default: {TABLE_ROWS} in a table, else all]",
)
@click.option(
    "-f",
    "--format",
    "form",
    type=click.Choice(["table", "json", "prometheus"]),
    default="table",
    show_default=True,
    help="prometheus is for a textfile collector.",
)
@takes_filters(without=("status",))
@json_option
@reads_log
def stats(
    log: Log, by: Grouping | None, limit: int | None, form: str, filters: Filters, as_json: bool
) -> None:
    """Count ended calls, with their failures, latency, tokens and cost, and give the log's own size.

    A tool's tokens are those of the model calls made inside it. JSON has the rows of one grouping.
    """
    log.require_runs()
    if as_json or form == "json":
        print_json(log.stats(by or "tool", limit=limit, **filters))
    elif form == "prometheus":
        click.echo(log.metrics(*filter(None, [by]), limit=limit, **filters), nl=False)
    else:
        screen = Screen()
        groupings: list[Grouping] = [by] if by else ["tool", "model"]
        limit, has_unpriced = limit or TABLE_ROWS, False
        for grouping in groupings:
            rows = log.stats(grouping, limit=limit + 1, **filters)
            has_unpriced |= any(row["unpriced_calls"] for row in rows)
            _print_table(screen, grouping, rows, limit)
        if has_unpriced:
            screen.paragraph(UNPRICED, style="dim")
        _print_size(screen, log.size())


def _print_table(screen: Screen, by: Grouping, rows: list[dict[str, Any]], limit: int) -> None:
    if not rows:
        screen.line((f"No calls to count by {by}.", "dim"))
        screen.line()
        return
    shown = rows[-limit:] if by in ("day", "hour") else rows[:limit]
    cells = [_cells(by, row) for row in shown]
    headers = [header for header in cells[0] if any(row[header] != "-" for row in cells)]
    table = [{header: row[header] for header in headers} for row in cells]
    screen.table(table, right=set(headers) - set(key_names(by)), spare=SPARE_COLUMNS)
    if len(rows) > limit:
        screen.line(("There are more; raise --limit.", "dim"))
    screen.line()


def _cells(by: Grouping, row: dict[str, Any]) -> dict[str, Piece]:
    def number(name: str) -> str:
        return "-" if row[name] is None else f"{row[name]:,}"

    counted = "calls" if by in ("tool", "version", "model") else "tool calls"
    has_cost = row["cost_usd"] is not None or row["unpriced_calls"]
    return {
        **{name: row[name] or "(none)" for name in key_names(by)},
        counted: number("calls"),
        "failed": (f"{row['failures']:,} ({row['failure_rate']:.1%})", "bad") if row["failures"] else "0",
        **{name: duration(row[f"{name}_ms"]) for name in ("p50", "p95", "p99")},
        "model calls": number("model_calls") if row["model_calls"] and by != "model" else "-",
        "tokens in": number("input_tokens"),
        "tokens out": number("output_tokens"),
        "cost": dollars(row["known_cost_usd"], row["unpriced_calls"]) if has_cost else "-",
    }


def _print_size(screen: Screen, log_size: dict[str, Any]) -> None:
    text = f"The log holds {plural(log_size['traces'], 'run')} in {plural(log_size['segments'], 'segment')}: "
    text += f"{size(log_size['bytes_on_disk'])} on disk, {size(log_size['bytes_uncompressed'])} uncompressed"
    growth = f", growing by {size(log_size['bytes_per_day'])} a day" if log_size["bytes_per_day"] else ""
    screen.paragraph(f"{text}{growth}.", style="dim")
