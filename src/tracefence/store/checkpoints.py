"""How far each destination has been sent the log. A shipper writes this, and retention obeys it."""

import hashlib
import re
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import msgspec

from tracefence.errors import LogError
from tracefence.store import locks
from tracefence.store.durable import replacing
from tracefence.store.segments import segment_files

_LOCK_NAME = ".shipped.lock"
_CREDENTIALS = re.compile(r"(?<=//)[^/]*@|[?#].*")


class Sent(NamedTuple):
    offset: int = 0  # uncompressed bytes that the destination has accepted
    complete: bool = False  # the segment is closed, and the shipper will never need it again


class _Saved(msgspec.Struct):
    destination: str
    segments: dict[str, Sent]


class Checkpoint:
    """One destination's progress through one log folder. Several processes may share it."""

    def __init__(self, folder: Path, destination: str) -> None:
        self.destination = _CREDENTIALS.sub("", destination.strip()).rstrip("/")
        self.path = folder / f"shipped-{hashlib.sha256(self.destination.encode()).hexdigest()[:16]}.json"

    def read(self) -> dict[str, Sent]:
        """By segment name. A segment that is not there has not been sent at all."""
        saved = _read(self.path)
        return saved.segments if saved else {}

    def advance(self, progress: Mapping[str, Sent]) -> dict[str, Sent]:
        """Add `progress`, durably, and return the whole. It never moves back, so shippers may race.

        From the first call on, retention waits for this destination.
        """
        folder = self.path.parent
        with locks.locked(folder / _LOCK_NAME):
            known, present = self.read(), segment_files(folder)
            known |= {name: max(sent, known.get(name, Sent())) for name, sent in progress.items()}
            known = {name: sent for name, sent in known.items() if name in present}
            with replacing(self.path) as partial:
                partial.write_bytes(msgspec.json.encode(_Saved(self.destination, known)))
        return known


class Backlog:
    """What the configured destination, and every other that has a checkpoint, is still waiting for."""

    def __init__(self, folder: Path, configured: str | None) -> None:
        self._saved = {path: saved for path in folder.glob("shipped-*.json") if (saved := _read(path))}
        if configured:
            checkpoint = Checkpoint(folder, configured)
            # Indices under a prefix of the user's own are a destination named "URL/prefix-*".
            urls = {re.sub(r"/[^/]+-\*$", "", saved.destination) for saved in self._saved.values()}
            if checkpoint.destination not in urls:
                self._saved[checkpoint.path] = _Saved(checkpoint.destination, {})

    @property
    def has_destinations(self) -> bool:
        return bool(self._saved)

    def waiting_for(self, segment_name: str) -> str | None:
        """A destination that has yet to get all of the segment, with the name of its checkpoint."""
        for path, saved in self._saved.items():
            if not saved.segments.get(segment_name, Sent()).complete:
                return f"{saved.destination} ({path.name})"
        return None


def checkpoints_in(folder: Path) -> list[Checkpoint]:
    saved = filter(None, map(_read, folder.glob("shipped-*.json")))
    return [Checkpoint(folder, name) for name in sorted(one.destination for one in saved)]


def _read(path: Path) -> _Saved | None:
    try:
        return msgspec.json.decode(path.read_bytes(), type=_Saved)
    except FileNotFoundError:
        return None
    except msgspec.DecodeError as error:
        raise LogError(f"The checkpoint {path} is damaged: {error}. Delete it and ship again.") from None
