import csv
import hashlib
import json
import os
import re
import shutil
import sqlite3
import stat
import subprocess
from contextlib import closing, suppress
from html.parser import HTMLParser
from pathlib import Path

import pytest
from langchain.agents import create_agent

import tracefence
from tests.audit.logs import age, replace, run, unpack, verify, write
from tests.support import ROOT, Scripted, ai, ask, call, cli, cli_json, run_python, segment_paths
from tracefence.errors import Denied, TracefenceError
from tracefence.events.lines import FileChange
from tracefence.langchain import GuardMiddleware, file_tools
from tracefence.recorder.manual import guard_decision

PHONE, OTHER_PHONE = "13812345678", "13987654321"


class Page(HTMLParser):
    def __init__(self, bundle="bundle"):
        super().__init__()
        self.text, self.tags = "", set()
        self.feed(Path(bundle, "report.html").read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)

    def handle_data(self, data):
        self.text += data


def audit(bundle="bundle", **options):
    return tracefence.open_log().audit(bundle, **options)


def calls(bundle="bundle"):
    return [json.loads(line) for line in Path(bundle, "calls.jsonl").read_bytes().splitlines()]


def everything(bundle="bundle"):
    return b"".join(path.read_bytes() for path in Path(bundle).iterdir()).decode(errors="replace")


def call_tool(name="lookup", output="done", **arguments):
    with tracefence.span(name, kind="tool", input=arguments) as step:
        step.output = output
        return tracefence.current_trace_id()


def serve(phone, order, **labels):
    """A run with all that a report can show."""
    with tracefence.context(**labels), tracefence.span("support", input=f"我的电话是 {phone}") as agent:
        with tracefence.span("policies", kind="retriever", input=f"refund of {order}") as search:
            search.output = [{"id": "doc-7", "text": f"七天内可退款 {order}", "source": "policy.md"}]
        arguments = {"phone": phone, "order": order, "remark": "长" * 3000 + "END-OF-PARAMETERS"}
        with tracefence.span(
            "refund", kind="tool", input=arguments, version="2.1", thought="先查订单"
        ) as step:
            guard_decision(
                "allow", "inside", "kernel", operation="write", path="a.md", policy={"root": "/ws"}
            )
            step.files.append(FileChange("a.md", "write", None, "ab" * 32))
            step.output = json.dumps({"state": "已退款", "detail": "x" * 3000 + "END-OF-RESULT"})
        with suppress(Denied), tracefence.span("read_file", kind="tool", input={"path": "../secret"}):
            guard_decision(
                "deny", "outside", "kernel", operation="read", path="../secret", reason="Not yours."
            )
            raise Denied("Not yours.")
        agent.output = f"{order} 已退款"
        return tracefence.current_trace_id()


@pytest.fixture
def customers():
    with tracefence.record():
        return [
            serve(PHONE, "A-100", user_id="li@example.com", session_id="chat-1"),
            serve(OTHER_PHONE, "B-200", user_id="wang", session_id="chat-2"),
        ]


def test_the_report_gives_each_call_in_full_with_files_refusals_documents_and_policy(customers):
    coverage = audit(subject=PHONE)

    assert (coverage.traces, coverage.calls, coverage.is_complete, coverage.shortened_results) == (
        1,
        2,
        True,
        1,
    )
    text = Page().text
    for part in ["END-OF-PARAMETERS", "END-OF-RESULT", '"已退款"', "先查订单", "Version 2.1", "ab" * 32]:
        assert part in text
    for part in ["read ../secret", "Not yours.", "doc-7", "七天内可退款", 'root: "/ws"', "The log verified."]:
        assert part in text
    assert "Runs: 1. Tool calls: 2. File uses: 1. Refusals: 1." in text


def test_the_call_records_are_those_of_an_export(customers):
    audit(session="chat-1")

    assert calls() == cli_json("export", "-f", "calls", "--session", "chat-1")
    with open("bundle/calls.csv", encoding="utf-8-sig", newline="") as file:
        assert [row["status"] for row in csv.DictReader(file)] == ["success", "denied"]


@pytest.mark.parametrize(
    "selection",
    [
        {"subject": "+86 138-1234-5678"},
        {"subject": " １３８１２３４５６７８ "},
        {"subject": "LI@Example.com"},
        {"user": "li@example.com"},
        {"session": "chat-1"},
    ],
)
def test_a_bundle_holds_nothing_of_other_runs_and_no_masked_value(customers, selection):
    audit(**selection)

    assert {call["trace_id"] for call in calls()} == {customers[0]}
    for part in (customers[1], "B-200", "wang", tracefence.redact(OTHER_PHONE), PHONE, "li@example"):
        assert part not in everything()


