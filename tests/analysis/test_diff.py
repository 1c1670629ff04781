import pytest

import tracefence
from tests.analysis.runs import agent_run
from tests.support import cli, cli_json
from tracefence.analysis.diff import Difference

pytestmark = pytest.mark.usefixtures("recording")

A, B, C = (("read", {"path": name}, f"text of {name}") for name in "abc")


@pytest.mark.parametrize(
    ("steps", "changes", "expected"),
    [
        ([A, B], {"thought": "In other words."}, []),
        ([A, B], {"question": "Do that."}, [("question", None)]),
        ([A, B], {"system": "Be long."}, [("prompt", 2)]),
        ([A, B], {"version": "2"}, [("version", 3), ("version", 5)]),
        ([A, ("write", {"path": "b"}, "ok")], {}, [("tool", 5)]),
        ([A, C], {}, [("arguments", 5), ("result", 5)]),
        ([A, ("read", {"path": "b"}, "other")], {"answer": "No."}, [("result", 5), ("answer", None)]),
        ([A, C, B], {}, [("step", 5)]),
    ],
)
def test_it_leads_with_where_the_runs_part_and_repeats_no_consequence(steps, changes, expected):
    first = agent_run(A, B)
    agent_run(*steps, **changes)

    rows = cli_json("diff", first.trace_id, "--json", status=int(bool(expected)))
    assert [(row["aspect"], row["step_b"]) for row in rows] == expected


def test_a_change_far_into_a_long_line_is_shown():
    first = agent_run(("read", {}, "word " * 900 + "price 10"))
    agent_run(("read", {}, "word " * 900 + "price 12"))

    shown = cli("diff", first.trace_id, status=1).stdout
    assert "They first part at the result of read (A step 3, B step 3)" in shown
    assert "price 10" in shown
    assert "price 12" in shown


def test_masks_under_two_keys_are_no_difference(monkeypatch):
    step = ("read", {"phone": "13812345678"}, "ok")
    first = agent_run(step)
    monkeypatch.setenv("TRACEFENCE_KEY", "another key")
    with tracefence.record():
        second = agent_run(step)

    assert first.calls[0]["input_params"] != second.calls[0]["input_params"]
    assert tracefence.open_log().diff(first, second).differences == []


def test_large_results_are_compared_from_where_they_part_and_the_cut_is_stated(recording):
    rows = [f"row {number % 7}" for number in range(30_000)]
    for changed in (rows, [*rows[:20_000], "new", *rows[20_000:]]):
        agent_run(("read", {}, "\n".join(changed)))
    newer, older = tracefence.open_log().traces()

    lines = tracefence.open_log().diff(older, newer).differences[0].lines()

    assert "+new" in lines
    assert lines[-1] == " (not compared past line 20,998)"


def test_every_difference_before_the_cut_is_shown():
    a = [f"row {number}" for number in range(2000)]
    b = [f"new {number}" if number in (1, 500, 1500) else row for number, row in enumerate(a)]

    lines = Difference("result", "\n".join(a), "\n".join(b)).lines()

    assert [line for line in lines if line[0] == "+"] == ["+new 1", "+new 500"]
