import json
from pathlib import Path

import pytest

import tracefence
from tests.ship.cluster import wait_until
from tests.ship.sample import call_tool, days_ago, record_runs, run
from tests.ship.servers import HANG_UP, forward, refuse_items
from tests.support import cli, cli_json, events, raw_log, run_python, segment_paths, start_python
from tracefence import context, span
from tracefence.store.compress import compress
from tracefence.store.segments import list_segments

COMMAND = "from tracefence.cli.main import main; main()"


def exported(cluster):
    return cli("export", "--from", cluster.url).stdout_bytes


def phrase(field, text):
    return {"match_phrase": {field: text}}


def test_only_what_is_new_is_sent_also_after_compression(cluster, recording):
    run()
    assert "Sent" in cli("ship", cluster.url).stdout
    sent = len(raw_log())
    run()
    recording.stop()
    compress(list_segments(recording.dir)[0])
    assert cli_json("ship", cluster.url, "--json")[0]["bytes"] == len(raw_log()) - sent
    assert "Nothing new" in cli("ship", cluster.url).stdout
    assert exported(cluster) == raw_log()
    assert len(cluster.calls()) == 2


def test_sending_everything_again_changes_nothing(cluster):
    record_runs(3)
    cli("ship", cluster.url)
    before = cluster.calls(), len(cluster.hits("log-lines")), cli("ls", "--from", cluster.url).stdout
    next(Path(".tracefence").glob("shipped-*.json")).unlink()
    assert "Sent" in cli("ship", cluster.url).stdout
    assert (
        cluster.calls(),
        len(cluster.hits("log-lines")),
        cli("ls", "--from", cluster.url).stdout,
    ) == before


def test_calls_are_typed_and_searchable_in_english_and_chinese(cluster, recording):
    with context(session_id="s1", tags=["beta"]):
        call_tool("查询", "订单已经发货 by Express", version="1.2", city="北京市", note="one\nRefund", n=7)
    call_tool("other", "发现货物 missing", fails=True, city={"now": "an object"})
    cli("ship", cluster.url)
    for query in [
        phrase("output_result", "发货"),
        phrase("output_result", "订"),
        phrase("output_result", "已经发货"),
        phrase("output_result", "express"),
        phrase("input_text", "北京"),
        phrase("input_text", "refund"),
        {"term": {"tool_version": "1.2"}},
        {"term": {"session_id": "s1"}},
        {"term": {"tags": "beta"}},
        {"term": {"status": "success"}},
    ]:
        assert [call["tool_name"] for call in cluster.calls(query)] == ["查询"], query
    assert [call["tool_name"] for call in cluster.calls(phrase("error_detail", "货物"))] == ["other"]
    assert len(cluster.calls({"range": {"@timestamp": {"gte": "now-1h"}}})) == 2
    assert len(cluster.calls({"range": {"duration_ms": {"gt": 0}}})) == 2


def test_an_open_call_arrives_and_is_replaced_by_a_later_shipper_on_a_later_day(cluster):
    with tracefence.record(segment_size="2kB"), context(user_id="wang", team="support" * 500):
        root, slow = (
            span("agent"),
            span("slow", kind="tool", input={"text": "long " * 1000}, thought="Why not"),
        )
        with days_ago(1):
            root.__enter__()
            slow.__enter__().output = "at last"
        cli("ship", cluster.url)
        assert [call["status"] for call in cluster.calls()] == ["running"]
        assert tracefence.open_log(cluster.url).trace().status == "running"
        with span("gpt-4o", kind="llm") as model:
            model.token_usage = {"input": 5, "output": 1}
        for _ in range(5):
            tracefence.note("filler " * 200)
        cli("ship", cluster.url)
        cli("prune", "--keep", "1", "--archive", "cold")
        slow.__exit__(None, None, None)
        root.__exit__(None, None, None)
    assert len(segment_paths("cold")) > 2
    cli("ship", cluster.url)
    assert not list(Path(".tracefence").glob("*.open"))
    [expected], [call] = cli_json("export", "-f", "calls", "--from", cluster.url), cluster.calls()
    assert (call["token_usage"], call["metadata"]["team"]) == ({"input": 5, "output": 1}, "support" * 500)
    assert {name: call[name] for name in expected} == expected
    assert (call["status"], call["thought"], call["user_id"]) == ("success", "Why not", "wang")
    assert cluster.hits("tool-calls")[0]["_index"].endswith(call["start_time"][:10].replace("-", "."))


