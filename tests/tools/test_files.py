import hashlib
import os
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from langchain_core.utils.function_calling import convert_to_openai_tool

import tracefence
from tests.guard import decoys
from tests.support import events
from tracefence import ToolRegistry
from tracefence.guard import WorkspaceGuard
from tracefence.langchain import file_tools
from tracefence.tools import files, searcher, text
from tracefence.tools.files import FileTools
from tracefence.tools.text import FileToolError

texts = st.text("ab你 \n", max_size=60)


@pytest.fixture
def tools():
    return FileTools(WorkspaceGuard("."))


def test_following_the_pages_gives_the_whole_file(tools, monkeypatch):
    monkeypatch.setattr(text, "PAGE_CHARS", 7)
    monkeypatch.setattr(text, "_BLOCK_CHARS", 5)

    @given(texts.filter(bool), st.integers(1, 4))
    def whole(content, limit):
        Path("a.txt").write_text(content)
        pages, where = [], {}
        while more := re.search(r"(\n\[Line |\[Lines ).*Continue with (.*)\.]$", page := read(limit, where)):
            pages.append(page[: more.start()])
            where = {name: int(value) for name, value in re.findall(r"(\w+)=(\d+)", more[2])}
        assert "".join([*pages, page]) == content

    def read(limit, where):
        return tools.read_file("a.txt", limit=limit, **where)

    whole()


def test_grep_finds_what_a_search_of_each_line_would(tools, monkeypatch):
    monkeypatch.setattr(searcher, "BLOCK_BYTES", 5)
    monkeypatch.setattr(searcher, "BATCH_CHARS", 20)

    @given(texts, st.sampled_from(["a", "^a", "b$", r"a\sb", "^$", "你[^a]*b", ""]))
    def same(content, pattern):
        Path("a.txt").write_text(content)
        lines = enumerate(content.splitlines(), 1)
        expected = [f"a.txt:{number}: {line}" for number, line in lines if re.search(pattern, line)]
        assert tools.grep(pattern) == ("\n".join(expected) or f"No line matches {pattern!r}.")

    same()


def test_grep_filters_clips_and_says_what_it_left_out(tools):
    decoys.put({"a/x.py": "Needle", "x.md": "-" * 900 + "needle" + "-" * 900, "x.bin": b"\0needle"})
    decoys.put({"gbk.txt": "中文 needle".encode("gbk"), "many": "hay\n" * 999})
    assert tools.grep("needle", include="*.py", ignore_case=True) == "a/x.py:1: Needle"
    found, note = tools.grep("needle").splitlines()
    assert re.fullmatch(r"x\.md:1: …-{150}needle-{144}…", found)
    assert "gbk.txt" in note
    assert tools.grep("hay", "many").splitlines()[-1].startswith("[More than 200")
    with pytest.raises(FileToolError, match="not a valid regular expression"):
        tools.grep("(")


def test_a_pattern_that_would_never_finish_is_given_up(tools, monkeypatch):
    monkeypatch.setattr(searcher, "SECONDS_A_BATCH", 0.3)
    decoys.put({"a.txt": "word " * 20 + "!"})
    with pytest.raises(FileToolError, match="too long"):
        tools.grep(r"^(\w+\s?)+$")
    with pytest.raises(FileToolError, match="too long"):
        tools.grep(r"(\w|.)" * 60 + "#")


@pytest.mark.parametrize("column", [4, 5, 10**15])
def test_a_column_past_the_end_of_the_last_line_is_an_error_at_once(tools, column):
    decoys.put({"a.txt": "abc"})
    assert tools.read_file("a.txt", column=3) == "c"
    with pytest.raises(FileToolError, match="Line 1 has fewer than"):
        tools.read_file("a.txt", column=column)


def test_text_as_windows_saves_it_is_read_and_edited_without_harm(tools):
    decoys.put({"a.txt": "\ufeff第一行\r\n第二行\r\n第三行\r\n"})
    assert tools.read_file("a.txt") == "第一行\n第二行\n第三行\n"
    tools.edit_file("a.txt", "第一行\n第二行", "一\n二")
    assert Path("a.txt").read_bytes().decode() == "\ufeff一\r\n二\r\n第三行\r\n"


