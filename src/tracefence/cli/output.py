"""Where an export goes."""

import os
import sys
from collections.abc import Iterable
from pathlib import Path

from tracefence.cli.progress import make_way
from tracefence.events.text import printable
from tracefence.store.segments import COMPRESSED, Segment


def write_out(chunks: Iterable[bytes], file: Path | None) -> None:
    """To stdout, or to a private file that takes the place of an old one only once it is whole."""
    if file is None:
        terminal = sys.stdout.isatty()
        for chunk in chunks:
            if terminal:
                make_way()
            sys.stdout.buffer.write(printable(chunk.decode(errors="replace")).encode() if terminal else chunk)
        sys.stdout.buffer.flush()
    elif file.exists() and not file.is_file():  # a pipe or a device
        with file.open("wb") as stream:
            stream.writelines(chunks)
    else:
        _replace(file.resolve(), chunks)


def _replace(file: Path, chunks: Iterable[bytes]) -> None:
    if Segment(file.parent, file.name.removesuffix(COMPRESSED)).writer:
        raise FileExistsError(f"{file.name} is the name of a segment of a log. Choose another.")
    if not file.parent.is_dir():
        raise FileNotFoundError(f"Cannot write {file}: there is no folder {file.parent}")
    partial = file.with_name(f".{file.name}.{os.getpid()}.partial")
    try:
        partial.touch(0o600, exist_ok=False)
        with partial.open("wb") as stream:
            stream.writelines(chunks)
        partial.replace(file)
    finally:
        partial.unlink(missing_ok=True)