def test_a_subject_in_clear_is_matched_whole(recording):
    wanted = [call_tool(user="mia_12"), call_tool(output="mia_123, 给mia_12退款")]
    call_tool(user="mia_123")

    assert audit(subject="mia_12").scope == {"subject": "mia_12"}
    assert [call["trace_id"] for call in calls()] == wanted


def test_a_subject_that_only_its_field_masks_is_found_and_not_given_away(recording):
    wanted = call_tool(phone="555 0134 77")
    call_tool(phone="555 0134 78")

    audit(subject="555013477")

    assert [call["trace_id"] for call in calls()] == [wanted]
    assert not re.search("555 ?0134 ?77", everything())


def test_partial_masks_are_searched_though_the_reader_is_not_set_to_them(monkeypatch):
    with tracefence.record(mask="partial"):
        wanted = call_tool(to=PHONE)
        call_tool(to=OTHER_PHONE)
    monkeypatch.setenv("TRACEFENCE_KEY", "partial masks need no key")

    assert "several people may share" in cli("audit", "--subject", PHONE, "-o", "bundle").stdout
    assert [call["trace_id"] for call in calls()] == [wanted]


def test_under_another_key_a_subject_is_never_reported_as_absent(customers, monkeypatch):
    cli("export", customers[0], "-o", "extract.jsonl")
    monkeypatch.setenv("TRACEFENCE_KEY", "another key")

    for source in (".tracefence", "extract.jsonl"):
        result = cli("audit", "--subject", PHONE, "-o", "bundle", "--dir", source, status=2)
        assert "masking key" in result.stderr
    assert sorted(os.listdir()) == [".tracefence", "extract.jsonl"]

    with tracefence.record():
        call_tool(to=PHONE)
    [row] = cli_json("audit", "--subject", PHONE, "-o", "bundle", "--json", status=1)
    assert (row["calls"], len(row["unsearchable"]), row["complete"]) == (1, 1, False)
    assert "masked under another key" in Page().text


def test_a_subject_that_is_absent_gets_a_signed_report_that_says_so(customers):
    assert "No run matches" in cli("audit", "--subject", "nobody@example.com", "-o", "bundle").stdout
    assert (calls(), "No run in the log falls in this scope." in Page().text) == ([], True)


def test_by_tool_only_that_tools_calls_are_given(customers):
    audit(tool="read_file")

    assert [call["tool_name"] for call in calls()] == ["read_file"] * 2
    assert "Not yours." in Page().text
    assert "END-OF-PARAMETERS" not in Page().text
    assert "doc-7" not in Page().text


def test_a_time_range_selects_runs_and_the_notices_that_concern_it():
    write()
    cli("prune", "--keep", 2)
    since = tracefence.events.times.now()
    [ids] = write(segments=1)

    assert audit(since=since).is_complete
    assert [call["trace_id"] for call in calls()] == ids
    assert not audit("all").is_complete
    assert "removed by a retention rule" in Page("all").text


def test_coverage_names_all_that_is_known_to_be_absent(caplog):
    run_python("""
        import os, tracefence
        tracefence.record()
        with tracefence.span("agent"), tracefence.span("transfer", kind="tool", input={"amount": 5}):
            os._exit(0)
    """)
    with tracefence.record() as recording:
        call_tool("download", output="line of a huge file\n" * 60_000)
        recording._recorder._writer.lose(4, "No space left on device")
        with tracefence.span("imported", metadata={"sampled": True}):
            call_tool()

    coverage = audit()

    assert [(s.kind, s.name, s.fields) for s in coverage.shortfalls] == [
        ("unfinished", None, []),
        ("unfinished", "transfer", []),
        ("clipped", "download", ["tool_output"]),
        ("sampled", None, []),
    ]
    assert (coverage.ok, coverage.is_complete) == (True, False)
    for part in (
        "The record is incomplete",
        "could not be written: 4",
        "does not hold all of this",
        "Sampled runs",
    ):
        assert part in Page().text


def test_a_log_of_previews_and_a_run_without_its_beginning_are_incomplete():
    with tracefence.record(capture="preview", segment_size=1), tracefence.span("long job"):
        run(0)
    age(2, *segment_paths()[:1])
    cli("prune", "--keep", "1d")

    coverage = audit()

    assert coverage.previews_only
    assert {shortfall.kind for shortfall in coverage.shortfalls} == {"lost_beginning", "clipped"}


def test_a_log_that_fails_verification_is_reported_without_naming_other_traces(customers):
    unpack()
    for order in ("A-100", "B-200"):
        replace(segment_paths()[0], f"{order} 已退款", "未退款")

    cli("audit", "--session", "chat-1", "-o", "bundle", status=1)

    assert "The log did not verify." in Page().text
    assert "Verification puts this run in doubt." in Page().text
    assert customers[1][:8] not in everything()


