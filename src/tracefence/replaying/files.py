"""A recording as a file to commit: small, masked, and the same bytes for the same behaviour."""

import json
import os
from pathlib import Path
from typing import Any

import msgspec

from tracefence.events.codec import encode
from tracefence.events.lines import TokenUsage
from tracefence.masking import MASK
from tracefence.replaying.errors import ReplayError
from tracefence.replaying.recording import Call, Place, Recording
from tracefence.replaying.requests import Normaliser, Request

FORMAT = 1
_STABLE_METADATA = (
    "model_name",
    "model_provider",
    "output_version",
    "finish_reason",
    "stop_reason",
    "status_code",
)
_ID_KEYS = ("id", "call_id", "tool_call_id", "tool_use_id")


class _Header(msgspec.Struct):
    tracefence_recording: int


class _File(_Header):
    calls: list[Call]


class _Opening(msgspec.Struct):
    """In a prompt: the first `first` messages of the prompt of the call at the position `of_call`."""

    first: int
    of_call: int


def is_recording(path: Path) -> bool:
    """Any other file is taken for an export."""
    with path.open("rb") as stream:
        head = stream.read(64)
    return b"tracefence_recording" in head or (path.suffix == ".json" and b'"event"' not in head)


def may_replace(path: Path) -> bool:
    """Only a recording is written over: not an export, nor any other file that was named by mistake."""
    return not path.exists() or (is_recording(path) and b'"tracefence_recording"' in path.read_bytes())


def save(recording: Recording, path: Path, normaliser: Normaliser) -> None:
    for reason in recording.unanswerable.values():
        raise ReplayError(reason)
    if recording.has_partial_masks:
        raise ReplayError(
            'The run was recorded with mask="partial", which shows a part of each value, so it is not '
            'saved to a file that may be committed. Record it with mask="tag".'
        )
    data = encode(_File(FORMAT, _Packer(normaliser).pack(recording.calls))).decode()
    # A tag would let whoever has the key test guesses, and would differ from machine to machine.
    numbers: dict[str, int] = {}
    data = MASK.sub(lambda m: f"[{m['kind']}:{numbers.setdefault(m['tag'], len(numbers) + 1):012d}]", data)
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{os.getpid()}.partial")
    try:
        partial.write_bytes(msgspec.json.format(data.encode(), indent=1) + b"\n")
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def load(path: Path) -> Recording:
    try:
        data = json.loads(path.read_bytes())
        if (version := msgspec.convert(data, _Header).tracefence_recording) > FORMAT:
            raise ReplayError(f"{path} is a recording of format {version}. Upgrade tracefence to read it.")
        calls = msgspec.convert(data, _File).calls
        for position, call in enumerate(calls, 1):
            _unpack(call, position, calls)
    except (ValueError, msgspec.ValidationError, RecursionError) as error:
        raise ReplayError(f"{path} cannot be read as a recording: {error}") from None
    return Recording(path.name, calls, [Place(0, None, step) for step in range(1, len(calls) + 1)])


def _answer_of(call: Call) -> Any:
    """The message that a call adds to a conversation."""
    if call.kind == "llm":
        return call.output
    return {"role": "tool", "content": call.output} | ({"status": "error"} if call.error else {})


def _unpack(call: Call, position: int, calls: list[Call]) -> None:
    def earlier(number: int) -> Call:
        if not 1 <= number < position:
            raise ValueError(f"call {position} names call {number}, which does not come before it")
        return calls[number - 1]

    if call.inside is not None:
        earlier(call.inside)
    request = call.request
    if type(request.get("tools")) is int:
        request["tools"] = earlier(request["tools"]).request.get("tools")
    if isinstance(prompt := request.get("prompt"), list):
        messages = []
        if prompt and isinstance(prompt[0], dict) and "role" not in prompt[0]:
            opening = msgspec.convert(prompt.pop(0), _Opening)
            messages = msgspec.convert(earlier(opening.of_call).request.get("prompt"), list)[: opening.first]
        request["prompt"] = messages + [_answer_of(earlier(m)) if type(m) is int else m for m in prompt]


class _Packer:
    """Each text is in the file once: a prompt names an earlier one's opening, and earlier answers."""

    def __init__(self, normaliser: Normaliser) -> None:
        self._normaliser = normaliser
        self._ids: dict[str, str] = {}
        self._answers: dict[bytes, int] = {}
        self._tools: dict[bytes, int] = {}
        self._openings: dict[bytes, Any] = {}  # a tree of prompts: message -> (position, what followed)

    def pack(self, calls: list[Call]) -> list[Call]:
        packed = []
        for position, call in enumerate(calls, 1):
            request = self._request(self._normaliser.request(call.request), position)
            packed.append(self._stable(msgspec.structs.replace(call, request=request)))
            self._answers[encode(self._normaliser.message(_answer_of(packed[-1])))] = position
        return packed

    def _request(self, request: Request, position: int) -> Request:
        if (
            "tools" in request
            and (first := self._tools.setdefault(encode(request["tools"]), position)) < position
        ):
            request["tools"] = first
        if isinstance(request.get("prompt"), list):
            opening, rest, tree = None, [], self._openings
            for count, message in enumerate(request["prompt"], 1):
                first, tree = tree.setdefault(key := encode(message), (position, {}))
                if first < position:
                    opening = _Opening(count, first)
                else:
                    rest.append(self._answers.get(key, message))
            request["prompt"] = [opening, *rest] if opening else rest
        return request

    def _stable(self, call: Call) -> Call:
        """Without what a provider makes up afresh for each call."""
        details = call.details = dict(call.details)
        given = details.pop("response_metadata", None) or {}
        if metadata := {key: given[key] for key in _STABLE_METADATA if key in given}:
            details["response_metadata"] = metadata
        if call.token_usage:
            call.token_usage = TokenUsage(call.token_usage.input, call.token_usage.output)
        if isinstance(interrupts := details.get("interrupt"), list):
            details["interrupt"] = [i | {"id": None} if isinstance(i, dict) else i for i in interrupts]
        if call.kind == "llm":
            call.output = self._renumbered(call.output)
        for name in details.keys() & {"alternatives", "command"}:
            details[name] = self._renumbered(details[name], in_message=False)
        if call.call_id:
            call.call_id = self._id(call.call_id)
        return call

    def _renumbered(self, value: Any, in_message: bool = True) -> Any:
        """The ids of calls and of content blocks. Those in arguments and in state are the user's data."""
        if isinstance(value, list):
            return [self._renumbered(item, in_message) for item in value]
        if not isinstance(value, dict):
            return value
        in_message = in_message or ("role" in value and "content" in value)
        renumbered = dict(value)
        for key, item in value.items():
            if in_message and key in _ID_KEYS and isinstance(item, str) and value.get("role") != "remove":
                renumbered[key] = self._id(item)
            elif not in_message or key in ("content", "tool_calls", "invalid_tool_calls"):
                renumbered[key] = self._renumbered(item, in_message)
        return renumbered

    def _id(self, given: str) -> str:
        return self._ids.setdefault(given, f"call_{len(self._ids) + 1}")
