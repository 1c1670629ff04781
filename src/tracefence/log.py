"""`open_log`: reading a log from Python. The command line and the viewer use this and nothing lower."""

import os
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from tracefence.analysis.reader import Analyses
from tracefence.audit.reader import Auditing
from tracefence.errors import LogError
from tracefence.events.lines import Line
from tracefence.settings import load_settings
from tracefence.settings.shipping import parse_url
from tracefence.store.folder import FolderSource
from tracefence.store.indexer import Progress

if TYPE_CHECKING:
    from tracefence.ship.cluster.source import ClusterSource
    from tracefence.store.retention import Removal


class Log(Analyses, Auditing):
    """An open log. Every call sees all that has been written so far. Threads may share one."""


class _ClusterLog(Log):
    source: "ClusterSource"

    def follow(self, **options: Any) -> Iterator[Line]:
        raise LogError("A cluster cannot be followed. Follow the log folder on the host that writes it.")

    def prune(self, **rules: Any) -> "list[Removal]":
        from tracefence.ship.cluster.prune import prune

        return prune(self.source, self.settings, **rules)


def open_log(dir_or_url: str | os.PathLike[str] | None = None, *, progress: Progress | None = None) -> Log:
    """Open a log folder, an archive folder, an exported file, or the cluster that a log was shipped to.

    The default is the folder that `record()` uses. `progress(done, total)` is called during long work:
    indexing new lines, a search, or a pass over all runs.
    """
    if isinstance(dir_or_url, str) and "://" in dir_or_url:
        from tracefence.ship.cluster.source import ClusterSource

        settings = load_settings()
        return _ClusterLog(ClusterSource(parse_url(dir_or_url), settings.shipping), settings)
    settings = load_settings(dir=dir_or_url)
    return Log(FolderSource(settings.dir, progress), settings)
