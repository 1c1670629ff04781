"""What the shipper needs of a place that the log is sent to."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple, Protocol

from tracefence.events.lines import Tombstone
from tracefence.ship.open_spans import OpenSpans
from tracefence.store.segments import Segment


class Record(NamedTuple):
    """One document or span, encoded so that a request is its records joined together."""

    name: str
    payload: bytes


class Refusal(NamedTuple):
    record: Record
    reason: str
    is_final: bool = True


class TooLarge(Exception):
    """The server will not take a request of this size."""


class Translator(Protocol):
    """Turns one writer's lines, given in order, into records. The same lines give the same records."""

    @property
    def spans(self) -> OpenSpans: ...

    def begin(self, segment: Segment) -> None: ...

    def read(self, offset: int, block: bytes, is_new: bool) -> list[Record]:
        """A block that is not new was sent before a restart, and is read only for the runs that it opens."""

    def marks(self, closed: bool) -> list[Record]:
        """Where the segment stands. These are sent only after everything before them."""

    def abandon(self) -> list[Record]:
        """The writer is gone, so its open spans will never end."""


class Destination(Protocol):
    @property
    def url(self) -> str: ...

    @property
    def name(self) -> str:
        """What its checkpoint is kept under."""

    @property
    def rejected(self) -> int:
        """How many records it has refused without saying which, so that they cannot be set aside."""

    def prepare(self) -> None: ...

    def translator(self, following: bool) -> Translator: ...

    def pruned(self, tombstones: Iterable[Tombstone]) -> list[Record]:
        """Records for segments that were removed from the folder, perhaps before they could be sent."""

    def post(self, records: Sequence[Record]) -> list[Refusal]:
        """One attempt. Raises `Unavailable` or `TooLarge` if no record was looked at."""

    def settle(self) -> None:
        """Make what was sent visible to readers."""

    def close(self) -> None: ...
