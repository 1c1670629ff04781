import json
import stat
import subprocess
from pathlib import Path

import pytest

import tracefence
from tests.audit.logs import LOG, kinds, lines_of, rechain, replace, run, save, verify, write
from tests.support import cli, cli_json, segment_paths
from tracefence.settings import state_folder
from tracefence.store.tombstones import FILE_NAME


@pytest.fixture
def sealed():
    ids = write()
    cli("seal", "-o", "seal.json")
    Path("signer.pem").write_text(cli("seal", "--public-key").stdout)
    return ids


@pytest.fixture
def become_another_user(monkeypatch, tmp_path):
    return lambda: monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "another"))


def test_the_key_is_made_on_first_use_private_and_outside_the_log(sealed):
    key = state_folder() / "signing-key.pem"

    assert stat.S_IMODE(key.stat().st_mode) == 0o600
    assert not any(b"PRIVATE" in path.read_bytes() for path in LOG.iterdir())
    assert cli("seal", "--public-key").stdout == Path("signer.pem").read_text()


def test_a_log_that_grew_after_its_seal_agrees_with_it():
    with tracefence.record():
        run(0)
        [row] = cli_json("seal", "--json")
        run(1)
    write(segments=1)

    result = verify(seal=row["seal"])

    assert result.ok
    assert result.unsealed_lines == result.lines - row["lines"]
    assert "agrees with the seal" in cli("verify", "--seal", row["seal"]).stdout


def test_a_rewritten_chain_is_named_by_the_first_segment_that_differs(sealed):
    path = segment_paths()[1]
    replace(path, '"order":2', '"order":7')
    rechain()

    [fault] = verify(seal="seal.json").faults

    assert verify().ok
    assert (fault.kind, fault.file, fault.traces) == ("tampered", path.name, sealed[1] + sealed[2])


def test_a_cut_tail_and_a_deleted_writer_are_missing(sealed):
    last = segment_paths()[-1]
    save(last, lines_of(last)[:-3])

    [fault] = verify(seal="seal.json").faults
    assert (fault.kind, fault.traces) == ("missing", [sealed[2][1]])
    assert "3 more lines" in fault.message

    for path in segment_paths():
        path.unlink()
    assert "the log has none" in cli("verify", "--seal", "seal.json", status=1).stdout


def test_an_auditor_needs_the_public_key_and_no_other_will_do(sealed, become_another_user):
    become_another_user()

    assert "--key" in cli("verify", "--seal", "seal.json", status=2).stderr
    assert verify(seal="seal.json", keys="signer.pem").ok
    cli("seal", "-o", "forged.json")
    assert kinds(verify(seal="forged.json", keys="signer.pem").faults) == ["unconfirmed"]


def test_a_seal_may_be_saved_again_but_not_changed(sealed):
    seal = json.loads(Path("seal.json").read_text())
    Path("seal.json").write_text(json.dumps(seal, indent=4), encoding="utf-8-sig", newline="\r\n")
    assert verify(seal="seal.json").ok

    Path("seal.json").write_text(json.dumps(seal | {"writers": {}}))
    result = verify(seal="seal.json")
    assert (kinds(result.faults), result.sealed_at) == (["tampered"], None)


def test_only_a_trusted_key_can_prune_sealed_lines(sealed, become_another_user):
    become_another_user()
    cli("prune", "--keep", 1)
    Path("pruner.pem").write_text(cli("seal", "--public-key").stdout)

    assert verify().ok
    assert kinds(verify(seal="seal.json", keys="signer.pem").faults) == ["unconfirmed"]
    assert verify(seal="seal.json", keys=["signer.pem", "pruner.pem"]).ok


def test_an_edited_tombstone_excuses_nothing(sealed):
    cli("prune", "--keep", 2)
    replace(LOG / FILE_NAME, "keep=2", "keep=365d")

    [fault] = verify(seal="seal.json").faults

    assert "no valid signature" in fault.message


def test_a_writer_slipped_in_with_old_dates_is_not_vouched_for(sealed):
    before = set(segment_paths())
    [ids] = write(segments=1)
    [path] = set(segment_paths()) - before
    path.write_bytes(path.read_bytes().replace(b'"ts":"2', b'"ts":"1'))
    rechain([path])

    assert [(fault.kind, fault.traces) for fault in verify(seal="seal.json").faults] == [("unconfirmed", ids)]


def test_a_broken_log_is_sealed_as_it_is_and_says_so():
    write()
    replace(segment_paths()[0], "answer 0", "answer 9")

    assert "faults and all" in cli("seal", "-o", "seal.json", status=1).stdout
    assert json.loads(Path("seal.json").read_text())["faults"] == 1


def test_a_key_made_by_openssl_signs(monkeypatch):
    write(segments=1)
    monkeypatch.setenv("TRACEFENCE_SIGNING_KEY", "own.pem")
    assert "names no file" in cli("seal", status=2).stderr
    subprocess.run(["openssl", "genpkey", "-algorithm", "ed25519", "-out", "own.pem"], check=True)
    subprocess.run(["openssl", "pkey", "-in", "own.pem", "-pubout", "-out", "own.pub"], check=True)

    cli("seal", "-o", "seal.json")

    assert verify(seal="seal.json", keys="own.pub").ok
    monkeypatch.setenv("TRACEFENCE_SIGNING_KEY", str(Path("own.pem").rename(LOG / "own.pem")))
    assert "is in the log folder" in cli("seal", status=2).stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["seal", "-o", "seal.json"], "exists"),
        (["seal", "-o", LOG / "seal.json"], "Write it elsewhere"),
        (["seal", "-o", "no/seal.json"], "no folder"),
        (["verify", "--seal", "signer.pem"], "is not a seal"),
        (["verify", "--seal", "seal.json", "--key", "seal.json"], "not an Ed25519 public key"),
        (["verify", "--key", "signer.pem"], "Give the seal too"),
    ],
)
def test_a_mistake_gets_a_message(sealed, arguments, message):
    assert message in cli(*arguments, status=2).stderr


def test_no_output_takes_the_place_of_evidence_or_a_key(sealed):
    cli("audit", "-o", "bundle")
    key = state_folder() / "signing-key.pem"
    Path("copy-of-key").write_bytes(key.read_bytes())
    Path("link").symlink_to("seal.json")
    others = [state_folder() / "masking.key", LOG / FILE_NAME, LOG / "shipped-0123456789abcdef.json"]
    for path in others:
        path.write_text("\n")
    segment = next(LOG.glob("*.jsonl*"))

    for path in map(Path, ["seal.json", "link", key, "copy-of-key", "bundle/calls.csv", segment, *others]):
        before = path.read_bytes()
        for command in ("export -o", "seal -o", "audit -o", "replay --save"):
            assert "ot replaced" in (said := cli(*command.split(), path, status=2).stderr) or "exists" in said
            assert path.read_bytes() == before


def test_an_export_replaces_an_ordinary_file(sealed):
    Path("out.jsonl").write_text("old")

    assert [cli("export", "-o", "out.jsonl").stdout for _ in range(2)] == ["", ""]
    assert verify("out.jsonl").ok
