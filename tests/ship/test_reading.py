"""One suite for both places that a log can be. Each answer is known, and is the same from either."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import urllib3

import tracefence
from tests.ship.cluster import Cluster, required
from tests.ship.sample import converse
from tests.ship.servers import forward
from tests.support import ROOT, cli, cli_json, segment_paths, start_python
from tracefence.errors import TraceNotFound

OLD, FIRST, SECOND, THIRD = (
    "An old question",
    "北京天气怎么样？ Is it Zanzibar-hot?",
    "And in Shanghai?",
    "And again?",
)
PHONE, LONG, FAILS, REFUND, SHARED, KILLED = (
    "Call",
    "Long ones",
    "This one fails",
    "退款要多久？",
    "",
    "This one is killed",
)
ALL = [KILLED, SHARED, REFUND, FAILS, LONG, PHONE, THIRD, SECOND, FIRST, OLD]


def in_own_process(home, *arguments):
    environment = {name: value for name, value in os.environ.items() if not name.startswith("TRACEFENCE_")}
    environment |= {"TRACEFENCE_KEY": "the key of the test suite", "PYTHONPATH": str(ROOT)}
    environment |= {
        "XDG_STATE_HOME": str(home),
        "LANGSMITH_TRACING": "false",
        "LANGCHAIN_TRACING_V2": "false",
    }
    subprocess.run([sys.executable, "-m", *arguments], cwd=home, env=environment, check=True)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    home = tmp_path_factory.mktemp("sample")
    in_own_process(home, "tests.ship.sample")
    killed = next(
        p for p in segment_paths(home / ".tracefence") if p.exists() and b'"hang"' in p.read_bytes()
    )
    with killed.open("ab") as file:
        file.write('{"event":"note","text":"北'.encode()[:-1])
    return home / ".tracefence"


@pytest.fixture(scope="module")
def shipped(folder):
    cluster = Cluster(required("TEST_OPENSEARCH_URL"))
    cluster.configure(folder.parent)
    in_own_process(folder.parent, "tracefence", "ship", cluster.url)
    yield cluster
    cluster.remove()


@pytest.fixture
def remote(shipped):
    shipped.configure()
    return shipped.url


@pytest.fixture(params=["folder", "remote"])
def place(request):
    return ("--dir" if request.param == "folder" else "--from"), str(request.getfixturevalue(request.param))


@pytest.fixture
def log(place):
    with tracefence.open_log(place[1]) as log:
        yield log


def questions(traces):
    shorten = {"Call": PHONE, "{}": SHARED}
    return [shorten.get((trace.question or "")[:4], trace.question or "") for trace in traces]


def trace_of(log, question):
    return next(trace for trace in log.traces() if questions([trace]) == [question])


@pytest.mark.parametrize(
    ("filters", "expected"),
    [
        ({}, ALL),
        ({"limit": 2}, ALL[:2]),
        ({"oldest_first": True}, ALL[::-1]),
        ({"since": "1d"}, ALL[:-1]),
        ({"until": "1d"}, [OLD]),
        ({"status": "failure"}, [FAILS]),
        ({"status": "unfinished"}, [KILLED]),
        ({"status": "running"}, []),
        ({"session": "chat-1"}, [THIRD, SECOND, FIRST]),
        ({"user": "li@example.com"}, [THIRD, SECOND, FIRST]),
        ({"user": "wang"}, [PHONE, OLD]),
        ({"user": "wan"}, []),
        ({"user": "wang", "tag": "beta"}, [OLD]),
        ({"tag": "inner"}, [FAILS]),
        ({"tool": "hang"}, [KILLED]),
        ({"user": "upstream", "tool": "billing"}, [SHARED]),
        ({"tool": '*" OR true'}, []),
    ],
)
def test_filters_pick_traces(log, filters, expected):
    assert questions(log.traces(**filters)) == expected


def test_a_listing_goes_on_from_a_trace(log):
    assert questions(log.traces(before=trace_of(log, THIRD).trace_id)) == [SECOND, FIRST, OLD]


def test_a_trace_is_found_by_the_start_of_its_id(log):
    assert [call["tool_name"] for call in log.trace("ababab").calls] == ["lookup", "billing"]
    with pytest.raises(TraceNotFound):
        log.trace("*")


def test_values_are_whole_though_an_earlier_trace_wrote_them(log):
    trace = trace_of(log, THIRD)
    prompt = trace.of_kind("llm")[-1].messages
    assert len(prompt) == 12
    assert prompt[1]["content"] == FIRST
    assert not trace.contents.missing
    assert trace_of(log, LONG).of_kind("tool")[1].output == "z " * 50_000 + "far-end"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("refunded", [OLD]),
        ("EFUNDE", [OLD]),
        ("rder a-17 was ref", [OLD]),
        ("anzibar", [THIRD, SECOND, FIRST]),
        ("visibility unl", [THIRD, SECOND, FIRST]),
        ("上海", [THIRD, SECOND]),
        ("晴", [THIRD, SECOND, FIRST]),
        ("七个工作日", [REFUND]),
        ("七日", []),
        ('said "yes"\nthen', [PHONE]),
        ("then left", [PHONE]),
        ("привет", [PHONE]),
        ("13812345678", [PHONE]),
        ("buried", [LONG]),
        ("far-end", [LONG]),
        ("？", [REFUND, THIRD, SECOND, FIRST]),
        ("*", []),
        ("nowhere", []),
    ],
)
def test_search_finds_any_part_of_any_value(log, text, expected):
    assert questions(hit.trace for hit in log.search(text)) == expected


def test_search_obeys_filters(log):
    assert questions(hit.trace for hit in log.search("order", user="wang")) == [OLD]
    assert questions(hit.trace for hit in log.search("order", since="1d")) == [FAILS]


def test_statistics_count_calls_and_tokens(log):
    rows = {row["tool"]: row for row in log.stats()}
    assert {tool: (row["calls"], row["failures"]) for tool, row in rows.items()} == {
        "lookup": (6, 0),
        "weather": (3, 0),
        "refund": (3, 3),
        "summarise": (1, 0),
        "billing": (1, 0),
    }
    assert (rows["summarise"]["input_tokens"], rows["summarise"]["model_calls"]) == (100, 1)
    assert log.stats("all", tag="inner")[0]["calls"] == 4
    assert log.size()["traces"] == len(ALL)


def test_findings_are_made(log):
    assert "refund" in " ".join(finding.message for finding in log.check(trace_of(log, FAILS)))


def test_a_torn_line_is_reported_and_the_chains_verify(log):
    assert [problem.message[:9] for problem in log.problems()] == ["torn line"]
    verification = log.verify()
    assert verification.ok
    assert [notice.kind for notice in verification.notices] == ["torn"]


def test_threads_share_a_log(log):
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda _: questions(log.traces()), range(8))) == [ALL] * 8


def test_an_audit_is_written(place):
    cli("audit", *place, "--since", "7d", "-o", "bundle")
    assert any("weather" in file.read_text(errors="replace") for file in Path().rglob("*.csv"))


@pytest.mark.parametrize(
    ("command", "status"),
    [
        ("ls --json", 0),
        ("ls", 0),
        ("show", 0),
        ("show ababab --json", 0),
        ("export", 0),
        ("export -f calls", 0),
        ("export -f csv --session chat-1", 0),
        ("search 北京 --json", 0),
        ("check --since 7d --json", 1),
        ("why {refund} --expect 七个工作日 --json", 1),
        ("diff {second} {third} --json", 1),
        ("verify --json", 0),
    ],
)
def test_commands_print_the_same(folder, remote, command, status):
    local = tracefence.open_log(folder)
    ids = {"refund": REFUND, "second": SECOND, "third": THIRD}
    arguments = command.format(**{name: trace_of(local, q).trace_id for name, q in ids.items()}).split()
    expected = cli(*arguments, "--dir", folder, status=status).stdout_bytes
    assert expected
    assert cli(*arguments, "--from", remote, status=status).stdout_bytes == expected


@pytest.mark.parametrize("by", ["tool", "version", "model", "day", "hour", "session", "user", "all"])
@pytest.mark.parametrize("filters", [{}, {"since": "1d", "user": "zhao"}, {"tool": "summarise"}])
def test_statistics_are_the_same_to_within_a_percent(folder, remote, by, filters):
    expected = tracefence.open_log(folder).stats(by, **filters)
    assert expected
    for row in expected:
        row |= {name: pytest.approx(ms, rel=0.011) for name, ms in row.items() if name.endswith("_ms") and ms}
    assert tracefence.open_log(remote).stats(by, **filters) == expected


def test_a_tools_history_and_the_masking_keys_are_the_same(folder, remote):
    local, cluster = tracefence.open_log(folder).source, tracefence.open_log(remote).source
    local.refresh()
    assert cluster.durations("lookup", 2**60, 4) == local.durations("lookup", 2**60, 4)
    assert cluster.key_ids() == local.key_ids()
    same = {"bytes_on_disk": 0, "bytes_uncompressed": 0}
    assert cluster.volume()._replace(**same) == local.volume()._replace(**same)
    assert cluster.volume().bytes_on_disk > 0


def test_the_call_index_holds_the_call_records(folder, shipped):
    expected = cli_json("export", "-f", "calls", "--dir", folder)
    assert [{name: call[name] for name in expected[0]} for call in shipped.calls()] == expected


def test_round_trips_do_not_grow_with_each_trace(shipped, remote, serve):
    proxy = serve(lambda request: forward(shipped.url, request))
    assert len(cli_json("export", "-f", "calls", "--from", proxy.url)) == 15
    assert len(proxy.requests) <= 9


def test_tail_refuses_a_cluster(remote):
    assert "log folder" in cli("tail", "--from", remote, status=2).stderr
    with pytest.raises(tracefence.errors.LogError, match="cannot be followed"):
        tracefence.open_log(remote).follow()


def test_the_viewer_shows_the_log(place):
    code = "from tracefence.cli.main import main; main()"
    with start_python(code, "view", *place, "--port", "0", "--no-browser") as viewer:
        try:
            address = viewer.stdout.readline().strip()
            origin = "/".join(address.split("/")[:3])
            cookie = urllib3.request("GET", address, redirect=False).headers["set-cookie"].partition(";")[0]
            pages = [
                urllib3.request("GET", origin + path, headers={"cookie": cookie}).data.decode()
                for path in ("/", "/runs/" + "ab" * 16)
            ]
        finally:
            viewer.terminate()
    assert REFUND in pages[0]
    assert "billing" in pages[1]


@pytest.mark.parametrize("by", ["user", "session"])
@pytest.mark.parametrize("filters", [{}, {"tag": "inner"}])
def test_the_busiest_groups_are_the_first_of_them_all(log, by, filters):
    everyone = log.stats(by, **filters)

    assert everyone
    for limit in (1, 2, 3):
        assert log.stats(by, limit=limit, **filters) == everyone[:limit]


def test_a_run_in_the_cluster_can_be_replayed(remote):
    with tracefence.replay(session="chat-1", dir=remote) as replay:
        converse()

    assert questions(replay.traces) == [FIRST, SECOND, THIRD]
    assert all(call.replayed for trace in replay.traces for call in trace.of_kind("tool"))


def test_the_command_replays_from_the_cluster(remote, monkeypatch):
    monkeypatch.syspath_prepend(ROOT)
    Path("agent.py").write_text("from tests.ship.sample import converse\nconverse()\n")

    cli("replay", "--from", remote, "--session", "chat-1", "agent.py")

    assert questions(tracefence.open_log().traces(oldest_first=True)) == [FIRST, SECOND, THIRD]


def test_an_empty_cluster_says_how_to_fill_it(cluster):
    assert "Send a log with `tracefence ship`" in cli("ls", "--from", cluster.url).stderr
