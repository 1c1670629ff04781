import csv
import importlib
import io
import json
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from rich.cells import cell_len

import tracefence
from tests.analysis.runs import agent_run, model_call, retrieval, tool_call
from tests.support import cli, cli_json, latest, raw_log, run_python, segment_paths, strict_json
from tracefence.cli import progress
from tracefence.cli.screen import Screen

COMMAND = [sys.executable, "-m", "tracefence"]


def command(*arguments):
    return subprocess.run([*COMMAND, *arguments], capture_output=True, text=True, timeout=120)


@pytest.fixture
def three_runs(recording):
    with tracefence.context(session_id="s1", user_id="bob@example.com", tags="beta"):
        tool_call("read")
    with tracefence.context(session_id="s10"):
        tool_call("read_file", ValueError("no"))
    tool_call("write")


@pytest.mark.parametrize(
    ("arguments", "names"),
    [
        ([], ["write", "read_file", "read"]),
        (["--limit", "1"], ["write"]),
        (["--limit", "0"], ["write", "read_file", "read"]),
        (["--status", "failure"], ["read_file"]),
        (["--session", "s1"], ["read"]),
        (["--tool", "read"], ["read"]),
        (["--tag", "beta", "--user", "bob@example.com"], ["read"]),
        (["--since", "1h"], ["write", "read_file", "read"]),
        (["--since", "2999-01-01"], []),
        (["--until", "1h"], []),
    ],
)
def test_ls_filters(three_runs, arguments, names):
    rows = cli_json("ls", "--json", *arguments)

    assert [row["name"] for row in rows] == names
    assert all(row.keys() >= {"trace_id", "session_id", "status"} for row in rows)


@pytest.mark.parametrize(
    ("arguments", "advice"),
    [
        (["ls", "--since", "last week"], 'Write "2h" or "7d" ago'),
        (["ls", "--status", "failed"], "Did you mean 'failure'?"),
        (["show", "--step", "9"], "Give a number from 1 to 1"),
        (["show", "zz"], "`tracefence ls` lists them"),
        (["shwo"], "Did you mean 'show'?"),
        (["export", "--session", "none"], "nothing to export"),
        (["export", "--output", "no/such/file"], "there is no folder"),
        (["export", "--output", "20270101T000000Z-0123456789abcdef-0000.jsonl"], "named as a segment"),
        (["show", "\udcff"], "No trace id"),
        (["why", "45 days"], "give --expect '45 days'"),
        (["run", "python", "agent.py"], "Leave out the word python"),
        (["run", "missing.py"], "There is no script 'missing.py'"),
    ],
)
def test_a_mistake_gets_advice(three_runs, arguments, advice, monkeypatch):
    monkeypatch.setattr(sys, "path", sys.path.copy())
    monkeypatch.setattr(sys, "argv", [])
    monkeypatch.setenv("TRACEFENCE_DIR", ".tracefence")

    assert advice in cli(*arguments, status=2).stderr


@pytest.mark.parametrize(
    ("name", "status"), [("ls", 0), ("show", 2), ("export", 2), ("check", 2), ("stats", 2)]
)
def test_an_empty_log_says_how_to_record_and_is_not_created(name, status, tmp_path):
    result = cli(name, status=status)

    assert (result.stdout, "tracefence run agent.py" in result.stderr, list(tmp_path.iterdir())) == (
        "",
        True,
        [],
    )


def test_show_tells_the_run_in_order(recording):
    agent_run(
        ("read", {"path": "报告.md"}, "第一章"), thought="先读报告。", question="总结报告", answer="共一章。"
    )

    shown, position = cli("show").stdout, 0
    for part in (
        "110 in, 15 out",
        "总结报告",
        "thought: 先读报告。",
        'read(path="报告.md")',
        "→ 第一章",
        "共一章。",
    ):
        position = shown.index(part, position)


def test_a_step_shows_the_exact_prompt(recording):
    agent_run(("read", {}, "word " * 900 + "LAST"), system="Rule one.\nRule two.")

    shown = cli("show", "--step", "4").stdout
    assert "Rule one.\n    Rule two." in shown
    assert "LAST" in shown
    (step,) = cli_json("show", "--step", latest().step(4).span_id[:8], "--json")
    assert [message["role"] for message in step["input"]] == ["system", "user", "assistant", "tool"]


NASTY = "\x1b]0;title\x07\x1b[2J\x9b31m\r\u202e[red]x[/red]"


