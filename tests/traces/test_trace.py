"""The reader, over lines that are shuffled, missing, doubled and torn."""

import copy
import json
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from langchain.agents import create_agent
from langchain_core.tools import tool

import tracefence
from tests.support import Scripted, ai, ask, call, cli, latest, raw_log
from tracefence.cli.run_view import print_run
from tracefence.cli.screen import Screen
from tracefence.cli.step_view import print_step
from tracefence.errors import TracefenceError, TraceNotFound


@tool
def read(page: int) -> str:
    """Reads a page."""
    tracefence.note("reading")
    return f"page {page}: " + "word " * 600


@pytest.fixture
def lines():
    replies = [
        ai("Both.", call("read", "a", page=1), call("nope", "b")),
        ai("", call("read", page=2)),
        ai("Done."),
    ]
    with tracefence.record():
        create_agent(Scripted(replies=replies), [read]).invoke(ask(), {"configurable": {"thread_id": "t"}})
    return raw_log().splitlines()


def picture(trace):
    return (
        trace.summary(),
        trace.calls,
        [(depth, span.summary(full=True)) for depth, span in trace.tree(wrappers=True)],
    )


def save(lines):
    Path("copy.jsonl").write_bytes(b"".join(line + b"\n" for line in lines))
    return "copy.jsonl"


@settings(max_examples=40)
@given(data=st.data())
def test_order_and_repetition_change_nothing(lines, data):
    doubled = lines + data.draw(st.lists(st.sampled_from(lines), max_size=5))

    assert picture(latest(save(data.draw(st.permutations(doubled))))) == picture(latest())


@settings(max_examples=60)
@given(data=st.data())
def test_whatever_is_missing_or_torn_the_rest_is_read(lines, data):
    fates = data.draw(st.lists(st.sampled_from("kkkmt"), min_size=len(lines), max_size=len(lines)))
    kept = [line for line, fate in zip(lines, fates, strict=True) if fate == "k"]
    damaged = [
        line if fate == "k" else line[: data.draw(st.integers(1, len(line) - 1))]
        for line, fate in zip(lines, fates, strict=True)
        if fate != "m"
    ]
    log = tracefence.open_log(save(damaged))

    assert len(log.problems()) == fates.count("t")
    surviving = {event.span_id for event, line in latest().lines if line in kept and hasattr(event, "kind")}
    assert {span.span_id for trace in log.traces() for span in trace.spans} == surviving
    for trace in log.traces():
        picture(trace)
        log.why(trace, expect="word")
        log.diff(trace, latest())
        list(log.search("word"))
        for arguments in (["show", "--all"], ["ls"], ["export", "--format", "csv"]):
            cli(*arguments, "--dir", "copy.jsonl")
        for step in trace.steps[:3]:
            cli("show", "--step", step.number, "--dir", "copy.jsonl")


def test_a_trace_without_its_first_lines_says_so(lines):
    trace = latest(save(lines[len(lines) // 2 :]))

    assert (trace.lost_beginning, latest().lost_beginning) == (True, False)
    assert "beginning of this run is not in the log" in cli("show", "--dir", "copy.jsonl").stdout


def test_spans_that_name_each_other_as_parent_still_form_a_tree(lines):
    child = latest().spans[1]
    circular = [
        line.replace(b'"parent_span_id":null', b'"parent_span_id":"%s"' % child.span_id.encode())
        for line in lines
    ]

    assert len(latest(save(circular)).spans) == len(latest().spans)


def test_an_extract_holds_all_that_its_traces_name_and_nothing_else(lines):
    first = latest()
    with tracefence.record(), tracefence.span("other", "tool") as step:
        step.output = read.invoke({"page": 1}) + " private"
    with tracefence.record(), tracefence.span("again", "tool") as step:
        step.output = read.invoke({"page": 1})
    cli("export", first.trace_id[:8], latest().trace_id, "--output", "extract.jsonl")

    again, copy = tracefence.open_log("extract.jsonl").traces()
    assert (picture(copy), picture(again)) == (picture(first), picture(latest()))
    assert Path("extract.jsonl").read_bytes().startswith(b'{"event":"extract"')
    assert b"private" not in Path("extract.jsonl").read_bytes()


@pytest.mark.parametrize(
    "resave", [lambda d: d.replace(b"\n", b"\r\n"), lambda d: b"\xef\xbb\xbf" + d, bytes.rstrip]
)
def test_a_file_that_an_editor_saved_reads_the_same(lines, resave):
    Path("saved.jsonl").write_bytes(resave(b"".join(tracefence.open_log().export(latest().trace_id))))
    log = tracefence.open_log("saved.jsonl")

    assert (picture(log.trace()), log.problems()) == (picture(latest()), [])


def test_a_trace_is_named_by_a_unique_prefix(recording):
    for trace_id in ("abc1", "abc2"):
        with tracefence.context(trace_id=trace_id.ljust(32, "0")), tracefence.span(trace_id):
            pass
    log = tracefence.open_log()

    assert (log.trace("ABC1").name, log.trace().name) == ("abc1", "abc2")
    with pytest.raises(TraceNotFound, match="several trace ids: abc100000, abc200000"):
        log.trace("abc")
    with pytest.raises(TraceNotFound, match="`tracefence ls` lists them"):
        log.trace("f")


def test_a_listing_can_be_continued(recording):
    for number in range(620):
        with tracefence.span(str(number)):
            pass
    log = tracefence.open_log()

    assert [int(trace.name) for trace in log.traces()] == list(range(619, -1, -1))
    assert [trace.name for trace in log.traces(before=log.trace().trace_id, limit=2)] == ["618", "617"]


FIELD_VALUES = st.sampled_from(
    [None, True, -1, 2**70, 1e308, "", "x", "0" * 32, [], [[]], {}, {"$content": "zz"}, {"role": 1}]
)


@settings(max_examples=100)
@given(data=st.data())
def test_no_value_in_any_field_crashes_a_reader(lines, data):
    decoded = [json.loads(line) for line in lines]
    for _ in range(data.draw(st.integers(1, 6))):
        holder = data.draw(st.sampled_from(decoded))
        while True:
            key = data.draw(st.sampled_from(list(holder) if isinstance(holder, dict) else range(len(holder))))
            if not (holder[key] and isinstance(holder[key], dict | list) and data.draw(st.booleans())):
                break
            holder = holder[key]
        holder[key] = copy.deepcopy(data.draw(FIELD_VALUES))
    log = tracefence.open_log(save(json.dumps(line, separators=(",", ":")).encode() for line in decoded))

    with suppress(TracefenceError):  # a refusal with its cause is fine
        log.stats("day"), log.size(), list(log.search("word"))
        for trace in log.traces():
            picture(trace), log.check(trace), log.why(trace, expect="word"), log.diff(trace, latest())
            list(log.export(trace.trace_id))
            print_run(Screen(), trace, [], wrappers=True)
            for span in trace.spans:
                print_step(Screen(), span)
        log.verify()
