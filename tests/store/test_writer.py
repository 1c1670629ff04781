import hashlib
import os
import shutil
import stat
import subprocess
import threading
import time
from pathlib import Path

import pytest
import pyzstd

import tracefence
from tests.support import events, latest, raw_log, run_python, segment_paths, start_python
from tracefence.store import background
from tracefence.store.compress import FRAME_SIZE

PROSE = "The quick brown fox. "


def work(runs=1, output="ok"):
    for number in range(runs):
        with tracefence.span("t", "tool", input={"n": number}) as step:
            step.output = output


def assert_chained():
    prev = "0" * 64
    for seq, (line, event) in enumerate(zip(raw_log().splitlines(), events(), strict=True)):
        assert (event["seq"], event["prev"]) == (seq, prev)
        prev = hashlib.sha256(line).hexdigest()


@pytest.mark.parametrize("write", ["direct", "background", "strict"])
def test_threads_share_one_chain_across_rotations(write):
    with tracefence.record(write=write, segment_size="20kB"):
        threads = [threading.Thread(target=work, args=(25, PROSE * 200)) for _ in range(4)]
        [thread.start() for thread in threads]
        [thread.join() for thread in threads]

    assert_chained()
    assert len(events("tool_end")) == 100
    assert len(events("segment_start")) == len(events("segment_end")) == len(segment_paths()) > 10


def test_each_segment_stands_alone(tmp_path):
    with tracefence.record(segment_size="20kB"):
        work(20, PROSE * 200)
    for path in Path(".tracefence").glob("*-000[01].jsonl*"):
        path.unlink()

    assert {trace.step(1).output for trace in tracefence.open_log().traces() if trace.step(1).end} == {
        PROSE * 200
    }


def test_a_segment_ends_with_its_hour(monkeypatch):
    with tracefence.record():
        work()
        later = time.monotonic() + 3600
        monkeypatch.setattr(time, "monotonic", lambda: later)
        work()

    assert len(segment_paths()) == 2


def test_the_folder_is_private_and_ignores_itself(recording):
    work()
    latest()

    assert stat.S_IMODE(recording.dir.stat().st_mode) == 0o700
    assert {stat.S_IMODE(path.stat().st_mode) for path in recording.dir.iterdir()} == {0o600}
    assert (recording.dir / ".gitignore").read_text() == "*\n"


def test_a_folder_of_the_users_own_is_left_as_it_is(tmp_path):
    (tmp_path / "data.jsonl").write_text("{}\n")
    for _ in range(2):
        with tracefence.record("."):
            work()

    assert not (tmp_path / ".gitignore").exists()
    assert (tmp_path / "data.jsonl").read_text() == "{}\n"


@pytest.mark.needs("jq")
def test_jq_reads_a_live_segment(recording):
    work(output={"城市": "北京"})
    program = 'select(.event=="tool_end") | [.tool,.tool_output] | @tsv'

    assert (
        subprocess.check_output(["jq", "-r", program, *segment_paths()], text=True) == 't\t{"城市":"北京"}\n'
    )


@pytest.mark.needs("zstd")
def test_what_a_dead_process_left_is_compressed_by_the_next_one():
    run_python("""
        import os, tracefence
        tracefence.record()
        for n in range(400):
            with tracefence.span("t", "tool") as step:
                step.output = f"{n} " + "word " * 390
        os._exit(0)
    """)
    (left,) = segment_paths()
    original = left.read_bytes()

    run_python("import tracefence; tracefence.record(); tracefence.note('hello')")

    assert not left.exists()
    assert subprocess.check_output(["zstd", "-dc", f"{left}.zst"]) == original
    frame = pyzstd.ZstdDecompressor().decompress(Path(f"{left}.zst").read_bytes())
    assert FRAME_SIZE <= len(frame) < FRAME_SIZE + 5000
    assert frame.endswith(b"\n")


