import html
import json
import re
from pathlib import Path
from urllib.parse import quote

import pytest
from hypothesis import given
from hypothesis import strategies as st
from playwright.sync_api import expect

import tracefence
from tests.support import cli, latest
from tracefence.events.lines import FileChange
from tracefence.recorder.manual import guard_decision
from tracefence.viewer.language import Words
from tracefence.viewer.markup import Marker

MARKUP = (
    """"'></template></title></pre><img class=planted src=//127.0.0.1:1/x><script>alert(1)</script>{{7*7}}"""
)

marker = Marker(Words("en"))
own_tags = re.compile(r'<span(?: (?:class|data-label|title)="[^"<>]*")*>|</span>')


def shown(markup):
    text = own_tags.sub("", markup)
    assert "<" not in text
    return html.unescape(text)


def record_markup_everywhere(text):
    labels = {"session_id": MARKUP, "user_id": MARKUP, "tags": [MARKUP], "extra": text}
    call = {"id": text, "name": text, "args": {text: text}}
    with tracefence.context(**labels), tracefence.span(text, input=text, metadata={text: text}) as run:
        prompt = [{"role": text, "content": text, "name": text, "tool_call_id": text}, ("user", text)]
        with tracefence.span(text, kind="llm", input=prompt, model=MARKUP, tools=[{"name": text}]) as step:
            step.output = {"role": "assistant", "content": text, "reasoning": text, "tool_calls": [call]}
            step.token_usage = {"input": 1, "output": 1}
        with tracefence.span(
            MARKUP, "tool", input={text: text}, version=text, call_id=text, thought=text
        ) as step:
            step.output = json.dumps({text: [text]})
            step.files.append(FileChange(text, text, None, text))
            step.details |= {"artifact": text, text: text}
            tracefence.note(text)
            for decision in ("allow", "warn", "deny"):
                guard_decision(decision, text, text, operation=text, tool=text, path=text, reason=text)
        with tracefence.span(text, kind="retriever", input=text) as step:
            step.output = [{"id": text, "text": text, "metadata": {"source": text}}]
        with pytest.raises(ValueError, match="planted"), tracefence.span(text, kind="tool"):
            raise ValueError(text)
        with tracefence.span(text, input={"messages": prompt, text: text}) as step:
            step.output = [text]
        run.output = text
    return latest()


def expect_only_text(page):
    expect(page.locator("main")).to_contain_text("<img class=planted")
    assert page.locator(".planted, img, body script:not(:last-child), main script").count() == 0


def test_markup_in_every_recorded_field_stays_text_on_every_page(recording, visit):
    a, b = record_markup_everywhere(MARKUP), record_markup_everywhere(MARKUP + " again")
    run, asked = f"/runs/{a.trace_id}", quote(MARKUP)
    page = visit()
    origin = page.url.removesuffix("/")

    for path in [
        *("/", "/?grouped=1", "/?q=planted", f"/?q={asked}", f"/?tool={asked}&user={asked}", "/overview"),
        *("/compare", f"/compare?run={a.trace_id}", f"/compare?run={a.trace_id}&run={b.trace_id}"),
        *(f"{run}?why={asked}", f"{run}?why=", *(f"{run}?step={step.number}" for step in a.steps)),
    ]:
        page.goto(origin + path)
        expect_only_text(page)

    cli("export", a.trace_id, "--format", "html", "-o", "run.html")
    for walked in (visit(run), visit(Path("run.html").resolve().as_uri())):
        for step in a.steps[1:]:
            walked.keyboard.press("ArrowDown")
            expect(walked.locator("[data-shown]")).to_have_attribute("data-shown", step.span_id)
            expect_only_text(walked)


def test_markup_in_an_address_stays_text(recording, visit):
    record_markup_everywhere(MARKUP)

    expect_only_text(visit(f"/?since={quote(MARKUP)}", may_log="status of 400"))


awkward = st.lists(
    st.sampled_from([*'<>&"\\\n{}[]: 中😀', "\\n", "\\u4e2d", "true", "[phone:3fa91c07be52]"])
).map("".join)
values = st.recursive(
    awkward | st.integers(-9, 10**12) | st.booleans() | st.none(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(awkward, inner, max_size=3),
    max_leaves=6,
)


@given(st.dictionaries(awkward, values, min_size=1, max_size=3), st.booleans())
def test_formatted_json_is_still_the_same_json(value, is_text):
    assert json.loads(shown(marker.formatted(json.dumps(value) if is_text else value))) == value


@given(awkward)
def test_text_reads_as_it_was_written(text):
    assert shown(marker.text(text)) == text
    assert shown(marker.formatted(f"[{text}")).startswith("[")


def test_escaped_chinese_is_shown_as_chinese():
    value = json.dumps({"城市": "北京", "path": "C:\\users\\new"})

    assert " ".join(shown(marker.formatted(value)).split()) == r'{ "城市": "北京", "path": "C:\\users\\new" }'
    assert "北京" in marker.glimpse(value)


def test_characters_that_reorder_or_hide_text_are_spelled_out():
    assert marker.text("txt\u202eexe\x00") == r"txt\u202eexe\x00"
    assert r"\ud800" in marker.formatted(r'["\ud800"]')


def test_backticks_in_a_hint_set_off_code_and_let_no_tag_through():
    assert Marker(Words("en")).advice("Use `<b>` <i>") == "Use <code>&lt;b&gt;</code> &lt;i&gt;"
