"""Telling a tool's path arguments from its others, and what it will do with them."""

import os
import re
from functools import lru_cache

from tracefence.settings.guard import Access


def word_set(words: str) -> frozenset[str]:
    return frozenset(words.split())


_FOLDER = word_set(
    "dir dirs directory directories folder folders dirname dirpath workdir outdir cwd 目录 文件夹"
)
_FILE_NAME = word_set("filename filenames fname basename 文件名")
_FILE = word_set("path paths pathname file files filepath filepaths fpath infile outfile 路径 文件")
_PATH = _FOLDER | _FILE_NAME | _FILE
_OTHER_KIND = word_set("json url api http xml jq sort order field import module class")  # json_path, sort_dir
_SOURCE = word_set("source sources src from input inputs in infile template 源")
# A flight has a destination too, so these are paths only for a tool that deals in files.
_VAGUE = _SOURCE | word_set(
    "destination dest dst target targets to output out location name root old new uri 目标"
)
_TEXT = word_set(
    "content contents text body data query pattern regex code command cmd script message prompt question "
    "string str line lines description title subject sql expression diff patch 内容 "
    "note reason comment summary answer task instruction instructions"
)

_LISTS = word_set("list listdir ls tree glob exists stat info 列出")
_READS = word_set(
    "read get load view show cat head tail search grep find parse count summarize summarise analyze analyse "
    "inspect preview query diff compare 读取 查看 搜索"
)
_COPIES = word_set("copy cp 复制")
_RELOCATES = _COPIES | word_set("move mv rename 移动 重命名")
_CHANGES = (_RELOCATES - _COPIES) | word_set(
    "write save edit update replace delete remove rm create make append set patch clear clean fix format "
    "写入 保存 删除 修改"
)
_WAYS = word_set("route routes routing trip itinerary shortest 路线 导航 规划 最短")
_SERVICES = word_set("接口 请求 邮件 邮箱")
_KNOWN = _PATH | _VAGUE | _TEXT | _LISTS | _READS | _RELOCATES | _CHANGES | _WAYS | _SERVICES
_CHINESE = sorted(
    (word for word in _KNOWN if not word.isascii()),
    key=len,
    reverse=True,
)
_WORD = re.compile("|".join([*_CHINESE, r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|[^\W\d_]"]))
_DESCRIBED = re.compile(
    r"^(?:(?:the|an?|absolute|relative|full|local) )*(?:(?:file|directory|folder) ?(?:path|name)\b"
    r"|(?:path|name) (?:to|of) (?:\w+ ){0,3}(?:file|directory|folder)\b)|(?:文件|目录|文件夹)的?(?:路径|名)",
    re.IGNORECASE,
)
_ESCAPING = re.compile(r"(?:\S*[/\\])?\.\.[/\\]|~[/\\]|file:/|[A-Za-z]:\\")


@lru_cache(maxsize=4096)
def words(name: str) -> tuple[str, ...]:
    found = "_".join(_WORD.findall(name)).lower()
    return tuple(re.sub(r"(file|dir)_name", r"\1name", found).split("_"))


def names_a_path(argument: str, tool: str) -> bool:
    parts = words(argument)
    if parts[-1] in _PATH:
        return _OTHER_KIND.isdisjoint(parts[-2:-1]) or parts[-1] not in ("path", "paths", "dir")
    if not _PATH.isdisjoint(parts) and (parts[-1] in _VAGUE or parts[-1] == "list" or "to" in parts):
        return True  # path_out, file_list, file_to_read
    if len(parts[-1]) == 1 and parts[0] in _PATH:
        return True  # file_a
    is_copy_or_move = len(words(tool)) == 1 and words(tool)[0] in _RELOCATES
    return (
        parts[-1] in _VAGUE and parts[-1] not in ("old", "new") and (is_copy_or_move or deals_in_files(tool))
    )


def deals_in_files(tool: str) -> bool:
    return not _PATH.isdisjoint(words(tool)) and not finds_a_way(tool)


def finds_a_way(tool: str) -> bool:
    """The path of `shortest_path` or `plan_route` runs through a map or a graph."""
    parts = set(words(tool))
    is_way = parts & _WAYS or parts == {"find", "path"}
    return bool(is_way) and parts & _PATH <= {"path", "paths", "路径"}


def describes_a_path(description: str) -> bool:
    return _DESCRIBED.search(description[:200]) is not None


def names_a_folder(argument: str) -> bool:
    return not _FOLDER.isdisjoint(words(argument)[-2:])


def names_a_file_in_a_folder(argument: str) -> bool:
    return words(argument) in {(word,) for word in (*_FILE_NAME, "name", "file", "files")}


def holds_text(argument: str) -> bool:
    return words(argument)[-1] in _TEXT or words(argument) in (("old",), ("new",))


def names_an_address(argument: str) -> bool:
    return not {"url", "endpoint", "route", "href", "api"}.isdisjoint(words(argument))


def looks_like_a_path(value: str) -> bool:
    """Whatever its argument is called. "/etc/hosts" does, but not "/v1/users", as there is no /v1."""
    if "\n" in value or "://" in value.removeprefix("file://"):
        return False
    if value.startswith("/") and (top := value.lstrip("/").partition("/"))[1]:
        return "\0" in top[0] or os.path.isdir("/" + top[0]) or "/../" in value
    return _ESCAPING.match(value) is not None


def access_of(argument: str, tool: str, read_only: bool = False) -> Access:
    """A write, unless the names say otherwise."""
    verbs, parts = set(words(tool)), set(words(argument))
    if not read_only:
        if verbs & _CHANGES or parts & {"output", "out", "outfile", "outdir", "destination", "dest", "dst"}:
            return "write"
        if verbs & _COPIES or not verbs & (_LISTS | _READS):
            return "read" if parts & _SOURCE else "write"
    return "list" if verbs & _LISTS and not verbs & (_READS - {"get"}) else "read"
