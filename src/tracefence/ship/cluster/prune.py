"""Drops a cluster's old daily indices. Each segment leaves a tombstone first, so a kill loses nothing."""

import os
import tempfile
from contextlib import ExitStack
from datetime import timedelta
from functools import cached_property
from pathlib import Path

from tracefence.errors import LogError, SettingsError
from tracefence.events.lines import Tombstone
from tracefence.events.times import format_time, microseconds
from tracefence.settings import Settings, load_settings
from tracefence.ship.cluster.bulk import ClusterDestination
from tracefence.ship.cluster.client import MAX_PAGE, all_of, among, any_of, between, none_of
from tracefence.ship.cluster.documents import action, tombstone_action
from tracefence.ship.cluster.indices import day_in, day_of
from tracefence.ship.cluster.lines import ClusterSegment, list_segments, marks
from tracefence.ship.cluster.listing import trace_pages
from tracefence.ship.cluster.source import ClusterSource
from tracefence.ship.delivery import Delivery
from tracefence.ship.destination import Record
from tracefence.ship.patience import Patience
from tracefence.store.archive import Archive, holds_another
from tracefence.store.chain import CheckedFile, name_parts
from tracefence.store.compress import compress
from tracefence.store.durable import tidying
from tracefence.store.indexer import Progress
from tracefence.store.query import parse_moment
from tracefence.store.retention import Removal
from tracefence.store.segments import Segment, prepare_folder
from tracefence.store.signing import Signer
from tracefence.store.tombstones import tombstone_for


def prune(
    source: ClusterSource,
    settings: Settings,
    *,
    keep: str | int | timedelta | None = None,
    max_size: str | int | None = None,
    archive: str | os.PathLike[str] | None = None,
    dry_run: bool = False,
    force: bool = False,
    progress: Progress | None = None,
) -> list[Removal]:
    """The rules in tracefence.toml are for one host's folder, often a short buffer, and never apply here."""
    given = load_settings(keep=keep, archive=archive)
    if keep is None or max_size is not None or not (given.keep and given.keep.seconds):
        raise SettingsError("A cluster is pruned by age alone, and only by an age that you give: --keep 30d.")
    cold = given.archive if archive is not None else None
    if cold and cold.resolve() == settings.dir.resolve():
        raise SettingsError(f"The archive must be another folder than the log, {settings.dir}.")
    cutoff = parse_moment(timedelta(seconds=given.keep.seconds)) or 0
    with ExitStack() as exits:
        pruning = _Pruning(source, settings, exits, f"keep={given.keep}", max(cutoff, 0), cold)
        return pruning.apply(dry_run, force, progress or (lambda done, total: None))


class _Pruning:
    def __init__(
        self,
        source: ClusterSource,
        settings: Settings,
        exits: ExitStack,
        rule: str,
        cutoff: int,
        cold: Path | None,
    ) -> None:
        self._source, self._client, self._indices = source, source.client, source.client.indices
        self._settings, self._exits = settings, exits
        self._rule, self._cutoff, self._cold = rule, cutoff, cold

    def apply(self, dry_run: bool, force: bool, progress: Progress) -> list[Removal]:
        lines, calls = self._days(self._indices.lines()), self._days(self._indices.calls())
        old = sorted(day for day in {*lines, *calls} if day < day_of(format_time(self._cutoff)))
        sizes = self._client.sizes(self._indices.lines(), self._indices.calls())
        removals = []
        for done, day in enumerate(old):
            progress(done, len(old))
            reason = self._clear(day, dry_run, force) if day in lines else None
            for days, index in ((lines, self._indices.lines(day)), (calls, self._indices.calls(day))):
                if day not in days:
                    continue
                removal = Removal(
                    index, "archived" if self._cold else "deleted", self._rule, sizes.get(index, 0)
                )
                if reason:
                    removal.action, removal.reason = "held", reason
                elif not dry_run:
                    self._client.request("DELETE", f"/{index}", allow=(404,))
                    days.remove(day)
                removals.append(removal)
        if not dry_run:
            self._forget_traces_outside(lines)
        progress(len(old), len(old))
        return removals

    def _days(self, pattern: str) -> set[str]:
        found = self._client.request("GET", f"/_resolve/index/{pattern}").get("indices", [])
        return {day for index in found if (day := day_in(index["name"], pattern))}

    def _clear(self, day: str, dry_run: bool, force: bool) -> str | None:
        """Archive the day's segments and leave their tombstones; or say why the day must stay."""
        in_use = any_of(
            between("last", gte=self._cutoff), between("live_until", gt=parse_moment(timedelta()))
        )
        for mark in marks(self._client, all_of({"prefix": {"segment": day.replace(".", "")}}, in_use)):
            return f"its segment {mark['segment']} is still open, or has lines that are newer"
        stones: list[Tombstone] = []
        for segment in list_segments(self._client, day):
            checked = CheckedFile(segment)
            for stretch in checked.stretches:
                if stretch.breaks and not force:  # to remove it would remove the evidence
                    place = f"line {stretch.breaks[0].line} of {segment.name}"
                    return f"{place} is bad. See `tracefence verify`, or prune with --force"
            own = [tombstone_for(stretch, self._rule, self._cold) for stretch in checked.stretches]
            if self._cold and own and not dry_run and not self._copy(segment, own[-1].last_ts):
                return f"{self._cold} has a different file named {segment.name}"
            stones += own
        if not dry_run:
            self._write(
                [tombstone_action(self._indices, self._signer.signed(s), replace=True) for s in stones]
            )
        return None

    def _copy(self, segment: ClusterSegment, last_ts: str) -> bool:
        assert self._cold
        if name_parts(segment.name)[0] is None:  # the name is about to become a path
            raise LogError(f"{segment.name!r} in {self._client.url} is no name that a recorder gives.")
        archive = self._archive
        with tempfile.TemporaryDirectory(prefix=".fetching-", dir=self._cold) as folder:
            copy = Segment(Path(folder), segment.name)
            with copy.plain_path.open("wb") as file:
                file.writelines(block for _, block in segment.blocks())
            if last_ts:  # a segment's age is its last line's
                os.utime(copy.plain_path, (microseconds(last_ts) / 1e6,) * 2)
            compress(copy)
            if holds_another(self._cold, copy):
                return False
            archive.add(copy)
        return True

    def _forget_traces_outside(self, days: set[str]) -> None:
        """Also those that a run which was killed left behind."""
        gone = all_of(between("last", lt=self._cutoff), none_of(among("days", days)))
        for page in trace_pages(self._client, gone, MAX_PAGE):
            self._write([action("delete", self._indices.traces, trace_id, None) for _, trace_id in page])
        self._destination.settle()

    def _write(self, records: list[Record]) -> None:
        shipping = self._settings.shipping
        for refusal in Delivery(self._destination, shipping, Patience(shipping.retry_for)).send(records):
            raise LogError(f"{self._client.url} refused {refusal.record.name}: {refusal.reason}.")

    @cached_property
    def _destination(self) -> ClusterDestination:
        destination = ClusterDestination(self._client.url, self._settings.shipping)
        self._exits.callback(destination.close)
        return destination

    @cached_property
    def _archive(self) -> Archive:
        assert self._cold
        prepare_folder(self._cold)
        self._exits.enter_context(tidying(self._cold))
        return Archive(self._cold, self._source.tombstones())

    @cached_property
    def _signer(self) -> Signer:
        return Signer(self._settings.dir)
