import json

import pytest

import tracefence
from tests.analysis.runs import agent_run, model_call, retrieval
from tests.support import cli, cli_json

POLICY = {
    "id": "c2",
    "source": "退款.md",
    "text": "概述。退款期限为３０天，逾期不退。Refunds take 5 Business\nDays.",
}
OTHER = {"id": "c1", "source": "ship.md", "text": "Shipping takes 130 days."}


def rag(retrieved, in_prompt, answer):
    with tracefence.span("rag", input="How long?") as run:
        retrieval(*retrieved)
        model_call([("system", "".join(chunk["text"] for chunk in in_prompt)), ("user", "How long?")], answer)
        run.output = answer
    return tracefence.open_log()


@pytest.mark.parametrize("expect", ["退款期限为 30 天", "5 business days"])
@pytest.mark.parametrize(
    ("retrieved", "in_prompt", "answer", "verdict"),
    [
        ([OTHER], [OTHER], "No idea.", "never-retrieved"),
        ([OTHER, POLICY], [OTHER], "No idea.", "not-in-prompt"),
        ([OTHER, POLICY], [OTHER, POLICY], "No idea.", "not-in-answer"),
        ([OTHER, POLICY], [POLICY], "退款期限为30天, 5 business days.", "in-answer"),
    ],
)
def test_it_says_where_the_fact_was_lost(recording, retrieved, in_prompt, answer, verdict, expect):
    explanation = rag(retrieved, in_prompt, answer).why(expect=expect)

    assert explanation.verdict == verdict
    assert [(found.chunk_id, found.rank) for found in explanation.retrieved] == [("c2", 2)] * (
        POLICY in retrieved
    )
    assert (
        explanation.message[:30] in cli("why", "--expect", expect, status=int(verdict != "in-answer")).stdout
    )


def test_a_number_is_not_found_inside_another_but_is_shown_as_near(recording):
    explanation = rag([POLICY, OTHER], [], "").why(expect="30 days")

    assert explanation.verdict == "never-retrieved"
    assert "Shipping takes 130 days." in [passage.text for passage in explanation.nearest]


def test_a_tools_json_counts_as_retrieval_and_a_masked_fact_is_followed(recording):
    agent_run(("read", {}, json.dumps({"客服": "请致电 13812345678"})), answer="不知道")

    assert tracefence.open_log().why(expect="请致电 138-1234-5678").verdict == "not-in-answer"


def test_it_admits_what_it_could_not_see():
    with tracefence.record(capture="preview"):
        explanation = rag([{"text": "word " * 99 + "needle"}], [], "No.").why(expect="needle")

    assert "not in the log in full" in explanation.caveats[1]


def test_without_an_expectation_each_sentence_gets_the_chunks_that_it_overlaps(recording):
    rag([OTHER, POLICY], [POLICY], "退款期限是30天。We also give free cake.")

    rows = cli_json("why", "--json")
    assert [[passage["chunk_id"] for passage in row["passages"]] for row in rows] == [["c2"], []]
    assert "overlaps nothing that was retrieved" in cli("why").stdout


def test_a_fact_put_straight_into_the_users_message_was_in_the_prompt(recording):
    with tracefence.span("rag", input="How long?") as run:
        model_call([("user", repr(['"Yes", it\'s\n45 days.']) + " How long?")], "No idea.")
        run.output = "No idea."

    assert tracefence.open_log().why(expect="it's 45 days").verdict == "not-in-answer"


def test_a_word_is_not_found_inside_another(recording):
    assert rag([], [], "That is illegal.").why(expect="legal").verdict == "never-retrieved"


def test_a_sentence_is_not_ticked_if_its_number_is_in_no_passage(recording):
    chunks = [{"text": "餐补每天 120 元，住宿每晚 1280.00 元。"}]
    rag(chunks, chunks, "餐补每天 80 元。住宿每晚 1,280 元。")

    assert [row["new_numbers"] for row in cli_json("why", "--json")] == [["80"], []]
    assert "? 餐补每天 80 元。\n    in nothing that was retrieved: 80" in cli("why").stdout


def test_masks_list_markers_and_leading_zeros_are_no_new_numbers(recording):
    chunks = [{"text": "Call 13812345678 from 09:05."}]
    rag(chunks, chunks, "2) Call 13812345678 from 9:05.\nOr call 13987654321.")

    other = tracefence.redact("13987654321")
    assert [row["new_numbers"] for row in cli_json("why", "--json")] == [[], [other]]
