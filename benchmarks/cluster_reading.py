"""Reading two logs from a cluster, a small one and a large one, through the command line and through Python.

    python -m benchmarks.cluster_reading http://127.0.0.1:9200 small large

The names are the `index_prefix` under which each log of benchmarks.big_log was shipped.
"""

import argparse
import contextlib
import tempfile
import time

import tracefence
from benchmarks.big_log import RARE_WORD
from benchmarks.ship import command
from tests.ship.cluster import Cluster

QUESTIONS = {
    "ls": lambda log: list(log.traces(limit=20)),
    "show": lambda log: log.trace().calls,
    f"search {RARE_WORD}": lambda log: list(log.search(RARE_WORD, limit=20)),
    "search order": lambda log: list(log.search("order", limit=20)),
    "stats": lambda log: [log.stats("tool"), log.stats("model")],
    "stats --by user": lambda log: log.stats("user", limit=20),
    "verify": lambda log: log.verify(),
}


def in_python(url, ask):
    began = time.perf_counter()
    with tracefence.open_log(url) as log:
        ask(log)
    return time.perf_counter() - began


def measure(url, prefix, words):
    """The command's cost and the seconds in Python: the best of three, but once for reading every line."""
    tries = range(1 if words == "verify" else 3)
    with tempfile.TemporaryDirectory() as home, contextlib.chdir(home):
        Cluster(url).configure(index_prefix=prefix)
        cost = min(command(home, *words.split(), "--from", url) for _ in tries)
        return cost, min(in_python(url, QUESTIONS[words]) for _ in tries)


def main(url, small, large):
    for words in QUESTIONS:
        (a, a_python), (b, b_python) = (measure(url, prefix, words) for prefix in (small, large))
        print(
            f"{words:<16} command {a.seconds:.2f} s and {b.seconds:.2f} s ({b.seconds / a.seconds:.1f}x), "
            f"{a.megabytes:.0f} MB and {b.megabytes:.0f} MB; "
            f"Python {a_python:.2f} s and {b_python:.2f} s ({b_python / a_python:.1f}x)"
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    for name in ("url", "small", "large"):
        parser.add_argument(name)
    main(**vars(parser.parse_args()))