def test_a_call_whose_process_was_killed_becomes_unfinished(cluster):
    code = """
        import tracefence
        tracefence.record()
        with tracefence.span("hang", kind="tool"):
            print(flush=True)
            input()
    """
    with start_python(code, stdin=-1) as agent:
        agent.stdout.readline()
        cli("ship", cluster.url)
        agent.kill()
    assert cluster.calls()[0]["status"] == "running"
    cli("ship", cluster.url)
    assert [call["status"] for call in cluster.calls()] == ["unfinished"]
    assert tracefence.open_log(cluster.url).trace().status == "unfinished"


def test_a_replayed_call_is_in_the_log_but_is_no_call(cluster, recording):
    with span("lookup", kind="tool") as step:
        cli("ship", cluster.url)
        step.replayed = True
    with span("lookup", kind="tool") as step:
        step.replayed = True
    cli("ship", cluster.url)
    assert cluster.calls() == []
    assert cli_json("stats", "--from", cluster.url, "--json", "--by", "all") == cli_json(
        "stats", "--json", "--by", "all"
    )
    assert exported(cluster) == raw_log()


def test_following_sends_a_lone_line_while_another_shipper_stands_by(cluster):
    cluster.configure(flush_interval="0.2s")
    with start_python(COMMAND, "ship", "--follow", cluster.url) as follower:
        try:
            with tracefence.record():
                run()
                wait_until(cluster.has_calls)
                run()
                cli("ship", cluster.url)
                assert len(cluster.calls()) == 2
        finally:
            follower.terminate()


def test_batches_close_by_count_and_by_bytes(cluster, proxy):
    cluster.configure(batch_records=7, batch_size="4kB")
    record_runs(5)
    server = proxy()
    cli("ship", server.url)
    bulks = [request for request in server.requests if request.is_bulk]
    assert max(len(request.actions()) for request in bulks) <= 7
    assert 3000 < max(len(request.body) for request in bulks) <= 4000
    assert exported(cluster) == raw_log()


@pytest.mark.parametrize("fault", [(429, b"", {"Retry-After": "0"}), (503, b"<html>busy</html>"), HANG_UP])
def test_a_passing_fault_is_waited_out(cluster, proxy, fault):
    record_runs(2)
    faults = [fault] * 2
    cli("ship", proxy(lambda request: request.is_bulk and faults and faults.pop()).url)
    assert not faults
    assert exported(cluster) == raw_log()


def test_only_the_items_that_met_a_busy_shard_are_sent_again(cluster, proxy):
    record_runs(2)

    def meddle(request):
        if request.is_bulk and sum(r.is_bulk for r in server.requests) == 1:
            return refuse_items(
                cluster.url, request, lambda a: b"-tool-calls-" in a, 429, "rejected_execution"
            )
        return None

    server = proxy(meddle)
    cli("ship", server.url)
    assert len([request for request in server.requests if request.is_bulk][1].actions()) == 2
    assert len(cluster.calls()) == 2


def test_a_request_that_is_too_large_is_split_and_a_record_that_is_can_be_resent(cluster, proxy):
    with tracefence.record():
        for size in (10, 20_000, 10):
            run("Question", "word " * size)
    limit = [12_000]
    server = proxy(lambda request: len(request.body) > limit[0] and (413, b""))
    assert "status 413" in cli("ship", server.url, status=1).stderr
    assert len(cluster.calls()) == 3
    assert not tracefence.open_log(cluster.url).verify().ok
    assert cli_json("ship", "--status", "--json", status=1)[0]["refused_records"] == 1
    cli("ship", server.url, "--resend", status=1)
    limit[0] = 10**6
    assert "1 record again" in cli("ship", server.url, "--resend").stdout
    assert exported(cluster) == raw_log()
    assert "up to date" in cli("ship", "--status").stdout


def test_records_that_an_index_refuses_block_nothing(cluster, recording):
    run()
    cli("ship", cluster.url)
    cluster.request("PUT", f"{cluster.prefix}-tool-calls-*/_settings", {"index.blocks.write": True})
    run()
    assert "cluster_block_exception" in cli("ship", cluster.url, status=1).stderr
    assert exported(cluster) == raw_log()
    cluster.request("PUT", f"{cluster.prefix}-tool-calls-*/_settings", {"index.blocks.write": False})
    cli("ship", cluster.url, "--resend")
    assert len(cluster.calls()) == 2


def test_a_missing_privilege_stops_the_shipper_and_loses_nothing(cluster, proxy):
    record_runs()
    server = proxy(lambda r: r.is_bulk and refuse_items(cluster.url, r, bool, 403, "security_exception"))
    assert "privileges" in cli("ship", server.url, status=2).stderr
    [lag] = cli_json("ship", server.url, "--status", "--json")
    assert (lag["unsent_bytes"], lag["refused_records"]) == (len(raw_log()), 0)


