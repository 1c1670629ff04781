"""Where an export goes."""

import os
import re
import sys
from codecs import BOM_UTF8
from collections.abc import Iterable
from pathlib import Path

from tracefence.cli.progress import make_way
from tracefence.events.text import printable
from tracefence.settings import state_folder
from tracefence.store.segments import COMPRESSED, Segment

_BOOKKEEPING = re.compile(r"tombstones\.ndjson|(shipped|refused)-[0-9a-f]{16}\.(nd)?json")
_OPENINGS = {
    "a seal": rb'\s*{\s*"tracefence_seal"',
    "a test's recording": rb'\s*{\s*"tracefence_recording"',
    "a key": rb"\s*-----BEGIN [A-Z0-9 ]*KEY-----",
}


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
    if what := _irreplaceable(file):
        raise FileExistsError(f"{file} is {what}, so it is not replaced. Choose another name.")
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


def _irreplaceable(file: Path) -> str | None:
    """What the file is, if it is evidence or a key, which nothing could make again."""
    if Segment(file.parent, file.name.removesuffix(COMPRESSED)).writer:
        return "named as a segment of a log"
    if not file.exists():
        return None
    if _BOOKKEEPING.fullmatch(file.name):
        return "part of a log"
    if file.parent == state_folder().resolve():
        return "one of tracefence's keys"
    if file.with_name("SHA256SUMS.sig").exists() and file.with_name("signer.pem").exists():
        return "in a signed audit bundle"
    with file.open("rb") as stream:
        opening = stream.read(256).removeprefix(BOM_UTF8)
    return next((what for what, sign in _OPENINGS.items() if re.match(sign, opening)), None)