@pytest.mark.parametrize(
    "arguments",
    [
        "ls",
        "ls --json",
        "show",
        "show --json",
        *(f"show --step {n}" for n in range(1, 6)),
        "check --fail-on never",
        "stats",
        "search title",
        "why",
        "export --format csv",
    ],
)
def test_recorded_text_stays_text(recording, arguments):
    with tracefence.context(session_id=NASTY), tracefence.span(NASTY, input=NASTY) as run:
        tracefence.note(NASTY)
        retrieval({"text": NASTY, "source": NASTY, "id": NASTY}, query=NASTY)
        model_call([{"role": NASTY, "content": NASTY}], NASTY, model=NASTY)
        tool_call(NASTY, NASTY, version=NASTY, **{NASTY: NASTY})
        tool_call(NASTY, ValueError(NASTY))
        run.output = NASTY

    shown = cli(*arguments.split()).stdout_bytes.decode().replace("\r\n", "\n")
    assert not set("\x1b\x07\x9b\r") & set(shown)
    assert "[red]" in shown


@pytest.mark.parametrize("name", ["ls", "show", "stats"])
def test_output_fits_a_narrow_terminal(recording, monkeypatch, name):
    agent_run(("read", {"path": "很长的路径" * 30}, "结果" * 300), thought="想" * 300, question="问" * 300)
    monkeypatch.setenv("COLUMNS", "60")

    assert max(map(cell_len, cli(name).stdout.splitlines())) <= 60


def test_csv_holds_no_formula(recording):
    for output in ("=1+1", " @SUM(A1)", "-2", '中文,"x"\ny'):
        tool_call("t", output)

    data = cli("export", "--format", "csv").stdout_bytes
    rows = list(csv.DictReader(io.StringIO(data.decode("utf-8-sig"))))
    assert data.startswith(b"\xef\xbb\xbf")
    assert [row["output_result"] for row in rows] == ["'=1+1", "' @SUM(A1)", "'-2", '中文,"x"\ny']


def test_export_gives_the_whole_log_or_some_calls(three_runs):
    assert cli("export").stdout_bytes == raw_log()
    assert [row["tool_name"] for row in cli_json("export", "--format", "calls")] == [
        "read",
        "read_file",
        "write",
    ]
    assert [row["tool_name"] for row in cli_json("export", "--format", "calls", "--session", "s1")] == [
        "read"
    ]


def test_a_torn_line_goes_to_stderr_with_its_place():
    with tracefence.record():
        tool_call("t")
    with segment_paths()[0].open("ab") as segment:
        segment.write(b'{"event":"tool_')

    result = cli("ls", "--json")
    assert strict_json(result.stdout)["name"] == "t"
    assert f"{segment_paths()[0].name}:5: torn line" in result.stderr


SCRIPT = """
import multiprocessing, sys
import neighbour
from langchain_core.runnables import RunnableLambda

def work(name):
    RunnableLambda(str, name=name).invoke(1)

if __name__ == "__main__":
    worker = multiprocessing.get_context("spawn").Process(target=work, args=("worker",))
    worker.start()
    worker.join()
    work("main")
    print(sys.argv[1:])
    sys.exit(7)
"""


@pytest.mark.parametrize("target", [["app/agent.py"], ["-m", "agent"]])
def test_run_records_a_script_and_passes_on_its_arguments_and_status(target, tmp_path, monkeypatch):
    Path("app").mkdir()
    Path("app/agent.py").write_text(SCRIPT)
    Path("app/neighbour.py").touch()
    monkeypatch.chdir("app" if "-m" in target else ".")

    result = command("run", "--dir", tmp_path / "log", *target, "--help", "--dir", "x")

    assert (result.returncode, result.stdout, result.stderr) == (7, "['--help', '--dir', 'x']\n", "")
    assert [trace.name for trace in tracefence.open_log(tmp_path / "log").traces()] == ["main", "worker"]


SHADOWING = """
import multiprocessing, os, click, click.core
from tracefence import span

def work():
    with span("work"):
        print(click.core.MINE, hasattr(os, "MINE"), flush=True)

if __name__ == "__main__":
    worker = multiprocessing.get_context("spawn").Process(target=work)
    worker.start()
    worker.join()
    work()
"""


@pytest.mark.parametrize("target", [["app/agent.py"], ["app"], ["-m", "agent"]])
def test_run_gives_a_script_its_own_modules_as_python_does(target, tmp_path, monkeypatch):
    Path("app/click").mkdir(parents=True)
    Path("app/msgspec").mkdir()  # a folder of data, which hides nothing
    for name in ("click/__init__", "click/core", "os"):
        Path(f"app/{name}.py").write_text("MINE = 'mine'")
    Path("app/agent.py").write_text(SHADOWING)
    Path("app/__main__.py").write_text("import agent; agent.work(); agent.work()")
    monkeypatch.chdir("app" if "-m" in target else ".")
    Path(tmp_path, "entry.py").write_text("from tracefence.cli.main import main\nmain()")  # as installed

    arguments = [sys.executable, tmp_path / "entry.py", "run", "--dir", tmp_path / "log", *target]
    result = subprocess.run(arguments, capture_output=True, text=True, timeout=120)

    assert (result.returncode, result.stdout, result.stderr) == (0, "mine False\n" * 2, "")
    assert [trace.name for trace in tracefence.open_log(tmp_path / "log").traces()] == ["work"] * 2


