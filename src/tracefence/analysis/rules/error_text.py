"""Tells an error that a tool returned as its result from a result that only speaks of errors."""

import ast
import re
import warnings
from typing import Any

import msgspec

from tracefence.events.codec import BAD_LINE, as_text
from tracefence.events.lines import ToolEnd
from tracefence.traces.span import Span

SHORT = 240  # characters; a longer result is an error only if it opens as one

_OPENING = re.compile(
    r"""[\W_]{0,4}(?:
        (?:[\w.-]+\ ){0,2}(?:error|exception|failure|failed|fatal)(?:\ \(?\w*\d\w*\)?|\ code)?
        (?:\s*[:：\]!]|\ -\ )
      | error\s+(?:while|when|in\ \w+:|during|from|occurred|(?!handling|logging|reporting|tracking)\w+ing\b)
      | (?:error|failed|failure)\W*\Z | (?:error|http|status)\ (?:code\ )?[45]\d\d\W*\Z
      | there\ (?:was|has\ been)\ an?\ (?:error|problem) | something\ went\ wrong
      | (?:command|process)\ (?:exited|failed)\ with\ (?:exit\ )?(?:code|status)\ [1-9]
      | (?-i:[\w.]*[a-z](?:Error|Exception))(?:\s*[:(]|\Z)
      | traceback\ \(most\ recent\ call\ last\)
      | an?\ (?:\w+\ )?(?:error|exception)\ (?:has\ )?occurred
      | \[?errno\ \d
      | (?:http(?:/[\d.]+)?\ )?[45]\d\d\ (?:bad\ |not\ found|forbidden|unauthorized|internal\ server|too\ many
                                          |service\ unavailable|gateway|client\ error|server\ error)
      | [\w\ ]{0,12}(?:(?:错误|錯誤|失败|失敗|出错)了?\s*(?:[:：\]】!！]|\Z) | 异常\s*[:：\]】])
      | (?:系统|服务|网络|接口|请求|调用|未知|发生|连接)器?异常
    )""",
    re.IGNORECASE | re.VERBOSE,
)
_SHORT_ERROR = re.compile(
    r"""^\W{0,4}(?:sorry\W+)?(?:failed\ to|unable\ to|could\ not|couldn't|cannot|can't)
        \ (?-i:[a-z])
      | ^(?:timeout|timed\ out)(?:\ after\ |\W*\Z)
      | ^\W{0,4}(?:invalid\ |unauthori[sz]ed|forbidden)
      | ^(?:\S+\ ){1,3}(?:failed|timed\ out)\W*(?:\Z|with\ |after\ |due\ to|because)
      | ^(?:\S+\ ){0,4}(?:(?:was\ )?not\ found|does\ not\ exist)\s*(?:[.!:]|\Z)
      | permission\ denied | access\ (?:is\ )?denied | no\ such\ file | command\ not\ found
      | connection\ (?:refused|reset|timed\ out)
      | rate\ limit\ (?:exceeded|reached) | internal\ server\ error
      | ^\W{0,4}(?:抱歉|对不起)?\W?(?:无法(?!无天)|未能|無法|找不到|未找到该|没有权限|无权)
      | ^[^，。,\n]{0,30}
        (?:失败|出错|发生错误|发生异常|不存在|超时|被拒绝|权限不足|无效|不可用|参数错误|系统繁忙)
        了?\s*(?:[，。,:：!！(（]|\Z)
    """,
    re.IGNORECASE | re.VERBOSE,
)
_ALL_WELL = re.compile(
    r"""\W*(?:
        (?:no|0|zero|without)\s | \d+\ passed
      | (?:errors?|failed|failures?|错误|失败|异常)\s*[:：]\s*(?:0|none|null|false|无)\b(?!\.\d)
      | [^:：，]{0,8}(?:没有|无|未发现|未见|未出现|未发生)(?:任何)?(?:错误|异常|失败)
    )""",
    re.IGNORECASE | re.VERBOSE,
)
_MESSAGE_KEYS = (
    "message",
    "msg",
    "errmsg",
    "error_message",
    "error_msg",
    "detail",
    "reason",
    "info",
    "stderr",
)
_ERROR_KEYS = ("error", "err", "errors", "exception", "errormessage", "error_message", "错误", "错误信息")
_CODE_KEYS = ("errcode", "err_code", "error_code", "errorcode", "errno", "exit_code", "returncode")
_ENVELOPE = {*_MESSAGE_KEYS, "code", "status", "infocode", "data", "result", "request_id"}
_FINE = ("", "0", "none", "null", "false", "ok", "success", "no error", "无", "成功", "[]", "{}")


