import re

import click

from tracefence.analysis.search import Hit
from tracefence.cli.options import json_option, limit_option, reads_log, takes_filters
from tracefence.cli.screen import Screen, complain, local_time, print_json, status_style
from tracefence.events.text import one_line, plural
from tracefence.log import Log
from tracefence.store.query import Filters

MATCHES_SHOWN = 3


@click.command()
@click.argument("text")
@limit_option
@takes_filters()
@json_option
@reads_log
def search(log: Log, text: str, limit: int, filters: Filters, as_json: bool) -> None:
    """Find the runs that hold TEXT in any recorded value, newest first, ignoring case.

    A phone number, an e-mail address or any other masked value is found through its mask.
    """
    screen, count = Screen(), 0
    for hit in log.search(text, limit=limit or None, **filters):
        count += 1
        print_json([hit.summary()]) if as_json else _print_hit(screen, hit)
    if not count:
        log.require_runs()
        complain(f"No run holds {text!r}.")
    elif count == limit:
        complain(f"Stopped at {plural(limit, 'run')}; there may be more. Use --limit 0 for all.")
    if unsearchable := log.masked_under_other_keys(text):
        complain(
            f"This value is masked in the log, and {plural(len(unsearchable), 'segment')} cannot be searched "
            f"for it, being masked under another key, such as {unsearchable[0]}. "
            "Set TRACEFENCE_KEY to that key."
        )


def _print_hit(screen: Screen, hit: Hit) -> None:
    trace = hit.trace
    started = (f"  {local_time(trace.start_time)}  ", "dim")
    screen.line(
        (trace.trace_id[:8], "bold"),
        started,
        (trace.status, status_style(trace.status)),
        "  ",
        one_line(trace.question, 200),
    )
    for match in hit.matches[:MATCHES_SHOWN]:
        step = f"step {match.span.number} " if match.span and match.span.number else ""
        place = f"  {step}{match.span.title if match.span else ''} {match.field}: "
        before, after = (re.sub(r"\s+", " ", side) for side in (match.before, match.after))
        screen.line((place, "dim"), before[-max(screen.width // 8, 8) :], (match.text, "warn"), after)
    if len(hit.matches) > MATCHES_SHOWN:
        screen.line((f"  and {len(hit.matches) - MATCHES_SHOWN} more", "dim"))
    screen.flush()
