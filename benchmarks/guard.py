"""What the guard costs, as ratios to the unguarded call in the same run.

python benchmarks/guard.py
"""

import os
import shutil
import subprocess
import tempfile
import time
from pathlib import Path

from langchain.agents import create_agent
from langchain_core.language_models import GenericFakeChatModel
from langchain_core.messages import AIMessage
from langchain_core.tools import tool

import tracefence
from tracefence.langchain import GuardMiddleware, file_tools

FILES = 2000
LINE = "第一季度 revenue rose by four per cent\n"
CONTENT = (LINE * 24).encode()[:1024].rpartition(b"\n")[0].ljust(1024)


def compare(label, plain, guarded, count=1, rounds=15, clock=time.process_time):
    """The two take turns, and the best round of each counts."""
    best = [float("inf")] * 2
    for _ in range(rounds):
        for side, work in enumerate((plain, guarded)):
            began = clock()
            work()
            best[side] = min(best[side], (clock() - began) / count * 1e6)
    print(f"{label:<52}{best[0]:>12,.1f}{best[1]:>12,.1f}{best[1] / best[0]:>7.2f}x", flush=True)


def make_files(pattern):
    names = [pattern.format(number) for number in range(FILES)]
    for name in names:
        Path("workspace", name).parent.mkdir(parents=True, exist_ok=True)
        Path("workspace", name).write_bytes(CONTENT)
    return names


def read_each(opener, paths, mode):
    encoding = None if "b" in mode else "utf-8"

    def work():
        for path in paths:
            with opener(path, mode, encoding=encoding) as file:
                file.read()

    return work


def reads(label, guard, names, mode="r", spell=str):
    absolute = [f"{guard.root}/{name}" for name in names]
    guarded = read_each(guard.open, [spell(name) for name in names], mode)
    compare(f"1 KB read, {label}", read_each(open, absolute, mode), guarded, len(names))


class Model(GenericFakeChatModel):
    def bind_tools(self, tools, **options):
        return self


@tool
def load(path: str) -> str:
    """Read a file."""
    return Path("workspace", path).read_text()


def agent_run(middleware, steps=20):
    def work():
        calls = [{"name": "load", "args": {"path": f"{n}.md"}, "id": str(n)} for n in range(steps)]
        model.messages = iter([*(AIMessage("", tool_calls=[call]) for call in calls), "done"])
        agent.invoke({"messages": ["go"]})

    model = Model(messages=iter([]))
    agent = create_agent(model, [load], middleware=middleware)
    return work


def main():
    print(f"{'':<52}{'plain, µs':>12}{'guarded, µs':>12}")
    top, nested, deep = map(make_files, ("{}.md", "报告/{}.md", "src/app/models/{}.py"))
    guard = tracefence.WorkspaceGuard("workspace")
    patterned = tracefence.WorkspaceGuard("workspace", deny=["机密/", "*.csv"], allow=["*.md", "*.py"])
    reads("text", guard, top)
    reads("bytes", guard, top, "rb")
    reads("Chinese folder", guard, nested)
    reads("three folders down", guard, deep)
    reads("allow and deny patterns", patterned, top)
    reads("absolute path", guard, top, spell=lambda name: f"{guard.root}/{name}")
    reads("Path object", guard, top, spell=Path)
    reads("path with '..'", guard, top, spell="src/../{}".format)
    reads("dot-name", guard, make_files(".notes/{}.md"))
    for name in top:
        Path("workspace", f"link-{name}").symlink_to(name)
    Path("workspace/latest").symlink_to("报告")
    reads("link to the file", guard, [f"link-{name}" for name in top])
    reads("link to its folder", guard, [f"latest/{name}" for name in top])
    for extra in (*Path("workspace").glob("link-*"), Path("workspace/latest")):
        extra.unlink()
    shutil.rmtree("workspace/.notes")
    with tracefence.record("log"), tracefence.span("reads"):
        reads("recording on (one log line each)", guard, top)

    compare("agent step with GuardMiddleware", agent_run([]), agent_run([GuardMiddleware(guard)]), 20)

    wall = {"rounds": 5, "clock": time.perf_counter}
    grep = next(each for each in file_tools(guard) if each.name == "grep")
    for pattern in ("missing", "miss.*ing"):
        compare(
            f"grep {pattern!r} in {3 * FILES:,} files, against GNU grep",
            lambda pattern=pattern: subprocess.run(["grep", "-r", pattern, "workspace"]),
            lambda pattern=pattern: grep.invoke({"pattern": pattern}),
            **wall,
        )
    if shutil.which("bwrap"):
        for label, confined in (
            ("no files", tracefence.WorkspaceGuard("empty")),
            (f"{3 * FILES:,} files", guard),
        ):
            compare(
                f"shell command, workspace of {label}",
                lambda: subprocess.run(["bash", "-c", "true"]),
                lambda confined=confined: confined.run("true"),
                **wall,
            )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.environ["XDG_STATE_HOME"] = f"{folder}/state"
        os.chdir(folder)
        main()
