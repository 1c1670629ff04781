import ast
import re
import string
import tomllib
from pathlib import Path

import pytest
from playwright.sync_api import expect

import tracefence.viewer
from tests.viewer.runs import record_refund
from tracefence.analysis.check import BUILT_IN
from tracefence.store.query import STATUSES
from tracefence.viewer.language import preferred_language

FOLDER = Path(tracefence.viewer.__file__).parent
CHINESE = tomllib.loads((FOLDER / "zh.toml").read_text(encoding="utf-8"))["words"]


def test_all_that_a_template_says_has_a_translation_with_the_same_values():
    templates = "".join(file.read_text(encoding="utf-8") for file in FOLDER.glob("templates/*"))

    def values(text):
        return {name for _, name, _, _ in string.Formatter().parse(text) if name}

    assert {*re.findall(r'\bt\("([^"]+)"', templates), *STATUSES} - CHINESE.keys() == set()
    assert [text for text, translated in CHINESE.items() if values(text) != values(translated)] == []


def test_all_that_a_built_in_rule_says_has_a_translation():
    sources = "".join(file.read_text(encoding="utf-8") for file in FOLDER.parent.glob("analysis/rules/*.py"))
    calls = [node for node in ast.walk(ast.parse(sources)) if getattr(node, "func", None)]
    said = [getattr(call.args[0], "value", None) for call in calls if getattr(call.func, "id", "") == "say"]
    worded = {text for text in said if isinstance(text, str) and re.sub(r"\{.*?\}", "", text)}

    assert len(worded) > 30
    assert (worded | {rule.hint for rule in BUILT_IN}) - CHINESE.keys() == set()


@pytest.mark.parametrize(
    ("wishes", "language"),
    [
        ("zh-CN,zh;q=0.9,en;q=0.8", "zh"),
        ("en-GB,zh;q=0.5", "en"),
        ("ja, zh-TW", "zh"),
        ("de", "en"),
        ("", "en"),
    ],
)
def test_the_language_is_the_first_that_the_browser_asks_for(wishes, language):
    assert preferred_language(wishes) == language


def test_language_and_theme_follow_the_browser_until_they_are_switched(recording, visit):
    page = visit(f"/runs/{record_refund().trace_id}", locale="zh-CN", color_scheme="dark")
    expect(page.locator(".findings h3")).to_have_text("被拒绝")
    expect(page.locator(".findings p").first).to_contain_text('read_file(path="../notes.txt") 被拒绝：')
    expect(page.locator(".findings .hint")).to_contain_text("请放行")
    expect(page.locator("body")).to_have_css("background-color", "rgb(15, 17, 21)")

    page.click("#theme")
    page.get_by_text("English").click()

    expect(page.locator(".findings h3")).to_have_text("Denied")
    expect(page.locator("body")).to_have_css("background-color", "rgb(246, 247, 249)")


@pytest.mark.parametrize("locale", ["en-US", "zh-CN"])
def test_no_page_is_wider_than_a_small_laptop(recording, visit, locale):
    a, b = record_refund(session_id="s" * 80).trace_id, record_refund("A" * 300).trace_id
    page = visit(locale=locale, viewport={"width": 1024, "height": 640})
    origin = page.url.removesuffix("/")

    for path in (
        "/",
        "/overview",
        "/compare",
        f"/compare?run={a}&run={b}",
        f"/runs/{a}",
        f"/runs/{b}?step=3",
    ):
        page.goto(origin + path)
        boxes = page.locator("html, #pane, #tree")
        assert not any(boxes.evaluate_all("boxes => boxes.map(box => box.scrollWidth > box.clientWidth)")), (
            path
        )
