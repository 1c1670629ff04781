"""Joins one writer's segments and tombstones into its chain."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple, TypeAlias

from tracefence.audit.verdict import FaultKind
from tracefence.events.codec import FIRST_PREV
from tracefence.events.lines import FORMAT, Tombstone
from tracefence.events.text import plural
from tracefence.store.chain import Stretch

Piece: TypeAlias = Stretch | Tombstone


class Fault(NamedTuple):
    kind: FaultKind
    message: str
    piece: Piece | None = None
    line: int | None = None  # with none, the whole piece is in doubt
    hides_lines: bool = False


class Chain:
    """`pieces` are in order. A segment that is at hand takes the place of its tombstone."""

    def __init__(self, writer: str, pieces: Iterable[Piece]) -> None:
        given = list(pieces)
        stretches = [piece for piece in given if isinstance(piece, Stretch)]
        stones = {piece.segment: piece for piece in given if isinstance(piece, Tombstone)}
        self.writer = writer
        self._replaced = [(s, stones.pop(s.segment)) for s in stretches if s.segment in stones]
        self.stretches, self.tombstones = stretches, sorted(stones.values(), key=lambda s: s.segment)
        self.pieces: list[Piece] = [*stretches, *self.tombstones]
        self.pieces.sort(key=lambda piece: piece.segment)
        self.last_seq = max(piece.last_seq for piece in self.pieces)

    def known_hashes(self) -> dict[int, tuple[Piece, str]]:
        """By `seq`: those of each piece's last line, and of the lines that were marked."""
        known = {piece.last_seq: (piece, piece.head) for piece in self.pieces}
        return known | {seq: (s, found) for s in self.stretches for seq, found in s.hashes.items()}

    def faults(self) -> Iterator[Fault]:
        if later := next((s for s in self.stretches if s.header and s.header.format > FORMAT), None):
            message = "this is in a later log format. Upgrade tracefence to verify it"
            yield Fault("unconfirmed", message, later, later.first_line)
            return
        before = None
        for piece in self.pieces:
            if isinstance(piece, Tombstone):
                yield from _joint(before, piece)
            else:
                yield from _joint(before, piece) if piece.header else ()
                yield from (Fault("tampered", b.message, piece, b.line, b.hides_lines) for b in piece.breaks)
                if further := piece.break_count - len(piece.breaks):
                    yield Fault("tampered", f"{plural(further, 'more line')} of this segment are bad", piece)
            before = piece if piece.head else before
        for stretch, stone in self._replaced:
            if (stretch.first_prev, stretch.head) != (stone.first_prev, stone.head):
                yield Fault("tampered", "this is not the segment that its tombstone describes", stretch)


def chains_of(pieces: Iterable[Piece]) -> dict[str, Chain]:
    by_writer: dict[str, list[Piece]] = {}
    for piece in sorted(pieces, key=lambda piece: piece.first_ts):
        by_writer.setdefault(piece.writer, []).append(piece)
    return {writer: Chain(writer, own) for writer, own in by_writer.items()}


def _joint(before: Piece | None, piece: Piece) -> Iterator[Fault]:
    due, prev = (before.last_seq + 1, before.head) if before else (0, FIRST_PREV)
    found, line = (
        (piece.first_seq, piece.first_prev),
        piece.first_line if isinstance(piece, Stretch) else None,
    )
    # A writer whose disk filled up at a line's newline does not count that line.
    if found == (due, prev) or (isinstance(before, Stretch) and found == (due - 1, before.unended_prev)):
        return
    if piece.first_seq > due:
        gaps = piece.gaps[:1] if isinstance(piece, Stretch) else []
        cause = next((f" (the writer noted: {gap.reason})" for _, gap in gaps), "")
        message = f"{plural(piece.first_seq - due, 'line')} before this went, and left no tombstone{cause}"
        yield Fault("missing", message, piece, line, hides_lines=True)
        if isinstance(before, Stretch):
            yield Fault("missing", "", before, before.last_line + 1, hides_lines=True)  # for its traces
    elif piece.first_seq < due:
        yield Fault("tampered", f"this goes back to seq {piece.first_seq}, where {due} was due", piece, line)
    elif isinstance(before, Stretch) and isinstance(piece, Stretch):
        message = "this line does not have the hash that the next segment holds of it"
        yield Fault("tampered", message, before, before.last_line)
    else:
        yield Fault("tampered", "this does not follow from the line before it", piece, line)
