"""What is left of pruned segments: enough to join the chain across them."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Protocol, runtime_checkable

from tracefence.events.codec import FIRST_PREV, encode
from tracefence.events.lines import Tombstone
from tracefence.events.times import now
from tracefence.store.chain import Stretch, decoded_or_none
from tracefence.store.durable import hand_to_owner
from tracefence.store.segments import sync_folder
from tracefence.store.source import Source

FILE_NAME = "tombstones.ndjson"  # readers take a .jsonl for a segment


@runtime_checkable
class KeepsTombstones(Protocol):
    """A `Source` that is no folder supplies its tombstones itself.

    One may stand for several segments in a row. Its `segment` is then the number of the first.
    """

    def tombstones(self) -> Sequence[Tombstone]: ...


def tombstones_of(source: Source) -> Sequence[Tombstone]:
    """Ask after reading the segments: a tombstone is on disk before its segment goes."""
    if isinstance(source, KeepsTombstones):
        return source.tombstones()
    return list(read_tombstones(Path(source.location)).values())


def tombstone_for(stretch: Stretch, rule: str, archive: Path | None) -> Tombstone:
    return Tombstone(
        seq=0,
        ts=now(),
        prev=FIRST_PREV,
        file=stretch.file,
        writer=stretch.writer,
        segment=stretch.segment,
        first_seq=stretch.first_seq,
        first_prev=stretch.first_prev,
        first_ts=stretch.first_ts,
        last_seq=stretch.last_seq,
        head=stretch.head,
        last_ts=stretch.last_ts,
        rule=rule,
        archive=str(archive) if archive else None,
        lost=sum(gap.lost for _, gap in stretch.gaps),
        breaks=stretch.break_count,
    )


def read_tombstones(folder: Path) -> dict[str, Tombstone]:
    """The latest for each segment name. A damaged one is left out, so its segment shows as missing."""
    try:
        with (folder / FILE_NAME).open("rb") as file:
            return {line.file: line for line in map(decoded_or_none, file) if isinstance(line, Tombstone)}
    except (FileNotFoundError, NotADirectoryError):
        return {}


def add_tombstones(folder: Path, tombstones: Iterable[Tombstone]) -> None:
    """They are on disk when this returns. The caller holds the folder's housekeeping lock."""
    data = b"".join(encode(tombstone) + b"\n" for tombstone in tombstones)
    if not data:
        return
    path = folder / FILE_NAME
    path.touch(0o600)
    hand_to_owner(path)
    with path.open("a+b") as file:
        file.seek(max(file.tell() - 1, 0))
        is_torn = file.read(1) not in (b"", b"\n")
        file.write(b"\n" + data if is_torn else data)
        file.flush()
        os.fsync(file.fileno())
    sync_folder(folder)
