import shutil
from pathlib import Path

import pytest

import tracefence
from tests.audit.logs import age, replace, unpack, write
from tests.audit.test_bundle import PHONE, Page, audit, call_tool, calls
from tests.support import cli, cli_json, segment_paths


@pytest.fixture
def archived():
    """Three calls for one person, two of them in the archive."""
    for number in range(3):
        with tracefence.record(), tracefence.context(user_id="li"):
            call_tool(phone=PHONE, number=number)
    cli("seal", "-o", "seal.json")
    cli("prune", "--keep", 1, "--archive", "cold")


@pytest.mark.parametrize("options", [{"subject": PHONE}, {"user": "li"}, {"seal": "seal.json"}])
def test_an_audit_reads_the_archive(archived, options):
    coverage = audit(**options)

    assert [call["input_params"]["number"] for call in calls()] == [0, 1, 2]
    assert (coverage.is_complete, coverage.verification.archived) == (True, 2)


def test_a_run_that_lies_partly_in_the_archive_is_whole():
    with tracefence.record(segment_size=1), tracefence.context(user_id="li"), tracefence.span("long job"):
        call_tool(phone=PHONE)
        call_tool()
    age(2, *segment_paths()[:2])
    cli("prune", "--keep", "1d", "--archive", "cold")

    coverage = audit(subject=PHONE, user="li")

    assert (coverage.calls, coverage.is_complete, coverage.verification.archived) == (2, True, 2)


def test_with_the_archive_out_of_reach_a_partial_answer_says_so(archived):
    shutil.move("cold", "moved")

    assert "Cannot tell whether more" in cli("audit", "--subject", PHONE, "-o", "bundle", status=1).stdout
    assert (len(calls()), "could not be read: 2" in Page().text) == (1, True)
    [row] = cli_json("audit", "--subject", PHONE, "-o", "all", "--archive", "moved", "--json")
    assert (row["calls"], row["unread"]) == (3, [])


@pytest.mark.parametrize("scope", [("--subject", PHONE), ("--user", "li"), ("--tool", "refund")])
def test_what_may_have_been_pruned_is_never_reported_as_absent(scope):
    with tracefence.record(), tracefence.context(user_id="li"):
        call_tool("refund", phone=PHONE)
    since = tracefence.events.times.now()
    write(segments=1)
    cli("prune", "--keep", 1)

    assert "Cannot tell" in cli("audit", *scope, "-o", "bundle", status=2).stderr
    assert not list(Path().glob("*bundle*"))
    assert "No run matches" in cli("audit", *scope, "--since", since, "-o", "bundle").stdout


def test_a_changed_archive_fails_the_audit():
    write()
    cli("prune", "--keep", 1, "--archive", "cold")
    unpack("cold")
    replace(min(Path("cold").glob("*.jsonl")), "answer 0", "answer 9")

    assert not audit().verification.ok


def test_a_segment_that_is_pruned_during_the_audit_counts_as_unread():
    write()

    def prune_once_reading(done, total):
        if (done, total) == (0, 6):
            cli("prune", "--keep", 1)

    coverage = audit(progress=prune_once_reading)

    assert (coverage.ok, len(coverage.unread)) == (False, 2)
