"""What a tool's name, description and parameters say about each argument, taken together."""

import re
from collections.abc import Mapping
from typing import Literal, NamedTuple, TypeAlias

from tracefence.guard import path_names
from tracefence.guard.path_names import word_set, words

Role: TypeAlias = Literal[
    "path",  # a local path, whatever its value
    "likely",  # a local path, if its value looks like a file's name
    "unknown",  # passed on as it is, unless its value leads to a file that is off limits
    "elsewhere",  # a path in something other than this file system
    "text",  # content, which is not looked at
]

_FORMATS = word_set(
    "csv tsv json jsonl yaml yml toml xml html txt md markdown pdf doc docx document xls xlsx excel pptx "
    "parquet zip log image png jpg jpeg mp3 wav mp4"
)
_OPENS = word_set("read reader load loader open cat view delete remove 读取 查看 删除")
_WRITES = word_set("write writer save append 写入 保存")
_SEARCHES = word_set("search find grep query ask 搜索")
_CARRIERS = word_set("input arg args arguments query text string str")  # names that fit any tool's input
_ATTRIBUTES = word_set(
    "id ids type kind format ext extension suffix prefix encoding mode language key keyword keywords term "
    "tag topic category user owner date url sheet column"
)
# A tool that carries data between here and elsewhere has a local end.
_TRANSFERS = re.compile(
    r"\b(?:local|disk|workspace|(?:up|down)load|sav(?:e|ing)|export|import|attach|clon(?:e|ing)|sync|backup"
    r"|output|screenshot|cop(?:y|ie)|put\b|push|pull\b(?! request)|check(?:ed )?out)"
    r"|本地|上传|下载|保存|导出|导入|附件"
)
_HOSTS = r"github|gitlab|gitee|bitbucket|s3|bucket|dropbox|onedrive|google drive|gdrive|sharepoint|s?ftp"
_OTHER_PATH = re.compile(
    r"(?<!or )\b(?:url|uri|api|request|endpoint|route|remote|dotted)(?: file)? (?:path|folder|dir)"
    r"|\bjsonpath|\bjson pointer|\b(?:e?mail|imap) folder|\bmailbox (?:folder|name)"
    rf"|\b(?:in|on|within|inside) (?:the |an? )?(?:remote|{_HOSTS})\b"
    r"|(?:接口|请求|远程|url ?)(?:的|文件)?路径"
)
_HOSTED = re.compile(rf"\b(?:{_HOSTS})\b|网盘|存储桶")
_FETCHES = word_set("get read list view show search delete create update 读取 查看 列出 搜索 删除")
_WEB = word_set("http https rest api request endpoint 接口 请求")
_MAIL = word_set("mail mails email emails gmail imap mailbox inbox 邮件 邮箱")
_FILES = re.compile(r"\b(?:files?|folders?|director(?:y|ies))\b|文件|目录")


class Parameter(NamedTuple):
    description: str = ""
    is_path: bool = False  # by its type
    is_string: bool = False  # a free one, and no choice from a list
    is_optional: bool = False


