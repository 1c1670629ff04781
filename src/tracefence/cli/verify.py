import os
import sys
from datetime import datetime
from pathlib import Path

import click

from tracefence.audit.verdict import Remark, Verification
from tracefence.cli.options import Command, dir_option, json_option
from tracefence.cli.progress import progress_bar
from tracefence.cli.screen import Screen, local_time, print_json
from tracefence.events.text import plural
from tracefence.log import open_log

MAX_NOTICES = 10  # of each kind
MAX_TRACES = 12
PROCESSES = min(len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1, 4)

_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)

archive_option = click.option(
    "--archive", metavar="PATH", help="Where the archive is now, if it has been moved."
)


def seal_options(command: Command) -> Command:
    key_help = "A public key to trust, for the seal and for tombstones. May be repeated.  [default: your own]"
    command = click.option("--key", "keys", type=_FILE, multiple=True, help=key_help)(command)
    return click.option("--seal", type=_FILE, help="An earlier seal, to compare the log with.")(command)


@click.command()
@seal_options
@archive_option
@click.option("--no-archive", is_flag=True, help="Do not read archived segments.")
@json_option
@dir_option
def verify(
    folder: str | None,
    seal: Path | None,
    keys: tuple[Path, ...],
    archive: str | None,
    no_archive: bool,
    as_json: bool,
) -> None:
    """Check that the log is whole and unchanged.

    The chain shows lines that were changed, put in, moved or taken out. A rewritten chain, a cut tail
    and a deleted writer show only against a seal.
    """
    with progress_bar("Verifying") as progress, open_log(folder) as log:
        where = False if no_archive else archive or True
        verification = log.verify(seal=seal, keys=keys, archive=where, processes=PROCESSES, progress=progress)
    if as_json:
        print_json([verification.summary()])
    else:
        screen = Screen()
        show_verification(screen, verification)
        if verification.ok and verification.writers and not seal:
            hint = "A rewritten chain, a cut tail or a deleted writer would show only with --seal."
            screen.paragraph(hint, style="dim")
    raise SystemExit(0 if verification.ok else 1)


def show_verification(screen: Screen, verification: Verification) -> None:
    for fault in verification.faults:
        _show(screen, fault, "bad")
        if fault.count > 1:
            screen.paragraph(f"This writer has {plural(fault.count - 1, 'more fault')}.", " " * 13)
        if traces := fault.traces:
            rest = f" and {len(traces) - MAX_TRACES:,} more (see --json)" if len(traces) > MAX_TRACES else ""
            listed = " ".join(trace_id[:8] for trace_id in traces[:MAX_TRACES])
            screen.paragraph(f"Traces affected: {listed}{rest}", " " * 13)
    for kind in dict.fromkeys(notice.kind for notice in verification.notices):
        notices = [notice for notice in verification.notices if notice.kind == kind]
        for notice in notices[:MAX_NOTICES]:
            _show(screen, notice, "warn")
        if len(notices) > MAX_NOTICES:
            screen.paragraph(f"and {len(notices) - MAX_NOTICES:,} more like these (see --json)", " " * 13)
    verdict = ("Verified ", "good") if verification.ok else ("Failed: ", "bad")
    found = "" if verification.ok else f"{plural(sum(f.count for f in verification.faults), 'fault')} in "
    screen.paragraph(f"{found}{verification.extent}.", verdict)
    if verification.ok and verification.sealed_at:
        since = plural(verification.unsealed_lines or 0, "line")
        screen.paragraph(
            f"The log agrees with the seal of {_time(verification.sealed_at)}; {since} came later."
        )
    screen.flush()


def _show(screen: Screen, remark: Remark, style: str) -> None:
    times = dict.fromkeys(map(_time, filter(None, (remark.since, remark.until))))
    when = f" ({' to '.join(times)})" if times else ""
    text = "\n".join(filter(None, [remark.place, remark.message + when]))
    screen.paragraph(text, (remark.kind.ljust(13), style))


def _time(ts: str | None) -> str:
    try:
        return local_time(datetime.fromisoformat(ts or ""))
    except (ValueError, OverflowError):  # it is from a log that may have been tampered with
        return "?"
