"""The auditor's part of `open_log`. Every command loads this module, so the work is imported late."""

import os
from collections.abc import Iterable
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias, Unpack

from tracefence.errors import TracefenceError
from tracefence.events.times import now
from tracefence.store.folder import FolderSource
from tracefence.store.query import Filters, Query
from tracefence.traces.reader import Reader

if TYPE_CHECKING:
    from tracefence.audit.coverage import Coverage
    from tracefence.audit.survey import Archives, Survey
    from tracefence.audit.verdict import Verification
    from tracefence.store.indexer import Progress
    from tracefence.store.retention import Removal

AnyPath: TypeAlias = str | os.PathLike[str]

RUN_MARGIN = 86_400 * 10**6  # microseconds. A run that falls in an audit's range may begin or end outside it.


class Auditing(Reader):
    def verify(
        self,
        *,
        seal: AnyPath | None = None,
        keys: AnyPath | Iterable[AnyPath] = (),
        archive: AnyPath | bool = True,
        processes: int = 1,
        progress: "Progress | None" = None,
    ) -> "Verification":
        """Check every chain and content hash, and that the log still holds what `seal` vouches for.

        `keys` are the public keys to trust; by default, this user's own. Archived segments are read where
        they were put, or in the folder `archive`, or with `archive=False` not at all. Several `processes`
        share a large log; as with any `multiprocessing`, the script then needs a `__main__` guard.
        """
        return self._verify(seal, keys, self._archives(archive), progress, processes)[0]

    def seal(
        self, file: AnyPath, *, processes: int = 1, progress: "Progress | None" = None
    ) -> "Verification":
        """Verify the log, and write a signed record of where each writer stands to a new `file`."""
        from tracefence.audit.seal import make_seal
        from tracefence.store.signing import Signer

        path, began = self._new_path(file, "seal"), now()
        verification, survey = self._verify(None, (), self._archives(True), progress, processes)
        if not verification.writers:
            raise TracefenceError(f"{self.source.location} has no chain to seal.")
        seal = make_seal(survey.chains.values(), began, len(verification.faults), Signer(self.settings.dir))
        with path.open("xb") as stream:
            stream.write(seal.encoded())
        return verification

    def audit(
        self,
        folder: AnyPath,
        *,
        subject: str | None = None,
        language: str = "en",
        seal: AnyPath | None = None,
        keys: AnyPath | Iterable[AnyPath] = (),
        archive: AnyPath | bool = True,
        processes: int = 1,
        progress: "Progress | None" = None,
        **filters: Unpack[Filters],
    ) -> "Coverage":
        """Write a signed bundle to a new `folder`, of the runs that pass the filters and hold `subject`."""
        from tracefence.audit.archived import watch_pruning, with_archived
        from tracefence.audit.bundle import Bundle
        from tracefence.audit.words import words_in

        path, began = self._new_path(folder, "audit"), now()
        query = self.query(**filters)  # a mistake is reported before the long work
        words_in(language)
        if any(value is not None and not str(value).strip() for value in (subject, *filters.values())):
            raise TracefenceError("A filter or the subject is empty. To audit every run, leave it out.")
        period = Query(
            since=None if query.since is None else max(query.since - RUN_MARGIN, 0),
            until=None if query.until is None else query.until + RUN_MARGIN,
        )
        if not isinstance(self.source, FolderSource):
            archive = False  # it cannot be joined to a cluster, and must then count as unread
        archives, pruned_since = self._archives(archive, period), watch_pruning(self.source)
        with with_archived(self.source, archives, progress, trust_index=seal is None) as source:
            verification, survey = self._verify(seal, keys, archives, progress, processes)
            reader = Reader(source, self.settings)
            bundle = Bundle(reader, filters, began, verification, survey, pruned_since)
            if subject is not None:
                bundle.narrow_to(str(subject))
            bundle.write(path, language, progress)
        return bundle.coverage

    def prune(
        self,
        *,
        keep: str | int | timedelta | None = None,
        max_size: str | int | None = None,
        archive: AnyPath | None = None,
        dry_run: bool = False,
        force: bool = False,
        progress: "Progress | None" = None,
    ) -> "list[Removal]":
        """Archive or delete the closed segments that the rules no longer allow. Each defaults to its setting.

        With `force`, segments with bad lines go too.
        """
        from tracefence.audit.prune import prune, with_rules

        settings = with_rules(self.settings, keep=keep, max_size=max_size, archive=archive)
        return prune(settings, dry_run, force, progress)

    def _archives(self, archive: AnyPath | bool, period: Query | None = None) -> "Archives":
        from tracefence.audit.survey import Archives

        return Archives(archive, self.settings.archive, period)

    def _verify(
        self,
        seal: AnyPath | None,
        keys: AnyPath | Iterable[AnyPath],
        archives: "Archives",
        progress: "Progress | None",
        processes: int,
    ) -> "tuple[Verification, Survey]":
        from tracefence.audit.verify import verify

        paths = [Path(key).expanduser() for key in ([keys] if isinstance(keys, str | os.PathLike) else keys)]
        seal_path = None if seal is None else Path(seal).expanduser()
        return verify(self.source, archives, seal_path, paths, progress, processes)

    def _new_path(self, given: AnyPath, what: str) -> Path:
        path = Path(given).expanduser()
        if os.path.lexists(path):
            raise TracefenceError(f"{path} exists, and an earlier {what} is evidence. Choose a new name.")
        if not path.parent.is_dir():
            raise TracefenceError(f"Cannot write {path}: there is no folder {path.parent}.")
        if path.resolve().parent == self.settings.dir.resolve():
            raise TracefenceError(f"Whoever can change the log could change this {what}. Write it elsewhere.")
        return path
