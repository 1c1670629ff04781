"""Previews, full values and their limits."""

import dataclasses
import enum
import hashlib
import json
import uuid
from collections import OrderedDict, namedtuple
from pathlib import Path

import pydantic
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tracefence
from tests.support import events, latest, raw_log

PROSE = "The quick brown fox. "


def call_tool(arguments=None, output=None):
    with tracefence.span("t", "tool", input=arguments) as step:
        step.output = output
    return latest().step(1)


def test_a_clipped_preview_has_its_true_length_and_its_full_value(recording):
    text = PROSE * 500
    span = call_tool({"path": "a.md", "text": text}, text)

    (end,) = events("tool_end")
    assert (end["tool_output"], end["clipped"]["tool_output"]) == (text[:2000], len(text))
    assert end["tool_input"]["path"] == "a.md"
    assert len(end["tool_input"]["text"]) < 2000
    assert (span.output, latest().calls[0]["input_params"]["text"], span.is_whole) == (text, text, True)


def test_a_full_value_is_written_once_and_before_the_line_that_names_it(recording):
    for _ in range(3):
        call_tool(output=PROSE * 500)

    kinds = [line["event"] for line in events()]
    assert kinds.count("content") == 1
    assert kinds.index("content") < kinds.index("tool_end")


def test_preview_capture_writes_no_full_value():
    with tracefence.record(capture="preview", output_chars=50):
        span = call_tool(output=PROSE * 500 + "THE END")

    assert (span.output, span.is_whole, events("content")) == ((PROSE * 3)[:50], False, [])
    assert b"THE END" not in raw_log()


def test_the_prompts_preview_is_its_newest_messages(recording):
    prompt = [
        {"role": "system", "content": PROSE * 200},
        ("user", "one"),
        ("assistant", "two"),
        ("user", "three"),
    ]
    with tracefence.span("m", "llm", input=prompt):
        pass

    (start,) = events("llm_start")
    assert start["prompt"] == "user: one\nassistant: two\nuser: three"
    assert start["clipped"]["prompt"] == len(f"system: {PROSE * 200}\n{start['prompt']}")


def test_past_a_mebibyte_a_value_is_its_head_length_and_hash(recording):
    text = PROSE * 500_000
    span = call_tool(output=text)

    assert span.output.startswith(text[:100_000])
    assert span.output.endswith(
        f"<cut from {len(text)} characters, sha256 {hashlib.sha256(text.encode()).hexdigest()}>"
    )
    assert (span.end.clipped["tool_output"], span.is_whole) == (len(text), False)
    assert len(raw_log()) < 1024**2


def test_depth_and_breadth_are_bounded(recording):
    deep, wide = [], ["x"]
    for _ in range(10_000):
        deep = [deep]
    for _ in range(12):
        wide = [wide] * 10

    span = call_tool({"deep": deep, "wide": wide, "last": "kept"})

    assert "<too deep>" in json.dumps(span.input)
    assert not span.is_whole
    assert span.field("tool_input")["last"] == "kept"


class Colour(enum.Enum):
    RED = "red"


@dataclasses.dataclass
class Point:
    x: int
    hidden: str = dataclasses.field(default="h", repr=False)


class Account(pydantic.BaseModel):
    owner: str
    key: pydantic.SecretStr


class Plain:
    def __init__(self):
        self.size, self._private, self.client = 3, "p", object()


@pytest.mark.parametrize(
    ("value", "stored"),
    [
        (Colour.RED, "red"),
        (Point(1), {"x": 1}),
        (Account(owner="o", key="hunter2"), {"owner": "o", "key": "<SecretStr>"}),
        (namedtuple("Pair", "a b")(1, 2), {"a": 1, "b": 2}),
        (OrderedDict(a=(1, {2})), {"a": [1, [2]]}),
        (Path("a/b"), "a/b"),
        (uuid.UUID(int=1), "00000000-0000-0000-0000-000000000001"),
        (Plain(), {"type": "Plain", "size": 3}),
        (ValueError("bad"), "ValueError: bad"),
        (len, "<builtin_function_or_method>"),
    ],
)
def test_objects_are_stored_as_their_data(recording, value, stored):
    assert call_tool({"value": value}).input == {"value": stored}


# No digits, "@", ":" or "=", so that nothing in them is masked.
TEXTS = st.text('ab "\\\n\x00中😀$', max_size=8) | st.sampled_from(
    [PROSE * 40, "$content", "$$content", "role"]
)
JSON_VALUES = st.recursive(
    st.none()
    | st.booleans()
    | st.integers(-1000, 1000)
    | st.floats(allow_nan=False, allow_infinity=False)
    | TEXTS,
    lambda inner: st.lists(inner, max_size=5) | st.dictionaries(TEXTS, inner, max_size=5),
)


@settings(max_examples=200)
@given(JSON_VALUES)
def test_any_json_value_reads_back_as_it_was(recording, value):
    assert call_tool({"value": value}).input == {"value": value}


def test_one_huge_argument_does_not_cost_the_others(recording):
    span = call_tool({"rows": [{"a": PROSE} for _ in range(50_000)], "mode": "w"})

    assert (span.input["mode"], "<cut from" in span.input["rows"], span.is_whole) == ("w", True, False)
