"""The speed and memory of `tracefence verify`, beside hashing the same bytes and doing nothing else.

python -m benchmarks.verify                # writes logs of two sizes to a temporary folder
python -m benchmarks.verify --dir LOG      # a log of your own
"""

import argparse
import hashlib
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tracefence.store.segments import list_segments


def python(*arguments):
    """The output, CPU seconds, wall seconds and peak memory of a command."""
    began = time.perf_counter()
    command = [sys.executable, "-m", *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise SystemExit(f"{arguments} failed: {output}")
    return output, usage.ru_utime + usage.ru_stime, time.perf_counter() - began, usage.ru_maxrss * 1024


def hashing_alone(location):
    began = time.process_time()
    for segment in list_segments(location):
        with segment.open() as file:
            hashlib.file_digest(file, "sha256")
    return time.process_time() - began


def measure(title, location):
    runs = [python("tracefence", "verify", "--json", "--dir", location) for _ in range(3)]
    output, cpu, wall, memory = min(runs, key=lambda run: run[2])
    result = json.loads(output)
    megabytes = result["bytes"] / 1e6
    print(
        f"{title:<11}{megabytes:6.0f} MB {result['lines']:>10,} lines {megabytes / wall:5.0f} MB/s "
        f"({megabytes / cpu:.0f} per core), {cpu / hashing_alone(location):.1f} times hashing alone, "
        f"{memory / 1e6:.0f} MB in its largest process"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--dir", type=Path)
    parser.add_argument("--calls", type=int, default=300_000, help="in the larger log")
    arguments = parser.parse_args()
    if arguments.dir:
        measure("given", arguments.dir)
        return
    for calls in (arguments.calls // 5, arguments.calls):
        with tempfile.TemporaryDirectory() as scratch:
            log, export = Path(scratch, "log"), Path(scratch, "export.jsonl")
            python("benchmarks.big_log", log, "--calls", calls)
            python("tracefence", "export", "--dir", log, "-o", export)
            measure("compressed", log)
            measure("plain", export)


if __name__ == "__main__":
    main()
