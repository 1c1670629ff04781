from collections import Counter
from pathlib import Path

import click

from tracefence.analysis.findings import SEVERITIES, Severity
from tracefence.cli.findings_view import count_in_words, print_findings
from tracefence.cli.options import json_option, reads_log, takes_filters
from tracefence.cli.screen import Screen, local_time, print_json
from tracefence.errors import TraceNotFound
from tracefence.events.text import one_line, plural
from tracefence.log import Log
from tracefence.store.query import Filters


@click.command()
@click.argument("trace_ids", metavar="[TRACE]...", nargs=-1)
@click.option("--all", "everything", is_flag=True, help="Every run in the log.")
@takes_filters()
@click.option(
    "--fail-on",
    type=click.Choice([*SEVERITIES, "never"]),
    default="warning",
    show_default=True,
    help="Exit 1 at or above this severity.",
)
@click.option(
    "--ignore", metavar="RULE[:TOOL]", multiple=True, help="Silence a rule, or a rule for one tool."
)
@click.option(
    "--rules",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    multiple=True,
    help="A Python file with more rules.",
)
@json_option
@reads_log
def check(
    log: Log,
    trace_ids: tuple[str, ...],
    everything: bool,
    filters: Filters,
    fail_on: Severity,
    ignore: tuple[str, ...],
    rules: tuple[Path, ...],
    as_json: bool,
) -> None:
    """Say what went wrong: in the latest run, the named ones, those that the filters pick, or all."""
    checker, screen = log.checker(rules=rules, ignore=ignore), Screen()
    traces = log.select(*trace_ids, **filters) if trace_ids or filters or everything else [log.trace()]
    counts: Counter[str] = Counter()
    runs_by_rule: Counter[str] = Counter()
    hinted: set[str] = set()
    runs, failing = 0, False
    for trace in traces:
        findings, runs = checker(trace), runs + 1
        counts.update(finding.severity for finding in findings)
        runs_by_rule.update({finding.rule for finding in findings})
        failing |= fail_on in SEVERITIES and any(finding.is_at_least(fail_on) for finding in findings)
        if as_json:
            print_json(findings)
        elif findings:
            screen.line(
                (trace.trace_id[:8], "bold"),
                (f"  {local_time(trace.start_time)}  ", "dim"),
                one_line(trace.question, 200),
            )
            print_findings(screen, findings, hinted)
            screen.line()
    if not runs:  # a gate that checked nothing must not pass
        log.require_runs()
        raise TraceNotFound(f"No run in {log.source.location} matches, so nothing was checked.")
    if not as_json:
        if runs > 1 and runs_by_rule:
            ranked = sorted(runs_by_rule.items(), key=lambda item: (-item[1], item[0]))
            screen.table([{"rule": rule, "runs": f"{count:,}"} for rule, count in ranked], right=["runs"])
            screen.line()
        screen.line(f"{count_in_words(counts) or 'No findings'} in {plural(runs, 'run')}.")
    if failing:
        raise SystemExit(1)
