"""Verification: every chain and content hash, then the seal if there is one."""

from collections.abc import Collection, Iterator
from pathlib import Path

from tracefence.audit.affected import affected_traces
from tracefence.audit.links import Chain, Fault
from tracefence.audit.seal import Seal, fault_of_seal, faults_against, read_seal, unsealed_lines
from tracefence.audit.survey import Archives, Survey
from tracefence.audit.verdict import Remark, Verification
from tracefence.errors import LogError, TracefenceError
from tracefence.events.lines import Tombstone
from tracefence.events.text import plural
from tracefence.store.chain import Stretch
from tracefence.store.indexer import Progress
from tracefence.store.problems import TORN
from tracefence.store.signing import own_public_key, read_public_key
from tracefence.store.source import Source
from tracefence.traces.reader import how_to_fill


def verify(
    source: Source,
    archives: Archives,
    seal_path: Path | None,
    keys: Collection[Path],
    progress: Progress | None,
    processes: int,
) -> tuple[Verification, Survey]:
    if keys and not seal_path:
        raise TracefenceError("A key is for checking a seal. Give the seal too.")
    seal, trusted = (read_seal(seal_path), _trusted(keys)) if seal_path else (None, set())
    faults = []
    if seal and (fault := fault_of_seal(seal, trusted)):
        faults.append(Remark(kind=fault.kind, message=fault.message, file=str(seal_path)))
        seal = None
    marks = {writer: sealed.heads.keys() for writer, sealed in seal.writers.items()} if seal else {}
    survey = Survey(source, archives, marks, progress, processes)
    files = [file for file in survey.checked if file.is_log]
    if not (files or survey.chains or seal_path):
        raise LogError(f"There is no log in {source.location}. {how_to_fill(source.location)}")
    chains = survey.chains.values()
    verification = Verification(
        faults=faults + _first_of_each_writer(survey, _faults(survey, seal, trusted)),
        notices=list(_notices(survey)),
        writers=sum(bool(chain.writer) for chain in chains),
        segments=sum(len(chain.stretches) for chain in chains if chain.writer),
        archived=survey.archived,
        lines=sum(file.line_count for file in files),
        bytes=sum(file.size for file in files),
        sealed_at=seal.sealed_at if seal else None,
        unsealed_lines=sum(unsealed_lines(seal, chain) for chain in chains) if seal else None,
    )
    return verification, survey


def _trusted(keys: Collection[Path]) -> set[str]:
    trusted = set(map(read_public_key, keys)) if keys else set(filter(None, [own_public_key()]))
    if not trusted:
        raise TracefenceError(
            "Checking a seal takes the signer's public key: add --key FILE. "
            "The signer gets it with `tracefence seal --public-key`."
        )
    return trusted


def _faults(survey: Survey, seal: Seal | None, trusted: set[str]) -> Iterator[tuple[str, Fault]]:
    for chain in (*survey.chains.values(), *survey.copies):
        yield from ((chain.writer, fault) for fault in chain.faults())
    for copy in survey.copies:
        faults = _faults_of_copy(copy, survey.chains[copy.writer], is_sealed=seal is not None)
        yield from ((copy.writer, fault) for fault in faults)
    for stone in survey.lost_from_archive:
        yield stone.writer, Fault("missing", f"this was archived to {stone.archive}, and is not there", stone)
    if seal:
        for writer in dict.fromkeys([*seal.writers, *survey.chains]):
            faults = faults_against(seal, writer, survey.chains.get(writer), trusted)
            yield from ((writer, fault) for fault in faults)


def _faults_of_copy(copy: Chain, original: Chain, is_sealed: bool) -> Iterator[Fault]:
    """Readers take an export in the log folder for part of the log, so it must say what the log says."""
    known = original.known_hashes()
    for stretch in copy.stretches if copy.writer else ():
        if stretch.last_seq in known and known[stretch.last_seq][1] != stretch.head:
            yield Fault("tampered", "this copy of a segment differs from the segment", stretch)
        elif stretch.last_seq not in known and is_sealed:
            yield Fault(
                "unconfirmed", "the seal does not vouch for this copy. Move it out of the log", stretch
            )


def _first_of_each_writer(survey: Survey, faults: Iterator[tuple[str, Fault]]) -> list[Remark]:
    remarks: dict[str, Remark] = {}
    by_file: dict[str, list[Fault]] = {}
    for writer, fault in faults:
        if isinstance(fault.piece, Stretch):
            by_file.setdefault(fault.piece.file, []).append(fault)
        if writer not in remarks:
            remarks[writer] = Remark(kind=fault.kind, message=fault.message, writer=writer or None, count=0)
            if piece := fault.piece:
                remarks[writer].file, remarks[writer].line = piece.file, fault.line
        remarks[writer].count += bool(fault.message)
    for name, own in by_file.items():
        for writer, traces in affected_traces(survey.files[name], own):
            remarks[writer].traces += traces
    for remark in remarks.values():
        remark.traces = list(dict.fromkeys(remark.traces))
    return list(remarks.values())


def _notices(survey: Survey) -> Iterator[Remark]:
    for file in survey.checked:
        if not file.is_log:
            yield Remark(kind="foreign", message="no line of this file is from a log", file=file.name)
        elif file.is_extract:
            message = "an export of some traces forms no chain, so only its content hashes were checked"
            yield Remark(kind="extract", message=message, file=file.name)
        if file.is_log and file.torn_line:
            remark = Remark(
                kind="torn", message=TORN, writer=file.writer, file=file.name, line=file.torn_line
            )
            remark.since = remark.until = file.stretches[-1].last_ts if file.stretches else None
            yield remark
    for chain in survey.chains.values():
        for stretch in chain.stretches:
            for line, gap in stretch.gaps:
                remark = Remark(kind="gap", message=f"{plural(gap.lost, 'event')} lost: {gap.reason}")
                remark.writer, remark.file, remark.line = chain.writer, stretch.file, line
                remark.since, remark.until, remark.count = gap.since, gap.ts, gap.lost
                yield remark
    yield from _removals([stone for chain in survey.chains.values() for stone in chain.tombstones])


def _removals(stones: list[Tombstone]) -> Iterator[Remark]:
    """One remark for all that went the same way: a year of retention leaves thousands of tombstones."""
    groups: dict[tuple[str, str | None], list[Tombstone]] = {}
    for stone in stones:
        groups.setdefault((stone.rule, stone.archive), []).append(stone)
    for (rule, archive), group in groups.items():
        fate = f"archived to {archive} under {rule}, and not read now" if archive else f"deleted under {rule}"
        message = f"{plural(len(group), 'segment')} {fate}"
        if damaged := sum(bool(stone.breaks) for stone in group):
            message += f"; {damaged:,} had bad lines by then"
        since, until = min(stone.first_ts for stone in group), max(stone.last_ts for stone in group)
        yield Remark(kind="pruned", message=message, since=since, until=until, count=len(group))
