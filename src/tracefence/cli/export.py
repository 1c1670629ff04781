from pathlib import Path
from typing import Any

import click

from tracefence.cli.options import reads_log, takes_filters
from tracefence.cli.output import write_out
from tracefence.cli.progress import counting_bytes
from tracefence.errors import TracefenceError, TraceNotFound
from tracefence.log import Log
from tracefence.store.query import Filters
from tracefence.viewer.language import LANGUAGES

_BY_SUFFIX = {".csv": "csv", ".html": "html", ".htm": "html"}


@click.command()
@click.argument("trace_ids", metavar="[TRACE]...", nargs=-1)
@click.option(
    "-f",
    "--format",
    "form",
    type=click.Choice(["events", "calls", "csv", "html"]),
    help="[default: by the name of --output, else events]",
)
@click.option(
    "-o", "--output", type=click.Path(dir_okay=False, path_type=Path), help="A file, in place of stdout."
)
@click.option(
    "--lang",
    type=click.Choice(LANGUAGES),
    default="en",
    show_default=True,
    help="The language of an html page.",
)
@takes_filters()
@reads_log
def export(
    log: Log, trace_ids: tuple[str, ...], form: Any, output: Path | None, lang: str, filters: Filters
) -> None:
    """Write out the named runs, those that the filters pick, or the whole log.

    \b
    events  the log's own lines with every value that they name; any command reads the file with --dir
    calls   one JSON record for each tool call
    csv     the same records, for a spreadsheet
    html    one run, by default the latest, as a page that opens in a browser with no server
    """
    form = form or _BY_SUFFIX.get(output.suffix.lower() if output else "", "events")
    if not trace_ids and next(log.parts(limit=1, **filters), None) is None:
        log.require_runs()
        raise TraceNotFound(f"No run in {log.source.location} matches, so there is nothing to export.")
    if form == "html":
        write_out([_page(log, trace_ids, filters, lang)], output)
    else:
        chunks = log.export(*trace_ids, format=form, **filters)
        write_out(counting_bytes("Exporting", chunks) if output else chunks, output)


def _page(log: Log, trace_ids: tuple[str, ...], filters: Filters, language: str) -> bytes:
    from tracefence.viewer.offline import offline_page

    trace, *others = log.select(*trace_ids, **filters) if trace_ids else log.parts(limit=1, **filters)
    if others:
        raise TracefenceError("A page holds one run. Name one, or use --format events for several.")
    return offline_page(log, trace, language)
