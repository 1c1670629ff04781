"""Each way to read a run, on a large one and on a tenth of it. Neither time nor memory should grow faster.

python -m benchmarks.reading_scale [FOLDER]     # a folder keeps the logs for the next time

The figures are CPU time and added memory, with the log compressed and indexed, and without starting Python.
It runs on Linux.
"""

import os
import resource
import sys
import tempfile
import threading
from contextlib import redirect_stderr, redirect_stdout, suppress
from pathlib import Path

import urllib3

import tracefence
from benchmarks.scale import concurrent_runs, large_result, turns
from tracefence.cli.main import main
from tracefence.store.compress import compress
from tracefence.store.housekeeping import uncompressed_closed_segments
from tracefence.viewer.server import Viewer

SCENARIOS = ((turns, 30), (large_result, 1), (concurrent_runs, 100))
COMMANDS = (
    "show",
    "check --all",
    "why",
    "why --expect absent",
    "diff",
    "export --since 999d",
    "export --format calls",
    "export --format html",
    "search e --limit 0",
    "verify",
    "view",
)


def record(scenario, size, folder):
    """Twice, to have two runs to compare."""
    if not folder.exists():
        with tracefence.record(folder):
            for _ in range(1 if scenario is concurrent_runs else 2):
                scenario(size, [])
    for segment in uncompressed_closed_segments(folder):
        compress(segment)
    with tracefence.open_log(folder) as log:
        log.trace()


def perform(command, folder):
    if command == "view":
        with tracefence.open_log(folder) as log:
            viewer, trace = Viewer(log, port=0), log.trace()
            serving = threading.Thread(target=viewer.serve)
            serving.start()
            page = f"{viewer.url(f'/runs/{trace.trace_id}')}&step={len(trace.steps)}"
            assert urllib3.request("GET", page).status == 200
            viewer.stop()
            serving.join()
        return
    with open(os.devnull, "w") as nowhere, redirect_stdout(nowhere), redirect_stderr(nowhere):
        try:
            main([*command.split(), "--dir", str(folder)])
        except SystemExit as ending:
            if ending.code not in (0, 1):
                raise RuntimeError(f"{command} failed") from None


def measure(command, folder):
    """Milliseconds and MB, in a child, so that no reading helps or burdens the next."""
    reading, writing = os.pipe()
    if not (child := os.fork()):
        with suppress(Exception):
            before = resource.getrusage(resource.RUSAGE_SELF)
            perform(command, folder)
            after = resource.getrusage(resource.RUSAGE_SELF)
            seconds = sum(after[:2]) - sum(before[:2])
            os.write(writing, f"{seconds * 1000} {(after.ru_maxrss - before.ru_maxrss) / 1024}".encode())
        os._exit(0)
    os.close(writing)
    os.waitpid(child, 0)
    with open(reading) as figures:
        milliseconds, megabytes = map(float, figures.read().split())
    return milliseconds, megabytes


def report(root):
    record(turns, 2, root / "tiny")
    for command in COMMANDS:
        perform(command, root / "tiny")  # loads its code
    for scenario, size in SCENARIOS:
        folders = {n: root / f"{scenario.__name__}-{n}" for n in (size, 10 * size)}
        for n, folder in folders.items():
            if not (child := os.fork()):  # the memory that recording frees would hide that of reading
                record(scenario, n, folder)
                os._exit(0)
            os.waitpid(child, 0)
        print(scenario.__name__, 10 * size)
        for command in COMMANDS:
            (small_ms, small_mb), (ms, mb) = (measure(command, folder) for folder in folders.values())
            print(
                f"  {command:<24}{ms:7.0f} ms {ms / small_ms:5.1f}x {mb:6.0f} MB {mb / small_mb:5.1f}x",
                flush=True,
            )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        report(Path(sys.argv[1] if sys.argv[1:] else scratch))
