import time
from pathlib import Path

import pytest
from genai_prices import Usage, calc_price

import tracefence
from tests.analysis.runs import model_call, tool_call
from tests.support import cli, cli_json

pytestmark = pytest.mark.usefixtures("recording")


def stats(by, *fields, **filters):
    return [tuple(row[field] for field in fields) for row in tracefence.open_log().stats(by, **filters)]


def test_counts_and_percentiles_by_tool_and_version():
    for ms in range(1, 101):
        tool_call("read", ValueError() if ms % 10 == 0 else "ok", ms=ms, version="2" if ms > 75 else "1")

    assert stats("tool", "calls", "failure_rate", "p50_ms", "p95_ms", "p99_ms") == [(100, 0.1, 50, 95, 99)]
    assert stats("version", "tool", "version", "calls", "p50_ms") == [
        ("read", "1", 75, 38),
        ("read", "2", 25, 88),
    ]


def test_by_session_user_and_filter():
    for session, user, calls in (("a", "x", 3), ("b", "x", 2), (None, None, 1)):
        with tracefence.context(session_id=session, user_id=user), tracefence.span("run"):
            model_call(tokens={"input": 10, "output": 1})
            for _ in range(calls):
                tool_call("t")

    assert stats("session", "session", "calls", "input_tokens") == [("a", 3, 10), ("b", 2, 10), (None, 1, 10)]
    assert stats("user", "user", "calls", "model_calls", limit=1) == [("x", 5, 2)]
    assert stats("all", "calls", session="b") == [(2,)]
    assert stats("tool", "calls", until="1h") == []


def test_days_are_local(monkeypatch):
    monkeypatch.setenv("TZ", "CST-8")
    time.tzset()
    for hour in (15, 16):  # of 1 January 2027, UTC
        monkeypatch.setattr(time, "time_ns", lambda hour=hour: (1798761600 + hour * 3600) * 10**9)
        tool_call("t")

    assert stats("day", "day", "calls") == [("2027-01-01", 1), ("2027-01-02", 1)]
    monkeypatch.delenv("TZ")
    time.tzset()


def test_a_tool_has_the_tokens_of_the_model_calls_inside_it():
    with tracefence.span("research", "tool"):
        model_call(model="gpt-4o", tokens={"input": 1000, "output": 0})

    assert stats("tool", "calls", "model_calls", "input_tokens", "cost_usd") == [(1, 1, 1000, 0.0025)]


@pytest.mark.parametrize("model", ["gpt-4o-2024-08-06", "claude-sonnet-4-5", "gemini-2.5-pro"])
def test_the_cost_is_the_price_librarys_in_every_tier(model):
    expected = 0
    for size in (1000, 3000, 200_000, 200_001, 500_000):
        model_call(model=model, tokens={"input": size, "output": 70, "cached": 600, "cache_write": 100})
        usage = Usage(input_tokens=size, output_tokens=70, cache_read_tokens=600, cache_write_tokens=100)
        last = float(calc_price(usage, model).total_price)
        expected += last

    assert stats("model", "cost_usd") == [(pytest.approx(expected),)]
    assert tracefence.open_log().cost().total == pytest.approx(last)


def test_an_unknown_price_or_usage_is_unknown_until_it_is_given():
    model_call(model="qwen-house", tokens={"input": 2_000_000, "output": 1_000_000})
    assert stats("model", "cost_usd", "unpriced_calls") == [(None, 1)]
    assert "price or usage is unknown" in cli("stats").stdout

    Path("tracefence.toml").write_text('[prices]\n"qwen-*" = { input = 0.5, output = 2 }')
    assert stats("model", "cost_usd") == [(3.0,)]

    model_call(model="qwen-house")
    assert stats("model", "cost_usd", "known_cost_usd") == [(None, 3.0)]


def test_prometheus_labels_stay_text():
    tool_call('a"b\\c\nd', ms=1500)

    lines = cli("stats", "--format", "prometheus").stdout.splitlines()
    assert r'tracefence_tool_calls{tool="a\"b\\c\nd"} 1' in lines
    assert r'tracefence_tool_duration_seconds{tool="a\"b\\c\nd",quantile="0.95"} 1.5' in lines
    assert "tracefence_log_traces 1" in lines
    assert [row["calls"] for row in cli_json("stats", "--json")] == [1]


def test_each_call_in_a_batch_job_counts_for_its_own_user():
    with tracefence.span("nightly"):
        for user, calls in (("alice", 1), ("bob", 2)):
            with tracefence.context(user_id=user), tracefence.span("job"):
                for _ in range(calls):
                    tool_call("t")

    assert stats("user", "user", "calls") == [("bob", 2), ("alice", 1)]
    assert stats("all", "calls", user="alice") == [(1,)]
    assert len(cli_json("export", "--format", "calls", "--user", "alice")) == 1
