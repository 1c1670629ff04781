"""Columns whose heading names a secret: in delimited, printed and HTML tables, in SQL dumps and in JSON."""

import re
from collections.abc import Iterable, Iterator
from functools import partial

from tracefence.masking.loose import is_loose_number
from tracefence.masking.names import CODE, PERSONAL_KINDS, REFERENCE, Field, field_named
from tracefence.masking.rule import Regex, Rule, Span
from tracefence.masking.values import Doubt, is_common_word, is_value_of, looks_chosen, may_be_a_noun

Cell = tuple[int, str]  # where it starts, and what it holds

_WIDEST_HEADING = 600
_LINE = Regex(r"((?:[^\r\n\\]++|\\(?![nr]))*+)(?:\r*\n|(?:\\r)*\\n)?")
_BLANK_LINE = Regex(r"\r*\n|(?:\\r)*\\n|")
_HEADING = Regex(r"""(?!["']$)(?:[\w "'\\*/#.()-]|[^\x00-\x7f]){0,40}""")
_BARS = "|│┃┆║"
_BAR = Regex(f"[{_BARS}]")
_CELLS = {
    mark[0]: Regex(rf""" *+(?:\\?"((?:[^"]|"")*?)\\?"|'((?:[^']|'')*+)'|([^{mark}]*+)) *(?:[{mark}]|$)""")
    for mark in (",", ";", _BARS, "\t")
}
_RULE = Regex(r"[ |:+]*+[-=\u2500-\u257f][-=\u2500-\u257f |:+]++")  # a line that is drawn, and no row
_USUAL_HEADING = Regex(
    r"(?i)(?:\w+[_ ])?(?:(?:user|host|nick|first|last|full)?name|(?:u|user)?id|user|login|account|e?mail|role"
    r"|owner|team|host|server|port|url|site|service|database|password|phone|mobile|address|city|country|date|time"
    r"|year|month|age|title|description|notes?|status|type|category|sku|item|product|price|amount|total|count"
    r"|qty|quantity|score)|[^\x00-\x7f]{0,4}(?:[姓户]名|名称|用户|[账帐编序单]号|日期|时间|状态|金额|数量|价格|备注)"
)
_QUOTED_ROW = Regex(r'((?:[^"\r\n]++|(?<![^,\n"])"[^"]{0,2000}+")++)(?:\r*\n|\Z)')  # a cell of several lines
_ROW = Regex(r"\s*+,?\s*+\(((?:'[^']*+'|[^'()]|\(\))*+)\)")
_ARRAY = Regex(r"""\s*+,?\s*+[\[(]\s*+((?:"[^"]*+"|'[^']*+'|[^]["'()])*+)[])]""")
_PRINTED_HEADINGS = Regex(r"(?: *+(?:[\w-]|[^\x00-\x7f]){1,40}+){2,40} *")
_BEFORE_PLACEHOLDER = Regex(r"(?:\b(\w++)\W{0,4}?)?(?:\?|%s|\$\d)")
_NAME = Regex(r"[A-Za-z_.-]++\d?")
_WORDS = Regex(r"(?:[A-Za-z_ ()-]|[^\x00-\x7f]){1,40}")
_WORD = Regex(r"\S+")
_HTML_ROW = Regex(r"(?s)(?:\s|</?t(?:head|body)[^<>]*>)*+<tr\b(.{1,20000}?)</tr>")
_HTML_CELL = Regex(r"<t[dh](?: [^<>]*)?>(?:\s|<(?!/?t[dh])[^<>]*>)*+([^<]*)")


def secret_columns(headings: Iterable[str]) -> dict[int, Field]:
    fields = {index: field_named(heading) for index, heading in enumerate(headings)}
    return {index: field for index, field in fields.items() if field and field not in (REFERENCE, CODE)}


def _with_plain_bars(line: str) -> str:
    return line if line.isascii() else _BAR.sub("|", line)


def _cells(text: str, start: int, end: int, mark: str) -> Iterator[Cell]:
    while start < end and (cell := _CELLS[mark].match(text, start, end)):
        group = cell.lastindex or 0
        yield cell.start(group), cell[group].rstrip()
        start = cell.end()


def _secrets(cells: list[Cell], columns: dict[int, Field], doubt: Doubt) -> Iterator[Span]:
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
    plain = _with_plain_bars(line[1])
    mark = max(_CELLS, key=plain.count)
    if mark not in plain:
        return _printed(line, spans) if _PRINTED_HEADINGS.fullmatch(line[1]) else line.end()
    return line.end() if mark == "," and ", " in line[1] else _delimited(line, mark, spans)  # prose or code


