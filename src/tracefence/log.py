"""`open_log`: reading a log from Python. The command line and the viewer use this and nothing lower."""

import os

from tracefence.analysis.reader import Analyses
from tracefence.audit.reader import Auditing
from tracefence.settings import load_settings
from tracefence.store.folder import FolderSource
from tracefence.store.indexer import Progress


class Log(Analyses, Auditing):
    """An open log. Every call sees all that has been written so far. Threads may share one."""


def open_log(dir_or_url: str | os.PathLike[str] | None = None, *, progress: Progress | None = None) -> Log:
    """Open a log folder, an archive folder or an exported file; by default, the folder that `record()` uses.

    `progress(done, total)` is called while new lines are indexed.
    """
    settings = load_settings(dir=dir_or_url)
    return Log(FolderSource(settings.dir, progress), settings)
