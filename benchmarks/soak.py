"""Many processes record through every fault at once, and then the books must balance.

    python -m benchmarks.soak --events 1000000 --processes 8

The faults: rotation, forks, SIGKILLs, a disk that fills and recovers (a file size limit stands in for it),
the log folder deleted underneath, and a clock that steps back.
"""

import argparse
import json
import logging
import multiprocessing
import os
import random
import resource
import shutil
import signal
import tempfile
import threading
import time
import traceback
from collections import Counter
from pathlib import Path

import tracefence

THREADS = 2
EVENTS_PER_RUN = 4
DELETED = "the open segment was deleted"


def one_run(rng):
    with tracefence.span("run"), tracefence.span("tool", "tool", input={"n": rng.random()}) as step:
        step.output = f"{rng.random()} " + "word " * rng.choice([2, 2, 2, 600])


def work(folder, seed, runs, segment_size, report):
    """Reports only if it survives: what it tried to write, and what its sink saw written."""
    logging.disable()
    signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    seen, clock, memory = Counter(), time.time_ns, []

    def count(line):
        seen["written"] += "trace_id" in line
        seen["in gaps"] += line["lost"] if line["event"] == "gap" and line["reason"] != DELETED else 0

    def thread(rng):
        for _ in range(runs // THREADS):
            one_run(rng)

    def trouble(rng):
        fault = rng.choice(["disk", "clock", "fork"])
        if fault == "disk":
            resource.setrlimit(resource.RLIMIT_FSIZE, (rng.randrange(segment_size), resource.RLIM_INFINITY))
            time.sleep(0.01)
            resource.setrlimit(resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
        elif fault == "clock":
            step = rng.randrange(10**13)
            time.time_ns = lambda: clock() - step
        elif (child := os.fork()) == 0:
            signal.signal(signal.SIGALRM, lambda _, frame: traceback.print_stack(frame) or os._exit(1))
            signal.alarm(20)  # a child that hangs fails the soak
            one_run(rng)
            os._exit(0)
        else:
            seen["hung"] += os.waitpid(child, 0)[1] != 0

    with tracefence.record(folder, segment_size=segment_size, sink=count):
        threads = [
            threading.Thread(target=thread, args=(random.Random(f"{seed} {n}"),)) for n in range(THREADS)
        ]
        rng = random.Random(seed)
        [each.start() for each in threads]
        while any(each.is_alive() for each in threads):
            trouble(rng)
            memory.append(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024)
            time.sleep(rng.uniform(0, 0.1))
    growth = memory[-1] - memory[len(memory) // 3]
    Path(report).write_text(
        json.dumps({"tried": runs // THREADS * THREADS * EVENTS_PER_RUN, "growth": growth, **seen})
    )


def soak(scratch, events, processes, segment_size=1_000_000, seed=0):
    """The figures that must agree."""
    rng, folder, context = random.Random(seed), Path(scratch, "log"), multiprocessing.get_context("spawn")

    def start(name, runs):
        process = context.Process(
            target=work, args=(folder, name, runs, segment_size, f"{scratch}/{name}.json")
        )
        process.start()
        return process

    survivors = [start(f"survivor{n}", events // EVENTS_PER_RUN // processes) for n in range(processes)]
    while len(list(folder.glob("*.jsonl*"))) < processes:
        time.sleep(0.01)
    folder.rename(f"{scratch}/doomed")
    shutil.rmtree(f"{scratch}/doomed", ignore_errors=True)
    kills = 0
    while any(process.is_alive() for process in survivors):
        victim = start(f"victim{kills}", 10**9)
        time.sleep(rng.uniform(0.5, 2))
        victim.kill()
        victim.join()
        kills += 1

    reports = [json.loads(Path(scratch, f"survivor{n}.json").read_text()) for n in range(processes)]
    log = tracefence.open_log(folder)
    on_disk = Counter(
        hash(line) for block in log.export() for line in block.splitlines() if b'"span_id"' in line
    )
    read = Counter(hash(line) for trace in log.traces() for _, line in trace.lines)
    return {
        "kills": kills,
        "forks that hung": sum(report.get("hung", 0) for report in reports),
        "events on disk": on_disk.total(),
        "not read exactly once": sum(read[line] != 1 or count != 1 for line, count in on_disk.items())
        + len(read - on_disk),
        "failed writes": sum(report["tried"] - report["written"] for report in reports),
        "counted in gaps": sum(report.get("in gaps", 0) for report in reports),
        "faults by verify": dict(Counter(fault.kind for fault in log.verify().faults)),
        "memory growth, MB": round(max(report["growth"] for report in reports), 1),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--events", type=int, default=1_000_000)
    parser.add_argument("--processes", type=int, default=8)
    parser.add_argument("--seed", type=int, default=0)
    with tempfile.TemporaryDirectory() as scratch:
        print(json.dumps(soak(scratch, **vars(parser.parse_args())), indent=1))
