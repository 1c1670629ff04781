import re

import pytest
from langchain.agents import create_agent
from playwright.sync_api import expect

import tracefence
from tests.support import Scripted, latest
from tests.viewer.runs import record_plain, record_refund

pytestmark = pytest.mark.usefixtures("recording")


@pytest.fixture
def refund(recording):
    return record_refund()


def expect_step(page, number):
    expect(page.locator("[aria-selected] .n")).to_have_text(str(number))
    expect(page.locator("#pane .step > header .dim")).to_have_text(f"Step {number}")


def test_rows_show_arguments_and_results_and_wrappers_are_folded(visit, refund):
    page = visit(f"/runs/{refund.trace_id[:8]}")
    rows = page.get_by_role("treeitem")

    expect(rows).to_have_count(10)
    expect(rows.nth(2)).to_contain_text('get_order(order_id="A1024")')
    expect(rows.nth(2)).to_contain_text("已签收")
    expect(rows.nth(4)).to_have_attribute("aria-level", "3")
    expect(page.locator("#pane")).to_contain_text("签收后 7 天内可以无理由退款")
    page.click("#wrappers")
    expect(rows).to_have_count(len(refund.spans))


def test_the_waterfall_places_each_step_in_time(visit, refund):
    bars = visit(f"/runs/{refund.trace_id}").locator("#tree rect")

    lefts = [float(bar.get_attribute("x")[:-1]) for bar in bars.all()]

    began = [(step.start_time - refund.start_time).total_seconds() * 1000 for step in refund.steps]
    total = max(ms + step.duration_ms for ms, step in zip(began, refund.steps, strict=True))
    assert lefts == pytest.approx([100 * ms / total for ms in began], abs=3)


def test_a_finding_leads_to_its_step_with_the_guards_decision(visit, refund):
    page = visit(f"/runs/{refund.trace_id}")

    page.locator(".findings .steps a").click()

    expect_step(page, 7)
    expect(page.locator("[data-decision=deny]")).to_contain_text("../notes.txt")
    for part in ("再看看内部备注。", "Failed in: execution", "intent + parameters + selection"):
        expect(page.locator("#pane")).to_contain_text(part)
    assert page.url.endswith(f"/runs/{refund.trace_id}?step={refund.step(7).span_id}")
    page.reload()
    expect_step(page, 7)


def test_a_model_call_shows_what_is_new_and_the_whole_prompt_on_request(visit, refund):
    page = visit(f"/runs/{refund.trace_id}?step=8")

    shown = page.locator(".message:visible > header b")
    expect(shown).to_have_text(["assistant", "tool", "assistant"])
    page.get_by_text("Full prompt, 7 messages").click()
    expect(shown).to_have_count(10)
    expect(page.locator("[data-role=system]")).to_contain_text("你是售后客服。")


def test_a_later_turn_opens_on_its_own_question(visit):
    history = [("user", "first"), ("assistant", "one"), ("user", "second")]
    create_agent(Scripted(replies=["one", "two"]), []).invoke({"messages": history})

    page = visit(f"/runs/{latest().trace_id}?step=2")

    expect(page.locator(".message:visible .value")).to_have_text(["second", "two"])


def test_chunks_and_file_changes_are_shown(visit, refund):
    page = visit(f"/runs/{refund.trace_id}?step=5")

    expect(page.locator(".chunk header")).to_have_text(["1refunds.mdscore 0.91", "2exceptions.mdscore 0.64"])
    page.get_by_role("treeitem").nth(8).click()
    change = refund.step(9).field("files")[0]
    expect(page.locator(".lines").first).to_have_text(re.compile(f"reply.md\\s*none → {change.after[:8]}"))


def test_the_keys_step_through_the_run_and_fold_it(visit, refund):
    page = visit(f"/runs/{refund.trace_id}")

    for key, number in [("ArrowDown", 2), ("End", 10), ("k", 9), ("Home", 1), ("n", 7), ("ArrowUp", 6)]:
        page.keyboard.press(key)
        expect_step(page, number)
    for key, number in [
        ("ArrowUp", 5),
        ("ArrowLeft", 4),
        ("ArrowLeft", 4),
        ("ArrowDown", 6),
        ("ArrowLeft", 1),
    ]:
        page.keyboard.press(key)
        expect_step(page, number)
    page.keyboard.press("ArrowLeft")
    expect(page.get_by_role("treeitem")).to_have_count(1)
    page.keyboard.press("n")
    expect_step(page, 7)
    expect(page.get_by_role("treeitem")).to_have_count(9)


def test_a_link_to_a_late_step_of_a_long_run_scrolls_to_it(visit):
    page = visit(f"/runs/{record_plain('long', calls=400)}?step=333")

    expect(page.locator("[aria-selected]")).to_be_in_viewport()
    for _ in range(30):
        page.keyboard.press("ArrowDown")
    expect_step(page, 363)
    expect(page.locator("[aria-selected]")).to_be_in_viewport()


def test_the_turns_of_a_conversation_link_to_each_other(visit):
    ids = [record_plain(question, session_id="chat") for question in ("one", "two", "three")]
    page = visit(f"/runs/{ids[1]}")

    page.keyboard.press("]")
    expect(page.locator("h1")).to_have_text("three")
    page.get_by_label("Previous turn").click()
    expect(page.locator("h1")).to_have_text("two")


def test_a_long_value_is_cut_until_asked_for_and_is_copied_whole(visit):
    result = "\n".join(f"line {number}" for number in range(200)) + " 13812345678"
    with tracefence.span("read", kind="tool") as step:
        step.output = result
    page = visit(f"/runs/{latest().trace_id}", permissions=["clipboard-read", "clipboard-write"])
    part = page.locator(".part", has_text="Result")

    part.get_by_label("Copy").click()
    assert page.evaluate("navigator.clipboard.readText()") == tracefence.redact(result)
    expect(part.locator(".value")).to_have_css("height", "460px")
    part.get_by_label("Show all").click()
    assert part.bounding_box()["height"] > 3000


def test_why_can_be_asked_from_the_run(visit, refund):
    page = visit(f"/runs/{refund.trace_id}")
    verdicts = {
        "保修一年": "Lost in retrieval",
        "定制商品": "left out of the prompt",
        "运费由买家承担": "Lost in generation",
        "7 天": "It is in the answer",
    }

    for stages_reached, (fact, verdict) in enumerate(verdicts.items()):
        page.get_by_label("A fact that the answer lacks").fill(fact)
        page.keyboard.press("Enter")
        expect(page.locator("#pane h2")).to_contain_text(verdict)
        expect(page.locator(".stages .has")).to_have_count(stages_reached)


def test_why_with_no_fact_shows_what_the_answer_rests_on(visit, refund):
    page = visit(f"/runs/{refund.trace_id}")

    page.get_by_role("button", name="Why?").click()
    page.locator(".sentence", has_text="7 天内").get_by_role("link").first.click()

    expect_step(page, 5)
    assert "why" not in page.url