BUNDLING = """
from langchain.tools import tool

tool("greet", description="Greets.")(lambda name: print("ran")).invoke({"name": "Ann"})
"""


@pytest.mark.parametrize("library", ["langchain_core", "pydantic", "typing_extensions"])
def test_a_script_that_bundles_its_libraries_is_recorded_and_replayed(library):
    installed = Path(importlib.import_module(library).__file__)
    installed = installed.parent if installed.stem == "__init__" else installed
    Path("app").mkdir()
    Path("app", installed.name).symlink_to(installed)
    Path("app/agent.py").write_text(BUNDLING)

    for command, printed in (("run", "ran\n"), ("replay", "")):
        arguments = [sys.executable, "-m", "tracefence", command, "app/agent.py"]
        result = subprocess.run(arguments, capture_output=True, text=True, timeout=120)
        assert (result.returncode, result.stdout) == (0, printed), result.stderr


def test_run_prints_a_scripts_error_as_python_does():
    Path("bad.py").write_text("open('missing')")
    plain = subprocess.run([sys.executable, "bad.py"], capture_output=True, text=True)

    result = command("run", "bad.py")

    assert (result.returncode, result.stderr) == (1, plain.stderr)


@pytest.mark.parametrize("line", ["sys.stdout.close()", "sys.stdout = None"])
def test_run_keeps_the_status_of_a_script_that_does_away_with_stdout(line):
    Path("plain.py").write_text(f"import sys\n{line}\nsys.exit(3)")

    assert command("run", "plain.py").returncode == 3


def test_run_gives_a_script_the_builtins_module_as_python_does():
    Path("plain.py").write_text("__builtins__.print('hello')")

    assert command("run", "plain.py").stdout == "hello\n"


def test_run_says_so_if_the_script_left_the_log_empty():
    Path("plain.py").write_text("print('hello')")

    result = command("run", "plain.py")

    assert (result.returncode, result.stdout) == (0, "hello\n")
    assert "Nothing was recorded" in result.stderr


def test_tail_follows_new_lines_across_rotations():
    with tracefence.record():
        tool_call("old")
    with subprocess.Popen(
        [*COMMAND, "tail"], stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as tail:
        try:
            assert tail.stderr.readline().startswith("Following")
            with tracefence.record(segment_size="2kB"):
                for number in range(10):
                    tool_call("new", n=number)
            lines = [tail.stdout.readline() for _ in range(20)]
        finally:
            tail.send_signal(signal.SIGINT)

    assert [line.split()[-1] for line in lines[::2]] == [f"new(n={number})" for number in range(10)]


def test_a_closed_pipe_is_no_error(recording):
    for _ in range(300):
        tool_call("t", "word " * 300)
    with subprocess.Popen([*COMMAND, "export"], stdout=subprocess.PIPE, stderr=subprocess.PIPE) as export:
        export.stdout.close()
        assert export.stderr.read() == b""


@pytest.mark.parametrize(("command", "status"), [("ls", 0), ("check", 141)])
def test_a_pipe_that_closes_before_a_short_output_is_quiet_and_no_verdict(
    recording, monkeypatch, command, status
):
    monkeypatch.delenv("PYTHONUNBUFFERED", raising=False)
    tool_call("t", "word")
    with subprocess.Popen([*COMMAND, command], stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", status)


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ("ls --user a --user b", "only once"),
        ("audit --subject 13812345678 --subject 13987654321", "only once"),
        ("audit --subject 13812345678,13987654321", "several values"),
        ("audit --since 2027-01-04 --until 2027-01-04", "must be later"),
    ],
)
def test_a_selection_that_would_leave_out_what_was_meant_is_refused(recording, arguments, said):
    tool_call("t", "13812345678")
    assert said in cli(*arguments.split(), status=2).stderr


def test_importing_and_help_load_nothing_heavy():
    loaded = run_python("""
        import sys, tracefence
        print(*sys.modules)
        from tracefence.cli.main import main
        main(["--help"], standalone_mode=False)
        print(*sys.modules)
    """).stdout.splitlines()

    assert not {"click", "msgspec"} & set(loaded[0].split())
    assert not {"langchain_core", "starlette", "rich", "msgspec", "sqlite3"} & set(loaded[-1].split())


@pytest.fixture
def batch(recording):
    with tracefence.span("nightly", input="everyone"):
        for user in ("alice", "bob"):
            with tracefence.context(user_id=user, session_id=f"chat-{user}"):
                agent_run(
                    ("read", {}, f"Error: no file of {user}"), question=f"I am {user}", answer=f"Bye {user}"
                )


