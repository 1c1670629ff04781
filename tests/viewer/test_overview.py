import time
from unittest import mock

import pytest
from playwright.sync_api import expect

from tests.viewer.runs import record_plain, record_refund

pytestmark = pytest.mark.usefixtures("recording")


def record_days_ago(days, question, calls):
    with mock.patch("time.time_ns", return_value=time.time_ns() - days * 86_400 * 10**9):
        record_plain(question, calls=calls)


def test_the_totals_and_each_tool_and_model_are_counted(visit):
    record_refund()
    page = visit("/overview")

    expect(page.locator(".tiles dd")).to_contain_text(
        ["41 failed", "40 failed", "p50", "4.1k", "115", "$0.0114"]
    )
    expect(page.locator(".chart h2")).to_have_text(["Calls", "Failures", "Tool latency", "Tokens"])
    expect(page.get_by_role("row", name="read_file")).to_contain_text("1 · 100.0%")
    expect(page.get_by_role("row", name="gpt-4o")).to_contain_text("$0.0114")
    page.get_by_role("link", name="read_file").click()
    expect(page.locator("[data-row]")).to_have_count(1)


def test_bars_are_to_scale_and_lead_to_their_runs(visit):
    record_days_ago(5, "then", calls=8)
    record_days_ago(0, "now", calls=2)
    page = visit("/overview")
    chart = page.locator(".chart").first

    assert [bar.get_attribute("height") for bar in chart.locator("rect.calls").all()] == ["100.0%", "25.0%"]
    chart.locator("a").first.hover()
    expect(chart.locator("output")).to_contain_text("Tool 8")
    chart.locator("a").first.click()
    expect(page.locator("[data-row]")).to_have_text(["then"])


def test_an_old_log_opens_on_all_of_its_time(visit):
    record_days_ago(100, "long ago", calls=3)
    page = visit("/overview")

    expect(page.locator(".tiles b").first).to_have_text("3")
    page.get_by_role("link", name="24 hours").click()
    expect(page.get_by_text("No tool or model was called in this time.")).to_be_visible()
