"""Columns whose heading names a secret, in tables that are written in HTML, SQL or JSON."""

import re
from functools import partial

from tracefence.masking.columns import WIDEST_HEADING, cells_of, secret_columns, secrets_in
from tracefence.masking.rule import Regex, Rule, Span
from tracefence.masking.values import Doubt

_ROW = Regex(r"\s*+,?\s*+\(((?:'[^']*+'|[^'()]|\(\))*+)\)")
_ARRAY = Regex(r"""\s*+,?\s*+[\[(]\s*+((?:"[^"]*+"|'[^']*+'|[^]["'()])*+)[])]""")
_BEFORE_PLACEHOLDER = Regex(r"(?:\b(\w++)\W{0,4}?)?(?:\?|%s|\$\d)")
_HTML_ROW = Regex(r"(?s)(?:\s|</?t(?:head|body)[^<>]*>)*+<tr\b(.{1,20000}?)</tr>")
_HTML_CELL = Regex(r"<t[dh](?: [^<>]*)?>(?:\s|<(?!/?t[dh])[^<>]*>)*+([^<]*)")


def _html(heading: re.Match[str], spans: list[Span]) -> int:
    text, position = heading.string, heading.start()
    columns = None
    while columns != {} and (row := _HTML_ROW.match(text, position)):
        cells = [(cell.start(1), cell[1].rstrip()) for cell in _HTML_CELL.finditer(text, *row.span(1))]
        if columns is None:
            columns = secret_columns(cell for _, cell in cells) if "<td" not in row[1] else {}
        else:
            spans += secrets_in(cells, columns, Doubt.SOME)
        position = row.end()
    return position if columns is not None else position + WIDEST_HEADING


def _literals(row_pattern: Regex, names: re.Match[str], spans: list[Span]) -> int:
    text, position = names.string, names.end()
    columns = secret_columns(names[1].split(",") if names[1] else _BEFORE_PLACEHOLDER.findall(names[2]))
    while columns and (row := row_pattern.match(text, position)):
        cells = cells_of(text, *row.span(1), ",")
        literals = [(start, value if text[start - 1] in "'\"" else "") for start, value in cells]
        spans += secrets_in(literals, columns, Doubt.NONE)
        position = row.end()
    return position


def _copy(match: re.Match[str], spans: list[Span]) -> int:
    """The rows of a pg_dump."""
    text, position = match.string, match.end()
    columns = secret_columns(match[1].split(","))
    while columns and (end := text.find("\n", position)) > 0 and "\t" in text[position:end]:
        spans += secrets_in(list(cells_of(text, position, end, "\t")), columns, Doubt.SOME)
        position = end + 1
    return position


RULES = [
    Rule(["<tr"], r"<tr[^<>]{0,200}>\s*+<th", _html),
    Rule(["copy "], r"COPY [\w.\"]{1,80} \(([^()]{1,1000})\) FROM stdin;\r?\n", _copy),
    Rule(
        ["insert into "],
        r"(?i)insert into [\w.`\"]{1,80} ?\(([^()]{1,1000})\)\s*values",
        partial(_literals, _ROW),
    ),
    Rule(  # SQLAlchemy's errors give a statement's values apart from it
        ["[sql: "],
        r"\[SQL: (?:INSERT INTO \S{1,80} \(([^()]{1,1000})\))?+([^]]{1,2000}+)\](?:\n|\\n)\[parameters: \[?",
        partial(_literals, _ROW),
    ),
    Rule(
        ['columns"', "columns'", "columns\\"],
        r"""columns\\?["']: ?\[([^][]{1,2000})\],\s*+(?:\\?["']index\\?["']: ?\[[^][]*+\],\s*+)?"""
        r"""\\?["'](?:rows|data|values)\\?["']: ?\[""",
        partial(_literals, _ARRAY),
    ),
]
