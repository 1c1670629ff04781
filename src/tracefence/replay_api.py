"""`replay`: running an agent with the answers of a recording."""

import importlib.util
import os
from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from pathlib import Path
from types import TracebackType
from typing import Any, Self, TypeAlias

import tracefence
from tracefence.errors import TracefenceError, TraceNotFound
from tracefence.log import Log, open_log
from tracefence.recorder import current
from tracefence.replaying import ReplayError, files
from tracefence.replaying.from_traces import pool_contents, recording_of
from tracefence.replaying.new_runs import NewRuns
from tracefence.replaying.plan import Plan, Step
from tracefence.replaying.player import Player
from tracefence.replaying.recording import Recording
from tracefence.replaying.requests import Normaliser, Patterns
from tracefence.replaying.stage import Stage
from tracefence.traces.trace import Trace

Source: TypeAlias = str | os.PathLike[str] | Trace | None
Folder: TypeAlias = str | os.PathLike[str] | None


class Replay:
    """Active inside its `with` block, for all threads. Leaving the block raises if the run parted."""

    def __init__(self, recording: Recording, plan: Plan, normaliser: Normaliser, folder: Folder) -> None:
        self._recording, self._plan, self._normaliser, self._folder = recording, plan, normaliser, folder
        self._stage = Stage(Player(recording, plan, normaliser))
        self._exits = ExitStack()
        self._used = False

    @property
    def traces(self) -> list[Trace]:
        """The new runs, oldest first."""
        return traces_of(self._stage.runs)

    @property
    def trace(self) -> Trace:
        """The last new run."""
        if not (traces := self.traces):
            raise TraceNotFound("Nothing has run in this replay.")
        return traces[-1]

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            fresh = (
                Stage(Player(self._recording, self._plan, self._normaliser)) if self._used else self._stage
            )
            stack.enter_context(fresh.active())
            self._stage, self._used = fresh, True
            if current.default_recorder() is None:
                stack.enter_context(tracefence.record(self._folder))
            if importlib.util.find_spec("langchain_core"):
                from tracefence.langchain.patching import patched

                stack.enter_context(patched(self._stage))
            self._exits = stack.pop_all()
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: TracebackType | None) -> None:
        __tracebackhide__ = True  # for pytest
        self._exits.close()
        if failure := self.verdict(error):
            raise failure.with_traceback(None) from failure.__cause__

    def verdict(self, error: BaseException | None) -> TracefenceError | None:
        """Why the replay fails if the program ends now, with `error` or without.

        An error of the program's own is the better explanation of calls that went unused.
        """
        player = self._stage.player
        if error is None or (isinstance(error, SystemExit) and not error.code):
            player.finish()
        return None if isinstance(error, KeyboardInterrupt) else player.failure


def replay(
    trace: Source = None,
    *,
    session: str | None = None,
    dir: Folder = None,
    ignore: Patterns = (),
    live: str | Iterable[str] = (),
    live_from: Step | None = None,
    results: Mapping[Step, Any] | None = None,
) -> Replay:
    """Inside the block, model replies, tool results, retrievals and errors come from a recording.

    `trace` is an id in the log `dir` (by default the latest run), an exported file or a test's recording.
    `session` takes a whole conversation. `ignore` has regular expressions for text that may differ.

    What if: `live` is "model", "tools" or names of tools; `live_from` is the first step that is live; and
    `results` maps a step, or a tool's name, to another result.
    """
    recording = find_recording(trace, session, dir)
    folder = dir if dir and os.path.isdir(dir) else None
    return Replay(recording, Plan(recording, live, live_from, results), Normaliser(ignore), folder)


def find_recording(trace: Source, session: str | None, folder: Folder) -> Recording:
    if isinstance(trace, Trace):
        return recording_of([trace])
    if trace is not None and (isinstance(trace, os.PathLike) or not could_be_an_id(trace)):
        return _from_file(Path(trace), session)
    if trace and session is not None:
        raise ReplayError("Give either a trace or a session, not both.")
    recorder = current.default_recorder()
    if recorder:
        recorder.flush()
    with open_log(folder or (recorder.settings.dir if recorder else None)) as log:
        if session is not None:
            return recording_of(_runs(log, session))
        return recording_of([log.trace(trace) if trace else _latest(log)])


def traces_of(runs: NewRuns) -> list[Trace]:
    """Each with all of its content read, so that it outlasts its log."""
    found = list(runs)
    with ExitStack() as stack:
        logs = {folder: stack.enter_context(open_log(folder)) for folder in {folder for folder, _ in found}}
        for log in logs.values():
            log.source.refresh()
        traces = [logs[folder].load(trace_id) for folder, trace_id in found]
        pool_contents(traces)
    return [trace for trace in traces if trace.events]


def could_be_an_id(text: str) -> bool:
    return not text.strip().strip("0123456789abcdefABCDEF-") and not os.path.isfile(text)


def _is_replay(trace: Trace) -> bool:
    return any("replay_of" in root.metadata for root in trace.roots)


def _latest(log: Log) -> Trace:
    log.require_runs()
    return next((trace for trace in log.traces() if not _is_replay(trace)), None) or log.trace()


def _runs(log: Log, session: str | None) -> list[Trace]:
    log.require_runs()
    if not (traces := list(log.traces(oldest_first=True, session=session))):
        raise TraceNotFound(
            f"No run in {log.source.location} is of the session {session!r}. `tracefence ls` lists them."
        )
    return traces


def _from_file(path: Path, session: str | None) -> Recording:
    if not path.is_file():
        advice = " For a run in a log folder, give its id and the folder as `dir`." if path.is_dir() else ""
        raise ReplayError(f"{str(path)!r} is neither a trace id nor a file.{advice}")
    if files.is_recording(path):
        if session is not None:
            raise ReplayError(f"{path} is a test's recording, which has no sessions to choose from.")
        return files.load(path)
    with open_log(path) as log:
        if problems := log.problems():
            raise ReplayError(f"The export is damaged, so calls may be missing from it. {problems[0]}")
        return recording_of(_runs(log, session))