def _delimited(line: re.Match[str], mark: str, spans: list[Span]) -> int:
    text, position = line.string, line.end()
    headings = [cell for _, cell in _cells(text, *line.span(1), mark)]
    # The first may share its line with what the table is embedded in.
    if len(headings) < 2 or not all(map(_HEADING.fullmatch, headings[1:])):
        return position
    is_pair = len(headings) == 2 and " | " in line[1] and not _RULE.match(text, position)
    if is_pair and looks_chosen(headings[1]):  # a name and its value, as in psql's expanded output
        return position
    columns, marks = secret_columns(headings), _with_plain_bars(line[1]).count(mark)
    may_be_spaced = mark == "," and _HEADING.fullmatch(headings[0])  # as Python's csv writes on Windows
    is_spaced = (_BLANK_LINE.match(text, position) or line).end() > position
    while columns:
        start = (_BLANK_LINE.match(text, position) or line).end() if may_be_spaced else position
        if not ((row := _LINE.match(text, start)) and row[1]):
            break
        if mark == "," and row[1].count('"') % 2:
            row = _QUOTED_ROW.match(text, start) or row
        needed = marks if start > position else min(marks, max(*columns, 2))  # its last cells may be left off
        if not _RULE.fullmatch(row[1]):
            if _with_plain_bars(row[1]).count(mark) < needed and row[1].strip("+-= "):
                break
            cells = list(_cells(text, *row.span(1), mark))
            if start > position and not is_spaced and _starts_a_table(cells, len(headings)):
                break
            spans += _secrets(cells, columns, Doubt.SOME)
        position = row.end()
    return position


def _starts_a_table(cells: list[Cell], width: int) -> bool:
    """Whether a line after a blank one holds new headings. If in doubt it is a row, and so is masked."""
    names = [name for _, name in cells]
    usual = any(_USUAL_HEADING.fullmatch(name) and not name.lower().endswith("user") for name in names)
    return (usual or len(names) > width) and all(map(_WORDS.fullmatch, names))


def _are_headings(words: list[str], columns: dict[int, Field]) -> bool:
    """Whether the first word that names no secret, and half of all such, are usual as headings."""
    others = [word for index, word in enumerate(words) if index not in columns]
    usual = [word for word in others if _USUAL_HEADING.fullmatch(word)]
    return bool(usual) and others[0] == usual[0] and len(usual) * 2 >= len(others)


def _printed(line: re.Match[str], spans: list[Span]) -> int:
    """As pandas and kubectl print one: a cell starts or ends where its heading does."""
    text, position = line.string, line.end()
    below = (_LINE.match(text, position) or line)[1]
    tight = "  " not in line[1].lstrip()  # as a sentence is, and pandas without an index
    if tight and len(below) != len(line[1]):
        return position
    headings = list(_WORD.finditer(line[1]))
    columns = secret_columns(heading[0] for heading in headings)
    surely_headings = _RULE.fullmatch(below) or _are_headings([heading[0] for heading in headings], columns)
    if tight and not surely_headings:
        return position
    # "password  string" is one line in a list of fields or commands, and no heading.
    may_list_names = 0 in columns and columns[0].kind not in PERSONAL_KINDS and line[1] != line[1].upper()
    lists_names = may_list_names and not surely_headings
    while columns and (row := _LINE.match(text, position)) and " " in row[1]:
        words = list(_WORD.finditer(row[1]))
        starts, ends = {word.start(): word for word in words}, {word.end(): word for word in words}
        cells = [ends.get(heading.end()) or starts.get(heading.start()) for heading in headings]
        if cells.count(None) > len(headings) // 3:
            break
        if lists_names and words and cells[0] is words[0] and _NAME.fullmatch(words[0][0]):
            cells[0] = None
        placed = [(position + cell.start(), cell[0]) if cell else (0, "") for cell in cells]
        spans += _secrets(placed, columns, Doubt.SOME)
        position = row.end()
    return position


def _html(heading: re.Match[str], spans: list[Span]) -> int:
    text, position = heading.string, heading.start()
    columns = None
    while columns != {} and (row := _HTML_ROW.match(text, position)):
        cells = [(cell.start(1), cell[1].rstrip()) for cell in _HTML_CELL.finditer(text, *row.span(1))]
        if columns is None:
            columns = secret_columns(cell for _, cell in cells) if "<td" not in row[1] else {}
        else:
            spans += _secrets(cells, columns, Doubt.SOME)
        position = row.end()
    return position if columns is not None else position + _WIDEST_HEADING


def _literals(row_pattern: Regex, names: re.Match[str], spans: list[Span]) -> int:
    text, position = names.string, names.end()
    columns = secret_columns(names[1].split(",") if names[1] else _BEFORE_PLACEHOLDER.findall(names[2]))
    while columns and (row := row_pattern.match(text, position)):
        cells = _cells(text, *row.span(1), ",")
        literals = [(start, value if text[start - 1] in "'\"" else "") for start, value in cells]
        spans += _secrets(literals, columns, Doubt.NONE)
        position = row.end()
    return position


def _copy(match: re.Match[str], spans: list[Span]) -> int:
    """The rows of a pg_dump."""
    text, position = match.string, match.end()
    columns = secret_columns(match[1].split(","))
    while columns and (end := text.find("\n", position)) > 0 and "\t" in text[position:end]:
        spans += _secrets(list(_cells(text, position, end, "\t")), columns, Doubt.SOME)
        position = end + 1
    return position


RULES = [
    Rule(
        ["passw", "pwd", "secret", "api_key", "api key", "token", "ssn", "phone", "passport", "密码", "电话"],
        r"""(?:[A-Za-z_ ]{3,24}+|[^\x00-\x7f]{2,4}+)\\?"?"""
        rf"(?: *[{_BARS}]|[,;\t](?! )(?![\r\n])|\r{{0,2}}\n|\\[nr])"
        r"|(?:[A-Za-z_]{3,24}+|[^\x00-\x7f]{2,4}+)  ",
        _table,
    ),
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
