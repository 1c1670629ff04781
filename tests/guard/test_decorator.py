import asyncio
import inspect
import os
from collections import OrderedDict, UserDict, deque, namedtuple
from pathlib import Path
from types import MappingProxyType
from typing import Annotated, Literal, NewType
from urllib.parse import urlparse

import pytest

from tests.guard import decoys
from tracefence.errors import SettingsError
from tracefence.guard import Refused, WorkspaceGuard
from tracefence.guard.path_names import access_of, names_a_path


@pytest.fixture
def guard():
    decoys.put({"ws/a.txt": "fine", "ws/docs/b.txt": "fine", "ws/.env": "DECOY", "secret.txt": "DECOY"})
    return WorkspaceGuard("ws")


def test_every_path_parameter_is_found_in_any_position(guard):
    @guard
    def merge(title, first: Path, /, input_files, *more_paths, out_file="merged.md", **options):
        """Docs."""
        return title, first, input_files, more_paths, out_file, options

    root = guard.root
    assert merge("a.txt", Path("a.txt"), ["docs/b.txt"], "c", log_dir="logs", level="info") == (
        *("a.txt", root / "a.txt", [f"{root}/docs/b.txt"], (f"{root}/c",), f"{root}/merged.md"),
        {"log_dir": f"{root}/logs", "level": "info"},
    )
    assert (merge.__doc__, list(inspect.signature(merge).parameters)[1]) == ("Docs.", "first")
    bad = "../secret.txt"
    for args, kwargs in [
        (("t", bad, []), {}),
        (("t", "a", ["a", bad]), {}),
        (("t", "a", [], bad), {}),
        (("t", "a", []), {"out_file": ".env"}),
        (("t", "a", []), {"anything": bad}),
        (("t", "a", []), {"anything": os.path.abspath("secret.txt")}),
    ]:
        with pytest.raises(Refused):
            merge(*args, **kwargs)


def test_a_default_is_checked_and_none_is_left_alone(guard):
    @guard
    def read(path="../secret.txt"):
        return path

    assert read(None) is None
    with pytest.raises(Refused):
        read()


def test_async_functions_and_methods_work(guard):
    class Notes:
        @guard
        async def read(self, 文件路径):
            return Path(文件路径).read_text()

    assert inspect.iscoroutinefunction(Notes.read)
    assert asyncio.run(Notes().read("a.txt")) == "fine"
    with pytest.raises(Refused):
        asyncio.run(Notes().read(".env"))


def test_a_lone_candidate_is_the_path_and_an_unclear_case_is_an_error(guard):
    assert guard(lambda p, text, count=1: (p, text))("a.txt", "../x") == (f"{guard.root}/a.txt", "../x")
    with pytest.raises(SettingsError, match="Cannot tell"):
        guard(lambda a, b: None)
    with pytest.raises(SettingsError, match="no argument 'c'"):
        guard(paths=["c"])(lambda a, b: None)
    assert guard(paths=["b"])(lambda a, b: (a, b))("x", "y") == ("x", f"{guard.root}/y")


def test_a_folder_and_a_file_name_are_checked_as_one_path(guard):
    @guard
    def save(folder, filename):
        return os.path.join(folder, filename)

    assert save("docs", "new.md") == f"{guard.root}/docs/new.md"
    assert save(".", "new.md") == f"{guard.root}/new.md"
    for folder, filename in (
        ("docs", "../.env"),
        ("..", "secret.txt"),
        ("docs", os.path.abspath("secret.txt")),
    ):
        with pytest.raises(Refused):
            save(folder, filename)


def test_a_folder_or_a_wildcard_that_takes_in_a_protected_file_can_only_be_listed(guard):
    def search(path):
        return path

    for path in (".", ".en?", "*"):
        with pytest.raises(Refused, match=r"because '\.env'"):
            guard(search)(path)
    assert [guard(search)(path) for path in ("docs", "*.txt")] == [
        f"{guard.root}/docs",
        f"{guard.root}/*.txt",
    ]
    assert guard(search, paths={"path": "list"})(".") == str(guard.root)


@pytest.mark.parametrize("path", ["*{1..5000}", "file://[x/a", "file://host/a.txt"])
def test_a_path_that_cannot_be_parsed_is_refused_like_any_other(guard, path):
    with pytest.raises(Refused):
        guard(lambda path: path)(path)


def test_a_pattern_that_cannot_be_compiled_is_a_settings_error():
    with pytest.raises(SettingsError, match="cannot be used"):
        WorkspaceGuard("ws", deny=["{1..5000}"])


def test_a_function_that_deletes_a_link_gets_the_link(guard):
    os.symlink("a.txt", "ws/link")
    guard(os.unlink)("link")
    assert sorted(os.listdir("ws")) == [".env", "a.txt", "docs"]


