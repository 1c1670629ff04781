import gc

import click

from tracefence.cli.options import json_option, reads_log
from tracefence.cli.run_view import print_run
from tracefence.cli.screen import Screen, print_json
from tracefence.cli.step_view import print_step
from tracefence.log import Log


@click.command()
@click.argument("trace_id", metavar="[TRACE]", required=False)
@click.option(
    "-s", "--step", metavar="N", help="One step in full, with the exact prompt. A number or a span id."
)
@click.option("-a", "--all", "wrappers", is_flag=True, help="Also show the framework's wrapper nodes.")
@json_option
@reads_log
def show(log: Log, trace_id: str | None, step: str | None, wrappers: bool, as_json: bool) -> None:
    """Explain one run: what went wrong, then the question, each thought, call and result, and the answer.

    With --json, the first line is the run and each further line is a step.
    """
    gc.set_threshold(0)  # one run makes no garbage; `reads_log` puts the threshold back
    trace = log.trace(trace_id)
    if step is not None and as_json:
        print_json([trace.step(step).summary(full=True)])
    elif step is not None:
        print_step(Screen(), trace.step(step))
    elif as_json:
        print_json([trace.summary() | {"answer": trace.answer, "findings": log.check(trace)}])
        print_json(span.summary() | {"depth": depth} for depth, span in trace.tree(wrappers=wrappers))
    else:
        print_run(Screen(), trace, log.check(trace), wrappers=wrappers)
