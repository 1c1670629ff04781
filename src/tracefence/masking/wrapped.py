"""The rest of a key that a terminal or a PDF has wrapped onto the next lines."""

from tracefence.masking.rule import Regex
from tracefence.masking.values import Doubt, is_placeholder, is_secret, is_words

_NARROWEST = 40
_WIDEST = 400
_PIECE = r"(?:\r?\n|(?:\\r)?\\n) {0,8}+([\w-]++(?:\.[\w-]{8,}+)*+)(?![=:(/@+]|\.\w)"
_WRAPPED = Regex(rf"([\w.-]{{0,{_WIDEST}}}+){_PIECE}")
_NEXT = Regex(_PIECE)
_MIXED_CASE = Regex(r"(?![a-z]{2,}[_-])(?=.*[A-Z])(?=.*[a-z]).{8,}")  # but no id such as req_8Kd2
_SHORT_NAME = Regex(r".*[a-z]{4}.*")
_HEX = "0123456789abcdef"
_HEX_LENGTHS = (32, 40, 48, 64)


def continued(text: str, start: int, shape: Regex) -> list[tuple[int, int]]:
    """The lines of a key whose body is at `start`, if it is wrapped and has this `shape` once joined."""
    if not (first := _WRAPPED.match(text, start)) or not _continues(first[1], first[2]):
        return []
    line = text[max(start - _WIDEST, 0) : first.end(1)].rpartition("\n")[2].rpartition("\\n")[2]
    if len(line) < max(len(first[2]), _NARROWEST):
        return []
    pieces = [first.span(1), first.span(2)]
    # Only a full line goes on.
    while pieces[-1][1] - pieces[-1][0] >= len(line) - 8 and (more := _NEXT.match(text, pieces[-1][1])):
        if not _continues("", more[1]) or len(pieces) > 40:
            break
        pieces.append(more.span(1))
    return pieces if shape.fullmatch("".join(text[slice(*piece)] for piece in pieces)) else []


def _continues(head: str, tail: str) -> bool:
    if not tail.strip(f"{_HEX}_"):  # more often a hash, unless it makes up a usual length
        digits = head.replace("_", "-").rpartition("-")[2]
        unfinished = digits and not digits.strip(_HEX) and len(digits) not in _HEX_LENGTHS
        return bool(unfinished) and len(digits + tail.partition("_")[0]) in _HEX_LENGTHS
    if not _MIXED_CASE.fullmatch(tail) or (len(head) > 5 and is_placeholder(head)):
        return False
    return (
        is_secret(tail, Doubt.MUCH)
        if len(tail) >= 16
        else not (is_words(tail) or _SHORT_NAME.fullmatch(tail))
    )
