import gc
import os
import random
import shutil
import signal
import threading
import time
from datetime import timedelta
from pathlib import Path

import pytest
from langchain_core.runnables import RunnableLambda

import tracefence
from tests.audit.logs import LOG, age, kinds, rechain, replace, run, unpack, verify, write
from tests.support import cli, cli_json, raw_log, segment_paths, start_python
from tracefence.errors import LogError, SettingsError
from tracefence.langchain import AgentLogHandler
from tracefence.settings import load_settings
from tracefence.store.checkpoints import Checkpoint, Sent
from tracefence.store.tombstones import FILE_NAME, read_tombstones

CLUSTER = "http://127.0.0.1:9"  # only ever named, never contacted


def names(folder=LOG):
    return [path.name for path in segment_paths(folder)]


def prune(**rules):
    return [(removal.segment, removal.action) for removal in tracefence.open_log().prune(**rules)]


def snapshot(folder=LOG):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.mark.parametrize(
    ("given", "segments", "seconds"),
    [(5, 5, None), ("5", 5, None), ("30D", None, 30 * 86400), (timedelta(hours=1), None, 3600)],
)
def test_keep_is_an_age_or_a_number_of_segments(given, segments, seconds):
    keep = load_settings(keep=given).keep

    assert (keep.segments, keep.seconds) == (segments, seconds)


@pytest.mark.parametrize("given", [0, -1, 1.5, True, "6m", "6M", "1y", "forever", "0d", " "])
def test_a_keep_that_could_be_misread_is_refused(given):
    with pytest.raises(SettingsError, match="keep"):
        load_settings(keep=given)


def test_the_default_deletes_nothing():
    write()
    before = names()
    age(5000, *segment_paths())

    write(segments=1)

    assert "No rule" in cli("prune", status=2).stderr
    assert set(before) < set(names())


def test_keep_by_age_leaves_tombstones_and_the_rest_verifies():
    ids = write()
    before = names()
    age(40, *segment_paths()[:2])

    assert prune(keep="30d") == [(name, "deleted") for name in before[:2]]

    assert (names(), list(read_tombstones(LOG))) == (before[2:], before[:2])
    assert [trace.trace_id for trace in tracefence.open_log().traces(oldest_first=True)] == ids[2]
    assert (verify().ok, kinds(verify().notices)) == (True, ["pruned"])
    assert prune(keep="30d") == []


def test_keep_by_count_takes_the_oldest_of_any_writer():
    write(segments=2)
    older = names()
    write(segments=2)
    newer = [name for name in names() if name not in older]

    assert [name for name, _ in prune(keep=1)] == [*older, newer[0]]


def test_a_dry_run_changes_nothing_and_foretells_the_real_one():
    write(segments=6)
    before = snapshot()

    foretold = cli_json("prune", "--max-size", "9kB", "--archive", "cold", "--dry-run", "--json")

    assert snapshot() == before
    assert not Path("cold").exists()
    assert cli_json("prune", "--max-size", "9kB", "--archive", "cold", "--json") == foretold
    left = sum(path.stat().st_size for path in LOG.glob("*.zst"))
    assert left <= 9000 < left + foretold[-1]["bytes"]


def test_an_open_segment_and_a_users_own_file_never_go():
    write(segments=1)
    closed = names()
    (LOG / "mine.jsonl").write_text("{}\n")
    with tracefence.record() as recording:
        run(0)
        recording._recorder._writer._housekeeper.stop()
        age(40, *segment_paths())

        assert prune(keep="1d", max_size=1) == [(closed[0], "deleted")]
    assert len(names()) == 2


def test_nothing_goes_before_the_shipper_has_sent_it():
    write()
    first, second, _ = names()
    Path("tracefence.toml").write_text(f'ship = "{CLUSTER}"\nkeep = 1')

    assert f"yet to be sent to {CLUSTER}" in cli("prune", status=1).stdout
    Checkpoint(LOG, CLUSTER + "/").advance({first: Sent(9000, complete=True), second: Sent(9000)})
    assert prune(force=True) == [(first, "deleted"), (second, "held")]

    Path("tracefence.toml").unlink()  # a checkpoint is enough
    assert prune(keep=1) == [(second, "held")]


def test_a_destination_that_only_the_recorder_was_given_holds_its_segments():
    write(segments=2)
    for path in segment_paths():
        path.write_bytes(path.read_bytes().replace(b'"ship":null', f'"ship":"{CLUSTER}"'.encode()))
    rechain()

    assert [action for _, action in prune(keep=1)] == ["held"]


