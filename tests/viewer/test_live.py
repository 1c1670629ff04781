import subprocess

from playwright.sync_api import expect

import tracefence
from tests.support import latest, start_python
from tests.viewer.runs import record_plain


def test_an_empty_log_says_how_to_record_and_then_shows_the_first_run(visit):
    page = visit()
    expect(page.locator("main")).to_contain_text("tracefence run agent.py")

    with tracefence.record():
        record_plain("the first")

    expect(page.locator("[data-row]")).to_have_text(["the first"])


def test_new_runs_appear_without_disturbing_the_reader(recording, visit):
    record_plain("old")
    page = visit()
    page.get_by_label("Choose to compare").check()
    page.get_by_label("Search", exact=True).fill("half typed")

    with tracefence.span("job", input="new"):
        expect(page.locator("tbody .status")).to_have_text(["running", "success"])
    expect(page.locator("tbody .status")).to_have_text(["success", "success"])

    expect(page.get_by_label("Choose to compare").last).to_be_checked()
    expect(page.get_by_label("Search", exact=True)).to_have_value("half typed")
    expect(page.get_by_label("Search", exact=True)).to_be_focused()


def test_a_busy_list_can_be_held_still(recording, visit):
    record_plain("old")
    page = visit()

    page.get_by_label("Live").uncheck()
    page.wait_for_load_state("networkidle")
    record_plain("new")
    page.wait_for_timeout(1500)
    assert page.locator("[data-row]").all_inner_texts() == ["old"]

    page.get_by_label("Live").check()
    expect(page.locator("[data-row]")).to_have_text(["new", "old"])


def test_a_running_run_grows_and_keeps_the_chosen_step(recording, visit):
    with tracefence.span("job", input="work"):
        page = visit(f"/runs/{tracefence.current_trace_id()}")
        with tracefence.span("fetch", kind="tool") as step:
            page.get_by_role("treeitem").nth(1).click()
            expect(page.locator("#pane .status")).to_have_text("running")
            step.output = "fetched at last"
        expect(page.locator("#pane")).to_contain_text("fetched at last")

    expect(page.locator("#state")).to_have_text("success")
    expect(page.locator("[aria-selected]")).to_contain_text("fetch")
    expect(page.locator("[aria-selected]")).to_be_focused()


def test_a_run_whose_process_dies_turns_unfinished(visit):
    code = """
        import tracefence
        tracefence.record()
        with tracefence.span("job", input="doomed"):
            print(flush=True)
            input()
    """
    with start_python(code, stdin=subprocess.PIPE) as agent:
        try:
            agent.stdout.readline()
            page = visit(f"/runs/{latest().trace_id}")
            expect(page.locator("#state")).to_have_text("running")
            with page.expect_response("**/runs/*"):
                pass  # the page has seen the log as it will stay
        finally:
            agent.kill()

    expect(page.locator("#state")).to_have_text("unfinished")
    expect(page.locator(".findings h3")).to_have_text("Unfinished")


def test_a_page_says_when_the_viewer_has_stopped(recording, visit, viewer):
    record_plain("hello")
    page = visit(may_log="net::ERR_")

    viewer.stop()

    expect(page.get_by_text("the viewer does not answer")).to_be_visible()
