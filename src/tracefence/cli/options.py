"""The options that several commands share."""

import functools
import gc
from collections.abc import Callable
from typing import Any

import click

from tracefence.cli.progress import progress_bar
from tracefence.cli.screen import complain
from tracefence.log import Log, open_log
from tracefence.settings.shipping import parse_url
from tracefence.store.query import STATUSES, parse_moment

Command = Callable[..., Any]

MAX_PROBLEMS = 5

_FILTERS = {
    "since": ("WHEN", 'Runs since an age or a local time: "2h", "7d", "2027-01-31T09:30".'),
    "until": ("WHEN", "Runs before an age or a local time."),
    "status": ("STATUS", f"Runs with this status: {', '.join(STATUSES)}."),
    "session": ("ID", "Runs of this session (LangGraph's thread_id)."),
    "user": ("ID", "Runs of this user."),
    "tool": ("NAME", "Runs that called this tool."),
    "tag": ("TAG", "Runs with this tag."),
}

_WORK_ON_A_CLUSTER = "ls show export check why search stats diff replay view verify seal audit prune".split()  # noqa: SIM905

_folder_option = click.option(
    "--dir", "folder", metavar="PATH", help="The log folder.  [default: ./.tracefence]"
)
limit_option = click.option(
    "-n",
    "--limit",
    metavar="N",
    type=click.IntRange(0),
    default=20,
    show_default=True,
    help="How many runs; 0 for all.",
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON Lines and nothing else.")


def dir_option(command: Command) -> Command:
    """Gives the command the `folder` to open, which is a URL where the log is read from a cluster."""

    @_folder_option
    @click.option(
        "--from",
        "cluster",
        metavar="URL",
        hidden=command.__name__ not in _WORK_ON_A_CLUSTER,
        help="The Elasticsearch or OpenSearch cluster that the log was shipped to, in place of --dir.",
    )
    @functools.wraps(command)
    def with_place(folder: str | None, cluster: str | None, **options: Any) -> None:
        if cluster is None and folder and "://" in folder:  # an error could quote its password
            folder, cluster = None, folder
        if cluster is not None and command.__name__ not in _WORK_ON_A_CLUSTER:
            raise click.UsageError(f"`{command.__name__}` works on a log folder, and cannot read from a URL.")
        if cluster is not None and folder is not None:
            raise click.UsageError("Give either --dir or --from, not both.")
        command(folder=folder if cluster is None else parse_url(cluster), **options)

    return with_place


def reads_log(command: Command) -> Command:
    """Gives the command the open `log`, and afterwards reports the lines that could not be read."""

    @dir_option
    @functools.wraps(command)
    def with_log(folder: str | None, **options: Any) -> None:
        usual = gc.get_threshold()
        gc.set_threshold(50_000)  # a long run is very many small objects, and no garbage
        with progress_bar("Reading") as progress, open_log(folder, progress=progress) as log:
            try:
                command(log=log, **options)
            finally:
                gc.set_threshold(*usual)
                _report_problems(log)

    return with_log


def once(context: click.Context, option: click.Parameter, values: tuple[str, ...]) -> str | None:
    """Click would keep the last, and say nothing."""
    if len(values) > 1:
        raise click.BadParameter("give it only once.")
    return values[0] if values else None


def takes_filters(*, without: tuple[str, ...] = ()) -> Callable[[Command], Command]:
    """Gives the command `filters`, ready to pass on to the log."""
    names = [name for name in _FILTERS if name not in without]

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def with_filters(**options: Any) -> None:
            given = {name: value for name in names if (value := options.pop(name)) is not None}
            since, until = parse_moment(given.get("since")), parse_moment(given.get("until"))
            if since is not None and until is not None and since >= until:
                raise click.UsageError("--until must be later than --since. A date alone means its 00:00.")
            command(filters=given, **options)

        for name in reversed(names):
            metavar, text = _FILTERS[name]
            click.option(f"--{name}", metavar=metavar, help=text, multiple=True, callback=once)(with_filters)
        return with_filters

    return decorate


def _report_problems(log: Log) -> None:
    problems = log.problems(refresh=False)
    for problem in problems[-MAX_PROBLEMS:]:
        complain(str(problem))
    if len(problems) > MAX_PROBLEMS:
        complain(f"and {len(problems) - MAX_PROBLEMS:,} earlier lines like these. The rest was read.")
