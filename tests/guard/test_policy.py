import os
from pathlib import Path

import pytest

import tracefence
from tests.guard import decoys
from tests.support import events
from tracefence.errors import SettingsError
from tracefence.guard import Refused, WorkspaceGuard, walk


def rule_for(guard, path, mode="r"):
    try:
        guard.check(path, mode)
    except Refused as refused:
        return refused.rule
    return None


def test_the_log_the_archive_and_the_keys_are_protected_whatever_they_are_called(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    Path("tracefence.toml").write_text('dir = "日志/agent"\narchive = "Old"')
    guard = WorkspaceGuard(".")
    paths = ("日志/agent/a.jsonl", "old/a.zst", "state/tracefence/key", "日志/agent2/a", "state/other")
    assert [rule_for(guard, path) for path in paths] == [
        "log-folder",
        "log-folder",
        "tracefence-keys",
        None,
        None,
    ]


def test_a_log_folder_is_protected_from_the_moment_that_recording_starts():
    decoys.put({"logs/run/old.jsonl": "DECOY"})
    guard = WorkspaceGuard(".")
    guard.open("logs/run/old.jsonl").close()
    with tracefence.record("logs/run"), pytest.raises(Refused, match="log of this agent"):
        guard.open("logs/run/old.jsonl")


def test_a_log_folder_behind_a_link_is_protected_under_both_names_and_so_is_the_link(monkeypatch):
    decoys.put({"disk/run/old.jsonl": "DECOY"})
    os.symlink("disk", "logs")
    monkeypatch.setenv("TRACEFENCE_DIR", "logs/run")
    guard = WorkspaceGuard(".")
    assert {rule_for(guard, f"{top}/run/old.jsonl") for top in ("logs", "disk")} == {"log-folder"}
    with pytest.raises(Refused, match="protected place"):
        guard.delete("logs")


def test_what_a_protected_name_links_to_is_protected():
    decoys.put({"config/production": "DECOY", "config/rules": "", "store/HEAD": ""})
    for name, target in {
        ".env": "config/production",
        "tracefence.toml": "config/rules",
        ".git": "store",
    }.items():
        os.symlink(target, name)
    guard = WorkspaceGuard(".")
    assert [rule_for(guard, path) for path in ("config/production", "config/rules", "store/HEAD")] == [
        "env-file",
        "settings-file",
        None,
    ]
    assert rule_for(guard, "store/HEAD", "w") == "git-write"


def test_the_settings_file_cannot_be_hidden_from_the_next_run(monkeypatch):
    decoys.put({"pyproject.toml": "", "tracefence.toml": "", "app/main.py": ""})
    monkeypatch.chdir("app")
    guard = WorkspaceGuard(".")
    assert [rule_for(guard, path, "w") for path in ("pyproject.toml", "lib/pyproject.toml")] == [
        "settings-file",
        None,
    ]


def test_allowing_hard_links_does_not_open_a_protected_file():
    decoys.put({"ws/.env": "DECOY", "ws/a.txt": "fine"})
    os.link("ws/a.txt", "ws/b.txt")
    guard = WorkspaceGuard("ws", allow_hard_links=True)
    assert rule_for(guard, "b.txt") is None
    os.link("ws/.env", "ws/notes.txt")
    assert rule_for(guard, "notes.txt") == "env-file"


@pytest.mark.parametrize(
    "name",
    [
        *(".envrc", ".env.production", ".env_backup", "prod.env", "id_rsa", "id_ecdsa_sk", "a.key", "a.P12"),
        *("a.pfx", "a.p8", "a.ppk", "a.jks", "a.keystore", ".ssh/config", ".gnupg/x", ".aws/credentials"),
        *(".netrc", ".pypirc", ".pgpass", ".git-credentials", ".env::$DATA", ".tracefence-refused/a"),
    ],
)
def test_the_usual_names_of_secrets_are_refused(name):
    assert rule_for(WorkspaceGuard("."), f"deep/{name}")


@pytest.mark.parametrize(
    "name", ["environment.md", ".envoy", ".gitignore", ".github/ci.yml", "keys.py", "valid_rsa", "cacert.pem"]
)
def test_names_that_only_resemble_them_are_not(name):
    assert rule_for(WorkspaceGuard("."), name, "w") is None


def test_the_names_above_the_root_do_not_count():
    decoys.put({"test.env/.git/ws/a.txt": "fine"})
    assert rule_for(WorkspaceGuard("test.env/.git/ws"), "a.txt", "w") is None


def test_unprotect_lifts_a_default_but_never_one_of_tracefences_own_or_a_denial():
    guard = WorkspaceGuard(".", unprotect=["*.key", ".git", "*.toml", ".tracefence"], deny=["tls.key"])
    paths = ("slides.key", ".git/config", "tls.key", "tracefence.toml", ".tracefence/a", ".env")
    rules = [None, None, "deny", "settings-file", "log-folder", "env-file"]
    assert [rule_for(guard, path, "w") for path in paths] == rules


@pytest.mark.parametrize(
    ("pattern", "denied", "allowed"),
    [
        ("*.csv", ["a.csv", "deep/er/A.CSV", ".hidden.csv"], ["a.csv.md"]),
        ("private", ["private", "private/a", "deep/Private/a"], ["private2"]),
        (" private/ ", ["private/a", "deep/private/a"], ["a"]),
        ("./private", ["private/a"], ["deep/private/a"]),
        ("/private", ["private/a"], ["deep/private/a"]),
        ("private/**", ["private/a", "private/a/b"], ["deep/private/a"]),
        ("private\\*.txt", ["private/a.txt"], ["private/a.md"]),
        ("**/hr/*.{xls,xlsx}", ["hr/a.xls", "x/hr/b.xlsx"], ["hr/a.md"]),
        ("{root}/private", ["private/a"], ["deep/private/a"]),
        ("合同[机密].md", ["合同[机密].md"], ["合同.md"]),
        ("（机密）*", ["（机密）工资.xlsx"], ["工资.xlsx"]),
        ("caf\u00e9", ["cafe\u0301/menu"], ["cafe/menu"]),
        ("kb:drafts", ["kb:drafts/a"], ["drafts/a"]),
    ],
)
def test_a_denied_pattern_is_read_as_people_write_it(pattern, denied, allowed, tmp_path):
    root = tmp_path / "w[s]."
    os.mkdir("kb")
    guard = WorkspaceGuard(root, roots={"kb": "kb"}, deny=[pattern.replace("{root}", str(root))])
    assert [rule_for(guard, path) for path in denied + allowed] == ["deny"] * len(denied) + [None] * len(
        allowed
    )


@pytest.mark.parametrize(
    "pattern", ["", "!a.md", "../a", "*.pem, *.key", "*.pem，*.key", "ws/private", "a\tb"]
)
def test_a_pattern_that_would_silently_match_nothing_is_an_error(pattern):
    with pytest.raises(SettingsError, match="pattern"):
        WorkspaceGuard("ws", deny=[pattern])


def test_allow_limits_the_files_but_leaves_folders_open():
    decoys.put({"docs/a.md": "", "docs/a.py": "", "out/x.bin": ""})
    guard = WorkspaceGuard(".", allow=["*.md", "out/", ".env"])
    assert [rule_for(guard, path) for path in ("docs/a.md", "out/x.bin", "docs", "docs/a.py", ".env")] == [
        *(None, None, None, "allow", "env-file")
    ]
    assert guard.listdir("docs") == ["a.md"]
    assert rule_for(WorkspaceGuard(".", allow=[]), "docs/a.md") == "allow"


def test_the_innermost_root_decides_what_is_read_only():
    decoys.put({"project/ws/data/kb/a.md": "", "project/src/a.py": ""})
    roots = {"kb": "project/ws/data/kb", "project": "project"}
    guard = WorkspaceGuard("project/ws", read_only_roots=roots, deny_write=["*.lock"])
    paths = ("new.md", "project:ws/new.md", "data/kb/a.md", "data/KB/a.md", "../src/a.py", "uv.lock")
    assert [rule_for(guard, path, "w") for path in paths] == [None, None] + ["read-only"] * 4
    assert [rule_for(guard, path) for path in paths] == [None] * 6
    with pytest.raises(Refused):
        guard.move("data", "elsewhere")


def test_the_roots_own_name_is_fine_where_such_a_folder_exists():
    guard = WorkspaceGuard("workspace")
    guard.mkdir(guard.root / "workspace")
    assert guard.check("workspace/a.md") == guard.root / "workspace/a.md"


def test_the_whole_path_to_the_root_repeated_gets_the_hint_too():
    os.mkdir("data")
    with pytest.raises(Refused, match=r"so use 'a\.md'"):
        WorkspaceGuard("data/ws").check("data/ws/a.md")


@pytest.mark.parametrize("race_free", [True, False])
def test_each_decision_is_logged_with_its_level_and_each_trace_with_the_policy(
    recording, monkeypatch, race_free
):
    monkeypatch.setattr(walk, "RACE_FREE", race_free)
    decoys.put({"ws/a.md": ""})
    guard = WorkspaceGuard("ws", deny=["*.csv"])
    for _ in range(2):
        with tracefence.span("work"):
            guard.open("a.md").close()
            rule_for(guard, "a.csv")
    level = "race-free" if race_free else "resolved"
    logged = [
        (e["decision"], e["rule"], e["level"], e["path"], "policy" in e.get("full", {}))
        for e in events("guard")
    ]
    assert (
        logged
        == [("allow", "inside", level, "a.md", True), ("deny", "deny", "argument-check", "a.csv", False)] * 2
    )
