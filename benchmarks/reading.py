"""Whole commands on a large log, beside jq.

    python -m benchmarks.big_log DIR && python -m benchmarks.reading DIR

A command's time is the best of two with the index warm. jq must parse every line whatever it is asked, so it
is timed once, on its cheapest question (that of `ls`), and gets the log already decompressed.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from itertools import islice

import tracefence
from benchmarks.big_log import RARE_WORD

LATEST_RUNS = '[inputs | select(.event == "chain_end" and .parent_span_id == null) | .trace_id] | .[-20:]'


def measure(command):
    """Seconds, CPU seconds, and peak memory in MB."""
    began = time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if os.waitstatus_to_exitcode(status) not in (0, 1):
        sys.exit(f"failed: {command}")
    return time.perf_counter() - began, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def questions(trace_id):
    return {
        "ls": ["ls"],
        "show": ["show", trace_id],
        "stats": ["stats"],
        "search, whole log": ["search", RARE_WORD, "--limit", "0"],
        "search, common word": ["search", "退款"],
        "ls --user": ["ls", "--user", "user-5"],
        "ls --status": ["ls", "--status", "timeout"],
        "stats --by day": ["stats", "--by", "day"],
        "stats --by user": ["stats", "--by", "user"],
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder")
    arguments = parser.parse_args()

    def ours(words):
        return measure([sys.executable, "-m", "tracefence", *words, "--dir", arguments.folder])

    print(
        "first ls, with any indexing: {:.1f} s, {:.1f} s of CPU, {:.0f} MB".format(*ours(["ls"])), flush=True
    )
    log = tracefence.open_log(arguments.folder)
    print(log.size())
    *_, trace = islice(log.traces(oldest_first=True), 100)
    with tempfile.NamedTemporaryFile() as plain:
        plain.writelines(log.export())
        plain.flush()
        jq_seconds, jq_cpu, _ = measure(["jq", "-cn", LATEST_RUNS, plain.name])
    print(f"jq: {jq_seconds:.1f} s, {jq_cpu:.1f} s of CPU")
    for name, words in questions(trace.trace_id).items():
        seconds, cpu, memory = min(ours(words) for _ in range(2))
        print(
            f"{name:<20} {seconds:6.2f} s {memory:4.0f} MB {jq_seconds / seconds:6.1f} times faster"
            f"; CPU {cpu:6.2f} s, {jq_cpu / cpu:6.1f} times less",
            flush=True,
        )


if __name__ == "__main__":
    main()
