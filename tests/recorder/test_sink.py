import json

import tracefence
from tests.support import events, latest


def one_call():
    with (
        tracefence.context(session_id="s"),
        tracefence.span("agent"),
        tracefence.span("t", "tool", input={"text": "long " * 900}, thought="Why."),
        tracefence.span("m", "llm") as step,
    ):
        step.token_usage = {"input": 1, "output": 2}


def test_a_sink_gets_every_line():
    lines = []
    with tracefence.record(sink=lines.append):
        one_call()

    assert lines == events()


def test_a_sink_gets_the_same_call_records_as_a_reader(capsys):
    with tracefence.record(sink="stdout", sink_format="calls"):
        one_call()

    assert [json.loads(line) for line in capsys.readouterr().out.splitlines()] == latest().calls


def test_a_sink_that_raises_costs_one_warning(caplog):
    with tracefence.record(sink=lambda line: 1 / 0):
        one_call()

    assert (latest().status, len(caplog.records)) == ("success", 1)
