"""A log read together with its archived segments, as if none had been moved."""

import os
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from tracefence.audit.survey import Archives
from tracefence.events.lines import Tombstone
from tracefence.store.database import Database
from tracefence.store.folder import FolderSource
from tracefence.store.indexer import Progress
from tracefence.store.segments import Segment
from tracefence.store.source import Source
from tracefence.store.tombstones import tombstones_of


@contextmanager
def with_archived(
    source: Source, archives: Archives, progress: Progress | None, *, trust_index: bool
) -> Iterator[Source]:
    """Freshly refreshed. A run can lie partly in each place, so one index must cover both."""
    listed = source.segments() if isinstance(source, FolderSource) else []
    if not (isinstance(source, FolderSource) and (archived := archives.segments_of(source, listed))):
        if not trust_index:
            _discard_index(source)
        source.refresh()
        yield source
        return
    with tempfile.TemporaryDirectory(prefix="tracefence-audit-") as folder:
        for segment in (*listed, *archived):
            _link(segment, Path(folder))
        with closing(FolderSource(Path(folder), progress)) as joined:
            joined.refresh()
            yield joined


def watch_pruning(source: Source) -> Callable[[], list[Tombstone]]:
    """Returns a function that tells what has been pruned since now, and so from under a reader."""
    before = {stone.file for stone in tombstones_of(source)}
    return lambda: [stone for stone in tombstones_of(source) if stone.file not in before]


def _link(segment: Segment, folder: Path) -> None:
    """Under both names, for it may be compressed meanwhile."""
    for path in {segment.path, segment.compressed_path}:
        if os.name == "nt":  # where a link takes a privilege
            with suppress(FileNotFoundError):
                shutil.copy2(path, folder)
        else:
            (folder / path.name).symlink_to(path.absolute())


def _discard_index(source: Source) -> None:
    """No seal covers the index, and an edited one could hide a run. The next refresh builds it again."""
    if isinstance(source, FolderSource) and source.path.is_dir():
        source.close()
        database = Database(source.path)
        with database.writing():
            database.connection.close()
            database.delete()