WAITING_WRITER = """
    import os, sys, tracefence
    tracefence.record()
    with tracefence.span("waiting"):
        if sys.argv[1:] and os.fork() == 0:
            os.close(1), os.close(2), sys.stdin.read(), os._exit(0)
        print(flush=True)
        sys.stdin.read()
"""


@pytest.mark.parametrize("forks", [[], ["a child that outlives it"]])
def test_a_span_is_running_while_its_writer_lives(forks):
    with start_python(WAITING_WRITER, *forks, stdin=subprocess.PIPE) as writer:
        writer.stdout.readline()
        (live,), log = segment_paths(), tracefence.open_log()
        with tracefence.record():
            tracefence.note("another writer, which must not compress it")
        assert (log.trace().status, live.exists()) == ("running", True)
        writer.kill()
        writer.wait()
        assert log.trace().status == "unfinished"


def test_a_full_disk_gives_one_warning_and_a_gap():
    result = run_python("""
        import resource, signal, tracefence
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        tracefence.record()
        def work():
            for n in range(10):
                with tracefence.span("t", "tool") as step:
                    step.output = "word " * 500
        resource.setrlimit(resource.RLIMIT_FSIZE, (9000, resource.RLIM_INFINITY))
        work()
        resource.setrlimit(resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
        work()
    """)

    assert result.stderr.count("\n") == 1
    assert "File too large. The agent goes on" in result.stderr
    assert_chained()
    assert (
        sum(gap["lost"] for gap in events("gap")) == 40 - len(events("tool_start") + events("tool_end")) > 0
    )
    assert latest().step(1).output == "word " * 500


def test_an_unwritable_folder_is_written_once_it_can_be(caplog):
    Path("blocked").touch()
    with tracefence.record("blocked/log"):
        work(3)
        os.unlink("blocked")
        work()

    assert [gap["lost"] for gap in events("gap", "blocked/log")] == [6]
    assert ["blocked/log: Not a directory" in record.getMessage() for record in caplog.records] == [True]


def test_a_folder_deleted_underneath_is_made_again(recording, caplog):
    work(2, PROSE * 200)
    shutil.rmtree(recording.dir)
    work(1, PROSE * 200)

    assert [(gap["lost"], gap["reason"]) for gap in events("gap")] == [(4, "the open segment was deleted")]
    assert latest().step(1).output == PROSE * 200


def test_ctrl_c_just_after_a_write_keeps_the_chain(recording, monkeypatch):
    work()
    write = os.write

    def interrupted(fd, data):
        write(fd, data)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(os, "write", interrupted)
        with pytest.raises(KeyboardInterrupt):
            work()
    work()

    assert_chained()


def test_a_line_written_from_within_a_write_neither_hangs_nor_breaks_the_chain():
    with tracefence.record(sink=lambda line: line["event"] == "tool_end" and tracefence.note("nested")):
        work(2)

    assert len(events("note")) == 2
    assert_chained()


def test_a_full_queue_makes_the_caller_wait_and_drops_nothing(monkeypatch):
    monkeypatch.setattr(background, "QUEUE_LENGTH", 5)
    written, lag = [], []

    def slow_disk(line):
        time.sleep(0.001)
        written.append(line)

    with tracefence.record(write="background", sink=slow_disk):
        for number in range(1, 51):
            tracefence.note("n")
            lag.append(number - len(written))

    assert max(lag) <= 6
    assert len(events("note")) == 50


def test_the_queue_is_flushed_at_exit():
    run_python(
        "import tracefence; tracefence.record(write='background'); [tracefence.note(n) for n in range(3000)]"
    )

    assert len(events("note")) == 3000


def test_a_runs_order_survives_a_clock_that_steps_back(recording, monkeypatch):
    clock = time.time_ns
    with tracefence.span("root"):
        for number in range(3):
            monkeypatch.setattr(time, "time_ns", lambda number=number: clock() - number * 10**12)
            with tracefence.span(f"step {number}"):
                pass

    assert [span.name for span in latest().spans] == ["root", "step 0", "step 1", "step 2"]
