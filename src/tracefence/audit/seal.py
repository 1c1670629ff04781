"""The seal: a signed statement of where every writer's chain stood, to be kept away from the log."""

from codecs import BOM_UTF8
from collections.abc import Collection, Iterator
from pathlib import Path

import msgspec

from tracefence.audit.links import Chain, Fault
from tracefence.errors import TracefenceError
from tracefence.events.codec import BAD_LINE, encode
from tracefence.events.lines import Tombstone
from tracefence.events.text import plural
from tracefence.events.times import format_time, microseconds
from tracefence.store.chain import Stretch
from tracefence.store.signing import Signer, fingerprint, signer_of

SEAL_FORMAT = 1
MAX_SEAL_SIZE = 256 * 1024**2
CLOCK_SLACK = 5 * 60 * 1_000_000  # between hosts that share a folder


class SealedWriter(msgspec.Struct, omit_defaults=True):
    heads: dict[int, str]  # by `seq`, the hash of the last line of each segment
    pruned: list[tuple[int, int]] = []  # the first and last `seq` of what had gone before the seal


class Seal(msgspec.Struct, omit_defaults=True, kw_only=True):
    tracefence_seal: int
    sealed_at: str
    writers: dict[str, SealedWriter]
    faults: int = 0  # writers whose chains were already broken
    signer: str = ""
    signature: str = ""

    def encoded(self) -> bytes:
        return msgspec.json.format(encode(self), indent=1) + b"\n"


def make_seal(chains: Collection[Chain], began: str, faults: int, signer: Signer) -> Seal:
    writers = {chain.writer: _sealed(chain) for chain in chains if chain.writer and chain.last_seq >= 0}
    return signer.signed(Seal(tracefence_seal=SEAL_FORMAT, sealed_at=began, writers=writers, faults=faults))


def read_seal(path: Path) -> Seal:
    with path.open("rb") as file:
        data = file.read(MAX_SEAL_SIZE).removeprefix(BOM_UTF8)
    try:
        seal = msgspec.json.decode(data, type=Seal)
        microseconds(seal.sealed_at)
    except BAD_LINE as error:
        raise TracefenceError(f"{path} is not a seal as `tracefence seal` writes them: {error}") from None
    if seal.tracefence_seal > SEAL_FORMAT:
        raise TracefenceError(f"{path} is a seal of a later format. Upgrade tracefence to read it.")
    return seal


def fault_of_seal(seal: Seal, trusted: Collection[str]) -> Fault | None:
    """The key inside a seal proves nothing, since a forger would put in their own."""
    signer = signer_of(seal)
    if signer is None:
        return Fault("tampered", "the seal was changed after it was signed")
    if signer not in trusted:
        return Fault("unconfirmed", f"the seal is signed by {_stranger(signer)}")
    return None


def faults_against(seal: Seal, writer: str, chain: Chain | None, trusted: Collection[str]) -> Iterator[Fault]:
    sealed = seal.writers.get(writer)
    if sealed is None:
        cutoff = format_time(microseconds(seal.sealed_at) - CLOCK_SLACK)
        if chain and chain.pieces[0].first_ts < cutoff:
            message = "this writer's lines are dated before the seal, but were not in the log then"
            yield from (Fault("unconfirmed", message, piece) for piece in chain.pieces)
        return
    last = max(sealed.heads, default=-1)
    if chain is None:
        yield Fault(
            "missing", f"the seal has {plural(last + 1, 'line')} of this writer, and the log has none"
        )
        return
    known = chain.known_hashes()
    for seq, head in sealed.heads.items():
        if seq in known and known[seq][1] != head:
            message = f"the chain was rewritten: up to seq {seq}, it is not what was sealed"
            yield Fault("tampered", message, known[seq][0])
    for stone in chain.tombstones:
        was_gone = any(first <= stone.first_seq <= stone.last_seq <= end for first, end in sealed.pruned)
        if stone.first_seq <= last and not was_gone:
            yield from _fault_of_removal(stone, trusted)
    if chain.last_seq < last:
        end = chain.pieces[-1]
        message = f"the tail was cut: the seal has {plural(last - chain.last_seq, 'more line')}"
        yield Fault("missing", message, end, end.last_line + 1 if isinstance(end, Stretch) else None, True)


def unsealed_lines(seal: Seal, chain: Chain) -> int:
    last = max(seal.writers[chain.writer].heads, default=-1) if chain.writer in seal.writers else -1
    return sum(max(s.last_seq - max(last, s.first_seq - 1), 0) for s in chain.stretches)


def _sealed(chain: Chain) -> SealedWriter:
    pruned: list[tuple[int, int]] = []
    for stone in chain.tombstones:
        first = pruned.pop()[0] if pruned and pruned[-1][1] + 1 == stone.first_seq else stone.first_seq
        pruned.append((first, stone.last_seq))
    pinned = [piece for piece in chain.pieces if isinstance(piece, Stretch) or piece is chain.pieces[-1]]
    return SealedWriter({piece.last_seq: piece.head for piece in pinned if piece.head}, pruned)


def _fault_of_removal(stone: Tombstone, trusted: Collection[str]) -> Iterator[Fault]:
    """Whoever can write to the folder can write a tombstone, so only a signed one excuses sealed lines."""
    signer = signer_of(stone)
    if signer not in trusted:
        who = f"is signed by {_stranger(signer)}" if signer else "has no valid signature"
        yield Fault("unconfirmed", f"sealed lines were removed, and their tombstone {who}", stone)


def _stranger(public_key: str) -> str:
    return f"a key that was not given as trusted (fingerprint {fingerprint(public_key)[:16]})"
