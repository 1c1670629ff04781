"""A whole run on the terminal."""

from collections import Counter

from tracefence.analysis.findings import Finding
from tracefence.analysis.texts import glimpse
from tracefence.cli.findings_view import count_in_words, print_findings
from tracefence.cli.screen import Piece, Screen, local_time, status_style
from tracefence.events import lines
from tracefence.events.lines import TokenUsage
from tracefence.events.text import duration, one_line, plural, signature
from tracefence.traces.span import Span
from tracefence.traces.trace import Trace

MAX_INDENT = 10
MAX_CHUNKS = 5
MAX_FINDINGS = 12
MAX_LABELS = 3
_MARKS = {"llm": "◆", "tool": "▶", "retriever": "◎", "chain": "▪"}


def print_run(screen: Screen, trace: Trace, findings: list[Finding], *, wrappers: bool = False) -> None:
    _print_heading(screen, trace)
    if findings:
        screen.line()
        screen.line(
            (f"Findings: {count_in_words(Counter(finding.severity for finding in findings))}", "bold")
        )
        print_findings(screen, findings[:MAX_FINDINGS], set())
    if len(findings) > MAX_FINDINGS:
        screen.line(
            (f"and {len(findings) - MAX_FINDINGS} more: tracefence check {trace.trace_id[:8]}", "dim")
        )
    if trace.question:
        screen.line()
        screen.paragraph(trace.question, ("Question  ", "bold"), max_lines=8)
    screen.line()
    tree = _Tree(screen, trace)
    for depth, span in trace.tree(wrappers=wrappers):
        tree.print_step(span, depth)
    screen.line()
    if answer := trace.answer:
        screen.paragraph(answer, ("Answer    ", "bold"), max_lines=30)
    elif trace.error:
        screen.paragraph(trace.error, ("Error     ", "bad"), max_lines=8)
    if answer or trace.error:
        screen.line()
    screen.paragraph(f"One step in full: tracefence show {trace.trace_id[:8]} --step N", style="dim")


def tokens(usage: TokenUsage | None) -> str:
    if usage is None:
        return ""
    cached = f" ({usage.cached:,} cached)" if usage.cached else ""
    return f"{usage.input:,} in{cached}, {usage.output:,} out"


def describe_event(event: lines.Event) -> tuple[Piece, str] | None:
    """What to say of a note, a guard's objection or a late end."""
    if isinstance(event, lines.Note):
        return ("note: ", "warn"), event.text
    if isinstance(event, lines.GuardDecision) and event.decision != "allow":
        subject = event.path or event.tool or event.reason or ""
        return (f"guard {event.decision} ({event.rule}): ", "warn"), subject
    if isinstance(event, lines.ToolLateEnd):
        outcome = event.error or event.tool_output
        return (f"ended late, after {duration(event.duration_ms)}: ", "warn"), outcome
    return None


def _print_heading(screen: Screen, trace: Trace) -> None:
    status = (trace.status, status_style(trace.status))
    screen.line((trace.trace_id, "bold"), "  ", status, "  ", (local_time(trace.start_time), "dim"))
    counts = [
        plural(len(trace.of_kind("llm")), "model call"),
        plural(len(trace.of_kind("tool")), "tool call"),
    ]
    facts = [
        trace.duration_ms is not None and duration(trace.duration_ms),
        *counts,
        trace.token_usage and f"tokens {tokens(trace.token_usage)}",
        _labels("session", trace.labels("session_id")),
        _labels("user", trace.labels("user_id")),
    ]
    screen.paragraph(" · ".join(fact for fact in facts if fact), style="dim")
    if trace.lost_beginning:
        screen.paragraph("The beginning of this run is not in the log: it was pruned or lost.", style="warn")


def _labels(noun: str, labels: list[str]) -> str:
    more = f" and {len(labels) - MAX_LABELS:,} more" if len(labels) > MAX_LABELS else ""
    return f"{noun}{'s' * (len(labels) > 1)} {', '.join(labels[:MAX_LABELS])}{more}" if labels else ""


