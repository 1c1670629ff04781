"""The rest of a key that a terminal or a PDF has wrapped onto the next lines."""

from tracefence.masking.rule import Regex
from tracefence.masking.values import is_placeholder, is_words

_NARROWEST = 40  # a shorter line was not wrapped
_WIDEST = 400
_DEEPEST_INDENT = 8
_MOST_LINES = 40
# The first word of the next line, unless it is the name in an assignment, a call, a path or an address.
_ON_NEXT_LINE = (
    rf"(?:\r?\n|(?:\\r)?\\n) {{0,{_DEEPEST_INDENT}}}+"
    r"(?P<tail>[\w-]++(?:\.[\w-]{8,}+)*+)(?![=:(/@+]|\.\w)"
)
_FIRST_TWO = Regex(rf"(?P<head>[\w.-]{{0,{_WIDEST}}}+){_ON_NEXT_LINE}")
_NEXT = Regex(_ON_NEXT_LINE)
_MIXED_CASE = Regex(r"(?!0x|[a-z]{2,}[_-])(?=.*[A-Z])(?=.*[a-z]).{8,}")  # but no id such as req_8Kd2
_WORD = Regex(r"[A-Z]?[a-z]+|(?<![^_-])[A-Z]+(?![^_-])")
_VOWEL = Regex("(?i)[aeiouy]")
_HEX = "0123456789abcdef"
_HEX_LENGTHS = (32, 40, 48, 64)


def pieces_of_key(text: str, start: int, shape: Regex) -> list[tuple[int, int]]:
    """The piece on each line of a key whose body is at `start`, if it is wrapped and has this `shape`."""
    if not (first := _FIRST_TWO.match(text, start)) or not _continues(first["head"], first["tail"]):
        return []
    width = len(text[max(start - _WIDEST, 0) : first.end("head")].rpartition("\n")[2].rpartition("\\n")[2])
    if width < max(len(first["tail"]), _NARROWEST):
        return []
    pieces, last = [first.span("head"), first.span("tail")], first
    while len(last["tail"]) >= width - _DEEPEST_INDENT and len(pieces) < _MOST_LINES:  # a full line goes on
        if not (more := _NEXT.match(text, last.end())) or not _looks_random(more["tail"]):
            break
        pieces.append(more.span("tail"))
        last = more
    return pieces if shape.fullmatch("".join(text[slice(*piece)] for piece in pieces)) else []


def _continues(head: str, tail: str) -> bool:
    if not tail.strip(f"{_HEX}_"):
        return _completes_hex(head, tail)
    is_example = len(head) > 5 and is_placeholder(head)  # a shorter head may be "x" or "no" by chance
    return not is_example and _looks_random(tail)


def _completes_hex(head: str, tail: str) -> bool:
    """Hexadecimal digits below a key are more often a hash, unless they bring it to a usual length."""
    digits = head.replace("_", "-").rpartition("-")[2]
    if not digits or digits.strip(_HEX) or len(digits) in _HEX_LENGTHS:
        return False
    return len(digits + tail.partition("_")[0]) in _HEX_LENGTHS


def _looks_random(tail: str) -> bool:
    """Whether `tail` is no name, such as ChatOpenAI or DeepSeek-V3, much of which is words."""
    if not _MIXED_CASE.fullmatch(tail) or is_words(tail):
        return False
    in_words = sum(len(word) for word in _WORD.findall(tail) if len(word) > 2 and _VOWEL.search(word))
    # To miss a long piece gives away more of the key than to miss a short one.
    return in_words < (0.4 if len(tail) < 16 else 0.6) * sum(map(str.isalnum, tail))
