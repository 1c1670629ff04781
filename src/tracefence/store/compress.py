"""Compression of closed segments into seekable zstd."""

import os

from tracefence.store.segments import Segment, sync_folder

FRAME_SIZE = 256 * 1024


def compress(segment: Segment) -> None:
    """Replace a closed segment by its compressed form. Safe to kill at any point, and to run again.

    The caller holds the folder's housekeeping lock.
    """
    import pyzstd

    partial = segment.folder / f".{segment.name}.partial"
    options: dict[int, int] = {pyzstd.CParameter.compressionLevel: 3, pyzstd.CParameter.checksumFlag: 1}
    try:
        partial.touch(0o600)
        with segment.plain_path.open("rb") as source, partial.open("wb") as target:
            with pyzstd.SeekableZstdFile(target, "w", level_or_option=options) as packed:
                while frame := source.read(FRAME_SIZE):
                    packed.write(frame if frame.endswith(b"\n") else frame + source.readline())
                    packed.flush(packed.FLUSH_FRAME)
            target.flush()
            os.fsync(target.fileno())
            written = os.fstat(source.fileno())
        os.utime(partial, ns=(written.st_atime_ns, written.st_mtime_ns))  # a segment's age is its last line's
        partial.replace(segment.compressed_path)
    finally:
        partial.unlink(missing_ok=True)
    sync_folder(segment.folder)
    segment.plain_path.unlink()
