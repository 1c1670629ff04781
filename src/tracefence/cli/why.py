import re
import shlex

import click

from tracefence.analysis.why import Explanation, Passage, Support, describe
from tracefence.cli.options import json_option, reads_log
from tracefence.cli.screen import Screen, print_json
from tracefence.errors import TracefenceError
from tracefence.log import Log

MAX_PASSAGES = 5


@click.command()
@click.argument("trace_id", metavar="[TRACE]", required=False)
@click.option("-e", "--expect", metavar="TEXT", help="The fact that the answer should have had.")
@json_option
@reads_log
def why(log: Log, trace_id: str | None, expect: str | None, as_json: bool) -> None:
    """Was it retrieval or generation? Say where the expected text was lost, and exit 1 if it was.

    Case, spacing and character width are ignored. With no --expect, show which retrieved passages each
    sentence of the answer overlaps.
    """
    if expect is None and not re.fullmatch("[0-9a-fA-F-]*", trace_id or ""):
        raise click.UsageError(
            f"TRACE is a trace id. To follow a fact, give --expect {shlex.quote(trace_id or '')}."
        )
    trace = log.trace(trace_id)
    if expect is None:
        if not trace.answer:
            raise TracefenceError(f"Run {trace.trace_id[:8]} gave no answer to compare. Try --expect.")
        sentences = log.support(trace)
        print_json(sentences) if as_json else _print_support(Screen(), sentences)
        return
    explanation = log.why(trace, expect=expect)
    print_json([explanation]) if as_json else _print_explanation(Screen(), explanation)
    if explanation.verdict != "in-answer":
        raise SystemExit(1)


def _print_explanation(screen: Screen, explanation: Explanation) -> None:
    screen.paragraph(explanation.message, style="good" if explanation.verdict == "in-answer" else "bad")
    screen.line()
    stages = {
        "retrieved": explanation.retrieved,
        "in the prompt": explanation.in_prompt,
        "in the answer": explanation.in_answer,
    }
    for stage, passages in stages.items():
        screen.line((f"✓ {stage}", "good") if passages else (f"✗ not {stage}", "bad"))
        for passage in passages[:MAX_PASSAGES]:
            _print_passage(screen, passage, describe(passage))
    if explanation.nearest:
        screen.line()
        screen.line((f"Nearest in the {explanation.nearest[0].stage}", "bold"))
        for passage in explanation.nearest:
            _print_passage(screen, passage, f"{passage.overlap:.0%} of the words, {describe(passage)}")
    screen.line()
    screen.paragraph(" ".join([explanation.hint, *explanation.caveats]).strip(), style="dim")


def _print_support(screen: Screen, sentences: list[Support]) -> None:
    for supported in sentences:
        is_backed = supported.passages and not supported.new_numbers
        screen.paragraph(supported.sentence, ("✓ ", "good") if is_backed else ("? ", "warn"))
        if supported.passages and supported.new_numbers:
            screen.paragraph(
                ", ".join(supported.new_numbers), ("    in nothing that was retrieved: ", "warn")
            )
        for passage in supported.passages:
            _print_passage(screen, passage, f"{passage.overlap:.0%} of its words, {describe(passage)}")
        if not supported.passages:
            screen.line(("    overlaps nothing that was retrieved", "dim"))
    screen.line()
    screen.paragraph(
        "Shared words do not show that a sentence is right, nor their lack that it is wrong.", style="dim"
    )


def _print_passage(screen: Screen, passage: Passage, place: str) -> None:
    screen.line("    ", (place, "dim"))
    screen.paragraph(passage.text, "      ", max_lines=3)
