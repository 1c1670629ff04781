"""Removes the segments that `keep` and `max_size` no longer allow. Safe to kill at any point."""

import time
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from functools import cached_property
from typing import TYPE_CHECKING, Literal, NamedTuple

import msgspec

from tracefence.errors import SettingsError, TracefenceError, warn
from tracefence.events.text import size
from tracefence.settings import Settings
from tracefence.store.archive import Archive, holds_another, is_archive
from tracefence.store.chain import CheckedFile
from tracefence.store.checkpoints import Backlog
from tracefence.store.compress import compressed_size
from tracefence.store.durable import tidying
from tracefence.store.segments import Segment, list_segments, prepare_folder, sync_folder
from tracefence.store.tombstones import add_tombstones, read_tombstones, tombstone_for

if TYPE_CHECKING:
    from tracefence.store.signing import Signer


class Removal(msgspec.Struct):
    """What became of a segment that a rule wanted gone. `reason` says why one was held back."""

    segment: str
    action: Literal["deleted", "archived", "held"]
    rule: str
    bytes: int
    reason: str | None = None


class _Entry(NamedTuple):
    segment: Segment
    written_at: float
    size: int


class Retention:
    """Unless it is a dry run, the caller holds the housekeeping lock and has compressed what is closed."""

    def __init__(self, settings: Settings, *, dry_run: bool = False, force: bool = False) -> None:
        self._settings, self._folder = settings, settings.dir
        self._dry_run, self._force = dry_run, force
        if settings.archive and settings.archive.resolve() == settings.dir.resolve():
            raise SettingsError(f"The archive must be another folder than the log, {settings.dir}.")

    def apply(self) -> Iterator[Removal]:
        """Oldest first, and only closed segments."""
        entries = self._entries()
        count, total = len(entries), sum(entry.size for entry in entries)
        with ExitStack() as self._exits:
            for entry in entries:
                rule = self._rule_against(entry, count, total)
                if rule is None:
                    return
                count -= 1
                if entry.segment.is_closed():
                    yield self._remove(entry, rule)
                    total -= entry.size  # also if it was held: newer segments are not given up in its place

    def _entries(self) -> list[_Entry]:
        """Only files that a recorder named, so never an export or a user's own."""
        entries, latest = [], dict[str, float]()
        for segment in list_segments(self._folder):
            with suppress(FileNotFoundError):
                if segment.writer and (status := segment.path.stat()).st_size:
                    # A writer's segments go in their own order, even if the clock stepped back.
                    latest[segment.writer] = max(status.st_mtime, latest.get(segment.writer, 0))
                    entries.append(
                        _Entry(segment, latest[segment.writer], self._size(segment, status.st_size))
                    )
        return sorted(entries, key=lambda entry: entry.written_at)

    def _size(self, segment: Segment, on_disk: int) -> int:
        would_shrink = self._dry_run and segment.plain_path.exists() and segment.is_closed()
        return compressed_size(segment) if would_shrink else on_disk

    def _rule_against(self, entry: _Entry, count: int, total: int) -> str | None:
        keep, max_size = self._settings.keep, self._settings.max_size
        if keep and keep.segments and count > keep.segments:
            return f"keep={keep}"
        if keep and keep.seconds and time.time() - entry.written_at > keep.seconds:
            return f"keep={keep}"
        return f"max_size={size(max_size).replace(' ', '')}" if max_size and total > max_size else None

    def _remove(self, entry: _Entry, rule: str) -> Removal:
        segment, cold = entry.segment, self._settings.archive
        if destination := self._backlog.waiting_for(segment.name):
            return Removal(segment.name, "held", rule, entry.size, f"it has yet to be sent to {destination}")
        checked = CheckedFile(segment)
        if reason := self._reason_to_hold(segment, checked):
            return Removal(segment.name, "held", rule, entry.size, reason)
        if not self._dry_run:
            if cold:
                self._archive.add(segment)
            stones = [tombstone_for(stretch, rule, cold) for stretch in checked.stretches]
            add_tombstones(self._folder, map(self._signer.signed, stones) if self._signer else stones)
            segment.compressed_path.unlink(missing_ok=True)
            segment.plain_path.unlink(missing_ok=True)
            sync_folder(self._folder)
        return Removal(segment.name, "archived" if cold else "deleted", rule, entry.size)

    def _reason_to_hold(self, segment: Segment, checked: CheckedFile) -> str | None:
        for stretch in checked.stretches:
            if stretch.breaks and not self._force:  # to remove it would remove the evidence
                return f"line {stretch.breaks[0].line} is bad. See `tracefence verify`, or prune with --force"
            was_to_ship = stretch.header and stretch.header.settings.get("ship")
            if was_to_ship and not (self._backlog.has_destinations or self._force or self._is_archive):
                return "it was recorded to be shipped, and nothing has been. Ship it, or prune with --force"
        if self._settings.archive and holds_another(self._settings.archive, segment):
            return f"{self._settings.archive} has a different file of that name"
        return None

    @cached_property
    def _is_archive(self) -> bool:
        return is_archive(self._folder)

    @cached_property
    def _backlog(self) -> Backlog:
        return Backlog(self._folder, None if self._is_archive else self._settings.ship)

    @cached_property
    def _archive(self) -> Archive:
        assert self._settings.archive
        prepare_folder(self._settings.archive)
        self._exits.enter_context(tidying(self._settings.archive))
        return Archive(self._settings.archive, read_tombstones(self._folder).values())

    @cached_property
    def _signer(self) -> "Signer | None":
        from tracefence.store.signing import Signer

        try:
            return Signer(self._folder)
        except (OSError, RuntimeError, TracefenceError) as error:  # RuntimeError: there is no home folder
            warn(f"tombstones in {self._folder} go unsigned, so no seal will accept them: {error}")
            return None
