"""Segment files: their names, and reading them whether or not they have been compressed."""

import os
import re
from collections.abc import Container, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, cast

from tracefence.errors import LogError
from tracefence.store import locks

COMPRESSED = ".zst"
BLOCK_SIZE = 256 * 1024  # stays in the processor's cache
MAX_LINE_SIZE = 64 * 1024**2

_NAME = re.compile(r"\d{8}T\d{6}Z-(?P<writer>[0-9a-f]{16})-(?P<number>\d+)\.jsonl")


class DamagedSegment(LogError):
    """A segment cannot be read to its end."""


def segment_name(opened_at: str, writer: str, number: int) -> str:
    return f"{opened_at[:19].replace('-', '').replace(':', '')}Z-{writer}-{number:04d}.jsonl"


@dataclass(frozen=True, slots=True)
class Segment:
    """One file of lines. `name` never ends in .zst, so it outlives compression."""

    folder: Path
    name: str

    @property
    def plain_path(self) -> Path:
        return self.folder / self.name

    @property
    def compressed_path(self) -> Path:
        return self.folder / (self.name + COMPRESSED)

    @property
    def path(self) -> Path:
        """The file as it is now."""
        return self.plain_path if self.plain_path.exists() else self.compressed_path

    @property
    def writer(self) -> str | None:
        """None for a file that no recorder named, such as an export."""
        match = _NAME.fullmatch(self.name)
        return match["writer"] if match else None

    @property
    def number(self) -> int:
        """Its place among its writer's segments. Unlike the time in its name, this never steps back."""
        match = _NAME.fullmatch(self.name)
        return int(match["number"]) if match else 0

    def is_closed(self) -> bool:
        """Whether no line will ever be added. A writer locks its segment before the first byte."""
        try:
            return self.plain_path.stat().st_size > 0 and not locks.is_locked(self.plain_path)
        except FileNotFoundError:
            return True

    @contextmanager
    def open(self, offset: int = 0) -> Iterator[BinaryIO]:
        """The uncompressed bytes from `offset` on. Raises FileNotFoundError if the segment is gone."""
        try:
            file = open(plain := os.path.join(self.folder, self.name), "rb")  # noqa: SIM115
        except FileNotFoundError:
            pass  # the plain file goes only once the compressed one is whole
        else:
            with file:
                file.seek(offset)
                yield file
            return
        import pyzstd

        path = plain + COMPRESSED
        try:
            with open(path, "rb") as raw, _unpacked(raw, offset) as unpacked:
                unpacked.seek(offset)
                yield unpacked
        except (pyzstd.ZstdError, pyzstd.SeekableFormatError, EOFError) as error:
            raise DamagedSegment(f"{path} cannot be decompressed: {error}") from None

    def blocks(self, offset: int = 0) -> Iterator[tuple[int, bytes]]:
        """(offset, bytes) in runs of whole lines. A line with no newline yet comes last, by itself."""
        with self.open(offset) as file:
            while block := file.read(BLOCK_SIZE):
                if not block.endswith(b"\n"):
                    block += file.readline(MAX_LINE_SIZE)
                cut = block.rfind(b"\n") + 1
                if cut:
                    yield offset, block[:cut]
                if len(block) - cut >= MAX_LINE_SIZE:
                    raise DamagedSegment(f"{self.path} has a line of over 64 MiB at byte {offset + cut}")
                if cut < len(block):
                    yield offset + cut, block[cut:]
                    return
                offset += cut


def _unpacked(raw: BinaryIO, offset: int) -> BinaryIO:
    import pyzstd

    if offset:  # the seek table is slow to read, and of no use to one who starts at the beginning
        with suppress(pyzstd.SeekableFormatError):  # a file that plain zstd made has none
            return cast(BinaryIO, pyzstd.SeekableZstdFile(raw))
        raw.seek(0)
    return cast(BinaryIO, pyzstd.ZstdFile(raw))


def segment_files(location: Path) -> dict[str, str]:
    """The file name of each segment in a folder, by segment name, oldest first. A file stands for itself."""
    if not location.is_dir():
        return {location.name.removesuffix(COMPRESSED): location.name} if location.exists() else {}
    before = location.stat().st_mtime_ns
    files = set(os.listdir(location))
    if location.stat().st_mtime_ns != before:
        files.update(os.listdir(location))  # one listing can miss both names of a file being compressed
    found: dict[str, str] = {}
    for file in sorted(files):  # of a segment that is there in both forms, the plain one comes first
        if (name := file.removesuffix(COMPRESSED)).endswith(".jsonl"):
            found.setdefault(name, file)
    return found


def folder_of(location: Path) -> Path:
    return location.parent if location.is_file() else location


def list_segments(location: Path, without: Container[str] = ()) -> list[Segment]:
    """The segments of a folder: writers in the order that they began, each one's segments in order."""
    folder = folder_of(location)
    by_writer: dict[str, list[Segment]] = {}
    for name in segment_files(location):
        if name not in without:
            segment = Segment(folder, name)
            by_writer.setdefault(segment.writer or name, []).append(segment)
    return [segment for group in by_writer.values() for segment in sorted(group, key=lambda s: s.number)]


def prepare_folder(folder: Path) -> None:
    """Make the log folder private and ignored by git, unless it already holds a user's own files."""
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    with os.scandir(folder) as entries:
        if next(entries, None):
            return
    if not hasattr(os, "geteuid") or folder.stat().st_uid == os.geteuid():
        folder.chmod(0o700)
    (folder / ".gitignore").touch(0o600)
    (folder / ".gitignore").write_text("*\n")


def sync_folder(folder: Path) -> None:
    """Make the folder's list of names survive a power cut."""
    if os.name == "posix":
        fd = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(fd)
        finally:
            os.close(fd)
