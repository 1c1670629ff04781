from itertools import takewhile

import click

from tracefence.analysis.diff import Difference
from tracefence.cli.options import json_option, reads_log
from tracefence.cli.screen import Screen, local_time, print_json
from tracefence.errors import TracefenceError
from tracefence.events.text import one_line, plural
from tracefence.log import Log
from tracefence.traces.trace import Trace

FIRST_LINES = 40
LATER_LINES = 6
LATER_DIFFERENCES = 12


@click.command()
@click.argument("a", required=False)
@click.argument("b", required=False)
@json_option
@reads_log
def diff(log: Log, a: str | None, b: str | None, as_json: bool) -> None:
    """Show where runs A and B first part, and exit 1 if they do.

    B is by default the latest run, and A the one before it. Ids, times, the wording of thoughts and the
    order of parallel calls are not differences.
    """
    comparison = log.diff(*_runs(log, a, b))
    differences = comparison.differences
    if as_json:
        print_json(difference.summary() for difference in differences)
    else:
        screen = Screen()
        for side, style, trace in (("- A ", "bad", comparison.a), ("+ B ", "good", comparison.b)):
            started = (f"  {local_time(trace.start_time)}  ", "dim")
            screen.line((side, style), (trace.trace_id[:8], "bold"), started, one_line(trace.question, 200))
        screen.line()
        _print_differences(screen, differences, len(comparison.pairs))
    if differences:
        raise SystemExit(1)


def _runs(log: Log, a: str | None, b: str | None) -> tuple[Trace, Trace]:
    second = log.trace(b)
    first = log.trace(a) if a else next(log.traces(before=second.trace_id), None)
    if first is None:
        raise TracefenceError(f"There is only one run in {log.source.location}, and a comparison takes two.")
    if b is None and first.trace_id == second.trace_id:
        raise TracefenceError(f"{a} is the latest run itself. Name the run to compare it with.")
    return first, second


def _print_differences(screen: Screen, differences: list[Difference], steps: int) -> None:
    if not differences:
        screen.line((f"The runs are the same in all of their {plural(steps, 'call')}.", "good"))
        return
    screen.line(("They first part at " + _place(differences[0]), "bold"))
    _print_lines(screen, differences[0].lines(), FIRST_LINES)
    for difference in differences[1 : LATER_DIFFERENCES + 1]:
        screen.line()
        screen.line(("Then at " + _place(difference), "bold"))
        _print_lines(screen, difference.lines(context=0), LATER_LINES)
    if len(differences) > LATER_DIFFERENCES + 1:
        screen.line()
        screen.line(
            (f"And in {len(differences) - LATER_DIFFERENCES - 1} more places; --json has them all.", "dim")
        )


def _place(difference: Difference) -> str:
    a, b = difference.span_a, difference.span_b
    steps = ", ".join(f"{side} step {span.number}" for side, span in (("A", a), ("B", b)) if span)
    if a and b:
        subject = f" of {a.name}" if a.kind != "llm" and a.name == b.name else ""
        return f"the {difference.aspect}{subject} ({steps})"
    return f"a step that only {'A' if a else 'B'} took ({steps})" if steps else f"the {difference.aspect}"


def _print_lines(screen: Screen, lines: list[str], limit: int) -> None:
    lines = [line for line in lines if not line.startswith("@@")]
    changed = [line[1:] for line in lines if line[0] in "+-"]
    # Long lines may differ only far to the right, so their common opening is left out.
    shared = takewhile(lambda column: len(set(column)) == 1, zip(*changed, strict=False))
    skip = len(list(shared)) - 30 if len(changed) > 1 else 0
    for line in lines[:limit]:
        text = "…" + line[1 + skip :] if skip > screen.width // 2 and line[0] in "+-" else line[1:]
        style = {"-": "bad", "+": "good"}.get(line[0], "dim")
        screen.paragraph(text, (f"  {line[0]} ", style), style=style, max_lines=1 if line[0] == " " else 3)
    if len(lines) > limit:
        screen.line((f"  and {len(lines) - limit} more lines", "dim"))
