import os
import shutil
import signal
import subprocess
import sys
import textwrap
import tracemalloc
from pathlib import Path

import pytest

import tracefence
from tests.audit.logs import (
    LOG,
    kinds,
    line_with,
    lines_of,
    rechain,
    replace,
    run,
    save,
    unpack,
    verify,
    write,
)
from tests.support import cli, cli_json, raw_log, run_python, segment_paths, start_python
from tracefence.errors import LogError
from tracefence.recorder import core
from tracefence.store import chain, segments
from tracefence.store.compress import compress
from tracefence.store.segments import Segment


def test_an_untouched_log_verifies_in_every_form():
    write()
    first, second, _ = segment_paths()
    compress(Segment(LOG, first.name))
    kept = second.read_bytes()
    compress(Segment(LOG, second.name))
    second.write_bytes(kept)  # both forms, as for a moment during compression

    result = verify()

    assert (result.ok, result.notices, result.writers, result.segments) == (True, [], 1, 3)
    assert (result.lines, result.bytes) == (raw_log().count(b"\n"), len(raw_log()))
    assert "Verified" in cli("verify").stdout


def test_an_edit_is_named_by_its_line_and_its_trace():
    ids = write()
    path = segment_paths()[1]
    number = replace(path, '"order":3', '"order":9')

    result = verify()

    [fault] = result.faults
    assert (fault.kind, fault.file, fault.line, fault.traces) == ("tampered", path.name, number, [ids[1][1]])
    assert not result
    shown = cli("verify", status=1).stdout
    assert f"{path.name}:{number}" in shown
    assert ids[1][1][:8] in shown


def test_only_the_first_bad_line_of_each_writer_is_named():
    write(segments=1)
    write(segments=1)
    numbers = {}
    for path in segment_paths():
        numbers[path.name] = replace(path, "question 0", "question 7")
        replace(path, "answer 1", "answer 7")

    [report] = cli_json("verify", "--json", status=1)

    assert {f["file"]: (f["line"], f["count"], len(f["traces"])) for f in report["faults"]} == {
        name: (number, 2, 2) for name, number in numbers.items()
    }


def test_a_changed_value_puts_every_trace_that_names_it_in_doubt_even_if_the_chain_is_redone():
    ids = write()
    path = segment_paths()[0]
    number = replace(path, "rules rules", "rules fools")
    rechain()

    [fault] = verify().faults

    assert (fault.line, fault.traces) == (number, ids[0])
    assert "value" in fault.message


def test_a_changed_history_is_caught_by_its_hash():
    write(segments=1)
    [path] = segment_paths()
    lines, number = lines_of(path), line_with(path, '"items":[')
    head, _, items = lines[number - 1].partition(b'"items":[')
    lines[number - 1] = head + b'"items":[' + items.partition(b",")[2]
    save(path, lines)
    rechain()

    assert [(fault.kind, fault.line) for fault in verify().faults] == [("tampered", number)]


def test_dropped_lines_affect_the_run_that_was_under_way():
    ids = write()
    path = segment_paths()[0]
    lines, number = lines_of(path), line_with(path, '"order":1')
    save(path, lines[: number - 1] + lines[number + 1 :])

    [fault] = verify().faults

    assert (fault.line, fault.traces) == (number, [ids[0][1]])
    assert fault.message.startswith("2 lines before this one")


@pytest.mark.parametrize("which", [0, 1])
def test_a_removed_segment_is_missing(which):
    write()
    paths = segment_paths()
    count = len(lines_of(paths[which]))
    paths[which].unlink()

    [fault] = verify().faults

    assert (fault.kind, fault.file, fault.count) == ("missing", paths[which + 1].name, 1)
    assert fault.message.startswith(f"{count} lines")


def test_a_torn_last_line_is_a_crash_and_not_tampering():
    write(segments=1)
    [path] = segment_paths()
    lines = lines_of(path)
    path.write_bytes(b"\n".join(lines[:-1])[:-30])

    result = verify()

    assert result.ok
    assert [(notice.kind, notice.line) for notice in result.notices] == [("torn", len(lines) - 1)]


@pytest.mark.parametrize("added", [b"junk", b'{"event":"note","trace_id":null,"span_id":null,"text":"x"}'])
def test_a_line_added_without_a_newline_does_not_pass_for_torn(added):
    write(segments=1)
    [path] = segment_paths()
    path.write_bytes(path.read_bytes() + added)

    assert kinds(verify().faults) == ["tampered"]


