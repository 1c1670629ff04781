"""The strings and numbers inside a container that is written as text: JSON, a repr, YAML or XML."""

from collections.abc import Iterator
from typing import NamedTuple

from tracefence.masking.rule import Regex


class Leaf(NamedTuple):
    keys: tuple[str, ...]  # its own and those above it, the nearest first
    start: int
    end: int


_CLASS = r"(?:namespace|[A-Z]|[^\x00-\x7f])(?:\w|[^\x00-\x7f]){0,40}+"
OBJECT = rf"""\[?(?:{_CLASS})?(?=\((?:\\*["']|(?:\w|[^\x00-\x7f]){{1,40}}+=))"""
opens_object = Regex(OBJECT)  # as in Order(id=…), [Order(…)] or ("…",)

_MOST_KEYS = 6
_PART = Regex(
    r"""(?<!\\)(?P<escape>\\*+)(?P<quote>["'])(?P<string>.*?)(?<!\\)(?P=escape)(?P=quote)(?P<colon>\s*:)?"""
    r"|(?P<word>\b[A-Za-z_]\w*+|[^\x00-\x7f]{1,20}+)(?: ?:|=)|(?P<number>-?\d[\d.]*)|[\[\]{}()]"
)
_YAML_LINE = Regex(
    r"""(?:\r?\n|\\n)(?P<indent> *+(?:- )?)(?:(?P<key>[\w.-]{1,60}):(?: |(?=[\r\n\\])))?"""
    r"""(?:\\?["'])?(?P<value>[^\r\n\\"']*+)(?:\\?["'])?"""
)
_ELEMENT = Regex(
    r"""(?:\s|\\n)*+<(?P<key>[\w:.-]{1,60})(?: [^<>]{0,200})?>(?P<value>[^<]{0,500}+)</(?P=key)>"""
)


def in_brackets(text: str, position: int) -> Iterator[Leaf]:
    """`position` is at the opening bracket, or at the class before it. Only an object's parentheses count.

    Keys are no leaves. The last is empty, and marks the end.
    """
    of_object = opens_object.match(text, position)
    keys: list[tuple[str, ...]] = [()]  # for each open bracket
    own: tuple[str, ...] = ()
    for part in _PART.finditer(text, position):
        if part[0] in ("(", ")") and not of_object:
            continue
        if part[0] in ("[", "{", "("):
            keys.append((*own, *keys[-1])[:_MOST_KEYS])
            own = ()
        elif part[0] in ("]", "}", ")"):
            keys.pop()
            own = ()
            if len(keys) < 2:
                yield Leaf((), part.end(), part.end())
                return
        elif part["colon"] or part["word"]:
            own = (part["word"] or part["string"],)
        else:
            yield Leaf((*own, *keys[-1]), *part.span("string" if part["quote"] else "number"))
    yield Leaf((), len(text), len(text))


def indented(text: str, position: int, indent: int) -> Iterator[Leaf]:
    """`position` is at the end of the line of a key, which is indented so far."""
    while (line := _YAML_LINE.match(text, position)) and len(line["indent"]) > indent:
        if line["key"] or "-" in line["indent"]:
            yield Leaf((line["key"],) if line["key"] else (), *line.span("value"))
        position = line.end()


def in_elements(text: str, position: int) -> Iterator[Leaf]:
    """`position` is after the opening tag."""
    while element := _ELEMENT.match(text, position):
        yield Leaf((element["key"],), *element.span("value"))
        position = element.end()