def test_status_shows_the_lag_and_asks_no_server(serve):
    with days_ago(1 / 24):
        record_runs()
    server = serve(lambda request: HANG_UP)
    [lag] = cli_json("ship", server.url, "--status", "--json")
    assert (lag["unsent_segments"], lag["unsent_bytes"]) == (1, len(raw_log()))
    assert 3600 <= lag["lag_seconds"] < 3700
    assert "1h00m behind" in cli("ship", server.url, "--status").stdout
    assert not server.requests


def test_retention_waits_for_the_shipper_and_then_lets_go(cluster):
    record_runs(2, segment_size="2kB")
    cluster.configure(top=f'ship = "{cluster.url}"')
    assert {removal["action"] for removal in cli_json("prune", "--keep", "1", "--json", status=1)} == {"held"}
    cli("ship")
    assert {removal["action"] for removal in cli_json("prune", "--keep", "1", "--json")} == {"deleted"}
    cli("ship")
    assert cli_json("verify", "--from", cluster.url, "--json")[0]["notices"] == []


def test_segments_pruned_before_shipping_began_leave_a_chain_that_verifies(cluster):
    record_runs(4, segment_size="2kB")
    cli("prune", "--keep", "2")
    cli("ship", cluster.url)
    assert "deleted under keep=2" in cli("verify", "--from", cluster.url).stdout


def test_lines_that_no_recorder_wrote_arrive_as_they_are_and_block_nothing(cluster):
    record_runs()
    [path] = segment_paths()
    start = next(line for line in events() if line["event"] == "tool_start")
    changes = [{"trace_id": ""}, {"trace_id": "f" * 600}, {"ts": "yesterday"}, {"event": "unheard_of"}]
    with path.open("ab") as file:
        file.writelines(json.dumps(start | change).encode() + b"\n" for change in changes)
        file.write(b"\n\xff\x00\r\n[]\n")
    cli("ship", cluster.url)
    assert exported(cluster) == raw_log()
    local, remote = tracefence.open_log().problems(), tracefence.open_log(cluster.url).problems()
    assert len(local) == 4
    assert [problem[1:] for problem in remote] == [problem[1:] for problem in local]


def test_a_damaged_segment_is_reported_and_the_others_are_sent(cluster):
    record_runs()
    [damaged] = list_segments(Path(".tracefence"))
    compress(damaged)
    damaged.compressed_path.write_bytes(b"not zstd")
    run_python("import tracefence; tracefence.record(); tracefence.span('kept', kind='tool').begin()")
    assert "cannot be decompressed" in cli("ship", cluster.url, status=1).stderr
    assert [call["tool_name"] for call in cluster.calls()] == ["kept"]


@pytest.mark.parametrize("change", ["edit", "delete", "append"])
def test_a_change_made_in_the_cluster_fails_verification(cluster, change):
    record_runs(2)
    cli("ship", cluster.url)
    hit = next(hit for hit in cluster.hits("log-lines") if '"tool_end"' in hit["_source"]["line"])
    line, path = hit["_source"], f"{hit['_index']}/_doc/{hit['_id']}"
    if change == "delete":
        cluster.request("DELETE", f"{path}?refresh")
    elif change == "edit":
        cluster.request("PUT", f"{path}?refresh", line | {"line": line["line"].replace('"ok"', '"no"')})
    else:
        cluster.request("PUT", f"{path}-copy?refresh", line | {"offset": 10**12})
    assert "Failed" in cli("verify", "--from", cluster.url, status=1).stdout


def test_more_than_ten_thousand_lines_and_traces_are_read(cluster, recording):
    for number in range(10_050):
        with context(trace_id=f"{number + 1:032x}"):
            span("a").begin()
    recording.stop()
    cli("ship", cluster.url)
    source = tracefence.open_log(cluster.url).source
    found = list(source.find(tracefence.open_log().query(), oldest_first=True))
    assert found == [f"{number + 1:032x}" for number in range(10_050)]
    assert exported(cluster) == raw_log()


def test_a_lost_reply_doubles_nothing(cluster, proxy):
    record_runs(3)
    lost = set()

    def meddle(request):
        if request.is_bulk and request.body not in lost:
            lost.add(request.body)
            assert json.loads(forward(cluster.url, request)[1])["items"]
            return HANG_UP
        return None

    cli("ship", proxy(meddle).url)
    assert len(cluster.calls()) == 3
    assert len(cli_json("ls", "--status", "success", "--from", cluster.url, "--json")) == 3
    assert exported(cluster) == raw_log()
