"""Requests in the form in which they are compared: what was asked, without ids or volatile text."""

import re
from collections.abc import Iterable
from typing import Any, TypeAlias

import msgspec

from tracefence.events.messages import Message, as_message, calls_of, text_of
from tracefence.masking import MASK
from tracefence.replaying.errors import ReplayError

Request: TypeAlias = dict[str, Any]
Patterns: TypeAlias = str | re.Pattern[str] | Iterable[str | re.Pattern[str]]

IGNORED = "<ignored>"
MAX_MESSAGES = 10_000
# These say what the model is to answer. Its name, temperature and so on only say who answers.
_OPTIONS = ("response_format", "stop", "tool_choice")
_URL_OF_STAND_IN = re.compile(r"data:[\w.+/-]{0,100};base64,(?=<)")
_INTERRUPT_ID = re.compile("[0-9a-f]{32}")
_sorted_json = msgspec.json.Encoder(order="sorted").encode


def model_request(prompt: Any, tools: Any, parameters: Any) -> Request:
    given = parameters if isinstance(parameters, dict) else {}
    options = {name: given[name] for name in _OPTIONS if given.get(name)}
    request = {"prompt": prompt, "tools": tools, "options": options}
    return {aspect: value for aspect, value in request.items() if value}


def tool_request(arguments: Any, resume: Any = None) -> Request:
    """A tool that asked a person gets the answer from the graph, and not in its arguments."""
    if isinstance(resume, dict) and resume and all(map(_INTERRUPT_ID.fullmatch, resume)):
        resume = sorted(resume.values(), key=shape)
    return {"arguments": arguments} | ({} if resume is None else {"resume value": resume})


def shape(value: Any) -> str:
    """Equal for values that differ only in who was masked."""
    return MASK.sub(r"[\g<kind>]", _sorted_json(value).decode())


def plain_message(value: Any) -> Message:
    """What the message says, whether it came whole or in chunks, as text or as blocks."""
    message = as_message(value)
    plain: Message = {"role": message["role"], "content": text_of(message)}
    if calls := calls_of(message):
        plain["tool_calls"] = [{"name": call.get("name"), "args": call.get("args")} for call in calls]
    if message.get("name") and message["role"] not in ("assistant", "tool"):
        plain["name"] = message["name"]
    if message.get("status") == "error":
        plain["status"] = "error"
    return plain


class Normaliser:
    def __init__(self, ignore: Patterns = ()) -> None:
        self._patterns = [
            _compiled(each) for each in ([ignore] if isinstance(ignore, str | re.Pattern) else ignore)
        ]
        # By id, as one message is in prompt after prompt. An entry keeps its message alive.
        self._messages: dict[int, tuple[Any, Message]] = {}
        self._last_prompt: tuple[list[Any], list[Message]] = [], []
        self._tools: tuple[Any, Any] = None, None

    def request(self, request: Request) -> Request:
        return {aspect: self._aspect(aspect, value) for aspect, value in request.items()}

    def message(self, message: Any) -> Message:
        if (known := self._messages.get(id(message))) is None:
            plain = {k: v if k == "role" else self._value(v) for k, v in plain_message(message).items()}
            if len(self._messages) >= MAX_MESSAGES:  # each run of a conversation brings its history anew
                self._messages.clear()
            known = self._messages[id(message)] = message, plain
        return known[1]

    def _aspect(self, aspect: str, value: Any) -> Any:
        if aspect == "prompt" and isinstance(value, list):
            return self._prompt(value)
        if aspect == "tools" and isinstance(value, list):
            if (known := self._tools)[0] != value:
                known = self._tools = value, sorted(self._value(value), key=_tool_order)
            return known[1]
        return self._value(value)

    def _prompt(self, messages: list[Any]) -> list[Message]:
        """Most prompts go on from the last, and then only what is new is looked at."""
        last, plain = self._last_prompt
        if messages[: len(last)] != last:
            plain = []
        plain = plain + [self.message(message) for message in messages[len(plain) :]]
        self._last_prompt = list(messages), plain
        return plain

    def _value(self, value: Any) -> Any:
        if isinstance(value, str):
            value = value.replace("\r\n", "\n")  # git may check a prompt's file out either way
            if ";base64,<" in value:  # a client has made a URL of a replayed image's stand-in
                value = _URL_OF_STAND_IN.sub("", value)
            for pattern in self._patterns:
                value = pattern.sub(_ignored, value)
            return value
        if isinstance(value, dict):
            return {key: self._value(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self._value(item) for item in value]
        if type(value) in (int, float) and any(pattern.fullmatch(str(value)) for pattern in self._patterns):
            return IGNORED
        return value


def _tool_order(tool: Any) -> str:
    """By name, so that a tool keeps its place when its schema changes."""
    fields = tool.get("function", tool) if isinstance(tool, dict) else None
    return str(fields["name"]) if isinstance(fields, dict) and "name" in fields else shape(tool)


def _ignored(match: re.Match[str]) -> str:
    """A match inside a mask or an earlier stand-in is an accident."""
    text, start = match.string, match.start()
    before = max(start - 60, 0)
    mask = MASK.match(text, max(text.rfind("[", before, start), 0))
    in_stand_in = text.find(IGNORED, max(start - len(IGNORED) + 1, 0), start + len(IGNORED)) >= 0
    return (
        match[0] if not match[0] or in_stand_in or (mask and mask.start() < start < mask.end()) else IGNORED
    )


def _compiled(pattern: str | re.Pattern[str]) -> re.Pattern[str]:
    try:
        return re.compile(pattern)
    except (re.error, TypeError) as error:
        raise ReplayError(f"{pattern!r} cannot be ignored, as it is no regular expression: {error}") from None