@pytest.mark.parametrize("encoding", ["gbk", "utf-16"])
def test_another_encoding_gets_a_clear_error_and_is_left_alone(tools, encoding):
    decoys.put({"a.txt": "报告 a".encode(encoding)})
    for attempt in (lambda: tools.read_file("a.txt"), lambda: tools.edit_file("a.txt", "a", "b")):
        with pytest.raises(FileToolError, match="not UTF-8"):
            attempt()
    assert Path("a.txt").read_text(encoding) == "报告 a"


def test_an_edit_must_be_unambiguous(tools):
    decoys.put({"a.txt": "x x"})
    for old, message in (("x", "2 times"), ("y", "not in the file"), ("", "not in the file")):
        with pytest.raises(FileToolError, match=message):
            tools.edit_file("a.txt", old, "z")
    assert tools.edit_file("a.txt", "x", "z", replace_all=True) == "Replaced 2 occurrences in a.txt."


def test_parallel_edits_of_one_file_all_land(tools):
    decoys.put({"a.txt": "".join(f"<{number}>" for number in range(60))})
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda number: tools.edit_file("a.txt", f"<{number}>", "."), range(60)))
    assert Path("a.txt").read_text() == "." * 60


def test_listings_are_sorted_and_paged(tools, monkeypatch):
    decoys.put({"b.md": "12", "a/c.md": "", "a/d/e.md": "", "a/f.py": ""})
    assert tools.list_files() == "a/\nb.md (2 B)"
    assert [tools.glob(pattern) for pattern in ("*.md", "**/*.md", "a/*.md", "./a/**/e.*", "*/*.py")] == [
        *("b.md", "a/c.md\na/d/e.md\nb.md", "a/c.md", "a/d/e.md", "a/f.py")
    ]
    assert tools.glob("d/*", path="a") == "a/d/e.md"
    monkeypatch.setattr(files, "PAGE_ENTRIES", 2)
    assert tools.glob("**/*.md").endswith("Continue with offset=3.]")
    assert tools.glob("**/*.md", offset=3) == "b.md"


def test_a_pattern_cannot_leave_the_workspace_but_can_name_a_root(tmp_path):
    decoys.put({"kb/a.md": "", "secret.md": "DECOY"})
    tools = FileTools(WorkspaceGuard("ws", read_only_roots={"kb": "kb"}))
    assert tools.glob("kb:*.md") == tools.glob("kb:**/*.md") == "kb:a.md"
    for pattern in ("../*.md", f"{tmp_path}/*", "*/../../*"):
        with pytest.raises((PermissionError, FileToolError)):
            tools.glob(pattern)


def test_a_read_only_guard_gets_only_the_tools_that_read():
    assert [tool.name for tool in file_tools(WorkspaceGuard(".", read_only=True))] == [
        *("read_file", "list_files", "glob", "grep")
    ]


def test_the_log_gets_each_files_hash_before_and_after(recording):
    tools = {tool.name: tool for tool in file_tools(WorkspaceGuard("ws"))}
    one, two = (hashlib.sha256(content).hexdigest() for content in (b"1", b"2"))
    steps = [
        ("write_file", {"path": "d/a", "content": "1"}, [("d/a", "write", None, one)]),
        ("read_file", {"path": "d/a"}, [("d/a", "read", one, one)]),
        ("edit_file", {"path": "d/a", "old_text": "1", "new_text": "2"}, [("d/a", "edit", one, two)]),
        ("grep", {"pattern": "2"}, [("d/a", "read", two, two)]),
        (
            "copy",
            {"source": "d/a", "destination": "b"},
            [("d/a", "read", two, two), ("b", "copy", None, two)],
        ),
        (
            "move",
            {"source": "d", "destination": "e"},
            [("d/a", "move", two, None), ("e/a", "move", None, two)],
        ),
        ("delete", {"path": "e", "recursive": True}, [("e/a", "delete", two, None)]),
    ]
    for name, arguments, _ in steps:
        tools[name].invoke(arguments)
    logged = [[tuple(change.values()) for change in event["files"]] for event in events("tool_end")]
    assert logged == [changes for _, _, changes in steps]