def test_against_a_seal_an_edited_index_hides_no_run(customers):
    cli("seal", "-o", "seal.json")
    cli("ls")
    with closing(sqlite3.connect(".tracefence/index.sqlite")) as index, index:
        index.execute("DELETE FROM traces WHERE trace_id = ?", customers[:1])
    assert len(cli_json("ls", "--json")) == 1

    assert audit(seal="seal.json").traces == 2
    assert "compared with a signed seal" in Page().text


def test_a_guarded_agents_files_refusal_and_policy_are_reported(recording):
    Path("workspace").mkdir()
    Path("workspace/in.txt").write_text(f"call {PHONE}")
    guard = tracefence.WorkspaceGuard("workspace")
    replies = [
        ai("Read it.", call("read_file", path="in.txt")),
        ai("Note it.", call("write_file", path="out.txt", content="noted")),
        ai("Look around.", call("read_file", path="../secret.txt")),
        "Done.",
    ]
    create_agent(Scripted(replies=replies), file_tools(guard), middleware=[GuardMiddleware(guard)]).invoke(
        ask()
    )

    audit(subject=PHONE)

    text = Page().text
    assert "Runs: 1. Tool calls: 3. File uses: 2. Refusals: 1." in text
    for name in ("in.txt", "out.txt"):
        assert hashlib.sha256(Path("workspace", name).read_bytes()).hexdigest() in text
    assert "Guard policy 1" in text


def test_replayed_calls_count_in_no_audit(recording):
    def replayed():
        with tracefence.span("replayed", kind="tool") as step:
            step.replayed = True

    replayed()
    with tracefence.span("what if"):
        replayed()
        call_tool("live")

    assert audit().traces == 1
    assert [call["tool_name"] for call in calls()] == ["live"]


def test_recorded_text_stays_text(recording):
    text = "=cmd()</div><script>alert(1)</script><img src=x>{{ 7 * 7 }}\u202e\x1b[2J"
    with tracefence.context(session_id=text), tracefence.span(text, input=text):
        guard_decision("deny", text, "check", path=text, reason=text, policy={text: text})
        call_tool(text, output=text, **{text: text})

    audit(session=text, subject="script")

    page = Page()
    assert page.tags.isdisjoint({"script", "img"})
    assert "<img src=x>{{ 7 * 7 }}\\u202e\\x1b[2J" in page.text
    assert not re.search("[\u202e\x1b]", page.text)
    assert ",'=cmd()" in Path("bundle/calls.csv").read_text(encoding="utf-8")


def test_the_documented_check_passes_without_tracefence_and_catches_a_change(customers):
    [row] = cli_json("audit", "-o", "bundle", "--json")
    commands = re.search(r"```sh\n(sha256sum -c.*?)```", (ROOT / "docs/audit.md").read_text(), re.DOTALL)[1]

    def check():
        return subprocess.run(["sh", "-ec", commands], cwd="bundle", capture_output=True, text=True)

    assert commands.strip() in Page().text
    assert check().returncode == 0
    assert row["signer"] in check().stdout
    assert check().stdout.count(": OK") == len(os.listdir("bundle")) - 3
    assert {stat.S_IMODE(path.stat().st_mode) for path in Path("bundle").iterdir()} == {0o600}
    assert verify(seal="bundle/seal.json", keys="bundle/signer.pem").ok

    replace(Path("bundle/calls.jsonl"), "A-100", "A-101")
    assert "calls.jsonl: FAILED" in check().stdout
    subprocess.run("sha256sum calls.* *.json report.html > SHA256SUMS", shell=True, cwd="bundle", check=True)
    assert "Signature Verification Failure" in check().stdout


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"subject": " "}, "empty"),
        ({"user": ""}, "empty"),
        ({"language": "fr"}, "en, zh"),
        ({"since": "?"}, "time"),
    ],
)
def test_a_mistake_writes_nothing(customers, options, message):
    with pytest.raises(TracefenceError, match=message):
        audit(**options)
    assert os.listdir() == [".tracefence"]


@pytest.mark.skipif(not (shutil.which("chromium") or os.environ.get("CI")), reason="needs Chromium")
def test_the_chinese_report_prints_with_nothing_cut_off(customers):
    cli("audit", "--subject", PHONE, "--lang", "zh", "-o", "bundle")
    flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking"
    flags += " --disable-component-update --disable-sync --user-data-dir=profile --print-to-pdf=report.pdf"
    flags += " --no-sandbox" if os.geteuid() == 0 else ""

    subprocess.run(["chromium", *flags.split(), "bundle/report.html"], check=True, capture_output=True)

    printed = "".join(subprocess.check_output(["pdftotext", "-raw", "report.pdf", "-"], text=True).split())
    for part in ("审计报告", "覆盖情况", "END-OF-PARAMETERS", "END-OF-RESULT", "ab" * 32):
        assert part in printed
