"""What all tables share: which columns hold secrets, and which of their cells do."""

from collections.abc import Iterable, Iterator

from tracefence.masking.loose import is_loose_number
from tracefence.masking.names import CODE, PERSONAL_KINDS, REFERENCE, Field, field_named
from tracefence.masking.rule import Regex, Span
from tracefence.masking.values import Doubt, is_common_word, is_value_of, may_be_a_noun

Cell = tuple[int, str]  # where it starts, and what it holds

WIDEST_HEADING = 600
BOX_BARS = "│┃┆║"
_CELL = {
    marks: Regex(rf""" *+(?:\\?"((?:[^"]|"")*?)\\?"|'((?:[^']|'')*+)'|([^{marks}]*+)) *(?:[{marks}]|$)""")
    for marks in (*",;|\t", BOX_BARS)
}
_USUAL_HEADING = Regex(
    r"(?i)(?:(?:user|host|nick|first|last|full)_?)?name|(?:u|user|\w+_)?id|\w+ed_at|user|login|account|e?mail"
    r"|role|owner|team|host|server|port|url|site|service|database|password|phone|mobile|address|city|country"
    r"|region|date|time|year|quarter|month|age|title|description|notes?|status|type|category|sku|item|product"
    r"|price|amount|revenue|total|count|qty|quantity|score"
    r"|[^\x00-\x7f]{0,4}(?:[姓户]名|名称|[账帐编序单型]号|日期|时间|状态|金额|数量|价格|备注)|用户"
)


def secret_columns(headings: Iterable[str]) -> dict[int, Field]:
    fields = {index: field_named(heading) for index, heading in enumerate(headings)}
    return {index: field for index, field in fields.items() if field and field not in (REFERENCE, CODE)}


def is_usual_heading(word: str) -> bool:
    return bool(_USUAL_HEADING.fullmatch(word))


def is_harmless_heading(word: str) -> bool:
    """Whether a word that stands where a secret could is a heading. "password" is also a password."""
    return is_usual_heading(word) and word.lower() != "password"


def cells_of(text: str, start: int, end: int, marks: str) -> Iterator[Cell]:
    """The cells of `text[start:end]`, which any of `marks` separates."""
    while start < end and (cell := _CELL[marks].match(text, start, end)):
        group = cell.lastindex or 0
        yield cell.start(group), cell[group].rstrip()
        start = cell.end()


def secrets_in(cells: list[Cell], columns: dict[int, Field], doubt: Doubt) -> Iterator[Span]:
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