def test_a_checkpoint_never_moves_back_keeps_no_credentials_and_forgets_what_is_gone():
    write(segments=2)
    first, second = names()
    checkpoint = Checkpoint(LOG, "http://user:p@ss@127.0.0.1:9/?token=abc")
    checkpoint.advance({first: Sent(50, True), second: Sent(70)})
    checkpoint.advance({first: Sent(50), second: Sent(20)})

    assert Checkpoint(LOG, CLUSTER).read() == {first: Sent(50, True), second: Sent(70)}
    assert f'"destination":"{CLUSTER}"' in checkpoint.path.read_text()
    prune(keep=1)
    assert checkpoint.advance({}) == {second: Sent(70)}
    checkpoint.path.write_text("{")
    with pytest.raises(LogError, match="damaged"):
        prune(max_size=1)


def test_a_segment_with_a_bad_line_is_evidence_and_stays_unless_forced():
    write()
    replace(segment_paths()[0], "answer 0", "answer 9")
    first, second, _ = names()

    assert prune(keep=1) == [(first, "held"), (second, "deleted")]
    assert prune(keep=1, force=True) == [(first, "deleted")]
    assert "1 had bad lines" in verify().notices[0].message


def test_pruning_does_not_cover_up_a_segment_that_was_already_missing():
    write()
    segment_paths()[0].unlink()
    prune(keep=1)

    assert kinds(verify().faults) == ["missing"]


def test_an_archive_is_read_as_it_is_and_verified_with_the_log():
    ids, before = write(), raw_log()

    prune(keep=1, archive="cold")

    assert raw_log("cold") + raw_log() == before
    assert {row["trace_id"] for row in cli_json("ls", "--dir", "cold", "--json")} == {*ids[0], *ids[1]}
    assert (verify().archived, verify().notices, verify("cold").ok) == (2, [], True)
    assert kinds(verify(archive=False).notices) == ["pruned"]
    Path("cold").rename("moved")
    assert (verify().ok, verify().archived, verify(archive="moved").archived) == (True, 0, 2)


def test_an_archive_that_was_changed_or_lost_a_segment_fails():
    write()
    prune(keep=1, archive="cold")
    unpack("cold")
    replace(segment_paths("cold")[1], "answer 2", "answer 9")
    rechain(segment_paths("cold"))

    assert kinds(verify().faults) == ["tampered"]
    segment_paths("cold")[1].unlink()
    assert kinds(verify().faults) == ["missing"]


def test_an_archive_is_pruned_only_by_rules_given_for_it():
    write()
    Path("tracefence.toml").write_text('keep = 1\narchive = "cold"')
    cli("prune")

    assert "No rule" in cli("prune", "--dir", "cold", status=2).stderr
    cli("prune", "--dir", "cold", "--keep", 1)
    assert (len(names("cold")), verify().ok, verify("cold").ok) == (1, True, True)
    assert "1 segment deleted" in verify().notices[0].message


def test_an_original_stays_if_its_copy_is_bad_or_its_name_is_taken(monkeypatch):
    write(segments=2)
    before = names()
    with monkeypatch.context() as patch:
        patch.setattr(shutil, "copyfile", lambda source, target: target.write_bytes(source.read_bytes()[:-1]))
        with pytest.raises(LogError, match="did not read back"):
            prune(keep=1, archive="cold")
    assert (names(), names("cold")) == (before, [])

    Path("cold", before[0] + ".zst").write_bytes(b"another")
    assert prune(keep=1, archive="cold") == [(before[0], "held")]
    with pytest.raises(SettingsError, match="another folder"):
        prune(keep=1, archive=LOG)


def test_a_torn_tombstone_costs_no_later_one():
    write()
    (LOG / FILE_NAME).write_bytes(b'{"event":"tombst')

    prune(keep=1)

    assert verify().ok


def test_a_recorder_prunes_by_itself_and_a_trace_that_lost_its_beginning_says_so():
    with tracefence.record(segment_size=4000, keep=3), tracefence.span("long job"):
        for number in range(12):
            run(number)
        deadline = time.monotonic() + 30
        while len(names()) > 3 and time.monotonic() < deadline:
            time.sleep(0.01)
        assert len(names()) == 3

    assert verify().ok
    assert tracefence.open_log().trace().lost_beginning
    assert "beginning" in cli("show").stdout