@pytest.mark.parametrize(
    ("before", "old", "new", "after"),
    [
        ("a\nb\nc\r\n", "a", "a\nx", "a\nx\nb\nc\r\n"),
        ('1,"x\ny"\r\n2,z\r\n', 'y"\n2', 'y"\n3', '1,"x\ny"\r\n3,z\r\n'),
        ("a\rb\r", "a\nb", "b\na", "b\ra\r"),
        ("a\nb|a\r\nb", "a\nb", "c", "c|c"),
        ("a\r\nb\r\n", "\r", "", "a\nb\n"),
        ("a\nb\n", "\n", "\r\n", "a\r\nb\r\n"),
        ("a 1%\r2%\n", "a", "z\na", "z\na 1%\r2%\n"),
    ],
)
def test_an_edit_matches_any_line_end_and_writes_the_one_beside_it(tools, before, old, new, after):
    Path("a.txt").write_bytes(before.encode())
    tools.edit_file("a.txt", old, new, replace_all=True)
    assert Path("a.txt").read_bytes().decode() == after


@pytest.mark.parametrize(
    ("path", "include"), [("src", "src/*.py"), (".", "./src/*.py"), (".", "*.md, *.py"), ("src", "*.{md,py}")]
)
def test_grep_takes_include_as_models_write_it(tools, path, include):
    decoys.put({"src/a.py": "TODO", "src/a.txt": "TODO"})
    assert tools.grep("TODO", path, include) == "src/a.py:1: TODO"


def test_glob_finds_folders_alone_and_names_with_brackets(tools):
    decoys.put({"app/[id]/page.tsx": "", "app/x": ""})
    assert (tools.glob("app/*/"), tools.glob("app/[id]/*.tsx")) == ("app/[id]/", "app/[id]/page.tsx")


@pytest.mark.parametrize("destination", ["v2.md", "other.md"])
def test_a_link_is_not_moved_over_a_file(tools, destination):
    decoys.put({"v2.md": "the only copy"})
    for link in ("latest.md", "other.md"):
        Path(link).symlink_to("v2.md")

    with pytest.raises(OSError, match="is a link"):
        tools.move("latest.md", destination, overwrite=True)
    assert Path("v2.md").read_text() == "the only copy"


@pytest.fixture
def registry():
    registry = ToolRegistry(WorkspaceGuard("."))
    registry.register_file_tools()
    return registry


def test_an_argument_that_a_tool_does_not_have_is_an_error_and_changes_nothing(registry):
    Path("a.txt").write_text("kept")
    for tool in [*file_tools(WorkspaceGuard(".")), *registry.to_langchain()]:
        if tool.name == "write_file":
            assert "append" in tool.invoke({"path": "a.txt", "content": "more", "append": True})
            assert "additionalProperties" not in str(convert_to_openai_tool(tool))  # recordings hold it
    assert Path("a.txt").read_text() == "kept"


def test_the_registrys_file_tools_read_false_as_false(registry):
    decoys.put({"a/b.txt": "one\ntwo\n"})

    assert "not empty" in registry.invoke("delete", {"path": "a", "recursive": "false"}).error
    assert registry.invoke("read_file", {"path": "a/b.txt", "offset": "2"}).output == "two\n"
    assert "content: Expected `str`" in registry.invoke("write_file", {"path": "c", "content": {}}).error


def test_a_file_with_a_gbk_name_is_used_by_the_name_that_is_listed(tools):
    folder = os.fsdecode("资料".encode("gbk"))
    decoys.put({f"{folder}/{os.fsdecode('报告.txt'.encode('gbk'))}": "old", "other": "text"})
    listed_folder, listed = tools.glob("**/*.txt").partition("/")[0], tools.glob("**/*.txt")

    assert tools.read_file(listed) == "old"
    said = [
        tools.write_file(listed, "new"),
        tools.edit_file(listed, "new", "newer"),
        tools.copy(listed, "copy"),
        tools.move("other", listed_folder),
        tools.delete(f"{listed_folder}/other"),
    ]
    assert "".join(said).isascii()
    assert (tools.glob(listed), tools.list_files(listed_folder)) == (listed, f"{listed} (5 B)")
    assert tools.grep("newer", listed_folder, include=listed) == f"{listed}:1: newer"
    assert (Path("copy").read_text(), len(os.listdir(folder))) == ("newer", 1)


