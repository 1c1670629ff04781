"""The templates, and what they may call."""

from collections.abc import Iterator
from datetime import datetime
from functools import cache
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from tracefence.events import messages, text
from tracefence.store.query import STATUSES
from tracefence.traces.calls import phases_of
from tracefence.viewer import assets, step
from tracefence.viewer.comparison import side_by_side
from tracefence.viewer.language import LANGUAGES, words_in
from tracefence.viewer.markup import Marker, is_json

FLUSH = Markup("<!-- flush -->")  # a template puts it before something that takes long


def render(template: str, language: str, **context: Any) -> str:
    return _environment(language).get_template(template).render(context)


def render_in_parts(template: str, language: str, **context: Any) -> Iterator[str]:
    part: list[str] = []
    for piece in _environment(language).get_template(template).generate(context):
        part.append(piece)
        if piece == FLUSH:
            yield "".join(part)
            part.clear()
    yield "".join(part)


def compile_ahead(language: str, *templates: str) -> None:
    for template in templates:
        _environment(language).get_template(template)


@cache
def _environment(language: str) -> Environment:
    words = words_in(language)
    marker = Marker(words)
    environment = Environment(
        loader=PackageLoader("tracefence.viewer"),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=lambda value: text.printable(value) if type(value) is str else value,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    environment.tests["json"] = is_json
    environment.filters |= {
        "text": marker.text,
        "glimpse": marker.glimpse,
        "formatted": marker.formatted,
        "advice": marker.advice,
        "line": text.one_line,
        "duration": text.duration,
        "size": text.size,
        "count": _count,
        "brief": _brief,
        "time": _local_time,
    }
    environment.globals |= {
        "t": words,
        "rule_title": words.rule_title,
        "mask_label": words.mask_label,
        "language": LANGUAGES[language],
        "flush": FLUSH,
        "assets": assets,
        "dollars": text.dollars,
        "signature": text.signature,
        "text_of": messages.text_of,
        "reasoning_of": messages.reasoning_of,
        "calls_of": messages.calls_of,
        "phases_of": phases_of,
        "side_by_side": side_by_side,
        "step": step,
        "statuses": STATUSES,
        "zip": zip,
        "map": map,
        "pool": None,  # only an offline page has one
    }
    return environment


def _count(number: int | None) -> str:
    return "-" if number is None else f"{number:,}"


def _brief(number: float | None) -> str:
    """Three figures: 1.23k, 45.6M."""
    if number is None:
        return "-"
    for unit in ("", "k", "M"):
        if number < 999.5:
            return f"{number:.3g}{unit}"
        number /= 1000
    return f"{number:,.1f}B"


def _local_time(moment: datetime | str, form: str = "%Y-%m-%d %H:%M:%S") -> str:
    """In the zone of the viewer's machine, as filters and statistics are."""
    return (datetime.fromisoformat(moment) if isinstance(moment, str) else moment).astimezone().strftime(form)
