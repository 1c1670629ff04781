"""Reads one writer's segments in order, from where a destination's checkpoint stands."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from tracefence.errors import LogError
from tracefence.ship.destination import Record, Translator
from tracefence.store.checkpoints import Checkpoint, Sent
from tracefence.store.durable import replacing
from tracefence.store.scan import UnknownFormat
from tracefence.store.segments import DamagedSegment, Segment, list_segments


@dataclass
class Parcel:
    """Once `records` and then `marks` are delivered, `progress` is saved. Then `spent` files may go."""

    records: list[Record] = field(default_factory=list)
    marks: list[Record] = field(default_factory=list)
    progress: dict[str, Sent] = field(default_factory=dict)
    spent: list[Path] = field(default_factory=list)


class Feed:
    """A shipper that restarts comes to know what the last one knew, and so sends the same records.

    It reads its segment again from the top, without sending. Spans that were open when the segment before
    it closed are carried over in a small file, so that one need not be kept.
    """

    def __init__(
        self, translator: Translator, checkpoint: Checkpoint, on_damage: Callable[[Segment, str], None]
    ) -> None:
        self._translator, self._checkpoint, self._on_damage = translator, checkpoint, on_damage
        self._current: Segment | None = None
        self._cursor = 0
        self.is_finished = False

    def read(self, segments: Sequence[Segment], sent: Mapping[str, Sent]) -> Iterator[Parcel]:
        """`segments` are those of the writer that the checkpoint does not have as complete."""
        for segment in segments:
            if self._current and segment.number < self._current.number:
                continue
            closed = segment.is_closed()  # asked first, so that no line is missed
            try:
                yield from self._read_on(segment, sent.get(segment.name, Sent()).offset, closed)
            except FileNotFoundError:
                continue  # deleted by hand, which `verify` will show
            except DamagedSegment as error:
                self._on_damage(segment, str(error))
                continue
            except UnknownFormat as error:
                message = f"{segment.path} is in log format {error}. Upgrade tracefence to ship it."
                raise LogError(message) from None
            if closed:
                yield self._close(segment, is_last=segment is segments[-1])
            elif self._cursor:  # an empty one may have been left behind by a full disk
                yield Parcel(marks=self._translator.marks(closed=False))
                return

    def _read_on(self, segment: Segment, already_sent: int, closed: bool) -> Iterator[Parcel]:
        if segment != self._current:
            if self._current is None:
                with suppress(FileNotFoundError):
                    self._translator.spans.restore(self._carried(segment, segment.number).read_bytes())
            self._current, self._cursor = segment, 0
            self._translator.begin(segment)
        for offset, block in segment.blocks(self._cursor):
            if not (closed or block.endswith(b"\n")):
                return  # a line that is being written
            cut = max(already_sent - offset, 0)
            self._cursor = offset + len(block)
            if cut:
                self._translator.read(offset, block[:cut], is_new=False)
            if cut < len(block):
                records = self._translator.read(offset + cut, block[cut:], is_new=True)
                yield Parcel(
                    records, self._translator.marks(closed=False), {segment.name: Sent(self._cursor)}
                )

    def _close(self, segment: Segment, is_last: bool) -> Parcel:
        parcel = Parcel(
            marks=self._translator.marks(closed=True),
            progress={segment.name: Sent(self._cursor, complete=True)},
            spent=[self._carried(segment, segment.number)],
        )
        still_open = self._translator.spans.carry_over()
        if is_last and not (still_open and _goes_on(segment)):
            parcel.records, self.is_finished = self._translator.abandon(), True
        elif still_open:
            with replacing(self._carried(segment, segment.number + 1)) as partial:
                partial.write_bytes(still_open)
        return parcel

    def _carried(self, segment: Segment, into: int) -> Path:
        return segment.folder / f".{self._checkpoint.path.stem}-{segment.writer}-{into}.open"


def _goes_on(closed: Segment) -> bool:
    """A writer makes its next segment before it lets go of the last, so a listing made now would show it."""
    return any(s.writer == closed.writer and s.number > closed.number for s in list_segments(closed.folder))
