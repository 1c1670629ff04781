import stat
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.support import cli
from tests.viewer.runs import record_plain, record_refund

pytestmark = pytest.mark.usefixtures("recording")


def test_the_file_shows_every_step_with_no_server(visit, viewer):
    record_refund()
    cli("export", "--format", "html", "-o", "run.html")
    viewer.stop()
    page = visit(Path("run.html").resolve().as_uri(), offline=True)

    expect(page.locator("#facts")).to_contain_text("$0.0114")
    page.locator(".findings .steps a").click()
    expect(page.locator("[data-decision=deny]")).to_be_visible()
    page.keyboard.press("ArrowDown")
    page.reload()
    page.get_by_text("Full prompt, 7 messages").click()
    expect(page.locator("[data-role=system]")).to_contain_text("你是售后客服。")
    assert page.locator("form, a:not([data-step])").count() == 0


def test_the_file_is_private_and_holds_one_run_and_each_message_once(tmp_path):
    record_plain("another run")
    record_refund()

    cli("export", "--format", "html", "-o", "run.html")

    text = Path("run.html").read_text(encoding="utf-8")
    assert text.count("你是售后客服。") == 1
    assert not [
        secret for secret in ("another run", "13812345678", f"{tmp_path}/.tracefence") if secret in text
    ]
    assert stat.S_IMODE(Path("run.html").stat().st_mode) == 0o600


def test_filters_pick_the_latest_run_that_matches_and_the_language_can_be_chosen():
    for question, user in [("first of li", "li"), ("second of li", "li"), ("of wang", "wang")]:
        record_plain(question, user_id=user)

    text = cli("export", "--format", "html", "--user", "li", "--lang", "zh").stdout

    assert "second of li" in text
    assert "first of li" not in text
    assert "开始时间" in text


def test_two_runs_are_refused():
    result = cli("export", record_plain("a"), record_plain("b"), "--format", "html", status=2)

    assert "A page holds one run" in result.stderr


def test_the_viewer_downloads_the_same_file(visit):
    trace_id = record_plain("hello", calls=2)
    page = visit(f"/runs/{trace_id}")

    with page.expect_download() as download:
        page.get_by_role("link", name="Export").click()

    assert download.value.suggested_filename == f"run-{trace_id[:8]}.html"
    assert download.value.path().read_bytes() == cli("export", "--format", "html").stdout_bytes
