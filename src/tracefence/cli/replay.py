import json
import os
import sys
from contextlib import nullcontext, redirect_stdout
from pathlib import Path
from typing import Any

import click

from tracefence import replay_api
from tracefence.cli.options import dir_option, json_option
from tracefence.cli.screen import complain, print_json
from tracefence.cli.script import SCRIPT_ARGUMENTS, run_script
from tracefence.events.text import plural
from tracefence.recorder.current import default_recorder
from tracefence.replaying import ReplayMismatch, files
from tracefence.replaying.errors import Stopped
from tracefence.replaying.plan import Step
from tracefence.replaying.requests import Normaliser
from tracefence.traces.trace import Trace


class _OptionsMayFollowTrace(click.Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        given = self.make_parser(ctx).parse_args(list(args))[0]
        words = given.get("words")
        if isinstance(words, tuple) and words and _names_trace(words, "session" in given):
            ctx.meta["trace"] = words[0]
            args = [*args[: -len(words)], *words[1:]]
        return super().parse_args(ctx, args)


def _names_trace(words: tuple[str, ...], has_session: bool) -> bool:
    """Whether the first word is a trace, and not already the script."""
    first = Path(words[0])
    if first.suffix in (".json", ".jsonl", ".zst"):
        return True
    if first.is_file():
        return first.suffix != ".py" and any(word.endswith(".py") for word in words[1:])
    return not has_session and replay_api.could_be_an_id(words[0])


@click.command(
    cls=_OptionsMayFollowTrace, context_settings=SCRIPT_ARGUMENTS, options_metavar="[TRACE] [OPTIONS]"
)
@click.option("--session", metavar="ID", help="Replay a whole conversation, in place of TRACE.")
@click.option("--ignore", metavar="REGEX", multiple=True, help="Text that may differ, such as a date.")
@click.option("--live", metavar="WHAT", multiple=True, help="model, tools, or the name of a tool.")
@click.option("--live-from", metavar="STEP", help="Replay the steps before this one, and then go live.")
@click.option(
    "--result", "results", metavar="STEP=VALUE", multiple=True, help="Replace a result, by step or tool name."
)
@click.option(
    "--save",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Write the recording to a file for a test. It needs no SCRIPT.",
)
@click.option("-m", "is_module", is_flag=True, help="SCRIPT is a module's name, as with `python -m`.")
@json_option
@dir_option
@click.argument("words", metavar="SCRIPT [ARGUMENTS]...", nargs=-1, type=click.UNPROCESSED)
@click.pass_context
def replay(
    ctx: click.Context,
    /,
    words: tuple[str, ...],
    folder: str | None,
    as_json: bool,
    is_module: bool,
    save: Path | None,
    results: tuple[str, ...],
    **options: Any,
) -> None:
    """Run a Python script, unchanged, with model and tool answers from a recording.

    TRACE is an id, an exported file or a test's recording. The exit status is 1 if the run parts from the
    recording, and otherwise the script's. All that follows SCRIPT goes to the script.
    """
    trace = ctx.meta.get("trace")
    if not (words or save):
        raise click.UsageError("Give the SCRIPT that runs the agent, or --save FILE.")
    if save:
        if not files.may_replace(save):
            raise click.UsageError(f"{save} is not a recording, so it is not replaced.")
        recording = replay_api.find_recording(trace, options["session"], folder)
        files.save(recording, save, Normaliser(options["ignore"]))
        complain(f"saved {plural(len(recording.calls), 'call')} to {save}")
    if words:
        session = replay_api.replay(trace, dir=folder, results=dict(map(_result, results)), **options)
        with redirect_stdout(sys.stderr) if as_json else nullcontext():
            status, mismatch = _run(session, words, is_module)
        _report(session.traces, mismatch, as_json)
        raise SystemExit(status)


def _result(option: str) -> tuple[Step, Any]:
    """The value is JSON if it reads as an object or a list, and otherwise text."""
    step, equals, value = option.partition("=")
    if not equals:
        raise click.BadParameter(f"{option!r} is not STEP=VALUE.", param_hint="--result")
    try:
        return step, json.loads(value) if value.lstrip()[:1] in ("{", "[") else value
    except ValueError:
        return step, value


def _run(
    session: replay_api.Replay, words: tuple[str, ...], is_module: bool
) -> tuple[int | str | None, ReplayMismatch | None]:
    print_error = sys.excepthook
    # A stop is reported below, without the agent's frames.
    sys.excepthook = lambda kind, error, frames: None if _is_stop(error) else print_error(kind, error, frames)
    try:
        with session:
            if recorder := default_recorder():  # for a script that calls `record()` itself
                os.environ["TRACEFENCE_DIR"] = str(recorder.settings.dir)
            # Raised, so that the replay knows of a script that failed before it could make its calls.
            raise SystemExit(run_script(words[0], words[1:], is_module=is_module))
    except SystemExit as ending:
        return ending.code, None
    except ReplayMismatch as mismatch:
        return 1, mismatch
    finally:
        sys.excepthook = print_error


def _is_stop(error: BaseException) -> bool:
    """A TaskGroup passes it on inside a group."""
    if isinstance(error, BaseExceptionGroup):
        return error.subgroup(Stopped) is not None
    return isinstance(error, Stopped)


def _report(traces: list[Trace], mismatch: ReplayMismatch | None, as_json: bool) -> None:
    rows: list[dict[str, Any]] = []
    for trace in traces:
        calls = [span for span in trace.spans if span.kind != "chain" and span.status != "cancelled"]
        replayed = sum(span.replayed for span in calls)
        source = trace.roots[0].metadata.get("replay_of")
        rows.append(
            {
                "trace_id": trace.trace_id,
                "replay_of": source,
                "replayed": replayed,
                "live": len(calls) - replayed,
            }
        )
    if as_json:
        fields = ("aspect", "step", "trace_id", "recorded", "now")
        difference = [{"difference": {name: getattr(mismatch, name) for name in fields}}] if mismatch else []
        print_json([*rows, *difference])
        return
    sys.stdout.flush()
    for row in rows:
        line = f"run {row['trace_id'][:8]}: {plural(row['replayed'], 'call')} replayed, {row['live']} live."
        if row["live"] and row["replay_of"] and "." not in row["replay_of"]:
            line += f" Compare: tracefence diff {row['replay_of'][:8]} {row['trace_id'][:8]}"
        complain(line)
    if mismatch:
        complain(str(mismatch))
