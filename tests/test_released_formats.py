"""What a release wrote, every later one reads. A new format adds a fixture, and an old one never changes."""

import json
import shutil

import tracefence
from tests.support import ROOT

FIXTURES = ROOT / "tests/fixtures"


def test_a_log_in_format_1_opens_whole_and_verifies():
    log = tracefence.open_log(shutil.copytree(FIXTURES / "log-1", "log"))
    report, bad, good = log.traces()
    expected = [json.loads(line) for line in (FIXTURES / "log-1.calls.ndjson").read_bytes().splitlines()]

    assert log.verify(seal=FIXTURES / "log-1.seal.json", keys=[FIXTURES / "log-1.pub"]).ok
    assert log.problems() == []
    expected[4]["metadata"]["inferred"] = True  # in the log all along, and now in the record too
    assert [{name: call[name] for name in expected[0]} for call in log.calls()] == expected
    assert (report.step(1).input, report.step(1).output) == ({"$content": 1}, "word " * 600)
    assert [len(span.messages) for span in good.of_kind("llm")] == [2, 4, 6]
    assert log.why(bad, expect="45 days").verdict == "not-in-prompt"
    assert len(list(log.search("13812345678"))) == 2  # the same key gives the same masks
