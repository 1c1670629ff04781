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
        self._by_content: dict[bytes, int] = {}
        self._by_identity: dict[int, tuple[int, Message]] = {}  # the message is held, so its id stays its own
        self.messages: list[Message] = []

    def ranges(self, messages: list[Message]) -> str:
        """Their numbers, as in "0-41 44-44"."""
        found: list[list[int]] = []
        for message in messages:
            number, _ = self._by_identity.get(id(message)) or self._add(message)
            if found and found[-1][1] == number - 1:
                found[-1][1] = number
            else:
                found.append([number, number])
        return " ".join(f"{first}-{last}" for first, last in found)

    def _add(self, message: Message) -> tuple[int, Message]:
        number = self._by_content.setdefault(encode(message), len(self.messages))
        if number == len(self.messages):
            self.messages.append(message)
        return self._by_identity.setdefault(id(message), (number, message))


def offline_page(log: Log, trace: Trace, language: str) -> bytes:
    return render(
        "offline.html", language, log=log, run=Run(log, trace, language), pool=MessagePool()
    ).encode()