def test_a_web_address_is_not_taken_for_a_file(guard):
    assert guard(lambda path: path)("https://example.invalid/a") == "https://example.invalid/a"


def test_content_is_never_rewritten(guard):
    document = {"path": "a.txt", "next": "../b"}
    save = guard(lambda path, data, url: (data, url))
    assert save("new.json", document, "/tmp/page") == (document, "/tmp/page")


def test_a_tool_object_of_another_framework_is_wrapped(guard):
    class Reader:
        name = "read_file"

        def __call__(self, *args, **kwargs):
            return self.forward(*args, **kwargs)

        def forward(self, path):
            return Path(path).read_text()

    tool = guard(Reader())
    assert isinstance(tool, Reader)
    assert (tool.name, tool(path="a.txt"), tool("a.txt"), tool.forward("a.txt")) == (
        "read_file",
        *["fine"] * 3,
    )
    for attempt in (lambda: tool(path=".env"), lambda: tool(".env"), lambda: tool.forward("../secret.txt")):
        with pytest.raises(Refused):
            attempt()


def test_a_declaration_needs_to_fit_only_one_of_an_objects_entry_points(guard):
    class Reader:
        def invoke(self, input):
            return self._run(**input)

        def _run(self, thing):
            return thing

    assert guard(Reader(), paths=["thing"]).invoke({"thing": "a.txt"}) == f"{guard.root}/a.txt"
    with pytest.raises(SettingsError, match="no argument"):
        guard(Reader(), paths=["other"])


@pytest.mark.parametrize(
    ("tool", "paths", "others"),
    [
        ("do", "path filePath file_name output_dir dirname csv_file file_a file_list 文件名 保存目录", ""),
        ("do", "", "file_content file_type file_id xpath json_path sort_dir profile url"),
        ("book_flight", "", "source destination name"),
        ("move_file", "source destination src new_name", "overwrite"),
        ("copy", "source dst", ""),
    ],
)
def test_path_arguments_are_told_by_name(tool, paths, others):
    assert [name for name in (paths + " " + others).split() if names_a_path(name, tool)] == paths.split()


@pytest.mark.parametrize(
    ("tool", "argument", "access"),
    [
        ("read_file", "path", "read"),
        ("读取文件", "路径", "read"),
        ("listDirectory", "path", "list"),
        ("copy_file", "source_path", "read"),
        ("copy_file", "destination_path", "write"),
        ("move_file", "source_path", "write"),
        ("search_and_replace", "path", "write"),
        ("get_report", "output_path", "write"),
        ("frobnicate", "path", "write"),
    ],
)
def test_access_is_a_write_unless_the_names_say_otherwise(tool, argument, access):
    assert access_of(argument, tool) == access


Place = NewType("Place", Path)


def test_annotations_written_as_text_are_read_as_they_would_be_evaluated(guard):
    @guard
    def build(made: "Place", x: "Annotated[str, '文件路径']", words: "str", price: "NotImported" = 0):  # noqa: F821
        return made, x, words

    assert build("a", "b", "c") == (f"{guard.root}/a", f"{guard.root}/b", "c")


@pytest.mark.parametrize(
    "holding",
    [
        lambda path: OrderedDict(path=path),
        lambda path: MappingProxyType({"path": path}),
        lambda path: UserDict(path=path),
        lambda path: deque([{"path": path}]),
        namedtuple("Options", "path"),
    ],
)
def test_a_path_is_checked_in_any_of_pythons_containers(guard, holding):
    @guard
    def read(path, options):
        return options

    given = holding("docs/b.txt")
    assert read("a.txt", given) == holding(f"{guard.root}/docs/b.txt")
    assert given == holding("docs/b.txt")
    with pytest.raises(Refused):
        read("a.txt", holding("../secret.txt"))


def test_a_container_keeps_its_kind_and_one_of_the_users_own_is_left_alone(guard):
    class Batch(list):
        def __init__(self, *items):
            super().__init__(items)

    @guard
    def read(paths, options):
        return paths, options

    paths, options = read(deque(["a.txt"], maxlen=2), UserDict(path="a.txt"))
    assert (paths.maxlen, type(options)) == (2, UserDict)
    assert read("a.txt", batch := Batch({"path": "a.txt"}))[1] is batch


def test_a_choice_named_path_and_the_path_of_a_url_are_no_files(guard):
    @guard
    def fetch(path, mode: Literal["Path", "Text"], as_text: "Literal['Path']", link):
        return mode, as_text, link

    link = urlparse("https://example.com/a/b")
    assert fetch("a.txt", "Text", "Path", link) == ("Text", "Path", link)
