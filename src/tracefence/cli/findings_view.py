"""Findings on the terminal."""

from collections import Counter

from tracefence.analysis.findings import SEVERITIES, Finding
from tracefence.cli.screen import Piece, Screen
from tracefence.events.text import plural

MAX_STEPS = 6
_LOOKS = {"error": ("✗", "bad"), "warning": ("!", "warn"), "info": ("i", "dim")}


def print_findings(screen: Screen, findings: list[Finding], hinted: set[str]) -> None:
    """A hint is given once, under the first finding that it fits. `hinted` gathers those that were."""
    for finding in findings:
        mark, style = _LOOKS[finding.severity]
        screen.line((f"{mark} {finding.rule}", style), (f"  {_steps(finding.steps)}", "dim"))
        screen.paragraph(finding.message, "  ")
        if finding.hint and finding.hint not in hinted:
            hinted.add(finding.hint)
            screen.paragraph(finding.hint, "  ", style="dim")


def count_in_words(counts: Counter[str]) -> str:
    nouns = {"error": "error", "warning": "warning", "info": "remark"}
    return ", ".join(
        plural(counts[severity], nouns[severity]) for severity in SEVERITIES[::-1] if counts[severity]
    )


def count_in_brief(findings: list[Finding]) -> Piece:
    if not findings:
        return "-"
    mark, style = _LOOKS[findings[0].severity]
    return f"{mark} {len(findings)}", style


def _steps(steps: list[int]) -> str:
    more = f" and {len(steps) - MAX_STEPS:,} more" if len(steps) > MAX_STEPS else ""
    return f"step{'s' * (len(steps) > 1)} {', '.join(map(str, steps[:MAX_STEPS]))}{more}" if steps else ""