def test_a_writer_that_lost_only_a_newline_to_a_full_disk_verifies():
    write(segments=2)
    first, second = segment_paths()
    lines = lines_of(first)
    save(first, lines[:-1])
    rechain()
    first.write_bytes(first.read_bytes() + lines[-1])
    second.with_name(second.name.replace("-0001", "-0002")).touch()  # and a segment that got no byte

    assert verify().ok


def test_a_gap_is_told_apart():
    with tracefence.record() as recording, pytest.MonkeyPatch.context() as patch:
        patch.setattr("tracefence.store.writer.warn", lambda message: None)
        run(0)
        recording._recorder._writer.lose(3, "No space left on device")
        run(1)

    result = verify()

    assert result.ok
    assert [(notice.kind, notice.count) for notice in result.notices] == [("gap", 3)]
    assert "3 events lost: No space left on device" in cli("verify").stdout


def test_a_folder_deleted_under_its_writer_is_missing_lines_and_says_why(caplog):
    with tracefence.record():
        run(0)
        shutil.rmtree(LOG)
        run(1)

    [fault] = verify().faults

    assert fault.kind == "missing"
    assert "the open segment was deleted" in fault.message


def test_a_damaged_compressed_segment_is_a_fault():
    write()
    path = segment_paths()[2]
    compress(Segment(LOG, path.name))
    data = bytearray(Path(f"{path}.zst").read_bytes())
    data[200] ^= 0xFF
    Path(f"{path}.zst").write_bytes(data)

    assert [(fault.kind, fault.file) for fault in verify().faults] == [("tampered", path.name)]


def test_a_segment_cannot_be_passed_off_as_an_extract():
    write(segments=1)
    [path] = segment_paths()
    save(path, [next(tracefence.open_log().export(since="1h")).strip(), *lines_of(path)])

    assert kinds(verify().faults) == ["tampered"]


def test_a_later_format_is_not_called_tampered():
    write(segments=1)
    replace(segment_paths()[0], '"format":1', '"format":2')

    [fault] = verify().faults

    assert fault.kind == "unconfirmed"
    assert "Upgrade" in fault.message


def test_breaks_past_the_limit_are_counted_and_put_the_whole_segment_in_doubt(monkeypatch):
    monkeypatch.setattr(chain, "MAX_BREAKS", 1)
    [ids] = write(segments=1, runs=3)
    for number in range(3):
        replace(segment_paths()[0], f"answer {number}", "another")

    assert verify().faults[0].traces == ids


@pytest.mark.parametrize(
    "resave", [bytes, lambda data: b"\xef\xbb\xbf" + data.replace(b"\n", b"\r\n") + b"\r\n", bytes.strip]
)
def test_an_export_verifies_like_its_folder(resave):
    write()
    write()
    cli("prune", "--keep", 5)
    cli("export", "-o", "all.jsonl")
    Path("all.jsonl").write_bytes(resave(Path("all.jsonl").read_bytes()))

    result = verify("all.jsonl")

    assert (result.ok, result.writers, result.segments, kinds(result.notices)) == (True, 2, 5, ["pruned"])
    number = replace(Path("all.jsonl"), "answer 5", "answer 6")
    assert [fault.line for fault in verify("all.jsonl").faults] == [number]


def test_an_extract_has_only_its_content_hashes_checked():
    ids = write()
    cli("export", ids[1][0], ids[2][1], "-o", "two.jsonl")

    assert (verify("two.jsonl").ok, kinds(verify("two.jsonl").notices)) == (True, ["extract"])
    replace(Path("two.jsonl"), "rules rules", "rules fools")
    assert verify("two.jsonl").faults[0].traces == [ids[1][0], ids[2][1]]


def test_other_files_in_the_folder_are_no_fault_unless_they_contradict_the_log():
    with tracefence.record():
        run(0)
        cli("export", "-o", LOG / "copy.jsonl")
        run(1)
    (LOG / "data.jsonl").write_text('{"question": "mine"}\n')

    assert (verify().ok, kinds(verify().notices)) == (True, ["foreign"])
    replace(LOG / "copy.jsonl", "answer 0", "answer 9")
    rechain([LOG / "copy.jsonl"])
    assert [(fault.kind, fault.file) for fault in verify().faults] == [("tampered", "copy.jsonl")]


