"""Server-sent events, as a streaming response yields them."""

import re
from typing import Any

import msgspec

_EVENT_FIELDS = ("data:", "event:", "id:", "retry:", ":")
_BETWEEN_EVENTS = re.compile(rf"\n\n(?={'|'.join(_EVENT_FIELDS)})")
_decode_payload = msgspec.json.Decoder(dict[str, Any] | str).decode


def payloads_of(items: list[str]) -> list[Any]:
    """The data of server-sent events, with their names if those differ. Empty if they are not events."""
    if not all(item.startswith(_EVENT_FIELDS) and item.endswith("\n") for item in items):
        return []
    events, name = [], ""
    for item in items:
        for event in _BETWEEN_EVENTS.split(item.replace("\r\n", "\n")[:-1].removesuffix("\n")):
            data = []
            for line in event.split("\n"):
                if line.startswith("event:"):
                    name = line[6:].strip()
                elif line.startswith("data:"):
                    data.append(line[5:].removeprefix(" "))
                elif data and not line.startswith(_EVENT_FIELDS):
                    data.append(line)  # a token with a line end in it
                elif line and not line.startswith(_EVENT_FIELDS):
                    return []
            if data and data != ["[DONE]"]:
                events.append((name, _decoded("\n".join(data))))
            if data or item.endswith(("\n\n", "\n\r\n")):
                name = ""
    if len({name for name, _ in events}) < 2:
        return [payload for _, payload in events]
    return [{"event": name} | (each if type(each) is dict else {"data": each}) for name, each in events]


def _decoded(data: str) -> Any:
    try:
        return _decode_payload(data)
    except msgspec.DecodeError:
        return data
