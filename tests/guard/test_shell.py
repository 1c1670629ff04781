import os
import shutil
import socket
import time
from pathlib import Path

import pytest

import tracefence
from tests.guard import decoys
from tests.support import call, events
from tracefence.errors import TracefenceError
from tracefence.guard import Refused, WorkspaceGuard, sandbox
from tracefence.langchain import shell_tool
from tracefence.tools import ToolTimeout

pytestmark = pytest.mark.skipif(
    not shutil.which("bwrap") and not os.environ.get("CI"), reason="needs bubblewrap"
)


@pytest.fixture
def guard(tmp_path):
    decoys.build(tmp_path)
    decoys.put({"workspace/data/hr/pay.csv": "DECOY"})
    return WorkspaceGuard("workspace", read_only_roots={"kb": "kb"}, deny=["机密/", "data/hr/*.csv"])


def test_a_command_works_in_the_workspace_and_reads_the_other_roots(guard):
    finished = guard.run(
        "mkdir 新 && cat a.txt ../kb/faq.md .git/config > 新/你好.txt; ls 新; echo oops >&2; exit 3"
    )
    assert finished == (3, "你好.txt\noops\n")
    assert Path("workspace/新/你好.txt").read_text() == "fine" * 3


def test_nothing_that_the_guard_refuses_can_be_read(guard, tmp_path):
    paths = [f"{tmp_path}/{name}" for name, text in decoys.FILES.items() if "DECOY" in text]
    paths += ["link-out", "hard.txt", "innocent.txt", "to-log/old.jsonl", "data/hr/pay.csv", "pipe"]
    output = guard.run(f"cat {' '.join(paths)}; ls 机密; grep -R DECO. {tmp_path}").output
    assert "DECOY" not in output
    assert "工资" not in output.partition("ls: ")[2]
    assert ".env: Permission denied" in output


def test_nothing_that_the_guard_refuses_can_be_changed_or_carried_off(guard, tmp_path):
    before = decoys.snapshot(tmp_path)
    targets = ".env app/.env.local .git/config .git/hook .tracefence/new tracefence.toml hard.txt"
    targets += " ../kb/faq.md link-out"
    guard.run(
        f"for f in {targets} dangling-out; do echo x > $f; done; rm -rf .env .git .tracefence tracefence.toml"
    )
    moves = "PATH=/usr/bin:/bin; mv data moved; mv data/hr hr; mv app moved; mv .git moved"  # the real mv
    guard.run(f"{moves}; ln .env copy; chmod 777 .env 机密")
    assert decoys.snapshot(tmp_path) == before | {"workspace/hr": None}  # mv fell back on copying, in vain


def test_the_log_is_hidden_when_the_workspace_is_the_current_folder():
    guard = WorkspaceGuard(".")
    with tracefence.record("logs/run"), tracefence.span("work"):
        assert "segment_start" not in guard.run("cat logs/run/*; /bin/mv logs elsewhere; rm -rf logs").output
    assert [(e["rule"], e["level"]) for e in events("guard", "logs/run")] == [("confined", "kernel")]


@pytest.mark.parametrize("name", ["tracefence.toml", "sub/.env", ".git/hooks/run", "new.csv"])
def test_a_forbidden_name_that_a_command_creates_is_set_aside(name):
    guard = WorkspaceGuard("ws", deny=["*.csv"])
    with pytest.raises(Refused, match="was undone"):
        guard.run(f"mkdir -p $(dirname {name}); echo made > {name}; echo fine > a.txt; chmod 100 .")
    assert os.stat("ws").st_mode & 0o700 == 0o700
    assert (Path("ws", name).exists(), Path("ws/a.txt").exists()) == (False, True)
    assert [path.read_text() for path in Path("ws/.tracefence-refused").glob(f"*/{name}")] == ["made\n"]
    assert "made" not in guard.run(f"cat .tracefence-refused/*/{name}").output


def test_the_place_for_such_files_is_not_one_that_a_command_made(tmp_path):
    decoys.put({"outside/f": "DECOY"})
    guard = WorkspaceGuard("ws")
    with pytest.raises(Refused):
        guard.run("ln -s ../outside .tracefence-refused; touch .env")
    assert (os.listdir("outside"), Path("ws/.env").exists()) == (["f"], False)


def test_a_protected_link_is_put_back():
    decoys.put({"config/rules": "# DECOY"})
    os.symlink("config/rules", "tracefence.toml")
    with pytest.raises(Refused, match="was undone"):
        WorkspaceGuard(".").run("rm tracefence.toml; echo '[guard]' > tracefence.toml")
    assert os.readlink("tracefence.toml") == "config/rules"


def test_a_link_on_the_way_to_the_log_is_put_back(monkeypatch):
    decoys.put({"disk/run/old.jsonl": "DECOY"})
    os.symlink("disk", "logs")
    monkeypatch.setenv("TRACEFENCE_DIR", "logs/run")
    with pytest.raises(Refused, match="was undone"):
        WorkspaceGuard(".").run("rm logs; mkdir mine; ln -s mine logs")
    assert os.readlink("logs") == "disk"


def test_a_link_that_names_a_root_cannot_be_pointed_elsewhere_for_the_next_run():
    decoys.put({"ws/a": "", "kb/a": "", "outside/a": "DECOY"})
    os.symlink("../kb", "ws/kb")
    guard = WorkspaceGuard("ws", read_only_roots={"kb": "ws/kb"})
    with pytest.raises(Refused):
        guard.run("rm kb; ln -s ../outside kb")
    with pytest.raises(Refused):
        guard.delete("kb")
    assert os.readlink("ws/kb") == "../kb"


