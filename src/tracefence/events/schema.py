"""The JSON Schema of a log line. `python -m tracefence.events.schema` prints it."""

import functools
import operator
from typing import Any, get_args

import msgspec

from tracefence.events import lines
from tracefence.events.lines import FORMAT, AnyLine

_TIME = r"^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{6}Z$"
_HEX_DIGITS = {"prev": 64, "trace_id": 32, "span_id": 16, "parent_span_id": 16, "hash": 32, "base": 32}
_PATTERNS = {name: f"^[0-9a-f]{{{digits}}}$" for name, digits in _HEX_DIGITS.items()}
_PATTERNS |= {"ts": _TIME, "start_time": _TIME, "since": _TIME}


class Content(lines.Content, tag="content", kw_only=True):
    __doc__ = lines.Content.__doc__

    value: Any = None  # msgspec has no schema for the raw bytes that the real class holds


def line_schema() -> dict[str, Any]:
    """What a writer guarantees, which is more than a reader insists on."""
    kinds = [Content if kind is lines.Content else kind for kind in get_args(AnyLine)]
    schema = msgspec.json.schema(functools.reduce(operator.or_, kinds))
    for definition in schema["$defs"].values():
        properties = definition["properties"]
        if "event" in properties:
            definition["required"] += ["seq", "ts", "prev"]
        for name, field in properties.items():
            field.pop("default", None)
            if name in _PATTERNS:
                field["pattern"] = _PATTERNS[name]
    title = f"A line of a tracefence log, format {FORMAT}"
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", "title": title, **schema}


if __name__ == "__main__":
    print(msgspec.json.format(msgspec.json.encode(line_schema()), indent=1).decode())