def test_an_idle_recorder_prunes_what_comes_of_age():
    with tracefence.record():
        run(0)
    (old,) = names()
    os.utime(LOG / old, (time.time() + 1,) * 2)  # so that it is too young for the first round

    with tracefence.record(keep="1s"):
        tracefence.note("the only line")
        deadline = time.monotonic() + 30
        while old in names() and time.monotonic() < deadline:
            time.sleep(0.05)

    assert list(read_tombstones(LOG)) == [old]
    for thread in threading.enumerate():
        if thread.name == "tracefence-retention":
            assert thread.finished.is_set()


def test_an_idle_recorders_own_last_lines_do_not_outlive_the_rule():
    with tracefence.record(keep="1s", segment_age=1):
        tracefence.note("the only line")
        (first,) = names()
        deadline = time.monotonic() + 30
        while first in names() and time.monotonic() < deadline:
            time.sleep(0.05)

        assert list(read_tombstones(LOG)) == [first]
        assert len(names()) == 1  # it opened one more, and leaves that alone while it is empty
        tracefence.note("a later line")

    assert tracefence.open_log().verify().ok


def test_a_recorder_that_is_dropped_leaves_no_timer_behind():
    for number in range(40):
        RunnableLambda(str).invoke(1, {"callbacks": [AgentLogHandler(f"tenant-{number}", keep="30d")]})
    gc.collect()

    timers = [thread for thread in threading.enumerate() if thread.name == "tracefence-retention"]
    assert sum(not timer.finished.is_set() for timer in timers) <= 16


def test_a_recorder_that_cannot_archive_warns_once_and_keeps_everything(caplog):
    Path("cold").write_text("a file is in the way")

    write(segments=4, keep=1, archive="cold")

    assert len(names()) == 4
    assert len(caplog.records) == 1


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give files away")
def test_what_root_prunes_stays_readable_for_the_folders_owner():
    write()
    for path in (LOG, *LOG.iterdir()):
        os.chown(path, 4321, 4321)

    prune(keep=1)

    assert {path.stat().st_uid for path in LOG.iterdir()} == {4321}


# Forks a pruner for each number read, which is killed at that call into the file system.
PRUNER = """
    import os, signal, sys, tracefence, tracefence.audit.prune, tracefence.store.signing, pyzstd
    CALLS = {"open", "write", "flush", "fsync", "replace", "unlink", "utime", "sendfile", "close", "mkdir"}
    for line in sys.stdin:
        countdown, archive = int(line.split()[0]), line.split()[1:]
        def tick(frame, event, function):
            global countdown
            if event == "c_return" and function.__name__ in CALLS and (countdown := countdown - 1) < 0:
                os.kill(os.getpid(), signal.SIGKILL)
        if os.fork() == 0:
            log = tracefence.open_log()
            sys.setprofile(tick)
            log.prune(keep=1, archive=archive[0] if archive else None)
            os._exit(0)
        print(os.waitstatus_to_exitcode(os.wait()[1]), flush=True)
"""


@pytest.mark.parametrize("archive", ["cold", ""])
def test_sigkill_at_any_point_loses_nothing_and_a_second_run_finishes(archive):
    write(runs=1)
    cli("seal", "-o", "seal.json")
    segments = {path.name: path.read_bytes() for path in segment_paths()}
    LOG.rename("original")
    steps, point, kills = random.Random(7), 0, 0
    with start_python(PRUNER, stdin=-1) as pruner:
        while True:
            for folder in (LOG, "cold"):
                shutil.rmtree(folder, ignore_errors=True)
            shutil.copytree("original", LOG)
            print(point, archive, file=pruner.stdin, flush=True)
            if (status := int(pruner.stdout.readline())) == 0:
                break
            assert status == -signal.SIGKILL
            point, kills = point + steps.randint(1, 5), kills + 1

            assert verify(seal="seal.json").faults == []
            for name in segments.keys() if archive else list(segments)[-1:]:
                assert segments[name] in raw_log("cold") + raw_log()
            prune(keep=1, archive=archive or None)
            assert (names(), verify(seal="seal.json").faults) == (list(segments)[-1:], [])
            assert raw_log("cold") == (b"".join(list(segments.values())[:2]) if archive else b"")
            assert not list(Path().glob("*/.*.partial"))
    assert kills > 15
