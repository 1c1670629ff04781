"""Random changes to a log, held against the table in docs/audit.md."""

import shutil
from pathlib import Path

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import tracefence
from tests.audit.logs import LOG, lines_of, rechain, save, verify, write
from tests.support import cli, segment_paths
from tracefence.store.compress import compress
from tracefence.store.segments import Segment

CHANGES = ["edit", "drop", "insert", "copy", "swap", "cut", "remove", "remove writer", "rewrite"]


@pytest.fixture
def fresh_copy():
    """Two writers of three segments each, sealed. Gives the paths of a new copy, by writer."""
    write(runs=1)
    write(runs=1)
    cli("seal", "-o", "seal.json")
    LOG.rename("original")

    def copy():
        shutil.rmtree(LOG, ignore_errors=True)
        shutil.copytree("original", LOG)
        paths = sorted(segment_paths(), key=lambda path: path.name.partition("-")[2])
        return paths[:3], paths[3:]

    return copy


def change(kind, paths, draw):
    path = draw(st.sampled_from(paths))
    lines = lines_of(path)
    index = st.sampled_from([0, len(lines) - 1]) | st.integers(0, len(lines) - 1)
    at = draw(index)
    if kind == "cut":
        path.write_bytes(path.read_bytes()[: draw(st.integers(0, path.stat().st_size - 2))])
        return
    if kind.startswith("remove"):
        for victim in paths if kind == "remove writer" else [path]:
            victim.unlink()
        return
    if kind == "edit":
        position, line = draw(st.integers(0, len(lines[at]) - 1)), bytearray(lines[at])
        line[position : position + draw(st.integers(0, 1))] = draw(st.binary(max_size=1))
        lines[at] = bytes(line)
    elif kind == "drop":
        del lines[at : at + draw(st.integers(1, 3))]
    elif kind in ("insert", "copy"):
        new = lines[draw(index)] if kind == "copy" else draw(st.binary(max_size=20))
        lines.insert(at + draw(st.integers(0, 1)), new)
    elif kind == "swap":
        other = draw(index)
        lines[at], lines[other] = lines[other], lines[at]
    else:
        lines[at] = lines[at].replace(b'"ts":"2', b'"ts":"1')
    save(path, lines)
    if kind == "rewrite":
        rechain(paths)


def whole_lines(paths):
    return [line for path in paths if path.exists() for line in path.read_bytes().split(b"\n")[:-1]]


@settings(max_examples=300)
@given(data=st.data(), kind=st.sampled_from(CHANGES), packed=st.booleans())
def test_every_change_is_caught_by_the_chain_or_else_by_the_seal(fresh_copy, data, kind, packed):
    paths, untouched = data.draw(st.permutations(fresh_copy()))
    before = whole_lines(paths)
    change(kind, paths, data.draw)
    after = whole_lines(paths)
    assume(after != before)
    for path in paths if packed else ():
        if path.exists():
            compress(Segment(LOG, path.name))

    alone, sealed = verify(), verify(seal="seal.json")

    cut_tail = after == before[: len(after)]
    last_line_changed = after[:-1] == before[:-1]  # no later line holds its hash
    if cut_tail or kind == "rewrite":
        assert alone.ok
    elif not last_line_changed:
        assert not alone.ok
    assert [fault.writer for fault in sealed.faults] == [paths[0].name.split("-")[1]]
    assert untouched[0].name.split("-")[1] not in [fault.writer for fault in alone.faults]


@settings(max_examples=30)
@given(data=st.data(), steps=st.lists(st.sampled_from(["compress", "prune", "archive", "seal"]), max_size=6))
def test_no_honest_log_has_a_fault(fresh_copy, data, steps):
    for folder in ("cold-1", "cold-2"):
        shutil.rmtree(folder, ignore_errors=True)
    for paths in fresh_copy():  # each writer crashes at some byte of its last segment, or not at all
        whole = paths[-1].read_bytes()
        paths[-1].write_bytes(whole[: data.draw(st.none() | st.integers(0, len(whole)))])
    seals = []
    for step in ["seal", *steps]:
        keep = data.draw(st.integers(1, 5))
        plain = sorted(path for path in LOG.glob("*.jsonl") if path.stat().st_size)
        if step == "compress" and plain:
            compress(Segment(LOG, data.draw(st.sampled_from(plain)).name))
        elif step == "prune":
            cli("prune", "--keep", keep)
        elif step == "archive":
            cli("prune", "--keep", keep, "--archive", f"cold-{data.draw(st.integers(1, 2))}")
        elif step == "seal":
            seals.append(Path(f"seal-{len(seals)}.json"))
            seals[-1].unlink(missing_ok=True)
            cli("seal", "-o", seals[-1])
    Path("all.jsonl").write_bytes(b"".join(tracefence.open_log().export()))

    for seal in (None, *seals):
        assert verify(seal=seal).faults == []
        assert verify(seal=seal, archive=False).faults == []
        assert verify("all.jsonl", seal=seal).faults == []
    for archive in Path().glob("cold-*"):
        assert verify(archive).faults == []
