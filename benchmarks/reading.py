"""Whole commands on a large log, beside the same questions in jq.

    python -m benchmarks.big_log DIR && python -m benchmarks.reading DIR

A command's time is the best of three with the index warm.
jq gets the log already decompressed, and runs once.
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

PERCENTILES = (
    'reduce (inputs | select(.event == "tool_end")) as $call ({}; .[$call.tool] += [$call.duration_ms])'
    " | map_values(sort | [length, .[length * 0.5 | floor], .[length * 0.95 | floor]])"
)


def measure(command):
    """Seconds, and peak memory in MB."""
    began = time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if os.waitstatus_to_exitcode(status) not in (0, 1):
        sys.exit(f"failed: {command}")
    return time.perf_counter() - began, usage.ru_maxrss / 1024


def questions(trace_id):
    """Each command, and the jq program that answers the same question."""
    holds = (
        '[inputs | select(.event == "tool_end" and (.tool_output | contains("%s"))) | .trace_id] | .[-20:]'
    )
    return {
        "ls": (
            ["ls"],
            '[inputs | select(.event == "chain_end" and .parent_span_id == null) | .trace_id] | .[-20:]',
        ),
        "show": (["show", trace_id], f'inputs | select(.trace_id == "{trace_id}")'),
        "stats": (["stats"], PERCENTILES),
        "search, whole log": (["search", RARE_WORD, "--limit", "0"], holds % RARE_WORD),
        "search, no match": (["search", "No Such Text"], None),
        "search, common word": (["search", "退款"], None),
        "ls --session": (["ls", "--session", "chat-5"], None),
        "ls --user": (["ls", "--user", "user-5"], None),
        "ls --status": (["ls", "--status", "timeout"], None),
        "stats --by day": (["stats", "--by", "day"], None),
        "stats --by user": (["stats", "--by", "user"], None),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder")
    parser.add_argument("--no-jq", action="store_true")
    arguments = parser.parse_args()

    def ours(words):
        return measure([sys.executable, "-m", "tracefence", *words, "--dir", arguments.folder])

    print("first ls, with any indexing: {:.1f} s, {:.0f} MB".format(*ours(["ls"])), flush=True)
    log = tracefence.open_log(arguments.folder)
    print(log.size())
    *_, trace = islice(log.traces(oldest_first=True), 100)
    results = {
        name: (min(ours(words) for _ in range(3)), program)
        for name, (words, program) in questions(trace.trace_id).items()
    }
    with tempfile.NamedTemporaryFile() as plain:
        plain.writelines(() if arguments.no_jq else log.export())
        plain.flush()
        for name, ((seconds, memory), program) in results.items():
            line = f"{name:<20} {seconds:6.2f} s {memory:4.0f} MB"
            if program and not arguments.no_jq:
                jq_seconds, _ = measure(["jq", "-cn", program, plain.name])
                line += f"   jq {jq_seconds:6.1f} s, {jq_seconds / seconds:.0f} times as long"
            print(line, flush=True)


if __name__ == "__main__":
    main()
