"""The audit bundle: a report, the call records, and a signed list of their hashes."""

import hashlib
import re
import shutil
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import msgspec

from tracefence.audit.activity import Activity
from tracefence.audit.coverage import Coverage
from tracefence.audit.report import Report
from tracefence.audit.seal import make_seal
from tracefence.audit.share import share_of
from tracefence.audit.subject import Subject
from tracefence.audit.survey import Survey, overlaps
from tracefence.audit.verdict import Verification
from tracefence.errors import TracefenceError
from tracefence.events.codec import encode
from tracefence.events.lines import Tombstone
from tracefence.events.text import plural
from tracefence.events.times import format_time
from tracefence.store.indexer import Progress
from tracefence.store.query import Filters
from tracefence.store.signing import Signer, fingerprint
from tracefence.traces.calls import call_record
from tracefence.traces.export import csv_lines
from tracefence.traces.reader import Reader

MANIFEST = "SHA256SUMS"
_RECORDER_SETTINGS = ("capture", "mask", "masking", "write", "keep", "max_size")


class Bundle:
    """Reads traces as of the reader's last refresh, which came before the verification."""

    def __init__(
        self,
        reader: Reader,
        filters: Filters,
        made_at: str,
        verification: Verification,
        survey: Survey,
        pruned_since: Callable[[], list[Tombstone]],
    ) -> None:
        self._reader, self._survey, self._pruned_since = reader, survey, pruned_since
        self._query = query = reader.query(**filters)
        self._signer = Signer(reader.settings.dir)
        verification.notices = [n for n in verification.notices if overlaps(query, n.since, n.until)]
        self._trace_ids = list(reader.source.find(query, oldest_first=True))
        self._subject: re.Pattern[str] | None = None
        self.coverage = Coverage(
            made_at=made_at,
            scope=self._scope(filters),
            verification=verification,
            signer=fingerprint(self._signer.public_key),
            recorders=self._recorders(),
        )

    def narrow_to(self, value: str) -> None:
        subject = Subject(self._reader, value, self._query, self._survey)
        self._trace_ids = [trace_id for trace_id in self._trace_ids if trace_id in subject.trace_ids]
        self._subject = subject.pattern
        self.coverage.scope["subject"] = subject.shown
        self.coverage.unsearchable, self.coverage.ambiguous_subject = (
            subject.unsearchable,
            subject.is_ambiguous,
        )

    def write(self, folder: Path, language: str, progress: Progress | None) -> None:
        """The folder appears whole or not at all, and only its owner can read it."""
        draft = Path(tempfile.mkdtemp(prefix=f".{folder.name}.", suffix=".partial", dir=folder.parent))
        try:
            self._write_records(draft, language, progress or (lambda done, total: None))
            self._write_proof(draft)
            draft.rename(folder)
        finally:
            shutil.rmtree(draft, ignore_errors=True)

    def _write_records(self, folder: Path, language: str, progress: Progress) -> None:
        faults = self.coverage.verification.faults
        in_doubt, included = {trace_id for fault in faults for trace_id in fault.traces}, set()
        with Report(language, self._subject, folder) as report, (folder / "calls.jsonl").open("wb") as calls:
            for activity in self._activities(progress):
                calls.writelines(encode(call_record(span)) + b"\n" for span in activity.calls)
                report.add(activity, in_doubt=activity.trace.trace_id in in_doubt)
                self.coverage.add(activity)
                included.add(activity.trace.trace_id)
            for fault in faults:  # not even the id of an unrelated trace
                fault.traces = [trace_id for trace_id in fault.traces if trace_id in included]
            self._note_unread()
            report.write(folder / "report.html", self.coverage)
        with (folder / "calls.jsonl").open("rb") as calls, (folder / "calls.csv").open("wb") as table:
            table.writelines(csv_lines(map(msgspec.json.decode, calls)))

    def _note_unread(self) -> None:
        gone = [stone for chain in self._survey.chains.values() for stone in chain.tombstones]
        stones = [s for s in (*gone, *self._pruned_since()) if overlaps(self._query, s.first_ts, s.last_ts)]
        self.coverage.unread = list(dict.fromkeys(stone.file for stone in stones))
        if stones and not self.coverage.traces:
            archive = next((stone.archive for stone in stones if stone.archive), None)
            advice = (
                f"Mount the archive {archive}, give its place with --archive, or"
                if archive
                else "To audit the rest,"
            )
            raise TracefenceError(
                f"Cannot tell whether any run matches. None does in what could be read, but the time range "
                f"takes in {plural(len(self.coverage.unread), 'pruned segment')} that could not. {advice} "
                f"use --since with a time after {max(stone.last_ts for stone in stones)}."
            )

    def _write_proof(self, folder: Path) -> None:
        coverage = self.coverage
        (folder / "coverage.json").write_bytes(
            msgspec.json.format(encode(coverage.summary()), indent=1) + b"\n"
        )
        if coverage.verification.writers:
            chains, faults = self._survey.chains.values(), len(coverage.verification.faults)
            (folder / "seal.json").write_bytes(
                make_seal(chains, coverage.made_at, faults, self._signer).encoded()
            )
        manifest = b"".join(map(_manifest_line, sorted(folder.iterdir())))
        (folder / MANIFEST).write_bytes(manifest)
        (folder / f"{MANIFEST}.sig").write_bytes(self._signer.signature(manifest))
        (folder / "signer.pem").write_bytes(self._signer.public_pem)
        for path in folder.iterdir():
            path.chmod(0o600)

    def _activities(self, progress: Progress) -> Iterator[Activity]:
        for done, trace_id in enumerate(self._trace_ids):
            progress(done, len(self._trace_ids))
            trace = self._reader.load(trace_id)
            if trace.events and self._query.status in (None, trace.status):
                activity = Activity(trace, self._query.tool, share_of(trace, self._query, self._subject))
                if not activity.is_empty:
                    yield activity
        progress(len(self._trace_ids), len(self._trace_ids))

    def _scope(self, filters: Filters) -> dict[str, str]:
        given = {name: str(value) for name, value in filters.items() if value is not None}
        times = {"since": self._query.since, "until": self._query.until}
        scope = {name: self._reader.masker.text(value)[0] for name, value in given.items()}
        return scope | {name: format_time(moment) for name, moment in times.items() if moment is not None}

    def _recorders(self) -> list[dict[str, Any]]:
        distinct = {}
        for header in filter(
            None, (stretch.header for stretch in self._survey.stretches_within(self._query))
        ):
            settings = {name: value for name in _RECORDER_SETTINGS if (value := header.settings.get(name))}
            recorder = {"version": header.version, "key_id": header.key_id, **settings}
            distinct[encode(recorder)] = recorder
        return list(distinct.values())


def _manifest_line(path: Path) -> bytes:
    with path.open("rb") as file:
        return f"{hashlib.file_digest(file, 'sha256').hexdigest()}  {path.name}\n".encode()
