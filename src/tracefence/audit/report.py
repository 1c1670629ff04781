"""The printable report. Its long sections wait in temporary files, so one trace is in memory at a time."""

import re
import tempfile
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Any, Self

import jinja2
from markupsafe import Markup

from tracefence import __version__
from tracefence.analysis.texts import legible
from tracefence.audit.activity import Activity, late_end
from tracefence.audit.coverage import Coverage
from tracefence.audit.words import words_in
from tracefence.events.codec import as_text, encode
from tracefence.events.text import duration, printable
from tracefence.traces.span import Span, full_value

SECTIONS = ("runs", "files", "refusals", "documents")
MAX_ROWS = 200  # of a list in the coverage section; coverage.json has them all


class Report:
    def __init__(self, language: str, subject: re.Pattern[str] | None, scratch: Path) -> None:
        self._environment = environment = jinja2.Environment(
            loader=jinja2.PackageLoader("tracefence.audit"),
            autoescape=True,
            finalize=_as_shown,
            undefined=jinja2.StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
        )
        environment.globals |= {"t": words_in(language), "late_end": late_end, "full_value": full_value}
        environment.filters |= {"local": _local, "duration": duration, "text": as_text, "itemised": _itemised}
        environment.filters["marked"] = partial(_marked, subject=subject)
        self._language = language
        self._rows: Any = environment.get_template("rows.html").module
        with ExitStack() as exits:
            self._sections = {
                name: exits.enter_context(tempfile.TemporaryFile("w+", encoding="utf-8", dir=scratch))
                for name in SECTIONS
            }
            self._exits = exits.pop_all()
        self._counts: Counter[str] = Counter()
        self._services: dict[tuple[str, str, str], Counter[str]] = {}
        self._policies: dict[bytes, dict[str, Any]] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._exits.close()

    def add(self, activity: Activity, in_doubt: bool) -> None:
        run = self._counts["runs"] + 1
        labels: dict[Span | None, str] = {span: f"{run}.{n}" for n, span in enumerate(activity.calls, 1)}
        policies = sorted({self._policy_number(policy) for policy in activity.policies})
        self._put("runs", self._rows.run(activity, run, labels, policies, in_doubt))
        for use in activity.files():
            self._put("files", self._rows.file(use, labels.get(use.span, run)))
        for refusal in activity.refusals():
            self._put("refusals", self._rows.refusal(refusal, labels.get(refusal.span, run)))
        for span in activity.retrievals:
            self._put("documents", self._rows.retrieval(span, labels.get(span.scope, run)))
        for span in activity.steps:
            service = span.kind, span.title, span.field("tool_version") or span.field("provider")
            self._services.setdefault(service, Counter())[span.status] += 1

    def write(self, path: Path, coverage: Coverage) -> None:
        order = ("tool", "retriever", "llm")
        page = self._environment.get_template("report.html").generate(
            language=self._language,
            version=__version__,
            coverage=coverage,
            counts=self._counts,
            section=self._section,
            services=sorted(
                self._services.items(), key=lambda row: (order.index(row[0][0]), -row[1].total())
            ),
            policies=self._policies.values(),
            max_rows=MAX_ROWS,
        )
        with path.open("w", encoding="utf-8") as file:
            file.writelines(page)

    def _policy_number(self, policy: Any) -> int:
        new = {"number": len(self._policies) + 1, "rules": policy}
        return int(self._policies.setdefault(encode(policy), new)["number"])

    def _put(self, section: str, html: Markup) -> None:
        self._counts[section] += 1
        self._sections[section].write(html)

    def _section(self, name: str) -> Iterator[Markup]:
        (file := self._sections[name]).seek(0)
        return map(Markup, iter(lambda: file.read(1 << 20), ""))  # escaped when it was put there


def _as_shown(value: Any) -> Any:
    """Recorded text must not be able to reverse the text around it, or hide behind a control code."""
    if type(value) is int:
        return f"{value:,}"
    return printable(value) if type(value) is str else "" if value is None else value


def _itemised(value: Any) -> str:
    """A line for each parameter or rule. Fully indented JSON would take pages."""
    if not isinstance(value, dict) or not value:
        return as_text(value)
    return "\n".join(
        f"{name if name.isidentifier() else encode(name).decode()}: {encode(item).decode()}"
        for name, item in value.items()
    )


def _marked(text: str, subject: re.Pattern[str] | None) -> Markup:
    """With the subject marked, and with the Chinese that `json.dumps` escaped made legible."""
    text = printable(legible(text))
    pieces, position = [], 0
    for match in subject.finditer(text) if subject else ():
        pieces += [text[position : match.start()], Markup("<mark>{}</mark>").format(match[0])]
        position = match.end()
    return Markup().join([*pieces, text[position:]])


def _local(ts: str | None, with_zone: bool = False) -> str:
    try:
        moment = datetime.fromisoformat(ts or "").astimezone()
    except (ValueError, OverflowError):  # it is from a log that may have been tampered with
        return "?"
    return moment.strftime("%Y-%m-%d %H:%M:%S %z" if with_zone else "%Y-%m-%d %H:%M:%S")
