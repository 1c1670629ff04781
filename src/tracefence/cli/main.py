"""The `tracefence` command. Each subcommand is loaded only when it is run."""

import os
import sys
from importlib import import_module

import click

from tracefence import __version__
from tracefence.errors import TracefenceError, did_you_mean

COMMANDS = {
    "Record and read": {
        "demo": "Record a sample agent that goes wrong, and show its run.",
        "run": "Run a Python script with recording on.",
        "ls": "List runs, newest first.",
        "show": "Explain one run.",
        "tail": "Follow runs as they happen.",
        "export": "Write runs out as events, call records, CSV or HTML.",
    },
    "Find what went wrong": {
        "check": "Print findings: loops, errors, refusals and more.",
        "why": "Follow a fact from retrieval to the answer.",
        "search": "Find text in every recorded value.",
        "stats": "Count calls, failures, latency, tokens and cost.",
        "diff": "Show where two runs part.",
        "view": "Open the log in a browser.",
        "replay": "Run a script with model and tool answers from a recording.",
    },
    "Prove and keep": {
        "verify": "Check that the log is whole and unchanged.",
        "seal": "Sign the log as it stands.",
        "audit": "Write a signed report for an auditor.",
        "prune": "Archive or delete old segments.",
        "ship": "Send the log to Elasticsearch, OpenSearch or OTLP.",
    },
}
_SUMMARIES = {name: summary for group in COMMANDS.values() for name, summary in group.items()}
_GIVE_A_VERDICT = ("audit", "check", "diff", "replay", "run", "seal", "ship", "verify", "why")
_RUN_A_SCRIPT = ("replay", "run")
_CUT_SHORT = 141  # as after SIGPIPE. A 0 would say that all is well.


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_SUMMARIES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _SUMMARIES:
            raise click.UsageError(f"No such command {cmd_name!r}.{did_you_mean(cmd_name, _SUMMARIES)}", ctx)
        command: click.Command = getattr(import_module(f"tracefence.cli.{cmd_name}"), cmd_name)
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, commands in COMMANDS.items():
            with formatter.section(title):
                formatter.write_dl([(name.ljust(7), summary) for name, summary in commands.items()])

    def invoke(self, ctx: click.Context) -> object:
        try:
            try:
                return super().invoke(ctx)
            finally:
                if ctx.invoked_subcommand not in _RUN_A_SCRIPT:  # which may have closed or replaced it
                    sys.stdout.flush()  # at exit, a closed pipe could no longer be handled
        except BrokenPipeError:  # as in `| head`
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            ctx.exit(_CUT_SHORT if ctx.invoked_subcommand in _GIVE_A_VERDICT else 0)
        except KeyboardInterrupt:
            ctx.exit(130)
        except (TracefenceError, OSError) as error:
            from tracefence.events.text import printable

            click.echo(f"tracefence: {printable(str(error))}", err=True)
            ctx.exit(2)
        except (click.ClickException, click.exceptions.Exit, click.Abort):
            raise
        except Exception:  # noqa: BLE001 - Python's own status of 1 would say that something was found
            sys.excepthook(*sys.exc_info())
            ctx.exit(2)


@click.group(
    cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100}
)
@click.version_option(__version__, prog_name="tracefence")
def main() -> None:
    """A flight recorder and workspace guard for LLM agents.

    TRACE is any unique start of a trace id; with none, the latest run is meant. The exit status is 0 when
    all is well, 1 when something was found, and 2 when the job could not be done.
    """
