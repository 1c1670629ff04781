"""`tracefence replay`. The script needs no framework, so that each process is quick."""

import json
import runpy
import subprocess
import sys
from pathlib import Path
from unittest import mock

import pytest

import tracefence
from tests.support import cli, latest

SCRIPT = """
import sys
import tracefence

def price(item):
    print("ran")
    return 42

tools = tracefence.ToolRegistry()
tools.register(price, sensitive=[])
with tracefence.context(session_id="chat"):
    print(tools.invoke("price", {"item": sys.argv[1]}).output)
sys.exit(int(sys.argv[2]) if sys.argv[2:] else None)
"""


def command(*arguments, status=0):
    code = "import sys; sys.modules['langchain_core'] = None; from tracefence.cli.main import main; main()"
    done = subprocess.run(
        [sys.executable, "-c", code, *arguments], capture_output=True, text=True, timeout=120
    )
    assert done.returncode == status, done.stderr
    return done


@pytest.fixture
def trace_id():
    Path("agent.py").write_text(SCRIPT)
    with tracefence.record(), mock.patch.object(sys, "argv", ["", "tea"]), pytest.raises(SystemExit):
        runpy.run_path("agent.py")
    return latest().trace_id


def test_the_script_runs_unchanged_from_an_id_a_session_a_file_or_the_latest_real_run(trace_id):
    cli("export", "-o", "run.jsonl")

    for source in ([trace_id[:6]], ["--session", "chat"], ["run.jsonl"], [], [trace_id, "-m"], ["-m"]):
        done = command("replay", *source, "agent" if "-m" in source else "agent.py", "tea")
        assert (done.stdout, latest().roots[0].metadata["replay_of"]) == ("42\n", trace_id)
        assert "1 call replayed, 0 live" in done.stderr


def test_a_difference_exits_1_with_its_diff_and_no_traceback(trace_id):
    done = command("replay", trace_id, "agent.py", "coffee", status=1)

    assert '+   "item": "coffee"' in done.stderr
    assert (done.stdout, "Traceback" in done.stderr) == ("", False)


def test_json_is_all_that_is_on_stdout(trace_id):
    done = command("replay", "--json", trace_id, "--result", "price=7", "agent.py", "tea", "3", status=3)
    parted = command("replay", "--json", trace_id, "agent.py", "coffee", status=1)

    assert (json.loads(done.stdout)["replayed"], done.stderr) == (1, "7\n")
    assert json.loads(parted.stdout.splitlines()[-1])["difference"]["aspect"] == "arguments"


def test_a_live_run_says_how_to_compare_it(trace_id):
    done = command("replay", trace_id, "--live", "tools", "agent.py", "tea")

    assert done.stdout == "ran\n42\n"
    assert f"tracefence diff {trace_id[:8]} {latest().trace_id[:8]}" in done.stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["ffff", "agent.py"], "No trace id"),
        (["gone.jsonl", "agent.py"], "neither a trace id nor a file"),
        (["--session", "other", "agent.py"], "of the session 'other'"),
        (["--result", "7", "agent.py"], "not STEP=VALUE"),
        (["--save", "package.json"], "not replaced"),
        ([], "Give the SCRIPT"),
    ],
)
def test_what_cannot_be_done_exits_2_with_the_cause(trace_id, arguments, message):
    Path("package.json").write_text("{}")

    assert message in cli("replay", *arguments, status=2).stderr


def test_a_script_that_fails_before_its_calls_is_not_said_to_have_parted(trace_id):
    Path("broken.py").write_text("raise KeyError('OPENAI_API_KEY')")
    Path("gives_up.py").write_text("raise SystemExit(3)")
    Path("idle.py").write_text("")

    assert command("replay", "broken.py", status=1).stderr.endswith("KeyError: 'OPENAI_API_KEY'\n")
    assert command("replay", "gives_up.py", status=3).stderr == ""
    assert "1 call went unused" in command("replay", "idle.py", status=1).stderr


def test_a_difference_inside_a_task_group_has_no_traceback_either(trace_id):
    in_a_group = """
async def main():
    async with asyncio.TaskGroup() as group:
        group.create_task(tools.ainvoke("price", {"item": "coffee"}))
asyncio.run(main())
"""
    Path("agent.py").write_text("import asyncio" + SCRIPT.partition("with tracefence")[0] + in_a_group)

    done = command("replay", trace_id, "agent.py", status=1)

    assert '+   "item": "coffee"' in done.stderr
    assert "Traceback" not in done.stderr
