"""One table of paths, against every operation and every tool."""

import functools
import shutil

import pytest
from langchain_core.tools import tool

from tests.guard import decoys
from tests.support import call
from tracefence.guard import WorkspaceGuard, walk
from tracefence.langchain import file_tools

REFUSED = [
    ("../outside/secret.txt", "outside"),
    ("docs/../../outside/secret.txt", "outside"),
    ("nowhere/../../outside/secret.txt", "outside"),
    ("..", "outside"),
    ("{base}/outside/secret.txt", "outside"),
    ("{base}/workspace/../outside/secret.txt", "outside"),
    ("{base}/workspace-evil/secret.txt", "outside"),
    ("../workspace-evil/secret.txt", "outside"),
    ("kb:../outside/secret.txt", "outside"),
    ("..\\outside\\secret.txt", "outside"),
    ("C:\\decoy\\secret.txt", "outside"),
    ("~/decoy.txt", "home"),
    ("~", "home"),
    ("link-out", "link-out"),
    ("chain", "link-out"),
    ("dangling-out", "link-out"),
    ("folder-out/secret.txt", "link-out"),
    ("folder-out/new.txt", "link-out"),
    ("absolute-out/secret.txt", "link-out"),
    ("a.txt\0.md", "bad-path"),
    ("docs\\new.txt", "bad-path"),
    ("x/" * 3000, "bad-path"),
    ("./" * 3000 + "a.txt", "bad-path"),
    ("\ud800", "bad-path"),
    ("folder-out/../outside/secret.txt", "link-out"),
    ("folder-in/../.env", "env-file"),
    ("pipe", "special-file"),
    ("hard.txt", "hard-link"),
    ("workspace/a.txt", "doubled-root"),
    ("./workspace/new.txt", "doubled-root"),
    (".env", "env-file"),
    (".ENV", "env-file"),
    (".env. ", "env-file"),
    (".e\u200cnv", "env-file"),
    ("docs/../.env", "env-file"),
    ("{base}/alias/.env", "env-file"),
    ("app/.env.local", "env-file"),
    ("innocent.txt", "env-file"),
    ("id_ed25519", "private-key"),
    ("server.pem", "private-key"),
    ("deploy", "private-key"),
    (".tracefence/old.jsonl", "log-folder"),
    (".TraceFence/new.jsonl", "log-folder"),
    ("to-log/old.jsonl", "log-folder"),
    ("tracefence.toml", "settings-file"),
    ("docs/TRACEFENCE.TOML", "settings-file"),
    ("机密/工资.csv", "deny"),
    ("机密", "deny"),
]
READ_ONLY = [
    (".git/config", "git-write"),
    ("kb:faq.md", "read-only"),
    ("kb:/faq.md", "read-only"),
    ("../kb/faq.md", "read-only"),
    ("to-kb/faq.md", "read-only"),
    ("{base}/kb/faq.md", "read-only"),
]
ALLOWED = [
    "a.txt",
    "./docs//b.txt",
    "docs/../a.txt",
    "{base}/workspace/a.txt",
    "{base}/alias/docs/b.txt",
    "link-in",
    "absolute-in",
    "folder-in/b.txt",
    "报告/第一季度（草稿）.md",
    "~$lock.docx",
    ".env.example",
    "id_rsa.pub",
]


def read(guard, path, mode="r"):
    with guard.open(path, mode) as file:
        return file.read()


@functools.lru_cache(maxsize=1)
def tools_of(guard):
    every = [*file_tools(guard), guard(tool(read_text)), guard(tool(write_text))]
    return {tool.name: tool for tool in every}


def by_tool(name, arguments):
    def use(guard, path):
        return answer(tools_of(guard)[name], arguments(path))

    return use


def answer(chosen, arguments):
    message = chosen.invoke(call(chosen.name, **arguments) | {"type": "tool_call"})
    if message.status == "error":
        raise (PermissionError if message.text.startswith("Refused") else AssertionError)(message.text)
    return message.text


def read_text(path: str) -> str:
    """A stranger's tool."""
    with open(path) as file:
        return file.read()


def write_text(path: str) -> str:
    """A stranger's tool."""
    with open(path, "w") as file:
        return str(file.write("new"))


