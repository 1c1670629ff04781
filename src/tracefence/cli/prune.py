import click

from tracefence.cli.options import dir_option, json_option
from tracefence.cli.progress import progress_bar
from tracefence.cli.screen import Screen, print_json
from tracefence.events.text import plural, size
from tracefence.log import open_log
from tracefence.settings.shipping import Url
from tracefence.store.retention import Removal

MAX_ROWS = 20  # of each action

_WOULD = {"deleted": "would delete", "archived": "would archive", "held": "would hold"}


@click.command()
@click.option("--keep", metavar="AGE|COUNT", help='An age such as "30d", or a number of segments.')
@click.option(
    "--max-size", metavar="SIZE", help='The most that the segments may take on disk, such as "10GB".'
)
@click.option("--archive", metavar="PATH", help="Move segments to this folder, and do not delete them.")
@click.option("-n", "--dry-run", is_flag=True, help="Say what would go, and change nothing.")
@click.option("--force", is_flag=True, help="Also remove segments that have bad lines.")
@json_option
@dir_option
def prune(
    folder: str | None,
    keep: str | None,
    max_size: str | None,
    archive: str | None,
    dry_run: bool,
    force: bool,
    as_json: bool,
) -> None:
    """Archive or delete old segments.

    The rules default to those in tracefence.toml. Only closed segments go, oldest first, and each leaves
    a tombstone. The exit status is 1 if a segment had to be held back.

    With --from, a cluster's daily indices go, by the --keep and --archive that are given here.
    """
    with progress_bar("Pruning") as progress, open_log(folder) as log:
        removals = log.prune(
            keep=keep, max_size=max_size, archive=archive, dry_run=dry_run, force=force, progress=progress
        )
    if as_json:
        print_json(removals)
    else:
        _show(removals, dry_run, is_cluster=isinstance(folder, Url))
    raise SystemExit(1 if any(removal.action == "held" for removal in removals) else 0)


def _indices(count: int) -> str:
    return "1 index" if count == 1 else f"{count:,} indices"


def _show(removals: list[Removal], dry_run: bool, is_cluster: bool) -> None:
    screen = Screen()
    if not removals:
        screen.line(
            f"Nothing to remove: every {'day' if is_cluster else 'closed segment'} is within the rules."
        )
    for action in _WOULD:
        if own := [removal for removal in removals if removal.action == action]:
            verb = (_WOULD[action] if dry_run else action).capitalize()
            count = _indices(len(own)) if is_cluster else plural(len(own), "segment")
            total = f" {count}, {size(sum(removal.bytes for removal in own))}"
            screen.line((verb, "warn" if action == "held" else "bold"), total)
            for removal in own[:MAX_ROWS]:
                screen.paragraph(removal.reason or removal.rule, f"  {removal.segment}  ", style="dim")
            if len(own) > MAX_ROWS:
                screen.line(f"  and {len(own) - MAX_ROWS:,} more (see --json)")