class ToolSigns:
    """`parameters` may be empty or incomplete. The keys of a nested object are judged like them."""

    def __init__(self, name: str, description: str = "", parameters: Mapping[str, Parameter] = {}) -> None:
        self.name, self.parameters = name, parameters
        self._description, self._words = description, set(words(name))
        self._about = f"{_spaced(name)}. {description.lower()}"
        self._has_paths = any(map(self._is_called_a_path, parameters))
        self._is_hosted = self._only_reaches_a_host()
        self.may_use_files = not self._is_hosted and bool(
            path_names.deals_in_files(name) or self._words & _FORMATS or _FILES.search(description.lower())
        )
        self._roles = {argument: self._judge(argument) for argument in parameters}

    def role(self, argument: str) -> Role:
        return self._roles.get(argument) or self._judge(argument)

    def may_pack_arguments(self, argument: str) -> bool:
        """Whether JSON in it would be the tool's real arguments, and not a document."""
        if self.role(argument) == "path":
            return not path_names.names_a_path(argument, tool="")
        return self.role(argument) == "likely" or (_is_carrier(argument) and len(self.parameters) == 1)

    def _judge(self, argument: str) -> Role:
        if self.parameters.get(argument, Parameter()).is_path:
            return "path"
        if self._words & _SEARCHES and (_is_carrier(argument) or words(argument) == ("name",)):
            return "text" if path_names.holds_text(argument) else "unknown"  # it is what to look for
        if self._is_called_a_path(argument):
            return "elsewhere" if self._is_elsewhere(argument) else "path"
        is_free = argument in self.parameters and self.parameters[argument].is_string
        is_candidate = is_free and self.may_use_files and not self._has_paths
        if path_names.holds_text(argument):
            if not (is_candidate and _is_carrier(argument)):
                return "text"
            if not self._words & _OPENS:
                return "unknown"
        if not is_candidate or words(argument)[-1] in _ATTRIBUTES or self._words & _SEARCHES:
            return "unknown"
        return "path" if path_names.deals_in_files(self.name) and self._is_lone(argument) else "likely"

    def _is_lone(self, argument: str) -> bool:
        if self._words & _WRITES and len(self.parameters) == 1:
            return False  # it may as well be what is written
        needed = [
            name
            for name, parameter in self.parameters.items()
            if parameter.is_string and not parameter.is_optional
            if name == argument or not path_names.holds_text(name)
        ]
        return needed == [argument]

    def _is_called_a_path(self, argument: str) -> bool:
        described = path_names.describes_a_path(self._description_of(argument))
        return described or path_names.names_a_path(argument, self.name)

    def _description_of(self, argument: str) -> str:
        """Its own, or its line in a docstring."""
        if argument not in self.parameters:
            return ""
        line = rf"^\s*(?::param )?{re.escape(argument)}(?: \(.*?\))?[:：] *(.+)"
        documented = re.search(line, self._description, re.MULTILINE)
        return self.parameters[argument].description or (documented[1] if documented else "")

    def _is_elsewhere(self, argument: str) -> bool:
        """Only on good evidence: a local path that is taken for another kind would go unheld."""
        own = f"{_spaced(argument)}. {self._description_of(argument).lower()}"
        if _OTHER_PATH.search(_spaced(argument)):
            return True
        if _TRANSFERS.search(own):
            return False
        if _OTHER_PATH.search(own):
            return True
        if self._is_hosted or _TRANSFERS.search(self._about):
            return self._is_hosted
        if words(argument)[-1] in ("folder", "folders", "文件夹"):
            is_bare = not _FILES.search(re.sub("folder|文件夹", "", self._about))
            return is_bare and len(words(argument)) == 1 and bool(self._words & _MAIL)
        if words(argument) not in (("path",), ("路径",)) or _FILES.search(self._about):
            return False
        siblings = set(self.parameters)
        is_web = self._words & _WEB or siblings >= {"method", "headers"} or _OTHER_PATH.search(self._about)
        is_plain = not self._words & (_OPENS - {"delete"} | _FORMATS - {"json"} | {"parse", "write", "spec"})
        return is_plain and bool((is_web and "url" not in siblings) or path_names.finds_a_way(self.name))

    def _only_reaches_a_host(self) -> bool:
        """If a key or an id says which file is meant there, a path is likely to be its place here."""
        siblings = {words(name)[-1] for name in self.parameters}
        is_hosted = _HOSTED.search(self._about) or "bucket" in siblings or siblings >= {"owner", "repo"}
        has_local_end = _TRANSFERS.search(self._about) or siblings & {"key", "id", "url", "uri"}
        has_two_ends = sum(map(self._is_called_a_path, self.parameters)) > 1
        has_content = "content" in siblings or not self._words & {"create", "update"}
        return bool(is_hosted and self._words & _FETCHES and has_content) and not (
            has_local_end or has_two_ends
        )


def has_a_files_ending(value: str) -> bool:
    stem, _, ending = value.rpartition(".")
    return bool(stem) and ending.lower() in _FORMATS and len(value.split()) == 1


def _is_carrier(argument: str) -> bool:
    return words(argument)[-1] in _CARRIERS


def _spaced(name: str) -> str:
    """With its digits, for s3."""
    return re.sub(r"(?<=[a-z0-9])(?<![Gg]it)(?=[A-Z])|[_.-]", " ", name).lower()
