"""Compression of closed segments into seekable zstd."""

import io
from typing import TYPE_CHECKING, BinaryIO, cast

from tracefence.store.durable import copy_times, replacing
from tracefence.store.segments import Segment

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer

FRAME_SIZE = 256 * 1024


def compress(segment: Segment) -> None:
    """Replace a closed segment by its compressed form. Safe to kill at any point, and to run again.

    The caller holds the folder's housekeeping lock.
    """
    with replacing(segment.compressed_path) as partial:
        with partial.open("wb") as target:
            _pack(segment, target)
        copy_times(segment.plain_path, partial)
    segment.plain_path.unlink()


def compressed_size(segment: Segment) -> int:
    """The size that `compress` would leave. Nothing is written."""
    counter = _Counter()
    _pack(segment, cast(BinaryIO, counter))
    return counter.size


def _pack(segment: Segment, target: BinaryIO) -> None:
    import pyzstd

    options: dict[int, int] = {pyzstd.CParameter.compressionLevel: 3, pyzstd.CParameter.checksumFlag: 1}
    with segment.open() as source, pyzstd.SeekableZstdFile(target, "w", level_or_option=options) as packed:
        while frame := source.read(FRAME_SIZE):
            packed.write(frame if frame.endswith(b"\n") else frame + source.readline())
            packed.flush(packed.FLUSH_FRAME)


class _Counter(io.RawIOBase):
    size = 0

    def writable(self) -> bool:
        return True

    def write(self, data: "ReadableBuffer") -> int:
        self.size += (length := memoryview(data).nbytes)
        return length
