"""`sink=`: hands each written line, or each finished call's record, to a callable or to stdout."""

import sys
from collections.abc import Sequence
from typing import Any

import msgspec

from tracefence.errors import warn
from tracefence.events.codec import encode
from tracefence.events.lines import Line
from tracefence.settings import Settings
from tracefence.traces.calls import CallStream


class Sink:
    """A callable gets a dict of its own. A fault in it costs neither the log nor the agent anything."""

    def __init__(self, settings: Settings) -> None:
        self._target = settings.sink
        self._calls = CallStream() if settings.sink_format == "calls" else None
        self._warned = False

    def __call__(self, lines: Sequence[Line], encoded: list[bytes]) -> None:
        for line, data in zip(lines, encoded, strict=True):
            try:
                if self._calls is None:
                    self._send(data)
                elif record := self._calls.add(line):
                    self._send(encode(record))
            except Exception as error:  # noqa: BLE001
                if not self._warned:
                    self._warned = True
                    warn(f"the sink raised {type(error).__name__}. The log itself is whole.")

    def _send(self, data: bytes) -> None:
        if callable(self._target):
            record: dict[str, Any] = msgspec.json.decode(data)
            self._target(record)
        else:
            sys.stdout.write(data.decode() + "\n")
            sys.stdout.flush()