class _Tree:
    def __init__(self, screen: Screen, trace: Trace) -> None:
        self._screen = screen
        self._digits = len(str(len(trace.steps)))
        self._answer = trace.answer
        self._last_said = ""
        self._explained = {
            span.action.decided_by for span in trace.spans if span.action and span.action.thought
        }
        self._started_calls = {span.action.decided_by for span in trace.spans if span.action}

    def print_step(self, span: Span, depth: int) -> None:
        indent = "  " * min(depth, MAX_INDENT)
        number = f"{span.number or '':>{self._digits}} "
        self._margin = " " * len(number) + indent + "  "
        self._screen.line(
            (number, "dim"),
            indent,
            (_MARKS[span.kind] + " ", span.kind),
            _title(span),
            right=(_facts(span), "dim"),
        )
        if isinstance(span.end, lines.LlmEnd):
            self._print_reply(span, span.end)
        elif span.kind == "tool" and span.thought and one_line(span.thought, 200) != self._last_said:
            self._say(("thought: ", "dim"), span.thought, "thought")
        for event in span.events:
            if described := describe_event(event):
                self._say(*described)
        self._print_outcome(span)

    def _print_reply(self, span: Span, end: lines.LlmEnd) -> None:
        if end.thought:
            self._say(("thought: ", "dim"), end.thought, "thought")
        if end.tool_calls and end.output and not end.thought:
            self._say(("thought: ", "dim"), end.output, "thought")
        elif span.span_id in self._explained and not end.tool_calls:
            pass  # a ReAct reply: its thought and its action follow as the next step
        elif end.output and not (self._answer or "").startswith(end.output):
            self._say(("said: ", "dim"), end.output)
        if span.span_id not in self._started_calls:
            for call in end.tool_calls:
                self._say(("asked for: ", "dim"), signature(str(call.get("name")), call.get("args")))

    def _print_outcome(self, span: Span) -> None:
        if span.is_origin:
            detail = span.error or one_line(span.awaited, 400)
            mark = "…" if span.status in ("running", "interrupted") else "✗"
            self._say((f"{mark} {span.status}{': ' if detail else ''}", status_style(span.status)), detail)
        elif isinstance(span.end, lines.ToolEnd) and span.status == "success":
            length = span.end.clipped.get("tool_output", len(span.end.tool_output))
            more = f"{length:,} chars" if length > self._screen.width else ""
            result = glimpse(span.end.tool_output, self._screen.width) or "(empty)"
            self._screen.line(self._margin, ("→ ", "good"), result, right=(more, "dim"))
        elif isinstance(span.end, lines.RetrieverEnd):
            self._print_chunks(span.end.documents)

    def _print_chunks(self, chunks: list[lines.Chunk]) -> None:
        for chunk in chunks[:MAX_CHUNKS]:
            score = "" if chunk.score is None else f" ({chunk.score:.3g})"
            origin = f"{chunk.rank}. {chunk.source or chunk.id}{score}  "
            self._screen.line(self._margin, (origin, "retriever"), one_line(chunk.text, 200))
        if len(chunks) > MAX_CHUNKS:
            self._screen.line(self._margin, (f"and {len(chunks) - MAX_CHUNKS} more", "dim"))
        if not chunks:
            self._screen.line(self._margin, ("no documents", "warn"))

    def _say(self, lead: Piece, text: str, style: str = "") -> None:
        if style == "thought":
            self._last_said = one_line(text, 200)
        self._screen.paragraph(one_line(text, 1000), self._margin, lead, style=style, max_lines=3)


def _title(span: Span) -> Piece:
    if span.kind == "tool":
        return signature(span.name, span.field("tool_input")), "tool"
    if span.kind == "retriever":
        return signature(span.name, f'"{span.field("query")}"'), "retriever"
    return span.title, "llm" if span.kind == "llm" else "bold" if span.number else "dim"


def _facts(span: Span) -> str:
    facts = [
        (version := span.field("tool_version")) and f"v{version.removeprefix('v')}",
        span.duration_ms is not None and not span.field("inferred") and duration(span.duration_ms),
        "from cache" if span.field("cached") else span.kind == "llm" and tokens(span.field("token_usage")),
        span.replayed and "replayed",
        not span.number and span.span_id[:8],
    ]
    return " · ".join(fact for fact in facts if fact)
