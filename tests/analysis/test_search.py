import json

import pytest

import tracefence
from tests.analysis.runs import agent_run, model_call, tool_call
from tests.support import cli, cli_json

FILLER = "word " * 900


def found(text, **filters):
    return [hit.trace.name for hit in tracefence.open_log().search(text, **filters)]


@pytest.mark.parametrize(
    ("output", "text"),
    [
        (FILLER + "猫", "猫"),
        (FILLER + "申请退款", "退款"),
        (json.dumps({"城市": "北京"}), "北京"),
        ('say "Hi"\nthere', '"hi"\nTHERE'),
        (r"C:\new\table", r"c:\new"),
        (json.dumps(r"C:\Users\bob"), r"C:\Users\bob"),
        (repr('"it\'s"'), "it's"),
        ("Привет", "привет"),
        ({"deep": [FILLER, {"total": 4711}]}, "4711"),
        ("call 13812345678", "+86 138 1234 5678"),
        ("mail Bob@Example.com", "bob@example.com"),
        ("a.*b", ".*"),
    ],
)
def test_text_is_found_however_it_is_stored(recording, output, text):
    tool_call("before", FILLER)
    tool_call("holder", output)
    tool_call("after", FILLER)

    assert found(text) == ["holder"]


def test_the_logs_own_field_names_are_not_text(recording):
    tool_call("t")

    assert found("span_id") == []


def test_a_value_stored_once_is_found_in_every_trace_that_names_it_newest_first():
    with tracefence.record(segment_size="30kB"):
        history = [("user", FILLER + "needle")]
        for turn in range(30):
            history += [("assistant", f"{turn} {FILLER}"), ("user", "more")]
            with tracefence.context(user_id=turn % 2), tracefence.span(str(turn)):
                model_call(history)
            tool_call("unrelated")

    assert found("needle") == [str(turn) for turn in range(29, -1, -1)]
    assert found("needle", user="0", limit=2) == ["28", "26"]


def test_a_result_is_credited_to_the_tool_that_gave_it(recording):
    agent_run(("read", {}, FILLER + "the needle is here"), ("write", {}, "ok"))

    (row,) = cli_json("search", "needle", "--json")
    assert [(match["step"], match["name"], match["field"]) for match in row["matches"]] == [
        (3, "read", "result")
    ]
    assert "the needle is here" in cli("search", "needle").stdout


def test_a_search_for_a_person_reports_what_another_key_masked(recording, monkeypatch):
    tool_call("t", "13812345678")
    monkeypatch.setenv("TRACEFENCE_KEY", "another key")

    assert "masked under another key" in cli("search", "13812345678").stderr
    assert "another key" not in cli("search", "word").stderr


def test_a_text_of_the_greatest_length_is_told_from_one_that_only_opens_like_it(recording):
    for name, ending in (("holder", "款"), ("other", "货")):
        tool_call(name, "退" * 9_999 + ending)

    assert [hit.trace.name for hit in tracefence.open_log().search("退" * 9_999 + "款")] == ["holder"]
