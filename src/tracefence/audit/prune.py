"""Retention on request. A recorder applies the same rules by itself, from its housekeeping thread."""

from contextlib import nullcontext, suppress
from typing import Any

import msgspec

from tracefence.errors import LogError, SettingsError
from tracefence.settings import Settings, load_settings
from tracefence.store.archive import is_archive
from tracefence.store.compress import compress
from tracefence.store.durable import tidying
from tracefence.store.housekeeping import uncompressed_closed_segments
from tracefence.store.indexer import Progress
from tracefence.store.retention import Removal, Retention
from tracefence.store.segments import segment_files


def with_rules(settings: Settings, **rules: Any) -> Settings:
    """`settings` under the given rules. The log's own would empty its archive, so they do not reach one."""
    if is_archive(settings.dir) or (
        settings.archive and settings.archive.resolve() == settings.dir.resolve()
    ):
        settings = msgspec.structs.replace(settings, keep=None, max_size=None, archive=None, ship=None)
    given = {name: value for name, value in rules.items() if value is not None}
    parsed = load_settings(**given)
    return msgspec.structs.replace(settings, **{name: getattr(parsed, name) for name in given})


def prune(settings: Settings, dry_run: bool, force: bool, progress: Progress | None) -> list[Removal]:
    folder, report = settings.dir, progress or (lambda done, total: None)
    if not folder.is_dir():
        raise LogError(f"{folder} is not a log folder.")
    if not (settings.keep or settings.max_size):
        where = "" if is_archive(folder) else ", or set keep or max_size in tracefence.toml"
        raise SettingsError(f"No rule says what to remove. Give --keep 30d or --max-size 10GB{where}.")
    retention, total = Retention(settings, dry_run=dry_run, force=force), len(segment_files(folder))
    removals: list[Removal] = []
    with nullcontext() if dry_run else tidying(folder):
        for done, segment in enumerate([] if dry_run else uncompressed_closed_segments(folder)):
            report(done, total)
            with suppress(OSError):  # on a full disk, it is pruning that helps
                compress(segment)
        for removal in retention.apply():
            report(len(removals), total)
            removals.append(removal)
    report(total, total)
    return removals