def test_a_gbk_name_is_in_the_log_as_it_is_listed(tools, recording):
    decoys.put({os.fsdecode("报告.txt".encode("gbk")): "old"})
    listed = tools.glob("*.txt")

    with tracefence.span("write_file", "tool"):
        tools.write_file(listed, "new")

    (end,) = events("tool_end")
    assert [os.path.basename(file["path"]) for file in end["files"]] == [listed]
    assert os.path.basename(events("guard")[-1]["path"]) == listed


def test_a_denied_name_stays_denied_when_it_is_spelled_as_bytes():
    decoys.put({"机密/a.txt": "DECOY"})
    guard = WorkspaceGuard(".", deny=["机密/"])
    as_bytes = "机密/a.txt".encode().decode("ascii", "surrogateescape")

    for attempt in (guard.open, guard.check, guard.delete, FileTools(guard).read_file):
        with pytest.raises(PermissionError, match="denied pattern"):
            attempt(as_bytes)
    with pytest.raises(PermissionError, match="denied pattern"):
        FileTools(guard).read_file(ascii(as_bytes)[1:-1])
    with pytest.raises(PermissionError, match="denied pattern"):
        guard(lambda path: path)(as_bytes[:3] + "*/a.txt")


def test_a_bad_byte_hides_nothing_else_and_outlasts_an_edit(tools):
    decoys.put({"a.log": "第一行\n".encode() + b"caf\xe9\nlast\n"})

    assert tools.read_file("a.log", limit=1).endswith("offset=2.]")
    assert tools.read_file("a.log").startswith("第一行\ncaf\ufffd\nlast\n[Bytes that are not UTF-8")
    assert tools.grep("caf|last").startswith("a.log:2: caf\ufffd\na.log:3: last\n[Not all UTF-8")
    tools.edit_file("a.log", "last", "末")
    assert Path("a.log").read_bytes() == "第一行\n".encode() + b"caf\xe9\n" + "末\n".encode()


def test_an_edit_does_not_mix_utf8_into_code_with_gbk_comments(tools):
    code = "limit = 1  # 上限\n" + "pass\n" * 20
    decoys.put({"a.py": code.encode("gbk")})

    tools.edit_file("a.py", "= 1", "= 2")
    with pytest.raises(FileToolError, match="not UTF-8"):
        tools.edit_file("a.py", "= 2", "= '三'")
    assert Path("a.py").read_text("gbk") == code.replace("1", "2")


CODE = "pass\n" * 300


@pytest.mark.parametrize(
    ("data", "old", "new"),
    [
        (f"{CODE}theme = '淺色'\n".encode("gbk"), "\\", "/"),  # its first character ends in that byte
        (f"{CODE}# 状态\n# 模式\n# 位置\nx = 1\n".encode("gbk"), "1", "'三'"),  # mostly valid as UTF-8
        (b"\x7fELF\0\0" + b"\0" * 2000 + b"hello\xff\x80", "hello", "hello world"),
        (b"%PDF-1.4\n%\xe2\xe3\xcf\xd3\n(hello)" + b" " * 1100 + bytes(range(256)), "hello", "hello world"),
    ],
    ids=["half a character", "mixed encodings", "program", "pdf"],
)
def test_an_edit_that_would_spoil_a_file_is_refused(tools, data, old, new):
    decoys.put({"file": data})

    with pytest.raises(FileToolError, match="not UTF-8"):
        tools.edit_file("file", old, new)
    assert Path("file").read_bytes() == data


def test_gbk_prose_after_a_clean_opening_is_not_shown_as_noise(tools):
    decoys.put({"a.txt": (CODE + "这是很长的中文正文内容。\n" * 200).encode("gbk")})

    assert tools.read_file("a.txt", limit=1).startswith("pass\n")
    with pytest.raises(FileToolError, match="not UTF-8"):
        tools.read_file("a.txt")


def test_a_name_that_really_holds_an_escape_means_that_file(tools):
    name = r"a\udcb1.txt"
    decoys.put({f"ws/{name}": "old"})

    tools.write_file(f"ws/{name}", "new")
    assert (tools.read_file(f"ws/{name}"), os.listdir("ws")) == ("new", [name])
