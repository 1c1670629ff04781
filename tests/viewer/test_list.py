import re

import pytest
from playwright.sync_api import expect

from tests.support import segment_paths
from tests.viewer.runs import record_plain, record_refund
from tracefence.viewer import listing

pytestmark = pytest.mark.usefixtures("recording")


def questions(page):
    return page.locator("[data-row]")


def test_a_row_has_the_question_status_findings_tokens_and_cost(visit):
    record_refund(session_id="chat-1")

    row = visit().locator("tbody tr")

    for part in ("订单 A1024 能退款吗", "可以退款", "success", "Denied", "chat-1", "4,215", "$0.0114"):
        expect(row).to_contain_text(part)
    expect(row.locator(".mask")).to_have_attribute("data-label", re.compile("phone ....$"))
    expect(row).not_to_contain_text("13812345678")


def test_an_unknown_price_is_not_shown_as_nothing(visit):
    trace = record_refund(model="our-own-model")

    for path in ("/", f"/runs/{trace.trace_id}", "/overview"):
        main = visit(path).locator("main")
        expect(main).to_contain_text("unknown")
        expect(main).not_to_contain_text("$")


@pytest.mark.parametrize("query", ["user=li", "q=number", "grouped=1", "grouped=1&q=number"])
def test_paging_shows_each_run_once(visit, monkeypatch, query):
    monkeypatch.setattr(listing, "PAGE", 4)
    for number in range(11):
        record_plain(f"number {number}", session_id=f"chat-{number % 4}", user_id="li")
    page = visit(f"/?{query}")

    pages = [questions(page).all_inner_texts()]
    while page.locator("#older").count():
        with page.expect_navigation():
            page.click("#older")
        pages.append(questions(page).all_inner_texts())

    assert len(pages) > 1
    assert sorted(text for texts in pages for text in texts) == sorted(f"number {n}" for n in range(11))


def test_a_conversation_is_shown_together_and_in_order(visit):
    for question, session in [("a1", "a"), ("b1", "b"), ("alone", None), ("a2", "a")]:
        record_plain(question, session_id=session)
    page = visit()

    page.get_by_label("By conversation").check()

    expect(questions(page)).to_have_text(["a1", "a2", "alone", "b1"])
    expect(page.locator(".group")).to_have_text(["a 2 turns", "In no conversation", "b 1 turn"])
    assert page.url.endswith("/?grouped=1")


def test_filters_narrow_the_list_and_stay_in_the_address(visit):
    record_refund(user_id="li@example.com")
    record_plain("with a tool", calls=1)
    record_plain("with none")
    page = visit()

    page.get_by_label("Tool", exact=True).fill("lookup")
    page.keyboard.press("Enter")
    expect(questions(page)).to_have_text(["with a tool"])
    assert page.url.endswith("/?tool=lookup")

    page.get_by_label("Any status").select_option("failure")
    expect(page.get_by_text("No run matches.")).to_be_visible()
    for query in ("findings=1", "user=li@example.com", "q=13812345678"):
        page.goto(f"{page.url.partition('?')[0]}?{query}")
        expect(questions(page)).to_have_text([re.compile("订单")])


def test_a_long_stretch_with_no_findings_offers_to_go_on(visit, monkeypatch):
    monkeypatch.setattr(listing, "MAX_READ", 2)
    record_refund()
    record_plain("fine")
    record_plain("fine too")
    page = visit("/?findings=1")

    expect(page.get_by_text("There are older ones.")).to_be_visible()
    page.click("#older")
    expect(questions(page)).to_have_text([re.compile("订单")])


def test_a_search_marks_the_match_and_leads_to_its_step(visit):
    record_refund()
    record_plain("something else")
    page = visit()

    page.keyboard.press("/")
    page.keyboard.type("定制")
    page.keyboard.press("Enter")
    expect(page.locator("tbody mark")).to_have_text(["定制"])
    questions(page).click()

    expect(page.locator("#pane h2")).to_have_text("Policies")


def test_a_pasted_trace_id_opens_the_run(visit):
    trace_id = record_plain("the one")

    expect(visit(f"/?q={trace_id[:10]}").locator("h1")).to_have_text("the one")


def test_the_list_works_by_keyboard(visit):
    record_plain("older")
    record_plain("newer")
    page = visit()

    for key in ("ArrowDown", "ArrowDown", "Enter"):
        page.keyboard.press(key)

    expect(page.locator("h1")).to_have_text("older")


def test_damaged_lines_are_reported_above_the_runs(visit):
    record_plain("whole")
    segment_paths()[0].with_name("stray.jsonl").write_text("not json\n")
    page = visit()

    expect(page.locator(".problems")).to_contain_text("stray.jsonl:1")
    expect(questions(page)).to_have_text(["whole"])


def test_a_search_says_when_another_key_hides_the_value(visit, monkeypatch):
    record_refund()
    monkeypatch.setenv("TRACEFENCE_KEY", "quite another key than that")

    expect(visit("/?q=13812345678").locator(".notice")).to_contain_text("another key")


@pytest.mark.parametrize(
    ("path", "status", "message"),
    [
        ("/?status=fail", 400, "is not a status"),
        ("/?since=soon", 400, "is not a time"),
        ("/overview?since=soon", 400, "is not a time"),
        ("/?q=" + "x" * 10_001, 400, "Give a text to search for"),
        ("/runs/zzzz", 404, "No trace id"),
        ("/runs/{}?step=99", 400, "has no step"),
        ("/compare?run={}&run=zzzz", 404, "No trace id"),
        ("/static/..%2Fzh.toml", 404, "no page at this address"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_a_wrong_address_gets_a_page_that_says_why(get, path, status, message):
    response = get(path.format(record_plain("hello")))

    assert response.status == status
    assert message in response.data.decode()
