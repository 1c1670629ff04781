"""How far a destination is behind the log. This reads only the folder."""

import os
import time
from contextlib import suppress

import msgspec

from tracefence.events.times import microseconds
from tracefence.ship.refused import Refused
from tracefence.store.chain import decoded_or_none
from tracefence.store.checkpoints import Checkpoint, Sent
from tracefence.store.segments import MAX_LINE_SIZE, DamagedSegment, Segment, list_segments


class Lag(msgspec.Struct):
    destination: str
    unsent_segments: int
    unsent_bytes: int
    lag_seconds: float  # the age of the oldest line that is yet to be sent
    refused_records: int
    refused_reason: str | None


def unsent(checkpoint: Checkpoint) -> dict[Segment, range]:
    """The uncompressed bytes of each segment that are yet to be sent."""
    sent, found = checkpoint.read(), {}
    complete = {name for name, progress in sent.items() if progress.complete}
    for segment in list_segments(checkpoint.path.parent, without=complete):
        with suppress(FileNotFoundError, DamagedSegment), segment.open() as file:
            rest = range(sent.get(segment.name, Sent()).offset, file.seek(0, os.SEEK_END))
            if rest and segment.writer:
                found[segment] = rest
    return found


def lag_of(checkpoint: Checkpoint) -> Lag:
    waiting, oldest = unsent(checkpoint), time.time()
    for segment, rest in waiting.items():
        with suppress(FileNotFoundError, DamagedSegment, ValueError), segment.open() as file:
            file.seek(rest.start)
            if line := decoded_or_none(file.readline(MAX_LINE_SIZE)):
                oldest = min(oldest, microseconds(line.ts) / 1e6)
    reasons = [refusal.reason for refusal in Refused(checkpoint)]
    return Lag(
        destination=checkpoint.destination,
        unsent_segments=len(waiting),
        unsent_bytes=sum(map(len, waiting.values())),
        lag_seconds=round(time.time() - oldest, 3) if waiting else 0,
        refused_records=len(reasons),
        refused_reason=reasons[-1] if reasons else None,
    )