def error_in(span: Span) -> str | None:
    """The error that a successful tool call's result states, if it states one."""
    end = span.end
    if not isinstance(end, ToolEnd) or end.status != "success":
        return None
    text = end.tool_output.strip()
    if text.startswith(("{", "[{")):
        data = _parsed(text) if "tool_output" not in end.clipped else None
        if isinstance(data, list) and len(data) == 1:
            data = data[0]
        if isinstance(data, dict):
            return _error_in_data({str(key).lower(): value for key, value in data.items()})
        return text if re.match(r"""\{\s*["']error["']\s*:\s*(?:["'][^"']|\{\s*["'])""", text) else None
    return _error_in_text(text)


def _error_in_text(text: str) -> str | None:
    is_short = len(text) <= SHORT and text.count("\n") <= 1
    if not (_OPENING.match(text) or (is_short and _SHORT_ERROR.search(text))):
        return None
    if _ALL_WELL.match(text) and not text.lower().startswith("no such"):
        return None
    if text.startswith("Traceback"):
        return text.splitlines()[-1]
    # Line after line with a level in front is a log that was read, not a failure to read it.
    is_log = (
        len(re.findall(r"(?m)^.{0,30}\b(?:INFO|DEBUG|WARN|WARNING)\b", text)) > 0 and text.count("\n") > 1
    )
    return None if is_log else text


def _error_in_data(data: dict[str, Any]) -> str | None:
    message = next((as_text(data[key]) for key in _MESSAGE_KEYS if data.get(key)), None)
    for key in _ERROR_KEYS:
        if not _is_fine(data.get(key)) and not isinstance(data[key], float):
            return message or as_text(data) if isinstance(data[key], int) else as_text(data[key])
    status, code = (
        as_text(data.get("status")).lower(),
        data.get("code", data.get("status_code", data.get("status"))),
    )
    is_record = any(key == "id" or (key.endswith("_id") and key != "request_id") for key in data)
    failed = (
        any(data.get(key) is False for key in ("success", "ok"))
        or any(data.get(key) is True for key in ("iserror", "is_error"))
        or any(not _is_fine(data.get(key)) for key in _CODE_KEYS)
        or (status in ("error", "fail", "failed", "failure", "失败", "错误") and not is_record)
        or (type(code) is int and not is_record and (400 <= code < 600 or code < 0) and len(data) <= 5)
        or (message is not None and data.keys() <= _ENVELOPE and _error_in_text(message) is not None)
        or (data.keys() <= _ENVELOPE and _is_refusal(code, message, data))
    )
    return (message or as_text(data)) if failed else None


def _is_refusal(code: Any, message: str | None, data: dict[str, Any]) -> bool:
    """An API's envelope with a code of its own, a message that is not one of success, and no data."""
    if (
        not message
        or data.get("data")
        or data.get("result")
        or re.search("(?i)ok|success|成功|完成", message)
    ):
        return False
    return (type(code) is int and code >= 1000) or bool(
        re.fullmatch(r"[A-Z]+(_[A-Z]+)+", message) and code in (0, "0")
    )


def _is_fine(value: Any) -> bool:
    return as_text(value).strip().lower() in _FINE


def _parsed(text: str) -> Any:
    """JSON, or a Python dict's repr."""
    try:
        return msgspec.json.decode(text)
    except BAD_LINE:
        try:
            with warnings.catch_warnings(action="ignore"):
                return msgspec.to_builtins(ast.literal_eval(text), str_keys=True)
        except (*BAD_LINE, SyntaxError, TypeError, MemoryError):
            return None
