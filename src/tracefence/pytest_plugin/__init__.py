"""The pytest plugin. A suite that uses neither its marker nor its fixture loads only this file."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from tracefence.pytest_plugin.agent_run import AgentRun

MARKER = "tracefence"


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("tracefence")
    for flag, which, summary in (
        ("--tracefence-record", "all", "Run the tests marked `tracefence` live, and record those that pass."),
        ("--tracefence-record-missing", "missing", "The same, but only for tests that have no recording."),
    ):
        group.addoption(flag, dest="tracefence_record", action="store_const", const=which, help=summary)


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers",
        f"{MARKER}(file=None, session=, ignore=, live=, live_from=, results=): "
        "answer the test's model, tool and retriever calls from a recording",
    )


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    if any(item.get_closest_marker(MARKER) for item in items):
        from tracefence.pytest_plugin import marked

        if not config.pluginmanager.is_registered(marked):
            config.pluginmanager.register(marked)


@pytest.fixture
def tracefence_run(request: pytest.FixtureRequest) -> Iterator[AgentRun]:
    """The `trace`, `calls` and `findings` of what the test has run. Without the marker, that is live."""
    from tracefence.pytest_plugin.agent_run import RUN, AgentRun

    if run := request.node.stash.get(RUN, None):
        yield run
    else:
        with AgentRun() as run:
            yield run
