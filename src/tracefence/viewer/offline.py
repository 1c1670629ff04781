"""One run as a single HTML file, which needs no server and fetches nothing."""

from tracefence.events.codec import encode
from tracefence.events.messages import Message
from tracefence.log import Log
from tracefence.traces.trace import Trace
from tracefence.viewer.rendering import render
from tracefence.viewer.run import Run


class MessagePool:
    """Each prompt repeats the one before it, so the file holds a message once and the steps name it."""

    def __init__(self) -> None:
        self._numbers: dict[bytes, int] = {}
        self.messages: list[Message] = []

    def number(self, message: Message) -> int:
        number = self._numbers.setdefault(encode(message), len(self.messages))
        if number == len(self.messages):
            self.messages.append(message)
        return number


def offline_page(log: Log, trace: Trace, language: str) -> bytes:
    return render(
        "offline.html", language, log=log, run=Run(log, trace, language), pool=MessagePool()
    ).encode()
