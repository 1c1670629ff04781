import sys
from datetime import datetime

import click

from tracefence.analysis.texts import glimpse
from tracefence.cli.options import json_option, reads_log
from tracefence.cli.run_view import describe_event, tokens
from tracefence.cli.screen import Piece, Screen, complain, print_json, status_style
from tracefence.events import lines
from tracefence.events.text import duration, one_line, plural, signature
from tracefence.log import Log


@click.command()
@click.option("--from-start", is_flag=True, help="Begin with what is already in the log.")
@json_option
@reads_log
def tail(log: Log, from_start: bool, as_json: bool) -> None:
    """Follow runs as they happen, in every process that writes to the log. Ctrl-C stops it."""
    screen = Screen()
    followed = log.follow(from_start=from_start, on_problem=lambda problem: complain(str(problem)))
    print(f"Following {log.source.location}", file=sys.stderr, flush=True)
    for event in followed:
        if as_json:
            print_json([event])
        elif pieces := _describe(event):
            clock = datetime.fromisoformat(event.ts).astimezone().strftime("%H:%M:%S")
            screen.line(
                (f"{clock} ", "dim"), (f"{(getattr(event, 'trace_id', '') or '')[:8]:<8} ", "bold"), *pieces
            )
            screen.flush()


def _describe(line: lines.Line) -> list[Piece]:
    if isinstance(line, lines.Gap):
        return [(f"gap: {line.lost} events could not be written: {line.reason}", "bad")]
    if isinstance(line, lines.ToolStart):
        return [("▶ " + signature(line.tool, line.tool_input), "tool")]
    if isinstance(line, lines.SpanStart) and line.parent_span_id is None:
        return [(f"{line.name} began: ", "bold"), one_line(line.question, 300)]
    if isinstance(line, lines.SpanEnd):
        return _describe_end(line)
    described = describe_event(line) if isinstance(line, lines.Event) else None
    return [described[0], one_line(described[1], 300)] if described else []


def _describe_end(end: lines.SpanEnd) -> list[Piece]:
    took = (f" {duration(end.duration_ms)} ", "dim")
    if end.parent_span_id is None or (end.status != "success" and end.kind != "chain"):
        return [
            (f"{end.name} {end.status}", status_style(end.status)),
            took,
            one_line(end.error or end.answer, 300),
        ]
    if isinstance(end, lines.LlmEnd):
        usage = (f"{tokens(end.token_usage)} ", "dim")
        return [
            (f"◆ {end.model or end.name}", "llm"),
            took,
            usage,
            (one_line(end.thought or end.output, 300), "thought"),
        ]
    if isinstance(end, lines.ToolEnd):
        return [(f"→ {end.tool}", "good"), took, glimpse(end.tool_output, 300)]
    if isinstance(end, lines.RetrieverEnd):
        return [
            ("◎ " + signature(end.name, f'"{end.query}"'), "retriever"),
            took,
            plural(len(end.documents), "document"),
        ]
    return []
