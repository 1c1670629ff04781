import errno
import os
import stat
from pathlib import Path

import pytest

from tests.guard import decoys
from tracefence.guard import Refused, WorkspaceGuard

HELD = ["top/app/.env", "top/logs/run/a.jsonl", "top/hr/pay.csv", "top/tracefence.toml"]


@pytest.mark.parametrize("held", HELD)
@pytest.mark.parametrize("operation", ["move", "copy", "delete"])
def test_a_folder_that_holds_something_protected_is_refused_whole(tmp_path, monkeypatch, held, operation):
    decoys.put({"top/a.txt": "fine", held: "DECOY"})
    if "logs" in held:
        monkeypatch.setenv("TRACEFENCE_DIR", "top/logs/run")
    guard, before = WorkspaceGuard(".", deny=["top/hr/*.csv"]), decoys.snapshot(tmp_path)
    arguments = {"recursive": True} if operation == "delete" else {"destination": "elsewhere"}
    with pytest.raises(Refused):
        getattr(guard, operation)("top", **arguments)
    assert decoys.snapshot(tmp_path) == before


@pytest.mark.parametrize("operation", [WorkspaceGuard.move, WorkspaceGuard.copy])
def test_a_folder_cannot_carry_files_into_a_protected_place(monkeypatch, operation):
    decoys.put({"staged/run/forged.jsonl": "", "staged/a.csv": ""})
    monkeypatch.setenv("TRACEFENCE_DIR", "logs/run")
    guard = WorkspaceGuard(".", deny=["hr/*.csv"])
    for destination in ("logs", ".git", "hr"):
        with pytest.raises(Refused):
            operation(guard, "staged", destination)
    assert os.listdir() == ["staged"]


def test_the_workspace_itself_cannot_be_deleted():
    with pytest.raises(Refused):
        WorkspaceGuard("ws").delete(".", recursive=True)


def test_a_link_is_moved_or_deleted_itself_and_never_followed(tmp_path):
    decoys.put({"ws/a/file": "fine", "ws/kept": "fine", "outside/f": "DECOY"})
    os.symlink("../../outside", "ws/a/out")
    os.symlink("kept", "ws/link")
    guard = WorkspaceGuard("ws")
    guard.copy("a", "b")
    assert os.readlink("ws/b/out") == "../../outside"
    guard.move("link", "renamed")
    for path in ("a", "b/", "renamed"):
        guard.delete(path, recursive=True)
    assert decoys.snapshot(tmp_path) == {
        "ws": None,
        "outside": None,
        "ws/kept": b"fine",
        "outside/f": b"DECOY",
    }


def test_nothing_is_overwritten_or_emptied_unless_asked():
    decoys.put({"a": "a", "b": "b", "folder/c": "c"})
    guard = WorkspaceGuard(".")
    for attempt, message in [
        (lambda: guard.move("a", "b"), "overwrite"),
        (lambda: guard.copy("a", "b"), "overwrite"),
        (lambda: guard.copy("a", "a", overwrite=True), "is the source"),
        (lambda: guard.copy("folder", "folder/inner"), "inside it"),
        (lambda: guard.move("folder", "a", overwrite=True), "exists"),
        (lambda: guard.delete("folder"), "recursive"),
        (lambda: guard.move("none", "x"), "No such file or directory: 'none'"),
        (lambda: guard.write("folder", ""), "Is a directory"),
        (lambda: guard.write("new/", ""), "Is a directory"),
        (lambda: guard.open("a", "x"), "exists"),
    ]:
        with pytest.raises(OSError, match=message):
            attempt()
    assert decoys.snapshot(Path()) == {"a": b"a", "b": b"b", "folder": None, "folder/c": b"c"}


def test_a_destination_that_is_a_folder_means_inside_it():
    decoys.put({"a": "a", "folder/c": "c"})
    guard = WorkspaceGuard(".")
    assert [guard.copy("a", "folder"), guard.move("a", "新/夹/"), guard.move("folder", "新")] == [
        *("folder/a", "新/夹/a", "新/folder")
    ]
    assert Path("新/folder/a").read_text() == "a"


def test_a_move_between_file_systems_copies_and_then_deletes(monkeypatch):
    decoys.put({"a/b/c": "c"})
    replace = os.replace

    def across_devices(source, destination, **folders):
        if not source.endswith(".tmp"):
            raise OSError(errno.EXDEV, "cross-device")
        replace(source, destination, **folders)

    monkeypatch.setattr(os, "replace", across_devices)
    WorkspaceGuard(".").move("a", "z")
    assert decoys.snapshot(Path()) == {"z": None, "z/b": None, "z/b/c": b"c"}


def test_a_write_is_whole_or_not_at_all_and_keeps_permissions(monkeypatch):
    decoys.put({"run.sh": "old"})
    os.chmod("run.sh", 0o750)
    guard = WorkspaceGuard(".")
    with open("run.sh") as reader:
        guard.write("run.sh", "新")
        assert reader.read() == "old"
    assert stat.S_IMODE(os.stat("run.sh").st_mode) == 0o750

    def full(*arguments, **folders):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "replace", full)
    with pytest.raises(OSError, match="No space"):
        guard.write("run.sh", "lost")
    assert decoys.snapshot(Path()) == {"run.sh": "新".encode()}


def test_open_behaves_like_the_built_in():
    guard = WorkspaceGuard("ws")
    for mode, text in (("x", "long text"), ("w", "你"), ("a", "好")):
        with guard.open(Path("a.txt"), mode) as file:
            file.write(text)
    for path in ("a.txt", b"a.txt", Path("a.txt"), str(guard.root / "a.txt")):
        with guard.open(path, "rb") as file:
            assert (file.read(), Path(file.name)) == ("你好".encode(), guard.root / "a.txt")
    with pytest.raises(FileNotFoundError, match=r"'no/b\.txt'"):
        guard.open("no/b.txt", "w")
