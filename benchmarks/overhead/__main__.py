"""CPU and bytes that each recorder adds to an agent run, at its default settings, side by side.

    pip install -c constraints.txt -r benchmarks/overhead/requirements.txt
    python benchmarks/overhead --texts prose,json,chinese,code,personal

One worker process per recorder, shuffled each round. A sample is the process's CPU (all threads) for
N runs plus a flush, over N. "Added" is the median difference from no recorder. Bytes are uncompressed.
"floor" only masks the tools' outputs and writes the same lines, made beforehand.
"""

import argparse
import asyncio
import gc
import json
import random
import statistics
import subprocess
import sys
import tempfile
import time
import urllib.request
from functools import cache
from pathlib import Path

from texts import TEXTS

HERE = Path(__file__).resolve().parent


def work(name, url, path):
    import peers

    peer = peers.setup(name, url, path)
    import workload

    load_for = cache(lambda size, text: workload.Workload(workload.SPECS[size], TEXTS[text]()))
    loop = asyncio.new_event_loop()
    for line in sys.stdin:
        size, mode, runs, text = line.strip().split(":")
        load = load_for(size, text)
        peer.prepare(load)
        gc.collect()
        gc.freeze()  # keeps collections of import-time objects out of the samples
        began = time.process_time()
        for _ in range(int(runs)):
            if mode == "sync":
                load.run(peer.callbacks)
            else:
                loop.run_until_complete(load.arun(peer.callbacks))
        peer.flush()
        print((time.process_time() - began) / int(runs) * 1e3, flush=True)


def start(*args):
    pipe = subprocess.PIPE
    return subprocess.Popen([sys.executable, *args], stdin=pipe, stdout=pipe, text=True, bufsize=1)


def sample(workers, name, case):
    workers[name].stdin.write(case + "\n")
    return float(workers[name].stdout.readline() or sys.exit(f"{name}: its worker stopped"))


def added_cpu(workers, case, rounds):
    samples = {name: [] for name in workers}
    for turn in range(rounds + 1):
        for name in random.Random(turn).sample(list(workers), len(workers)):
            samples[name].append(sample(workers, name, case))
    base = samples.pop("none")[1:]  # the first round warms up
    return {
        name: statistics.median(a - b for a, b in zip(got[1:], base, strict=True))
        for name, got in samples.items()
    }


def bytes_so_far(name, url, logs):
    if name in ("tracefence", "floor"):
        from tracefence import open_log

        return open_log(f"{logs}/{name}").size()["bytes_uncompressed"]
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(f"{url}/{name}/_bytes") as reply:
        return json.load(reply)


def report(case, added, written, rivals):
    cpu = min(added[name] for name in rivals) / max(added["tracefence"], 0.01)
    size = min(written[name] for name in rivals) / written["tracefence"]
    each = ", ".join(f"{name} {ms:.1f} ms {written[name] / 1e6:.2f} MB" for name, ms in added.items())
    print(f"{case:<24} {cpu:4.1f}x less CPU, {size:4.1f}x fewer bytes   ({each})", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--peers", default="langsmith,langfuse,openinference,openllmetry")
    parser.add_argument("--cases", default="short:sync:20,short:async:20,long:sync:2,long:async:2")
    parser.add_argument("--texts", default="prose", help=f"of {', '.join(TEXTS)}")
    parser.add_argument("--rounds", type=int, default=9)
    args = parser.parse_args()
    rivals = args.peers.split(",")
    with tempfile.TemporaryDirectory() as logs:
        stub = start(HERE / "stub.py")
        url = f"http://127.0.0.1:{stub.stdout.readline().strip()}"
        names = ("tracefence", "floor", *rivals)
        workers = {
            name: start(__file__, "worker", name, f"{url}/{name}", f"{logs}/{name}")
            for name in ("none", *names)
        }
        try:
            for case in (
                f"{case}:{text}" for text in args.texts.split(",") for case in args.cases.split(",")
            ):
                before = {name: bytes_so_far(name, url, logs) for name in names}
                added = added_cpu(workers, case, args.rounds)
                runs = (args.rounds + 1) * int(case.split(":")[2])
                report(
                    case,
                    added,
                    {name: (bytes_so_far(name, url, logs) - before[name]) / runs for name in names},
                    rivals,
                )
        finally:
            for process in (*workers.values(), stub):
                process.kill()
                process.wait()


if __name__ == "__main__":
    work(*sys.argv[2:]) if sys.argv[1:2] == ["worker"] else main()