@pytest.mark.parametrize("selection", ["--user bob", "--session chat-bob"])
@pytest.mark.parametrize(
    "arguments",
    [
        "ls",
        "ls --json",
        "check --fail-on never",
        "search Error",
        "export",
        "export -f calls",
        "export -f html",
    ],
)
def test_of_a_run_for_several_people_a_filter_gives_only_ones_own_steps(batch, arguments, selection):
    shown = cli(*arguments.split(), *selection.split()).stdout

    assert "bob" in shown
    assert "alice" not in shown
    assert "everyone" not in shown


def test_a_session_leaves_out_another_users_steps_that_have_no_session(recording):
    with tracefence.context(user_id="carol"), tracefence.span("outer", input="of carol"):  # noqa: SIM117
        with tracefence.context(user_id="dave", session_id="s"), tracefence.span("inner", input="of dave"):
            pass

    exported = cli("export", "--session", "s").stdout
    assert ("of dave" in exported, "of carol" in exported) == (True, False)


def test_ones_part_of_a_run_has_its_own_figures_and_the_whole_runs_step_numbers(batch):
    (whole,), (part,) = cli_json("ls", "--json"), cli_json("ls", "--json", "--user", "bob")
    (finding,) = cli_json("check", "--json", "--user", "bob", status=1)

    assert (part["session_id"], part["question"], part["tool_calls"]) == ("chat-bob", "I am bob", 1)
    assert part["token_usage"]["input"] * 2 == whole["token_usage"]["input"]
    assert "no file of bob" in cli("show", "--step", *finding["steps"]).stdout
    assert "sessions chat-alice, chat-bob · users alice, bob" in cli("show").stdout
    assert "chat-alice +1" in cli("ls").stdout


@pytest.mark.parametrize("arguments", ["show", "show --step 3", "diff"])
def test_chinese_that_a_tool_wrote_as_json_escapes_is_legible(recording, arguments):
    for weather in ("晴", "多云"):
        agent_run(("read", {}, json.dumps({"天气": weather, "path": "C:\\u5929"})))

    shown = cli(*arguments.split(), status=arguments == "diff").stdout
    assert '"天气": "多云"' in shown
    assert r"C:\\u5929" in shown


@pytest.mark.parametrize("width", [45, 60, 80])
def test_in_a_narrow_terminal_columns_give_way_and_no_figure_is_cut(recording, monkeypatch, width):
    agent_run(("read", {}, "text"), question="Where is it?", session="a-long-name-for-a-session")
    monkeypatch.setenv("COLUMNS", str(width))

    assert "Where is it?" in cli("ls").stdout
    assert "cost" in cli("stats").stdout
    assert "…" not in cli("stats").stdout


@pytest.mark.parametrize(
    ("arguments", "opening"),
    [("-o out.CSV", "\ufefftrace_id,"), ("-o out.html", "<!doctype"), ("-f events -o out.csv", '{"event"')],
)
def test_an_export_takes_its_format_from_the_files_name(three_runs, arguments, opening):
    cli("export", *arguments.split())

    assert Path(arguments.split()[-1]).read_text().lstrip().startswith(opening)


def test_diff_by_default_compares_the_last_two_runs_and_never_one_with_itself(recording):
    agent_run(answer="Yes.")
    assert "only one run" in cli("diff", status=2).stderr
    last = agent_run(answer="No.")

    assert [(row["a"], row["b"]) for row in cli_json("diff", "--json", status=1)] == [("Yes.", "No.")]
    assert "is the latest run itself" in cli("diff", last.trace_id, status=2).stderr


def test_a_check_of_many_runs_gives_each_hint_once_and_counts_the_runs_of_each_rule(recording):
    for output in ("Error: no", ValueError("no"), "Error: no", "fine"):
        tool_call("t", output)

    shown = " ".join(cli("check", "--all", status=1).stdout.split())
    assert shown.count("The call counts as a success") == 1
    assert shown.endswith("rule runs error-in-output 2 tool-error 1 1 error, 2 warnings in 4 runs.")


def test_a_long_export_to_a_file_says_how_far_it_is(recording, monkeypatch):
    monkeypatch.setattr(progress, "PATIENCE", 0)
    agent_run(("read", {}, "text"))

    assert cli("export", "-o", "calls.csv").stderr.startswith("Exporting: ")


def test_a_progress_bar_is_wiped_before_a_result_is_printed(monkeypatch, capsys):
    monkeypatch.setattr(progress, "PATIENCE", 0)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    monkeypatch.setattr(sys, "stdout", sys.stderr)

    with progress.progress_bar("Reading") as update:
        update(0, 4)
        update(1, 4)
        Screen().line("found")
        sys.stdout.flush()

    assert capsys.readouterr().err == "\r\x1b[KReading [#####---------------] 25%\r\x1b[Kfound\n"
