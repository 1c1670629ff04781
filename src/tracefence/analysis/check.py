"""Runs the rules over traces."""

import os
import runpy
from collections import OrderedDict
from collections.abc import Iterable, Iterator

from tracefence.analysis.case import EARLIER_TURNS, Case
from tracefence.analysis.findings import SEVERITIES, Finding, Found, Phrase, Rule, Translate
from tracefence.analysis.rules import context, failures, repeats, results
from tracefence.errors import TracefenceError, did_you_mean
from tracefence.traces.reader import Reader
from tracefence.traces.span import Span
from tracefence.traces.trace import Trace


def _rules_among(values: Iterable[object]) -> list[Rule]:
    return [value for value in values if isinstance(value, Rule)]


BUILT_IN = [
    rule for module in (failures, repeats, results, context) for rule in _rules_among(vars(module).values())
]


class Checker:
    """For one pass over a log. It keeps the turns that it last read, for the next run of their session."""

    def __init__(
        self,
        reader: Reader,
        rules: Iterable[Rule | str | os.PathLike[str]],
        ignore: Iterable[str],
        translate: Translate,
    ) -> None:
        self._reader, self._translate = reader, translate
        own = [rule for given in (*reader.settings.check.rules, *rules) for rule in _load(given)]
        self.rules = {rule.name: rule for rule in (*BUILT_IN, *own)}
        self._ignored = {*reader.settings.check.ignore, *([ignore] if isinstance(ignore, str) else ignore)}
        for name in {entry.partition(":")[0] for entry in self._ignored} - self.rules.keys():
            advice = did_you_mean(name, self.rules) or f" The rules are: {', '.join(self.rules)}."
            raise TracefenceError(f"There is no rule {name!r} to ignore.{advice}")
        self._turns: OrderedDict[str, Trace] = OrderedDict()

    def __call__(self, trace: Trace) -> list[Finding]:
        """The worst first, and in the order of their steps."""
        case = Case(trace, self._reader.source, self._turn)
        active = (rule for rule in self.rules.values() if rule.name not in self._ignored)
        findings = [finding for rule in active for finding in self._apply(rule, case)]
        if trace.session_id is not None:
            self._keep(trace)
        return sorted(findings, key=lambda finding: (-SEVERITIES.index(finding.severity), finding.steps[:1]))

    def _apply(self, rule: Rule, case: Case) -> Iterator[Finding]:
        trace_id, translate = case.trace.trace_id, self._translate
        try:
            for found in [Found(*item) for item in rule.function(case)]:
                spans = [found.spans] if isinstance(found.spans, Span) else list(found.spans)
                if not (spans and all(f"{rule.name}:{span.name}" in self._ignored for span in spans)):
                    steps = [span.number for span in spans if span.trace_id == trace_id and span.number]
                    severity, hint = found.severity or rule.severity, found.hint or rule.hint
                    ids = [span.span_id for span in spans]
                    said = found.message
                    message = said.worded(translate) if isinstance(said, Phrase) else str(said)
                    yield Finding(rule.name, severity, trace_id, ids, steps, message, translate(hint))
        except TracefenceError:
            raise
        except Exception as error:
            raise TracefenceError(f"Rule {rule.name!r} failed on trace {trace_id[:8]}: {error!r}") from error

    def _turn(self, trace_id: str) -> Trace:
        return self._keep(self._turns.get(trace_id) or self._reader.load(trace_id))

    def _keep(self, trace: Trace) -> Trace:
        self._turns[trace.trace_id] = trace
        self._turns.move_to_end(trace.trace_id)
        if len(self._turns) > 5 * EARLIER_TURNS:
            self._turns.popitem(last=False)
        return trace


def _load(given: Rule | str | os.PathLike[str]) -> list[Rule]:
    if isinstance(given, Rule):
        return [given]
    try:
        rules = _rules_among(runpy.run_path(os.fspath(given)).values())
    except Exception as error:
        raise TracefenceError(
            f"The rules in {given} cannot be loaded: {type(error).__name__}: {error}"
        ) from error
    if not rules:
        raise TracefenceError(f"{given} has no rule. Decorate a function there with @tracefence.rule(name).")
    return rules
