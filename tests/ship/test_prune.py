from pathlib import Path

import pytest

import tracefence
from tests.ship.sample import days_ago, run
from tests.support import cli, cli_json, raw_log


@pytest.fixture
def aged(cluster):
    """One writer, with a segment from 40 days ago, one from 35 days ago and one from today."""
    for age in (40, 35, 0):
        with days_ago(age), tracefence.record():
            run(f"Asked {age} days ago")
    cli("ship", cluster.url)
    return cluster


def prune(cluster, *options, status=0):
    return cli_json("prune", "--from", cluster.url, "--json", *options, status=status)


def questions(*place):
    return [row["question"] for row in cli_json("ls", "--json", *place)]


def test_old_days_go_and_the_chain_still_verifies_against_an_earlier_seal(aged):
    cli("seal", "--from", aged.url, "-o", "seal.json")
    assert [removal["action"] for removal in prune(aged, "--keep", "30d")] == ["deleted"] * 4
    assert len(aged.indices()) == 4
    assert questions("--from", aged.url) == ["Asked 0 days ago"]
    assert len(aged.calls()) == tracefence.open_log(aged.url).size()["traces"] == 1
    assert (
        "2 segments deleted under keep=30d" in cli("verify", "--from", aged.url, "--seal", "seal.json").stdout
    )
    assert prune(aged, "--keep", "30d") == []


def test_an_index_dropped_by_other_means_shows_as_missing(aged):
    oldest = next(index for index in aged.indices() if index.startswith("log-lines"))
    aged.request("DELETE", f"{aged.prefix}-{oldest}")
    assert "missing" in cli("verify", "--from", aged.url, status=1).stdout


def test_the_archive_is_a_log_with_the_same_bytes(aged):
    prune(aged, "--keep", "38d")
    assert [removal["action"] for removal in prune(aged, "--keep", "30d", "--archive", "cold")] == [
        "archived"
    ] * 2
    assert raw_log("cold")
    assert raw_log("cold") in raw_log()
    assert questions("--dir", "cold") == ["Asked 35 days ago"]
    cli("verify", "--dir", "cold")
    assert cli_json("verify", "--from", aged.url, "--json")[0]["archived"] == 1


def test_a_dry_run_changes_nothing(aged):
    before = aged.indices()
    assert len(prune(aged, "--keep", "30d", "--archive", "cold", "--dry-run")) == 4
    assert "Would delete 4 indices" in cli("prune", "--from", aged.url, "--keep", "30d", "-n").stdout
    assert aged.indices() == before
    assert not Path("cold").exists()
    assert not tracefence.open_log(aged.url).source.tombstones()


def test_a_day_with_a_bad_line_is_held_unless_forced(aged):
    hit = next(hit for hit in aged.hits("log-lines") if "Asked 40" in hit["_source"]["line"])
    aged.request("DELETE", f"{hit['_index']}/_doc/{hit['_id']}?refresh")
    assert [removal["action"] for removal in prune(aged, "--keep", "30d", status=1)] == ["held"] * 2 + [
        "deleted"
    ] * 2
    assert questions("--from", aged.url)[0] == "Asked 0 days ago"
    assert len(prune(aged, "--keep", "30d", "--force")) == 2


def test_a_day_whose_segment_is_still_open_is_held(cluster, recording):
    with days_ago(40):
        run()
    cli("ship", cluster.url)
    assert "still open" in prune(cluster, "--keep", "30d", status=1)[0]["reason"]


@pytest.mark.parametrize("options", [[], ["--keep", "3"], ["--keep", "30d", "--max-size", "1GB"]])
def test_a_folders_rules_never_reach_the_cluster(serve, options):
    Path("tracefence.toml").write_text('keep = "1d"')
    server = serve(lambda request: (500, b""))
    assert "--keep 30d" in cli("prune", "--from", server.url, *options, status=2).stderr
    assert not server.requests
