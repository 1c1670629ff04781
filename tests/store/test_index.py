import asyncio
import os
import signal
import sqlite3
import subprocess
import sys
import threading
import time
from collections import Counter
from contextlib import closing
from pathlib import Path

import pytest
import pyzstd

import tracefence
from tests.support import raw_log, run_python, segment_paths, start_python
from tracefence.errors import LogError
from tracefence.store import indexer
from tracefence.store.compress import compress
from tracefence.store.follow import Follower
from tracefence.store.segments import Segment, list_segments

INDEX = Path(".tracefence/index.sqlite")


def write_runs(count, **settings):
    with tracefence.record(**settings):
        for number in range(count):
            with tracefence.span("t", "tool", input={"n": number}) as step:
                step.output = "word " * 20


def numbers(log):
    return [record["input_params"]["n"] for record in log.calls()]


def test_new_lines_are_seen_across_rotation_and_compression():
    log = tracefence.open_log()
    assert numbers(log) == []
    with tracefence.record(segment_size="3kB"):
        for number in range(30):
            with tracefence.span("t", "tool", input={"n": number}):
                assert log.trace().status == "running"
            assert numbers(log) == list(range(number + 1))
    assert log.stats()[0]["calls"] == 30


@pytest.mark.parametrize("harm", [Path.unlink, lambda path: path.write_bytes(b"not a database" * 999)])
def test_the_index_can_be_lost_at_any_time(harm):
    write_runs(3)
    with tracefence.open_log() as log:
        numbers(log)
    harm(INDEX)

    assert numbers(tracefence.open_log()) == [0, 1, 2]


def test_an_index_deleted_under_an_open_log_is_built_again():
    write_runs(2)
    log = tracefence.open_log()
    numbers(log)
    INDEX.unlink()
    write_runs(1)

    assert numbers(log) == numbers(tracefence.open_log()) == [0, 1, 0]


def test_an_edited_or_removed_segment_is_not_served_from_the_index():
    write_runs(3)
    log, (segment,) = tracefence.open_log(), segment_paths()
    numbers(log)

    segment.write_bytes(segment.read_bytes().replace(b'"t"', b'"u"'))
    os.utime(segment, (1, 1))
    assert [(row["tool"], row["calls"]) for row in log.stats()] == [("u", 3)]
    segment.unlink()
    assert (numbers(log), log.stats()) == ([], [])


def test_indexing_that_is_cut_short_resumes_where_it_was(monkeypatch):
    write_runs(60, segment_size="3kB")
    monkeypatch.setattr(indexer, "COMMIT_SECONDS", 0)
    totals = []

    def stop_half_way(done, total):
        totals.append(total)
        if done > total / 2:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        tracefence.open_log(progress=stop_half_way).trace()
    log = tracefence.open_log(progress=lambda done, total: totals.append(total))

    assert (numbers(log), log.stats()[0]["calls"]) == (list(range(60)), 60)
    assert totals[-1] < totals[0] / 2


KILLED_WHILE_INDEXING = """
    import os, signal, sys, tracefence
    from tracefence.store import indexer

    def save_and_perhaps_die(*arguments, saves=[], save=indexer.Indexer._save, **options):
        saves.append(save(*arguments, **options))
        indexer.COMMIT_SECONDS = 0 if len(saves) < 4 else 999  # so that it dies with rows uncommitted
        if len(saves) == 7:
            os.kill(os.getpid(), signal.SIGKILL)

    indexer.BATCH_BYTES, indexer.Indexer._save = 200_000, save_and_perhaps_die
    tracefence.open_log().trace()
"""


def test_indexing_that_is_killed_within_a_segment_resumes_and_counts_each_call_once():
    write_runs(6000)
    indexed = []
    for _ in range(2):
        run_python(KILLED_WHILE_INDEXING, status=-signal.SIGKILL)
        with closing(sqlite3.connect(INDEX)) as index:
            indexed += index.execute("SELECT count(*) FROM calls").fetchone()
    log = tracefence.open_log()

    assert 0 < indexed[0] < indexed[1] < 6000
    assert (numbers(log), log.stats()[0]["calls"], log.problems()) == (list(range(6000)), 6000, [])


