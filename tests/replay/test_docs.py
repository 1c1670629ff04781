import multiprocessing
import os
import re
import shlex
import sys
import textwrap
from pathlib import Path
from unittest import mock

import pytest

from tests.model_server import ModelServer, calls, says
from tests.support import ROOT, cli
from tracefence.recorder import current


def reply(request):
    last = request["messages"][-1]
    return (
        says(f"I see: {last['content']}")
        if last["role"] == "tool"
        else calls("order_status", {"number": "#1042"})
    )


def test_the_walk_from_a_finding_to_a_regression_test_runs_as_written(capsys, monkeypatch):
    walk = (
        (ROOT / "docs/replay.md").read_text("utf-8").partition("## From a finding")[2].partition("\n## ")[0]
    )
    for code in map(textwrap.dedent, re.findall(r"```python\n(.*?)```", walk, re.DOTALL)):
        Path(code.split()[1]).write_text(code)
    blocks = re.findall(r"```sh\n(.*?)```", walk, re.DOTALL)
    commands = iter(
        shlex.split(line, comments=True) for block in blocks for line in block.strip().splitlines()
    )
    wrong, right = re.search(r"change `(.*?)` to `(.*?)`", walk).groups()

    def next_command(*, live=False, status=0):
        """In this process, which has LangChain loaded, with what a new one would not have put back."""
        program, *arguments = next(commands)
        server.requests.clear()
        with mock.patch.dict(os.environ, OPENAI_BASE_URL=f"{server.url}/v1", OPENAI_API_KEY="none"):
            if not live:
                del os.environ["OPENAI_API_KEY"]
            if program == "pytest":
                assert pytest.main(arguments) == status
                printed = capsys.readouterr().out
            else:
                printed = cli(*arguments, status=status).stdout
        current.turned_on.clear()
        for module in ("shop", "test_shop"):
            sys.modules.pop(module, None)
        assert bool(server.requests) == live
        return printed

    monkeypatch.setattr(sys, "path", sys.path.copy())
    monkeypatch.setattr(sys, "argv", [])
    monkeypatch.setattr(
        multiprocessing.current_process(), "_config", multiprocessing.current_process()._config.copy()
    )
    with ModelServer(reply) as server:
        answer = next_command(live=True)
        assert "error-in-output" in next_command(status=1)
        assert next_command() == answer == "I see: Error: no such order\n"
        next_command()
        assert "error-in-output" in next_command(status=1)
        Path("shop.py").write_text(Path("shop.py").read_text().replace(wrong, right))
        next_command(live=True)
        assert "1 passed" in next_command()
    assert next(commands, None) is None
