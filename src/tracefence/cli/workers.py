"""Recording in the workers that a script spawns. They import this, so it must not import click."""

import multiprocessing
from pathlib import Path

from tracefence.api import Recording, record


class _RecordsWhenUnpickled:
    """A spawned worker gets its parent's config by pickle. It would have run a `record()` in the script."""

    def __init__(self, folder: str | Path | None) -> None:
        self.recording = record(folder)

    def __reduce__(self) -> tuple[object, ...]:
        return _RecordsWhenUnpickled, (self.recording.dir,)


def record_with_workers(folder: str | None) -> Recording:
    config = multiprocessing.current_process()._config  # type: ignore[attr-defined]
    config["tracefence"] = spawned = _RecordsWhenUnpickled(folder)
    return spawned.recording
