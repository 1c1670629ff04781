import jsonschema
import msgspec

import tracefence
from tests.support import ROOT, cli, cli_json, events, raw_log
from tracefence.events.schema import line_schema


def test_the_demo_goes_wrong_in_ways_that_the_commands_find():
    shown = cli("demo").stdout

    assert shown.index("unknown-tool") < shown.index("Question") < shown.index("Answer")
    assert {row["rule"] for row in cli_json("check", "--json", status=1)} == {
        "unknown-tool",
        "denied",
        "repeated-call",
    }
    assert b"13812345678" not in raw_log()
    suggested = [
        line.split("#")[0].replace("45 days", "45days").replace('"', "").split()[1:]
        for line in shown.splitlines()[-5:]
    ]
    why, diff, search, _, verify = suggested
    assert "was retrieved (step" in cli(*why, status=1).stdout
    assert "They first part at" in cli(*diff, status=1).stdout
    assert "[phone:" in cli(*search).stdout
    cli(*verify)


def test_real_lines_fit_the_published_schema():
    cli("demo")
    with tracefence.record():
        tracefence.note("outside any run")
    schema = msgspec.json.decode((ROOT / "docs/log.schema.json").read_bytes())
    validator = jsonschema.Draft202012Validator(schema)

    assert schema == line_schema()
    assert [line for line in events() if not validator.is_valid(line)] == []
    assert len({line["event"] for line in events()}) == 15
    assert not validator.is_valid(events("tool_end")[0] | {"span_id": "xyz"})
