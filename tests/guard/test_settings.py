import os
import re
from pathlib import Path

import pytest

import tracefence
from tests.guard import decoys
from tests.support import ROOT, events
from tracefence.errors import SettingsError
from tracefence.guard import Refused, WorkspaceGuard
from tracefence.settings.guard import GuardSettings

FILE = """
[guard]
root = "工作区"
deny = ["机密/"]
timeout = "2m"
timeouts = { export = "off" }
path_arguments = { zip = { archive = "write" }, fetch = [] }

[guard.read_only_roots]
"知识库" = "kb"
"""


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_the_file_sets_the_rules_with_paths_relative_to_itself(tmp_path, monkeypatch, encoding):
    decoys.put({"pyproject.toml": "", "kb/a.md": "fine", "src/x": ""})
    Path("tracefence.toml").write_text(FILE, encoding, newline="\r\n")
    monkeypatch.chdir("src")
    guard = WorkspaceGuard()
    assert (guard.root, guard.check("知识库:a.md")) == (tmp_path / "工作区", tmp_path / "kb/a.md")
    assert (guard.settings.timeout, guard.settings.timeouts) == (120, {"export": 0})
    with tracefence.record(), pytest.raises(Refused):
        guard.check("机密/a")
    assert events("segment_start")[0]["settings"]["guard"]["deny"] == ["机密/"]


def test_an_argument_beats_the_file_but_cannot_drop_its_denials():
    Path("tracefence.toml").write_text('[guard]\ndeny = ["*.csv"]\ntimeout = 5')
    settings = WorkspaceGuard(".", deny=["*.xls"], timeout=None).settings
    assert (settings.deny, settings.timeout) == (("*.csv", "*.xls"), 0)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('[guard]\ndenny = ["a"]', "Did you mean 'deny'"),
        ('[gaurd]\ndeny = ["a"]', "Did you mean 'guard'"),
        ('deny = ["a"]', "'deny' is not a setting"),
        ('[guard]\ndeny = "a"', "guard.deny"),
        ('[guard]\ntools = "read_file"', "guard.tools"),
        ('[guard]\nread_only = "是"', "guard.read_only"),
        ("[guard]\ntimeout = 0", "guard.timeout"),
        ("[guard]\nmax_calls = 0", "guard.max_calls"),
        ('[guard]\npath_arguments = { zip = { a = "wirte" } }', "path_arguments"),
        ('[guard.roots]\nkb = "nowhere"', "does not exist"),
        ('[guard.roots]\nc = "."', "cannot name a root"),
        ('[guard.roots]\nkb = "."\n[guard.read_only_roots]\nkb = "."', "twice"),
        ('[guard.roots]\nkb = "."\ndeny = ["a"]', "guard.roots"),
        ("[guard]\ndeny = [“a”]", "cannot be read"),
    ],
)
def test_a_mistake_in_the_file_is_an_error_and_never_a_weaker_guard(text, message):
    Path("tracefence.toml").write_text(text)
    with pytest.raises(SettingsError, match=message):
        WorkspaceGuard("ws")


def test_an_unreadable_file_is_an_error():
    os.symlink("gone", "tracefence.toml")
    with pytest.raises(SettingsError, match="cannot be read"):
        WorkspaceGuard("ws")


@pytest.mark.parametrize(
    ("root", "message"),
    [(None, "Name the workspace"), ("", "empty"), ("a", "not a folder"), ("x/y", "not exist")],
)
def test_a_workspace_that_cannot_be_one_is_an_error(root, message):
    Path("a").touch()
    with pytest.raises(SettingsError, match=message):
        WorkspaceGuard(root)


def test_the_docs_name_every_setting_and_their_examples_run():
    pages = [(ROOT / "docs" / name).read_text() for name in ("guard.md", "tools.md")]
    assert [name for name in GuardSettings.__struct_fields__ if f"`{name}`" not in pages[0]] == []
    os.mkdir("kb")
    for page in pages:
        names = {}
        for example in re.findall(r"```python\n(.*?)```", page, re.DOTALL):
            if "(model," not in example and "agent=" not in example:  # those need the reader's own model
                exec(example, names)
    Path("tracefence.toml").write_text(re.findall(r"```toml\n(.*?)```", pages[0], re.DOTALL)[0])
    assert WorkspaceGuard().settings.deny
