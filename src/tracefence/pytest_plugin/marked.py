"""The hooks for tests with the marker. A replay lasts from before their fixtures until after them."""

import hashlib
import os
import re
from collections.abc import Generator
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

import pytest

from tracefence.errors import TracefenceError, did_you_mean
from tracefence.pytest_plugin import MARKER
from tracefence.pytest_plugin.agent_run import RUN, AgentRun
from tracefence.replay_api import Replay, replay
from tracefence.replaying import ReplayMismatch, files
from tracefence.replaying.from_traces import recording_of
from tracefence.replaying.requests import Normaliser

OPTIONS = ("file", "session", "ignore", "live", "live_from", "results")
MAX_NAME = 100


class _Test:
    def __init__(self, item: pytest.Item, marker: pytest.Mark) -> None:
        self.options = dict(marker.kwargs)
        for name in self.options.keys() - OPTIONS:
            raise TracefenceError(f"{name!r} is not an option of the marker.{did_you_mean(name, OPTIONS)}")
        named = [*marker.args, *filter(None, [self.options.pop("file", None)])]
        if named[1:] or not all(isinstance(name, str | os.PathLike | None) for name in named):
            raise TracefenceError("The marker takes one file. Give its other options by name, as in live=...")
        self.file = (item.path.parent / named[0]).resolve() if any(named) else _file_of(item)
        self.normaliser = Normaliser(self.options.get("ignore", ()))
        self.exits = ExitStack()
        self.replay: Replay | None = None
        self.is_reported = False
        self.subtest_error: BaseException | None = None
        self._saved = item.config.stash.setdefault(_SAVED, set())

    def records(self, which: str | None) -> bool:
        """An export is evidence, and a what-if is about the run that it names, so neither is replaced.

        Nor is a file that another test has just recorded, which this one has to fit from now on.
        """
        if not self.file.exists():
            if which is None:
                raise TracefenceError(f"There is no recording {self.file}. Make it with --tracefence-record.")
            return True
        is_what_if = self.options.get("results") or self.options.get("live_from")
        return (
            which == "all"
            and files.may_replace(self.file)
            and not is_what_if
            and self.file not in self._saved
        )

    def check(self, error: BaseException | None) -> None:
        """Fails the test if it has parted from its recording, whatever it made of that."""
        __tracebackhide__ = True
        if self.replay and not self.is_reported and (failure := self.replay.verdict(error)):
            self.is_reported = True
            advice = " If the change is meant, use --tracefence-record." * isinstance(failure, ReplayMismatch)
            raise _failed(f"{failure}\nThe recording is {self.file}.{advice}") from None

    def save(self, run: AgentRun) -> None:
        try:
            files.save(recording_of(run.traces), self.file, self.normaliser)
        except TracefenceError as error:
            raise _failed(str(error)) from None
        self._saved.add(self.file)


_TEST = pytest.StashKey[_Test]()
_SAVED = pytest.StashKey[set[Path]]()


def pytest_runtest_setup(item: pytest.Item) -> None:
    """After pytest has skipped what it skips, and before it sets fixtures up."""
    if marker := item.get_closest_marker(MARKER):
        try:
            test = item.stash[_TEST] = _Test(item, marker)
            item.stash[RUN] = test.exits.enter_context(AgentRun())
            if not test.records(item.config.getoption("tracefence_record")):
                test.replay = replay(test.file, **test.options).__enter__()
                test.exits.callback(_leave, test.replay)
        except TracefenceError as error:
            raise _failed(str(error)) from None


@pytest.hookimpl(wrapper=True, specname="pytest_runtest_setup")
def pytest_runtest_setup_checked(item: pytest.Item) -> Generator[None, Any, None]:
    yield from _checked_if_it_raises(item)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item: pytest.Item) -> Generator[None, Any, None]:
    yield from _checked_if_it_raises(item)
    if test := item.stash.get(_TEST, None):
        error = _error_kept_by(item) or test.subtest_error
        test.check(error)
        # Only a test that passed is recorded: one that failed for want of a key must not cost a good file.
        if test.replay is None and error is None:
            test.save(item.stash[RUN])


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item: pytest.Item, call: pytest.CallInfo[None]) -> Generator[None, Any, Any]:
    """A subtest that fails is reported at once, and raises nothing."""
    report = yield
    if report.failed and call.excinfo and (test := item.stash.get(_TEST, None)):
        test.subtest_error = call.excinfo.value
    return report


@pytest.hookimpl(wrapper=True)
def pytest_runtest_teardown(item: pytest.Item) -> Generator[None, Any, None]:
    try:
        yield from _checked_if_it_raises(item)
    finally:
        if test := item.stash.get(_TEST, None):
            del item.stash[_TEST]
            test.exits.close()


def _checked_if_it_raises(item: pytest.Item) -> Generator[None, Any, None]:
    try:
        yield
    except BaseException as error:
        if test := item.stash.get(_TEST, None):
            test.check(error)
        raise


def _error_kept_by(item: pytest.Item) -> BaseException | None:
    """A `unittest` case raises nothing when it fails or skips. pytest keeps the error for its report."""
    return next((kept.value for kept in getattr(item, "_excinfo", None) or ()), None)


def _leave(active: Replay) -> None:
    with suppress(TracefenceError):  # `check` has reported it
        active.__exit__(None, None, None)


def _failed(message: str) -> BaseException:
    return pytest.fail.Exception(message.strip(), pytrace=False)


def _file_of(item: pytest.Item) -> Path:
    """A name that every file system takes. Where it had to be changed, a hash keeps it unique."""
    name = ".".join([*(node.name for node in item.listchain() if isinstance(node, pytest.Class)), item.name])
    safe = re.sub(r"[^\w.-]+", "-", name).encode()[:MAX_NAME].decode(errors="ignore").strip("-")
    if safe != name:
        safe += f"-{hashlib.sha256(name.encode()).hexdigest()[:8]}"
    return item.path.parent / "recordings" / item.path.stem / f"{safe}.json"
