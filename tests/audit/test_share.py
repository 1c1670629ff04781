import pytest

import tracefence
from tests.audit.test_bundle import OTHER_PHONE, PHONE, Page, audit, call_tool, calls, everything, serve


@pytest.fixture
def batch(recording):
    with tracefence.span("batch", input="B-200 and A-100") as job:
        serve(OTHER_PHONE, "B-200", user_id="wang", session_id="chat-2")
        serve(PHONE, "A-100", user_id="li", session_id="chat-1")
        call_tool("report", output="B-200 and A-100 are done")
        job.output = "B-200 and A-100"


@pytest.mark.parametrize("selection", [{"user": "li"}, {"session": "chat-1"}, {"subject": PHONE}])
def test_of_a_run_for_several_people_only_ones_own_steps_are_given(batch, selection):
    coverage = audit(**selection)

    assert [call["tool_name"] for call in calls()] == ["refund", "read_file"]
    assert "Runs: 1. Tool calls: 2. File uses: 1. Refusals: 1." in Page().text
    assert (coverage.shared_traces, "also served other users" in Page().text) == (1, True)
    for part in ("B-200", "wang", "chat-2", tracefence.redact(OTHER_PHONE)):
        assert part not in everything()


def test_filters_must_meet_in_one_step(batch):
    assert audit(user="li", session="chat-2").traces == 0
    assert audit("by-subject", user="wang", subject=PHONE).traces == 0


def test_a_run_for_one_person_is_whole_though_only_part_of_it_is_labelled(recording):
    with tracefence.span("request", input="the question"):
        call_tool("log_in")
        with tracefence.context(user_id="li"):
            call_tool("refund")

    assert (audit(user="li").calls, "the question" in Page().text) == (2, True)


def test_a_sub_agent_with_its_own_thread_belongs_to_the_session_around_it(recording):
    with (
        tracefence.context(session_id="chat-1"),
        tracefence.span("delegate", kind="tool"),
        tracefence.context(session_id="helper"),
    ):
        call_tool()

    assert audit(session="chat-1").calls == 2
