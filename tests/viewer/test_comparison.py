import pytest
from playwright.sync_api import expect

from tests.viewer.runs import record_plain, record_refund

pytestmark = pytest.mark.usefixtures("recording")


def test_two_runs_chosen_in_the_list_stand_side_by_side_with_the_older_first(visit):
    record_refund("A1024")
    record_refund("A1025")
    page = visit()

    for box in page.get_by_label("Choose to compare").all():
        box.check()
    page.get_by_role("button", name="Compare").click()

    expect(page.locator("h1")).to_contain_text("2 differences")
    expect(page.locator("#parting summary")).to_have_text(["arguments", "result"])
    expect(page.locator("#parting mark")).to_have_text(["A1024", "A1025"] * 2)
    page.locator("#parting .taken").last.click()
    expect(page.locator("#pane")).to_contain_text("A1025")


def test_a_run_offers_others_to_compare_with(visit):
    record_plain("same", calls=2)
    page = visit(f"/runs/{record_plain('same', calls=1)}")

    page.locator("main").get_by_role("link", name="Compare").click()
    page.locator("[data-row]").click()

    expect(page.locator("#parting .both > *")).to_contain_text(["No such step", "lookup(page=1)"])


def test_runs_that_do_not_differ_are_called_the_same(visit):
    a, b = record_plain("same", calls=1), record_plain("same", calls=1)

    expect(visit(f"/compare?run={a}&run={b}").locator("h1")).to_contain_text("The runs are the same")
