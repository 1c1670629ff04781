import subprocess
import sys
from pathlib import Path

import pytest

from tests.model_server import ModelServer, calls, in_turn, says
from tests.support import ROOT, latest


@pytest.mark.parametrize(("model", "path"), [("ollama:qwen3", ""), ("openai:deepseek-chat", "/v1")])
def test_the_example_agent_runs_through_the_real_client(model, path, monkeypatch):
    Path("workspace").mkdir()
    Path("workspace/笔记.md").write_text("买牛奶", encoding="utf-8")
    monkeypatch.setenv("OPENAI_API_KEY", "none")
    usage = {"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 110}
    replies = in_turn(
        calls("read_file", {"path": "笔记.md"}, "先看笔记。", usage=usage), says("要买牛奶。", usage=usage)
    )

    with ModelServer(replies) as server:
        command = [
            sys.executable,
            ROOT / "examples/notes_agent.py",
            "--model",
            model,
            "--url",
            server.url + path,
            "?",
        ]
        printed = subprocess.check_output(command, text=True, timeout=120)

    trace = latest()
    (record,) = trace.calls
    assert printed == f"{trace.answer}\n" == "要买牛奶。\n"
    assert (record["input_params"], record["thought"]) == ({"path": "笔记.md"}, "先看笔记。")
    assert "买牛奶" in record["output_result"]
    assert (trace.token_usage.total, trace.of_kind("llm")[0].field("model")) == (220, model.partition(":")[2])
    assert "read_file" in trace.of_kind("llm")[0].field("tools")
