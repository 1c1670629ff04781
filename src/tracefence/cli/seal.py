import time

import click

from tracefence.cli.options import dir_option, json_option
from tracefence.cli.progress import progress_bar
from tracefence.cli.screen import Screen, print_json
from tracefence.cli.verify import PROCESSES, show_verification
from tracefence.log import open_log
from tracefence.store.signing import Signer, fingerprint


@click.command()
@click.option("-o", "--output", metavar="FILE", help="A new file.  [default: seal-TIME.json]")
@click.option(
    "--public-key", is_flag=True, help="Only print the public key, for whoever will check the seals."
)
@json_option
@dir_option
def seal(folder: str | None, output: str | None, public_key: bool, as_json: bool) -> None:
    """Sign the log as it stands.

    Keep the seal where those who can change the log cannot reach it, and check the log against it with
    `tracefence verify --seal FILE`. The signing key is made on first use, in your state folder.
    """
    output = output or time.strftime("seal-%Y%m%dT%H%M%SZ.json", time.gmtime())
    with progress_bar("Verifying") as progress, open_log(folder) as log:
        if public_key:
            click.echo(Signer(log.settings.dir).public_pem, nl=False)
            return
        verification = log.seal(output, processes=PROCESSES, progress=progress)
    signer = fingerprint(Signer(log.settings.dir).public_key)
    if as_json:
        print_json([{"seal": output, "fingerprint": signer, **verification.summary()}])
    else:
        screen = Screen()
        show_verification(screen, verification)
        state = "" if verification.ok else ", faults and all,"
        screen.paragraph(f"Sealed{state} in {output}. Keep that file away from the log.")
        screen.paragraph(f"Key fingerprint: {signer}", style="dim")
    raise SystemExit(0 if verification.ok else 1)