def test_a_long_search_and_a_pass_over_every_run_tell_their_progress():
    write_runs(120, segment_size="20kB")
    told = []
    log = tracefence.open_log(progress=lambda done, total: told.append(done / total))
    log.trace()

    for work in (log.search("word"), log.calls()):
        told.clear()
        assert len(list(work)) == 120
        assert (told == sorted(told), 0 < told[len(told) // 2] < 1, told[-1]) == (True, True, 1)


def test_torn_and_foreign_lines_are_reported_and_the_rest_is_read():
    write_runs(3)
    (segment,) = segment_paths()
    lines = segment.read_bytes().splitlines(keepends=True)
    foreign = [b"hello \xff\n", b'{"event":"other"}\n', b"\n", b"[" * 100_000 + b"\n"]
    segment.write_bytes(b"".join([*lines[:3], *foreign, *lines[3:-1], lines[-1][:50]]))
    log = tracefence.open_log()

    assert numbers(log) == [0, 1, 2]
    assert [(problem.line, problem.message.split()[0]) for problem in log.problems()] == [
        (4, "foreign"),
        (5, "foreign"),
        (7, "foreign"),
        (12, "torn"),
    ]
    assert {problem.file for problem in log.problems()} == {str(segment.absolute())}


def test_a_line_still_being_written_is_no_problem(recording):
    tracefence.note("first")
    with segment_paths()[0].open("ab") as segment:
        segment.write(b'{"event":"no')

    assert tracefence.open_log().problems() == []


def test_a_damaged_compressed_segment_is_reported_and_the_others_are_read():
    write_runs(2)
    write_runs(1)
    packed = next(Path(".tracefence").glob("*-0000.jsonl.zst"))
    packed.write_bytes(packed.read_bytes()[:200])
    log = tracefence.open_log()

    assert numbers(log) == [0]
    assert ["cannot be decompressed" in problem.message for problem in log.problems()] == [True]


def test_a_later_format_is_refused_by_name():
    write_runs(1)
    (segment,) = segment_paths()
    segment.write_bytes(segment.read_bytes().replace(b'"format":1', b'"format":9'))

    with pytest.raises(LogError, match=r"is in log format 9\. Upgrade"):
        tracefence.open_log().trace()


def test_a_folder_that_cannot_be_written_is_indexed_elsewhere(monkeypatch):
    write_runs(2)
    monkeypatch.setattr(os, "access", lambda path, mode: mode != os.W_OK)

    assert (numbers(tracefence.open_log()), INDEX.exists()) == ([0, 1], False)


def test_an_export_saved_beside_its_log_does_not_count_twice():
    write_runs(2)
    log = tracefence.open_log()
    Path(".tracefence/all.jsonl").write_bytes(raw_log())
    Path(".tracefence/some.jsonl").write_bytes(b"".join(log.export(log.trace().trace_id)))

    assert log.stats()[0]["calls"] == 2


WRITER = """
    import sys, time, tracefence
    tracefence.record(segment_size="15kB")
    for n in range(300):
        with tracefence.span(sys.argv[1], "tool", input={"n": n}) as step:
            step.output = f"{n} " + "word " * 500
        time.sleep(0.003)
"""


def test_four_writers_a_tail_and_two_readers_agree():
    follower, followed, writing = Follower(Path(".tracefence"), True, pytest.fail), [], threading.Event()
    seen_by_readers = [[], []]

    def read(seen):
        log = tracefence.open_log()
        while writing.is_set():
            seen += [trace.status for trace in log.traces(limit=8)] + log.problems()
        seen.append({row["tool"]: row["calls"] for row in log.stats()})

    writing.set()
    readers = [threading.Thread(target=read, args=(seen,)) for seen in seen_by_readers]
    [reader.start() for reader in readers]
    writers = [start_python(WRITER, name, stdout=subprocess.DEVNULL, stderr=sys.stderr) for name in "abcd"]
    while any(writer.poll() is None for writer in writers):
        followed += follower.poll()
        time.sleep(0.01)
    followed += follower.poll()
    writing.clear()
    [reader.join() for reader in readers]

    assert list(Path(".tracefence").glob("*.zst"))
    for name in "abcd":
        assert [e.tool_input["n"] for e in followed if e.event == "tool_end" and e.tool == name] == list(
            range(300)
        )
    for seen in seen_by_readers:
        assert seen.pop() == dict.fromkeys("abcd", 300)
        assert Counter(seen).keys() <= {"running", "success"}


def test_runs_that_overlapped_are_read_without_decompressing_again_for_each(monkeypatch):
    async def run():
        with tracefence.span("job"):
            for number in range(24):
                with tracefence.span("t", "tool", input={"n": number}) as step:
                    step.output = "word " * 390
                await asyncio.sleep(0)

    async def together():
        await asyncio.gather(*(run() for _ in range(200)))

    with tracefence.record():
        asyncio.run(together())
    compress(*list_segments(Path(".tracefence")))
    log, opened, real_open = tracefence.open_log(), [], Segment.open
    monkeypatch.setattr(Segment, "open", lambda *arguments: opened.append(1) or real_open(*arguments))

    assert numbers(log) == list(range(24)) * 200
    assert len(opened) < 24 * 200 / 4


def test_an_export_that_was_compressed_as_one_frame_is_read_to_its_end():
    write_runs(600)
    Path("all.jsonl.zst").write_bytes(pyzstd.compress(raw_log()))

    assert numbers(tracefence.open_log("all.jsonl.zst")) == list(range(600))
