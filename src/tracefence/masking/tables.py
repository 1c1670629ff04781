"""Columns whose heading names a secret: in CSV, in a Markdown or SQL result table, and in an INSERT."""

import re
from collections.abc import Iterator

from tracefence.masking.loose import is_loose_number
from tracefence.masking.names import CODE, PERSONAL_KINDS, REFERENCE, Field, field_named
from tracefence.masking.rule import Regex, Rule, Span
from tracefence.masking.values import Doubt, is_common_word, is_value_of, may_be_a_noun

_WIDEST_HEADING = 600
_LINE = Regex(r"((?:[^\r\n\\]++|\\(?![nr]))*+)(?:\r?\n|(?:\\r)?\\n)?")
_HEADING = Regex(r"""(?!["']$)(?:[\w "'\\*/#.()-]|[^\x00-\x7f]){0,40}""")
_CELLS = {
    mark: Regex(rf""" *+(?:\\?"((?:[^"]|"")*?)\\?"|'((?:[^']|'')*+)'|([^{mark}]*+)) *(?:[{mark}]|$)""")
    for mark in ",;|\t"
}
_ROW = Regex(r"\s*+,?\s*+\(((?:'[^']*+'|[^'()]|\(\))*+)\)")


def _cells(text: str, start: int, end: int, mark: str) -> Iterator[tuple[int, str]]:
    """Where each cell of a row starts, and what it holds."""
    while start < end and (cell := _CELLS[mark].match(text, start, end)):
        group = cell.lastindex or 0
        yield cell.start(group), cell[group].rstrip()
        start = cell.end()


def _columns(headings: list[str]) -> dict[int, Field]:
    fields = {index: field_named(heading) for index, heading in enumerate(headings)}
    return {index: field for index, field in fields.items() if field and field not in (REFERENCE, CODE)}


def _secrets(cells: list[tuple[int, str]], columns: dict[int, Field], doubt: Doubt) -> Iterator[Span]:
    for index, field in columns.items():
        start, value = cells[index] if index < len(cells) else (0, "")
        if field.kind in PERSONAL_KINDS:
            found = is_loose_number(field.kind, value)
        else:
            one_word = (
                field.kind == "password" and value.isascii() and " " not in value and value[:1].isalpha()
            )
            sure = one_word and (may_be_a_noun(value) or not is_common_word(value))
            found = is_value_of(field.kind, value, field.doubt if sure else max(field.doubt, doubt))
        if found:
            yield start, start + len(value), field.kind


def _table(match: re.Match[str], spans: list[Span]) -> int:
    text, clue = match.string, match.start()
    floor = max(clue - _WIDEST_HEADING, 0)
    start = clue - len(text[floor:clue].rpartition("\n")[2].rpartition("\\n")[2])
    line = _LINE.match(text, start, clue + _WIDEST_HEADING) or match
    if line.end() == line.end(1):
        return line.end()
    mark = max(_CELLS, key=line[1].count)
    if mark not in line[1] or (mark == "," and ", " in line[1]):  # prose or code
        return line.end()
    headings = [cell for _, cell in _cells(text, *line.span(1), mark)]
    # The first may share its line with what the table is embedded in.
    if len(headings) < 2 or not all(map(_HEADING.fullmatch, headings[1:])):
        return line.end()
    columns, position = _columns(headings), line.end()
    while columns and (row := _LINE.match(text, position)) and row[1]:
        cells = list(_cells(text, *row.span(1), mark))
        if row[1].count(mark) < line[1].count(mark) and row[1].strip("+-= "):
            break
        spans += _secrets(cells, columns, Doubt.SOME)
        position = row.end()
    return position


def _insert(match: re.Match[str], spans: list[Span]) -> int:
    text, position = match.string, match.end()
    columns = _columns(match[1].split(","))
    while columns and (row := _ROW.match(text, position)):
        cells = _cells(text, *row.span(1), ",")
        literals = [(start, value if text[start - 1] in "'\"" else "") for start, value in cells]
        spans += _secrets(literals, columns, Doubt.NONE)
        position = row.end()
    return position


RULES = [
    Rule(
        ["passw", "pwd", "secret", "api_key", "api key", "token", "ssn", "phone", "passport", "密码", "电话"],
        r"""(?:[A-Za-z_ ]{3,24}+|[^\x00-\x7f]{2,4}+)\\?"?(?: *\||[,;\t](?! )(?![\r\n])|\r?\n|\\[nr])""",
        _table,
    ),
    Rule(["insert into "], r"(?i)insert into [\w.`\"]{1,80} ?\(([^()]{1,1000})\)\s*values", _insert),
]
