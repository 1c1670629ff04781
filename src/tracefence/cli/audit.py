import time
from collections import Counter
from pathlib import Path

import click

from tracefence.audit.coverage import Coverage
from tracefence.audit.words import LANGUAGES, words_in
from tracefence.cli.options import dir_option, json_option, once, takes_filters
from tracefence.cli.progress import progress_bar
from tracefence.cli.screen import Screen, print_json
from tracefence.cli.verify import PROCESSES, archive_option, seal_options, show_verification
from tracefence.events.text import plural
from tracefence.log import open_log
from tracefence.store.query import Filters


@click.command()
@click.option(
    "--subject",
    metavar="VALUE",
    multiple=True,
    callback=once,
    help="Runs that hold this phone number, e-mail address or ID.",
)
@takes_filters()
@click.option("-o", "--output", metavar="FOLDER", help="A new folder.  [default: audit-TIME]")
@click.option(
    "--lang", type=click.Choice(LANGUAGES), default="en", show_default=True, help="The report's language."
)
@seal_options
@archive_option
@json_option
@dir_option
def audit(
    folder: str | None,
    subject: str | None,
    filters: Filters,
    output: str | None,
    lang: str,
    seal: Path | None,
    keys: tuple[Path, ...],
    archive: str | None,
    as_json: bool,
) -> None:
    """Write a signed report for an auditor.

    The bundle has a printable report, the call records as JSON Lines and CSV, and a manifest that
    sha256sum and openssl can check. The exit status is 1 if the log does not verify, or if some of the
    time range was pruned and cannot be read, or cannot be searched for the subject.
    """
    output = output or time.strftime("audit-%Y%m%dT%H%M%SZ", time.gmtime())
    with progress_bar("Auditing") as progress, open_log(folder, progress=progress) as log:
        coverage = log.audit(
            output,
            subject=subject,
            language=lang,
            seal=seal,
            keys=keys,
            archive=archive or True,
            processes=PROCESSES,
            progress=progress,
            **filters,
        )
    if as_json:
        print_json([{"bundle": output, **coverage.summary()}])
    else:
        _show(coverage, Path(output))
    raise SystemExit(0 if coverage.ok else 1)


def _show(coverage: Coverage, bundle: Path) -> None:
    screen, words = Screen(), words_in("en")
    show_verification(screen, coverage.verification)
    doubts = [f"{words[kind]}: {n:,}." for kind, n in Counter(s.kind for s in coverage.shortfalls).items()]
    doubts += [words["unsearchable"].format(len(coverage.unsearchable))] if coverage.unsearchable else []
    doubts += [words["unread"].format(len(coverage.unread))] if coverage.unread else []
    doubts += [words["ambiguous"]] if coverage.ambiguous_subject else []
    doubts += [words["previews_only"]] if coverage.previews_only else []
    for doubt in doubts:
        screen.paragraph(doubt, style="warn")
    found = f"{plural(coverage.calls, 'tool call')} in {plural(coverage.traces, 'run')}"
    screen.paragraph(
        f"{found if coverage.traces else 'No run matches'}. The report is {bundle / 'report.html'}"
    )
    screen.paragraph(f"Key fingerprint: {coverage.signer}", style="dim")
