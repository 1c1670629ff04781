import logging
import os
import shutil

import pytest
from hypothesis import HealthCheck, settings

import tracefence
from tracefence.masking import declared
from tracefence.recorder import core, current

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


def pytest_runtest_setup(item):
    for marker in item.iter_markers("needs"):
        if not shutil.which(marker.args[0]):
            (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{marker.args[0]} is not installed")


def pytest_configure(config):
    config.addinivalue_line(
        "markers", "needs(program): skipped without the program, except in CI, where it fails"
    )


@pytest.fixture(autouse=True)
def isolated(tmp_path, tmp_path_factory, monkeypatch):
    """Each test runs in an empty folder, with its own state folder, a fixed key and no telemetry."""
    for name in list(os.environ):
        if name.startswith(("TRACEFENCE_", "LANGSMITH_", "LANGCHAIN_", "OTEL_")) or name.lower().endswith(
            "_proxy"
        ):
            monkeypatch.delenv(name)
    home = tmp_path_factory.mktemp("user")
    monkeypatch.setenv("XDG_STATE_HOME", str(home / "state"))
    monkeypatch.setenv("XDG_CACHE_HOME", str(home / "cache"))
    monkeypatch.setenv("TRACEFENCE_KEY", "the key of the test suite")
    monkeypatch.setenv("COLUMNS", "160")
    monkeypatch.chdir(tmp_path)
    yield
    current.turned_on.clear()
    core.close_all()
    for known in (core._recorders, core._recent, core._folders):
        known.clear()
    declared.DECLARED.clear()
    declared._FUNCTIONS.clear()


@pytest.fixture
def recording():
    """Recording is on, into ./.tracefence."""
    with tracefence.record() as recording:
        yield recording


@pytest.fixture(autouse=True)
def no_swallowed_fault(request, caplog):
    """Recorder faults are only logged. Here one fails the test, unless the test asks for `caplog`."""
    yield
    if "caplog" not in request.node._fixtureinfo.argnames:
        loggers = ("tracefence", "langchain_core.callbacks")
        faults = [
            r
            for r in caplog.get_records("call")
            if r.levelno >= logging.WARNING and r.name.startswith(loggers)
        ]
        assert not [fault.getMessage() for fault in faults]