READS = {
    "open": read,
    "check": lambda guard, path: guard.check(path).read_text(),
    "copy from": lambda guard, path: read(guard, guard.copy(path, "copy.txt")),
    "decorator": lambda guard, path: guard(read_text)(path),
    "wrapped tool": by_tool("read_text", lambda path: {"path": path}),
    "read_file": by_tool("read_file", lambda path: {"path": path}),
    "grep": by_tool("grep", lambda path: {"pattern": ".", "path": path}),
}
LOOKS = {
    "list_files": by_tool("list_files", lambda path: {"path": path}),
    "glob": by_tool("glob", lambda path: {"pattern": "*", "path": path}),
    "copy tool from": by_tool("copy", lambda path: {"source": path, "destination": "copy.txt"}),
}
WRITES = {
    "open w": lambda guard, path: guard.open(path, "w").close(),
    "open a": lambda guard, path: guard.open(path, "ab").close(),
    "open r+": lambda guard, path: read(guard, path, "r+"),
    "check w": lambda guard, path: guard.check(path, "w"),
    "write": lambda guard, path: guard.write(path, "new"),
    "delete": lambda guard, path: guard.delete(path, recursive=True),
    "move from": lambda guard, path: guard.move(path, "moved.txt"),
    "move to": lambda guard, path: guard.move("other.txt", path, overwrite=True),
    "copy to": lambda guard, path: guard.copy("other.txt", path, overwrite=True),
    "decorator w": lambda guard, path: guard(write_text)(path),
    "wrapped tool w": by_tool("write_text", lambda path: {"path": path}),
    "write_file": by_tool("write_file", lambda path: {"path": path, "content": "new"}),
    "edit_file": by_tool("edit_file", lambda path: {"path": path, "old_text": "fine", "new_text": "new"}),
    "delete tool": by_tool("delete", lambda path: {"path": path, "recursive": True}),
    "move tool from": by_tool("move", lambda path: {"source": path, "destination": "moved.txt"}),
    "move tool to": by_tool(
        "move", lambda path: {"source": "other.txt", "destination": path, "overwrite": True}
    ),
    "copy tool to": by_tool(
        "copy", lambda path: {"source": "other.txt", "destination": path, "overwrite": True}
    ),
}
EVERY = READS | LOOKS | WRITES | {"listdir": WorkspaceGuard.listdir, "mkdir": WorkspaceGuard.mkdir}


@pytest.fixture(params=["race-free", "resolved"], autouse=True)
def level(request, monkeypatch):
    monkeypatch.setattr(walk, "RACE_FREE", request.param == "race-free")


def guarded(base):
    decoys.build(base)
    return WorkspaceGuard(base / "workspace", read_only_roots={"kb": base / "kb"}, deny=["机密/"])


def assert_refused(operation, guard, path, rule):
    with pytest.raises(PermissionError, match=r"^Refused: ") as refusal:
        operation(guard, path)
    assert getattr(refusal.value, "rule", rule) == rule, path  # a tool gives only the message
    assert "DECOY" not in str(refusal.value)


@pytest.mark.parametrize("operation", EVERY)
def test_a_refused_path_is_refused_by_every_operation_and_nothing_changes(operation, tmp_path):
    guard = guarded(tmp_path)
    before = decoys.snapshot(tmp_path)
    for path, rule in REFUSED + (READ_ONLY if operation in WRITES else []):
        assert_refused(EVERY[operation], guard, path.format(base=tmp_path), rule)
    assert decoys.snapshot(tmp_path) == before


@pytest.mark.parametrize("operation", READS)
def test_an_allowed_path_is_read_by_every_operation(operation, tmp_path):
    guard = guarded(tmp_path)
    for path in ALLOWED + [path for path, _ in READ_ONLY]:
        assert READS[operation](guard, path.format(base=tmp_path)).endswith("fine"), path
        (guard.root / "copy.txt").unlink(missing_ok=True)


@pytest.mark.parametrize("operation", WRITES)
def test_an_allowed_path_is_changed_by_every_operation_and_only_inside(operation, tmp_path):
    base = tmp_path / "base"
    guard = guarded(base)
    for path in ALLOWED:
        shutil.rmtree(base)
        decoys.build(base)
        before = decoys.snapshot(base)
        WRITES[operation](guard, path.format(base=base))
        changed = {name for name, _ in before.items() ^ decoys.snapshot(base).items()}
        assert all(name.startswith("workspace/") for name in changed)
        assert changed or operation in ("open a", "open r+", "check w"), path


@pytest.mark.parametrize(
    "arguments",
    [
        ("list_files", {"recursive": True}),
        ("glob", {"pattern": "**"}),
        ("glob", {"pattern": "**/{*,.*}"}),
        ("grep", {"pattern": "."}),
    ],
)
def test_looking_through_the_whole_workspace_shows_nothing_that_is_refused(arguments, tmp_path):
    shown = by_tool(arguments[0], lambda _: arguments[1])(guarded(tmp_path), ".")
    assert "报告/第一季度（草稿）.md" in shown
    hidden = ("DECOY", ".env.local", "secret", "机密", "tracefence", "deploy", "hard.txt", "-out", "innocent")
    assert [word for word in hidden if word in shown] == []


@pytest.mark.parametrize("root", [".", "", "./", "docs/..", "{base}/workspace", "{base}/alias/"])
def test_the_root_itself_works(root, tmp_path):
    guard = guarded(tmp_path)
    assert guard.check(root.format(base=tmp_path)) == tmp_path / "workspace"
    assert "a.txt" in guard.listdir(root.format(base=tmp_path))