def test_a_read_only_workspace_and_an_allow_list_hold():
    decoys.put({"ws/a.md": "fine", "ws/b.txt": "DECOY"})
    output = WorkspaceGuard("ws", read_only=True, allow=["*.md"]).run("cat *; touch c.md").output
    assert ("fine" in output, "DECOY" in output, "Read-only" in output) == (True, False, True)


def test_the_environment_is_clean(guard, monkeypatch):
    monkeypatch.setenv("SERVICE_TOKEN", "DECOY")
    assert "DECOY" not in guard.run("env; cat /proc/*/environ").output


def test_more_programs_can_be_lent_to_the_shell():
    decoys.put({"tools/bin/hello": "#!/bin/sh\necho hi", "tools/logs/a.jsonl": "DECOY"})
    os.chmod("tools/bin/hello", 0o755)
    with tracefence.record("tools/logs"):
        output = WorkspaceGuard("ws", shell_folders=["tools"]).run("hello; cat ../tools/logs/a.jsonl").output
    assert output.startswith("hi\n")
    assert "DECOY" not in output


@pytest.mark.parametrize("allowed", [False, True])
def test_there_is_no_network_unless_allowed(allowed):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        command = f"echo hi > /dev/tcp/127.0.0.1/{listener.getsockname()[1]}"
        assert (WorkspaceGuard("ws", shell_network=allowed).run(command).status == 0) == allowed


def test_a_timeout_kills_everything_that_the_command_started():
    guard = WorkspaceGuard("ws")
    with pytest.raises(ToolTimeout, match="killed"):
        guard.run(
            "setsid sh -c 'while :; do echo >> ticks; sleep 0.02; done' >/dev/null 2>&1 & sleep 30",
            timeout=0.5,
        )
    size = os.path.getsize("ws/ticks")
    time.sleep(0.2)
    assert os.path.getsize("ws/ticks") == size


def test_long_output_loses_its_middle():
    output = WorkspaceGuard("ws").run("seq 1000000").output
    assert (output[:4], output[-8:], "left out" in output, len(output) < 41_000) == (
        "1\n2\n",
        "1000000\n",
        True,
        True,
    )


def test_the_tool_reports_to_the_model_and_to_the_log(recording):
    shell = shell_tool(WorkspaceGuard("ws"), timeout=0.5)
    commands = ("echo 你好", "exit 2", "touch .env", "sleep 30")
    messages = [shell.invoke(call("shell", command=command) | {"type": "tool_call"}) for command in commands]
    assert [message.status for message in messages] == ["success", "error", "error", "error"]
    assert messages[0].text == "你好\n"
    assert [event["status"] for event in events("tool_end")] == ["success", "failure", "denied", "timeout"]


def test_the_tool_refuses_to_start_where_the_rules_cannot_be_held(guard, monkeypatch):
    monkeypatch.setattr(sandbox, "MAX_MOUNTS", 3)
    with pytest.raises(TracefenceError, match="would have to be hidden"):
        shell_tool(guard)
    monkeypatch.setenv("PATH", "")
    with pytest.raises(TracefenceError, match="never runs unconfined"):
        shell_tool(WorkspaceGuard("empty"))
    with pytest.raises(Refused):
        WorkspaceGuard("empty").run("touch ran")
    assert os.listdir("empty") == []


@pytest.mark.parametrize(
    "arguments", ["repo projects/", "projects/app .", "-t . projects/*", "-f -- repo/ /tmp/x", "repo new"]
)
def test_mv_does_not_part_a_repository_from_its_history(arguments):
    names = ("repo/.git/HEAD", "repo/a.py", "projects/app/.git/HEAD", "projects/app/b.py")
    decoys.put({f"ws/{name}": "text" for name in names})
    before = decoys.snapshot(Path("ws"))

    status, output = WorkspaceGuard("ws").run(f"mv {arguments}")

    assert decoys.snapshot(Path("ws")) == before
    assert (status, "protected" in output) == (1, True)


@pytest.mark.parametrize(
    "arguments",
    [
        *("a repo", "a repo -v", "-n -- a repo", "-T a repo/a"),
        *("-t repo a", "-vt repo a", "--target-directory=repo a", "a -trepo"),
        *("-b a repo -S .old", "-b a repo --suffix .old", "-bS.txt a repo", "--suffix=.old a repo"),
    ],
)
def test_mv_moves_other_things_into_a_repository(arguments):
    decoys.put({"ws/repo/.git/HEAD": "text", "ws/a/b.py": "text"})

    assert WorkspaceGuard("ws").run(f"mv {arguments}").status == 0
    assert Path("ws/repo/a/b.py").exists()


def test_a_workspace_with_no_folder_to_hide_needs_no_option_that_old_bubblewraps_lack(monkeypatch):
    old = f'#!/bin/sh\ncase "$*" in *--perms*) exit 1;; esac\nexec {shutil.which("bwrap")} "$@"\n'
    decoys.put({"bin/bwrap": old, "ws/a": "text"})
    Path("bin/bwrap").chmod(0o755)
    monkeypatch.setenv("PATH", os.path.abspath("bin"))

    assert WorkspaceGuard("ws").run("mv a b; ls") == (0, "b\n")
