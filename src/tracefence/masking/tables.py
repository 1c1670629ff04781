"""Columns whose heading names a secret, in tables with a row to a line: delimited, boxed or aligned."""

import re

from tracefence.masking.columns import (
    BOX_BARS,
    WIDEST_HEADING,
    cells_of,
    is_harmless_heading,
    is_usual_heading,
    secret_columns,
    secrets_in,
)
from tracefence.masking.names import PERSONAL_KINDS, Field
from tracefence.masking.rule import Regex, Rule, Span
from tracefence.masking.values import Doubt, mentions_a_secret

_LINE = Regex(r"((?:[^\r\n\\]++|\\(?![nr]))*+)(?:\r*\n|(?:\\r)*\\n)?")
_BLANK_LINE = Regex(r"\r*\n|(?:\\r)*\\n|")
_HEADING = Regex(r"""(?!["']$)(?:[\w "'\\*/#.()-]|[^\x00-\x7f]){0,40}""")
_RULE = Regex(r"[ |:+]*+[-=\u2500-\u257f][-=\u2500-\u257f |:+]++")  # a line that is drawn, and no row
_QUOTED_ROW = Regex(r'((?:[^"\r\n]++|(?<![^,\n"])"[^"]{0,2000}+")++)(?:\r*\n|\Z)')  # a cell of several lines
_PRINTED_HEADINGS = Regex(r"(?: *+(?:[\w-]|[^\x00-\x7f]){1,40}+){2,40} *")
_NAME = Regex(r"[A-Za-z_.-]++\d?")
_WORD = Regex(r"\S+")
_BOX_END = ("└", "╰", "┗", "╚", "╘")
_BETWEEN_ROWS = Regex(r"[┤┩┫╡╣](?:\r?\n|\\n)\Z")
_LONGEST_RECORD = 4000
_RECORD = Regex(r"-\[ RECORD \d++ ][-+]*+(?:\r?\n|\\n)(?:\w++ ++\|(?:[^\n\\]++|\\(?!n))*+(?:\n|\\n))*+")


def _table(match: re.Match[str], spans: list[Span]) -> int:
    text, clue = match.string, match.start()
    floor = max(clue - WIDEST_HEADING, 0)
    start = clue - len(text[floor:clue].rpartition("\n")[2].rpartition("\\n")[2])
    line = _LINE.match(text, start, clue + WIDEST_HEADING) or match
    if line.end() == line.end(1):
        return line.end()
    mark = max(",;|\t", key=line[1].count)
    if mark in line[1]:
        is_prose_or_code = mark == "," and ", " in line[1]
        if is_prose_or_code or (mark == "|" and _is_in_a_record(line)):
            return line.end()
        return _delimited(line, mark, spans)
    # Bars may also be a frame around aligned columns, so a line may be read in both ways.
    boxed_end = _delimited(line, BOX_BARS, spans) if _heads_a_box(line) else line.end()
    return max(_printed(line, spans), boxed_end) if _PRINTED_HEADINGS.fullmatch(line[1]) else boxed_end


def _line_below(line: re.Match[str]) -> str:
    return (_LINE.match(line.string, line.end()) or line)[1]


def _count(marks: str, line: str) -> int:
    return sum(map(line.count, marks))


def _is_in_a_record(line: re.Match[str]) -> bool:
    """In psql's expanded output each line is a name and its value, and none holds headings."""
    text, start = line.string, line.start()
    record = text.rfind("-[ RECORD ", max(start - _LONGEST_RECORD, 0), start)
    return record >= 0 and bool(_RECORD.fullmatch(text, record, start))


def _heads_a_box(line: re.Match[str]) -> bool:
    """A box has a rule under its headings. A row may have one too, but then it also has one above."""
    if line[1].isascii() or not _count(BOX_BARS, line[1]) or not _RULE.fullmatch(_line_below(line)):
        return False
    return not _BETWEEN_ROWS.search(line.string, max(line.start() - 3, 0), line.start())