@pytest.mark.parametrize("place", ["nowhere", "notes.txt"])
def test_where_there_is_no_log_nothing_is_verified(place):
    Path("notes.txt").write_text("hello\n")

    with pytest.raises(LogError, match="There is no log in"):
        verify(place)
    cli("verify", "--dir", place, status=2)


def test_a_source_that_is_no_folder_supplies_its_own_tombstones():
    from tracefence.log import Log
    from tracefence.store.tombstones import read_tombstones

    class Remote:
        location = "https://cluster.invalid"

        def segments(self):
            return [Stored(segment) for segment in segments.list_segments(LOG)]

        def tombstones(self):
            return list(read_tombstones(LOG).values())

    class Stored:
        def __init__(self, segment):
            self.name, self.is_closed, self.blocks = segment.name, segment.is_closed, segment.blocks

    write()
    cli("prune", "--keep", 1)

    result = Log(Remote(), tracefence.open_log().settings).verify()

    assert (result.ok, result.segments, result.notices[0].count) == (True, 1, 2)


WRITER = """
    import os, sys, time, tracefence
    tracefence.record(segment_size=20_000, keep=int(sys.argv[1]) or None, archive="cold")
    def work():
        with tracefence.span("agent", input="q"), tracefence.span("tool", kind="tool") as step:
            step.output = os.urandom(1500).hex()
    work()
    print("ready", flush=True)
    while True:
        work()
        time.sleep(0.002)
"""


@pytest.mark.parametrize("keep", [0, 4])
def test_a_log_that_is_being_written_rotated_compressed_and_pruned_verifies_and_so_does_its_export(keep):
    with start_python(WRITER, keep) as writer:
        try:
            writer.stdout.readline()
            for _ in range(15):
                assert verify().faults == []
                Path("copy.jsonl").write_bytes(b"".join(tracefence.open_log().export()))
                assert verify("copy.jsonl").faults == []
        finally:
            writer.kill()
    assert writer.returncode == -signal.SIGKILL
    assert verify().faults == []


def test_several_processes_find_what_one_does(monkeypatch):
    monkeypatch.setattr("tracefence.audit.survey.WORTH_SHARING", 0)
    write()
    with tracefence.record():
        run(0)
        cli("seal", "-o", "seal.json")
        run(1)
    write(segments=2)
    unpack()
    for path in segment_paths():
        path.write_bytes(path.read_bytes().replace(b"answer 3", b"answer 9"))
    alone, spent = verify(seal="seal.json"), os.times().children_user

    shared = verify(seal="seal.json", processes=2)

    assert os.times().children_user > spent
    assert (shared, len(shared.faults)) == (alone, 2)


@pytest.mark.skipif(os.name != "posix", reason="needs process groups")
def test_ctrl_c_while_workers_start_prints_no_traceback():
    write()
    script = """
        import contextlib, os, signal, tracefence.audit.survey
        if __name__ != "__main__":  # a worker, before its initializer
            with contextlib.suppress(FileExistsError):
                os.mkdir("once")
                os.killpg(0, signal.SIGINT)
        else:
            signal.signal(signal.SIGINT, signal.default_int_handler)
            tracefence.audit.survey.WORTH_SHARING = 0
            try:
                tracefence.open_log().verify(processes=2)
            except KeyboardInterrupt:
                print("interrupted")
    """
    Path("interrupted.py").write_text(textwrap.dedent(script))
    command = [sys.executable, "interrupted.py"]

    result = subprocess.run(command, capture_output=True, text=True, start_new_session=True, timeout=30)

    assert (result.stdout, result.stderr) == ("interrupted\n", "")


def test_forked_writers_verify():
    run_python("""
        import os, tracefence
        tracefence.record()
        with tracefence.span("parent"):
            for _ in range(3):
                if os.fork() == 0:
                    with tracefence.span("child"):
                        os._exit(0)
                os.wait()
    """)

    assert (verify().ok, verify().writers) == (True, 4)


def test_memory_does_not_grow_with_a_segment_and_progress_reaches_the_end(monkeypatch):
    monkeypatch.setattr(segments, "BLOCK_SIZE", 32 * 1024)
    write(segments=1, runs=400)
    core.close_all()
    verify()
    steps = []

    tracemalloc.start()
    result = verify(progress=lambda done, total: steps.append(done / total))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()

    assert peak < result.bytes / 8
    assert len(steps) > 50
    assert steps == sorted(steps)
    assert steps[-2] < steps[-1] == 1
