"""The machine's own Chromium, kept off the network."""

import shutil

QUIET = (
    "--disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync"
)


def launch(playwright):
    path = shutil.which("chromium")
    assert path, "Chromium is not installed"
    return playwright.chromium.launch(executable_path=path, args=QUIET.split())
