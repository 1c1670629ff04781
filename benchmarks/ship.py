"""Shipping: who is the limit, the shipper's memory, bytes per call, and reading back.

python -m benchmarks.ship http://127.0.0.1:9200 --calls 50000 --backlog 500000
python -m benchmarks.ship http://127.0.0.1:9200 --log DIR     # a log of your own, which is copied

It makes indices named bench<random>-* in the cluster, and removes them.
"""

import argparse
import shutil
import subprocess
import sys
import tempfile
import time
import uuid
from pathlib import Path
from typing import NamedTuple

import tracefence
from benchmarks.big_log import RARE_WORD, write_log
from tests.ship.cluster import Cluster
from tests.ship.servers import Loopback
from tracefence.store.segments import list_segments

# The peak is read from /proc, since the one that `wait4` reports starts from the parent's.
MEASURED = """
import sys, time
from tracefence.cli.main import main
try:
    main()
finally:
    peak = open("/proc/self/status").read().partition("VmHWM:")[2].split()[0]
    print(time.process_time(), peak, file=sys.stderr)
"""


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    megabytes: float


def command(home, *arguments):
    began = time.perf_counter()
    done = subprocess.run(
        [sys.executable, "-c", MEASURED, *map(str, arguments)],
        cwd=home,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
    )
    assert done.returncode in (0, 1), done.stderr
    cpu_seconds, kilobytes = done.stderr.split()[-2:]
    return Cost(time.perf_counter() - began, float(cpu_seconds), int(kilobytes) / 1024)


def ship_to_nothing(home, folder, calls):
    """A server that accepts everything at once leaves the shipper as the only limit."""

    def accept(request):
        server.requests.clear()
        items = [b'{"create":{"status":201}}'] * request.body.count(b':{"_index":')
        return 200, b'{"acknowledged":true,"items":[%b]}' % b",".join(items)

    with Loopback(accept) as server:
        cost = command(home, "ship", "--dir", folder, server.url)
    report(f"{calls:,} calls to a server that does nothing", cost, calls)
    return cost


def report(title, cost, calls):
    rate, own = calls / cost.seconds, calls / cost.cpu_seconds
    print(f"{title}: {rate:,.0f} calls/s; shipper {own:,.0f} per CPU second, {cost.megabytes:.0f} MB")


def server_cpu_seconds(cluster):
    nodes = cluster.request("GET", "_nodes/stats/process")["nodes"].values()
    return sum(node["process"]["cpu"]["total_in_millis"] for node in nodes) / 1000


def report_bytes(cluster, folder, calls):
    cluster.request("POST", f"{cluster.prefix}-*/_forcemerge?max_num_segments=1")
    cluster.request("POST", f"{cluster.prefix}-*/_refresh")
    cluster.request("POST", f"{cluster.prefix}-*/_flush")
    raw = sum(len(block) for segment in list_segments(folder) for _, block in segment.blocks())
    print(f"Bytes per call: {raw / calls:,.0f} of log", end="")
    for kind in ("tool-calls", "log-lines", "log-traces"):
        stats = cluster.request("GET", f"{cluster.prefix}-{kind}*/_stats/store,docs")["_all"]["primaries"]
        size, count = stats["store"]["size_in_bytes"], stats["docs"]["count"]
        print(f"; {size / calls:,.0f} in {kind} ({count / calls:.1f} documents)", end="")
    print()


def report_reading(home, folder, url):
    for arguments in (
        "ls",
        "show",
        f"search {RARE_WORD}",
        "search order",
        "stats",
        "stats --by user",
        "verify",
    ):
        local, remote = (
            min(command(home, *arguments.split(), *place).seconds for _ in range(2))
            for place in (("--dir", folder), ("--from", url))
        )
        print(f"{arguments:<16} folder {local:.2f} s, cluster {remote:.2f} s ({remote / local:.1f}x)")


def main(url, calls, backlog, log):
    cluster = Cluster(url)
    cluster.prefix = f"bench{uuid.uuid4().hex[:8]}"
    with tempfile.TemporaryDirectory() as home:
        folder = Path(home, "log")
        cluster.configure(home, retry_for="10min")
        if log:
            shutil.copytree(log, folder)
            calls = tracefence.open_log(folder).stats("all")[0]["calls"]
        else:
            write_log(folder, calls)
        alone = ship_to_nothing(home, folder, calls)
        try:
            before = server_cpu_seconds(cluster)
            cost = command(home, "ship", "--dir", folder, url)
            report(f"{calls:,} calls to the cluster", cost, calls)
            share = (server_cpu_seconds(cluster) - before) / cost.cpu_seconds
            print(
                f"That is {cost.seconds / alone.seconds:.1f}x as long; the server used {share:.1f}x the CPU"
            )
            report_bytes(cluster, folder, calls)
            report_reading(home, folder, url)
        finally:
            cluster.remove()
        if backlog:
            write_log(Path(home, "backlog"), backlog)
            ship_to_nothing(home, Path(home, "backlog"), backlog)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("url")
    parser.add_argument("--calls", type=int, default=50_000)
    parser.add_argument("--backlog", type=int, default=0, help="calls, to show memory on a larger log")
    parser.add_argument("--log", type=Path)
    main(**vars(parser.parse_args()))
