"""What the `tracefence_run` fixture gives."""

import tempfile
from contextlib import ExitStack
from pathlib import Path
from typing import Self

import pytest

from tracefence.analysis.findings import Finding
from tracefence.api import record
from tracefence.errors import TraceNotFound
from tracefence.log import open_log
from tracefence.replay_api import traces_of
from tracefence.replaying.new_runs import NewRuns
from tracefence.traces.calls import CallRecord
from tracefence.traces.trace import Trace


class AgentRun:
    """The runs of one test. They go to a log of its own, which is shipped nowhere and goes with the test."""

    def __enter__(self) -> Self:
        self._runs = NewRuns()
        with ExitStack() as stack:
            self._folder = Path(stack.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True)))
            stack.enter_context(record(self._folder, capture="full", mask="tag", write="direct", ship=""))
            stack.enter_context(self._runs.watched())
            self._exits = stack.pop_all()
        return self

    def __exit__(self, *exception: object) -> None:
        self._exits.close()

    @property
    def traces(self) -> list[Trace]:
        """Every run so far, oldest first."""
        return traces_of(self._runs)

    @property
    def trace(self) -> Trace:
        """The last run."""
        return self._some_traces()[-1]

    @property
    def calls(self) -> list[CallRecord]:
        """The record of each tool call, in all runs."""
        return [call for trace in self._some_traces() for call in trace.calls]

    @property
    def findings(self) -> list[Finding]:
        """What `tracefence check` finds, in all runs."""
        folders, found = {trace_id: folder for folder, trace_id in self._runs}, []
        for trace in self._some_traces():
            with open_log(folders[trace.trace_id]) as log:
                log.source.refresh()
                found += log.check(trace)
        return found

    def _some_traces(self) -> list[Trace]:
        """A test that asserts on no calls or no findings must not pass because nothing ran."""
        if not (traces := self.traces):
            raise TraceNotFound("The test has not run an agent yet.")
        return traces


RUN = pytest.StashKey[AgentRun]()