def _delimited(line: re.Match[str], marks: str, spans: list[Span]) -> int:
    text, position = line.string, line.end()
    headings = [cell for _, cell in cells_of(text, *line.span(1), marks)]
    # The first may share its line with what the table is embedded in.
    if len(headings) < 2 or not all(map(_HEADING.fullmatch, headings[1:])):
        return position
    columns, width = secret_columns(headings), _count(marks, line[1])
    may_be_spaced = marks == "," and _HEADING.fullmatch(headings[0])  # as Python's csv writes on Windows
    while columns:
        start = (_BLANK_LINE.match(text, position) or line).end() if may_be_spaced else position
        after_blank = start > position
        if not ((row := _LINE.match(text, start)) and row[1]) or row[1].lstrip().startswith(_BOX_END):
            break
        if marks == "," and row[1].count('"') % 2:
            row = _QUOTED_ROW.match(text, start) or row
        if not _RULE.fullmatch(row[1]):
            needed = width if after_blank else min(width, max(*columns, 2))  # its last cells may be left off
            if _count(marks, row[1]) < needed and row[1].strip("+-= "):
                break
            cells = list(cells_of(text, *row.span(1), marks))
            if after_blank and _starts_a_table([cell for _, cell in cells], headings, columns):
                break
            spans += secrets_in(cells, columns, Doubt.SOME)
        position = row.end()
    return position


def _starts_a_table(cells: list[str], headings: list[str], columns: dict[int, Field]) -> bool:
    """Whether a line after a blank one holds new headings. In doubt it is a row, lest the rest leak."""
    if cells == headings:
        return True
    hides_nothing = all(is_harmless_heading(cell) for index, cell in enumerate(cells) if index in columns)
    return hides_nothing and sum(map(is_usual_heading, cells)) * 2 > len(cells)


def _printed(line: re.Match[str], spans: list[Span]) -> int:
    """As pandas and kubectl print one: a cell starts or ends where its heading does."""
    text, position, below = line.string, line.end(), _line_below(line)
    is_tight = "  " not in line[1].lstrip()  # as a sentence is, and pandas without an index
    if is_tight and len(below) != len(line[1]):
        return position
    headings = list(_WORD.finditer(line[1]))
    names = [heading[0] for heading in headings]
    columns = secret_columns(names)
    # Each heading has a rule of its own, where a title has one long one.
    each_underlined = " " in below.strip(f" {BOX_BARS}") and bool(_RULE.fullmatch(below))
    surely_headings = each_underlined or _are_usual_headings(names, columns)
    if is_tight and not surely_headings:
        return position
    lists_names = 0 in columns and _may_list_names(names, columns[0], surely_headings)
    while columns and (row := _LINE.match(text, position)) and " " in row[1]:
        words = list(_WORD.finditer(row[1]))
        starts, ends = {word.start(): word for word in words}, {word.end(): word for word in words}
        cells = [ends.get(heading.end()) or starts.get(heading.start()) for heading in headings]
        if cells.count(None) > len(headings) // 3:
            break
        if lists_names and words and cells[0] is words[0] and _NAME.fullmatch(words[0][0]):
            cells[0] = None
        placed = [(position + cell.start(), cell[0]) if cell else (0, "") for cell in cells]
        spans += secrets_in(placed, columns, Doubt.SOME)
        position = row.end()
    return position


def _are_usual_headings(names: list[str], columns: dict[int, Field]) -> bool:
    """Whether the first word that names no secret, and half of all such, are usual as headings."""
    usual = [is_usual_heading(name) for index, name in enumerate(names) if index not in columns]
    return bool(usual) and usual[0] and sum(usual) * 2 >= len(usual)


def _may_list_names(names: list[str], first: Field, surely_headings: bool) -> bool:
    """Whether a line such as "password  string" may be one in a list of fields or commands."""
    if first.kind in PERSONAL_KINDS or all(name == name.upper() for name in names):
        return False
    describes_itself = any(map(mentions_a_secret, names[1:]))  # password  Database password
    # Only a password is likely to read as a name. Such a token is a piece of text.
    return describes_itself or not surely_headings or first.kind != "password"


RULES = [
    Rule(
        ["passw", "pwd", "secret", "api_key", "api key", "token", "ssn", "phone", "passport", "密码", "电话"],
        r"""(?:[A-Za-z_ ]{3,24}+|[^\x00-\x7f]{2,4}+)\\?"?"""
        rf"(?: *[|{BOX_BARS}]|[,;\t](?! )(?![\r\n])|\r{{0,2}}\n|\\[nr])"
        r"|(?:[A-Za-z_]{3,24}+|[^\x00-\x7f]{2,4}+)  ",
        _table,
    ),
]
