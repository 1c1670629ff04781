"""The pytest plugin, in suites of its own."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

SUITE = """
import os
import pytest
import tracefence

def price(item):
    assert not os.environ.get("OFFLINE"), "ran"
    return "Error: sold out" if item == "milk" else 42

@pytest.fixture
def tools():
    registry = tracefence.ToolRegistry()
    registry.register(price, sensitive=[])
    return registry

@pytest.mark.tracefence
@pytest.mark.parametrize("item", ["tea", "Tea", "绿茶/../x"])
def test_price(tools, item, tracefence_run):
    assert tools.invoke("price", {"item": os.environ.get("ITEM", item)}).output == 42
    assert [call["tool_name"] for call in tracefence_run.calls] == ["price"]
    assert tracefence_run.findings == []

class TestShop:
    @pytest.mark.tracefence(ignore=r"\\d+")
    def test_finding(self, tools, tracefence_run):
        if not os.environ.get("IDLE"):
            tools.invoke("price", {"item": "milk"})
            assert [finding.rule for finding in tracefence_run.findings] == ["error-in-output"]

@pytest.mark.skip
@pytest.mark.tracefence
def test_skipped():
    pass

def test_without_the_marker(tools, tracefence_run, monkeypatch):
    monkeypatch.delenv("OFFLINE", raising=False)
    tools.invoke("price", {"item": "tea"})
    assert not tracefence_run.trace.roots[0].replayed
"""


def run_pytest(*arguments, **environment):
    """Of the plugins that are installed only the entry point of this one is loaded, which is quicker."""
    command = [sys.executable, "-m", "pytest", "-q", "--strict-markers", "-p", "tracefence", *arguments]
    environment = os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"} | environment
    return subprocess.run(command, capture_output=True, text=True, env=environment, timeout=300).stdout


def recordings():
    return {file.name: file.read_bytes() for file in Path("recordings/test_shop").iterdir()}


def test_a_suite_is_recorded_when_asked_and_replayed_otherwise():
    Path("test_shop.py").write_text(SUITE, encoding="utf-8")
    Path("conftest.py").write_text("import sys\nsys.modules['langchain_core'] = None")

    missing = run_pytest()
    assert "Make it with --tracefence-record" in missing
    assert "1 passed, 1 skipped, 4 errors" in missing

    assert "5 passed" in run_pytest("--tracefence-record", "-p", "xdist", "-n", "2")
    first = recordings()
    assert len({name.lower() for name in first}) == 4
    assert "TestShop.test_finding.json" in first

    assert "5 passed" in run_pytest(OFFLINE="1", TRACEFENCE_KEY="another machine's key")
    assert "5 passed" in run_pytest("--tracefence-record-missing", OFFLINE="1")

    changed = run_pytest(OFFLINE="1", ITEM="coffee", IDLE="1")
    assert "4 failed, 1 passed, 1 skipped in" in changed
    assert '+   "item": "coffee"' in changed
    assert "1 call went unused" in changed

    assert "4 failed" in run_pytest("--tracefence-record", OFFLINE="1")
    assert recordings() == first
    assert not Path(".tracefence").exists()


def test_a_suite_that_does_not_use_it_loads_nothing():
    Path("test_plain.py").write_text(
        "import sys\n"
        "def test_modules():\n"
        "    loaded = {name for name in sys.modules if name.startswith(('tracefence', 'langchain'))}\n"
        "    assert loaded == {'tracefence', 'tracefence.pytest_plugin'}\n"
    )

    assert "1 passed" in run_pytest()


OTHER_STYLES = """
import os
import unittest
import pytest
import tracefence

tools = tracefence.ToolRegistry()
tools.register(lambda item: 42, name="price", sensitive=[])

def buy(item="tea"):
    assert not os.environ.get("BROKEN"), "no key"
    tools.invoke("price", {"item": item})

@pytest.mark.tracefence
class TestShop(unittest.TestCase):
    def test_case(self):
        buy()

    def test_skips(self):
        if os.environ.get("BROKEN"):
            self.skipTest("no key")
        buy()

    def test_part(self):
        with self.subTest():
            buy()

@pytest.mark.tracefence
def test_parts(subtests):
    with subtests.test():
        buy()

@pytest.mark.tracefence("shared.json")
@pytest.mark.parametrize("item", ["tea", "milk"])
def test_shared(item):
    buy(item)

@pytest.mark.tracefence("one.json", "tools")
def test_two_arguments():
    pass
"""


@pytest.fixture
def other_styles():
    Path("test_shop.py").write_text(OTHER_STYLES)
    Path("conftest.py").write_text("import sys\nsys.modules['langchain_core'] = None")


def test_a_test_that_fails_or_skips_without_raising_keeps_its_recording(other_styles):
    run_pytest("--tracefence-record")
    first = recordings()

    run_pytest("--tracefence-record", BROKEN="1")

    assert len(first) == 4
    assert recordings() == first
    assert "unused" not in run_pytest("-k", "test_case or test_skips or test_part", BROKEN="1")


def test_a_file_is_recorded_by_the_first_test_that_names_it_and_must_fit_the_others(other_styles):
    said = run_pytest("--tracefence-record", "-k", "shared or two")

    assert "1 failed, 1 passed" in said
    assert '+   "item": "milk"' in said
    assert "The marker takes one file" in said
