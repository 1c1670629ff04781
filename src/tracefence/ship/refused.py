"""Records that a destination refused for good, kept whole beside the log until they are sent again."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from hashlib import sha256

import msgspec

from tracefence.events.codec import encode
from tracefence.ship.destination import Record, Refusal
from tracefence.store import locks
from tracefence.store.checkpoints import Checkpoint
from tracefence.store.durable import hand_to_owner, replacing
from tracefence.store.segments import sync_folder


class _Entry(msgspec.Struct):
    record: str
    reason: str
    payload: bytes  # base64 in the file


class Refused:
    def __init__(self, checkpoint: Checkpoint) -> None:
        self.path = checkpoint.path.with_name(checkpoint.path.stem.replace("shipped", "refused") + ".ndjson")
        self._lock = self.path.with_name(f".{self.path.stem}.lock")

    def __iter__(self) -> Iterator[Refusal]:
        """Each once. A kill before the checkpoint moved leaves an entry, torn or whole, that is repeated."""
        seen: set[bytes] = set()
        with suppress(FileNotFoundError), self.path.open("rb") as file:
            for line in file:
                try:
                    entry = msgspec.json.decode(line, type=_Entry)
                except (msgspec.DecodeError, UnicodeDecodeError):
                    continue
                if (digest := sha256(entry.payload).digest()) not in seen:
                    seen.add(digest)
                    yield Refusal(Record(entry.record, entry.payload), entry.reason)

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def add(self, refusals: Sequence[Refusal]) -> None:
        """They are on disk when this returns."""
        with locks.locked(self._lock):
            self.path.touch(0o600)
            hand_to_owner(self.path)
            hand_to_owner(self._lock)
            with self.path.open("ab") as file:
                file.writelines([b"\n" if file.tell() else b"", *map(_line, refusals)])
                file.flush()
                os.fsync(file.fileno())
            sync_folder(self.path.parent)

    def resend(self, send: Callable[[Iterable[Record]], Iterable[Refusal]]) -> None:
        """Keep only the records that `send` has refused again."""
        if not self.path.exists():
            return
        with locks.locked(self._lock):
            with replacing(self.path) as partial, partial.open("wb") as file:
                file.writelines(map(_line, send(refusal.record for refusal in self)))
            if not self.path.stat().st_size:
                self.path.unlink()


def _line(refusal: Refusal) -> bytes:
    return encode(_Entry(refusal.record.name, refusal.reason, refusal.record.payload)) + b"\n"
