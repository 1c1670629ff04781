"""Times the viewer: its start, its memory, each page, and a long trace in a browser.

    python -m benchmarks.big_log BIG --calls 2000000 && tracefence ls --dir BIG     # write it and index it
    python -m benchmarks.viewer BIG

Memory is read from /proc, so this runs on Linux.
"""

import argparse
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import urllib3
from playwright.sync_api import sync_playwright

import tracefence
from benchmarks.big_log import write_log
from tests.viewer.browser import launch

LONG_TRACE = 10_000

SCROLL = """async (pixels) => {
    const tree = document.querySelector("#tree"), frames = [];
    let last = await new Promise(requestAnimationFrame);
    for (let frame = 0; frame < 300; frame++) {
        tree.scrollTop += pixels;
        const now = await new Promise(requestAnimationFrame);
        frames.push(now - last);
        last = now;
    }
    return frames;
}"""


class Served:
    def __init__(self, process):
        self.url = process.stdout.readline().strip()
        self.origin, self._token = self.url.split("/?")
        self._status = Path(f"/proc/{process.pid}/status")

    def address(self, path):
        return f"{self.origin}{path}{'&' if '?' in path else '?'}{self._token}"

    def get(self, path, **headers):
        """Milliseconds to the last byte."""
        began = time.perf_counter()
        response = urllib3.request("GET", self.address(path), headers=headers, timeout=600)
        assert response.status == 200, response.data
        return (time.perf_counter() - began) * 1000

    def peak_megabytes(self):
        return int(self._status.read_text().partition("VmHWM:")[2].split()[0]) * 1024 / 1e6


@contextmanager
def serving(folder):
    command = [sys.executable, "-m", "tracefence", "view", "--dir", folder, "--port", "0", "--no-browser"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as process:
        try:
            yield Served(process)
        finally:
            process.terminate()


def report(name, times):
    print(f"{name:<34}{statistics.median(times):8.0f} ms median{max(times):8.0f} ms worst")


def time_start(folder):
    starts, bare = [], []
    for _ in range(5):
        began = time.perf_counter()
        with serving(folder) as viewer:
            viewer.get("/")
            starts.append((time.perf_counter() - began) * 1000)
            memory = viewer.peak_megabytes()
        began = time.perf_counter()
        subprocess.run([sys.executable, "-c", "import uvicorn, starlette.applications, jinja2"], check=True)
        bare.append((time.perf_counter() - began) * 1000)
    report("from the command to the first page", starts)
    ratio = statistics.median(starts) / statistics.median(bare)
    print(f"  {ratio:.1f} times as long as importing its web libraries; {memory:.0f} MB")


def time_pages(folder):
    with tracefence.open_log(folder) as log:
        hours = [row["hour"].replace(" ", "T") for row in log.stats("hour")]
        ids = [
            trace.trace_id for hour in hours for trace in log.traces(limit=1, since=hour, oldest_first=True)
        ]
        tool = log.stats("tool", limit=1)[0]["tool"]
        print(f"{log.size()['traces']:,} runs; pages from {len(ids)} places in the log")
    pages = {
        "list": ["/"] * 10,
        "list, further back": [f"/?before={id_}" for id_ in ids],
        "list, by conversation": [f"/?grouped=1&before={id_}" for id_ in ids],
        "list, one tool": [f"/?tool={tool}&before={id_}" for id_ in ids],
        "run": [f"/runs/{id_}" for id_ in ids],
        "step": [f"/runs/{id_}/pane?step=2" for id_ in ids],
        "compare": [f"/compare?run={ids[0]}&run={id_}" for id_ in ids],
        "check for news": ["/pulse"] * 10,
    }
    with serving(folder) as viewer:
        viewer.get("/", **{"x-refresh": "1"})  # as a browser does, which loads the prices
        print(f"  {viewer.peak_megabytes():.0f} MB with the prices")
        for name, paths in pages.items():
            report(name, [viewer.get(path) for path in paths])
        print(f"  {viewer.peak_megabytes():.0f} MB at most so far")
        report("list, a user with no runs", [viewer.get("/?user=nobody")])
        report("overview", [viewer.get("/overview")])
        print(f"  {viewer.peak_megabytes():.0f} MB at most")


def time_long_trace():
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        write_log(folder, LONG_TRACE, LONG_TRACE)
        with serving(folder) as viewer, tracefence.open_log(folder) as log:
            path = f"/runs/{log.trace().trace_id}"
            viewer.get("/", **{"x-refresh": "1"})
            report(f"run of {LONG_TRACE:,} calls", [viewer.get(path) for _ in range(3)])
            page = launch(playwright).new_page()
            began = time.perf_counter()
            page.goto(viewer.address(path))
            report("  until the browser has it all", [(time.perf_counter() - began) * 1000])
            painted = "performance.getEntriesByName('first-contentful-paint')[0].startTime"
            report("  until it shows the first rows", [page.evaluate(painted)])
            for pixels in (60, 1200):
                frames = page.evaluate(SCROLL, pixels)
                print(
                    f"  scrolling {pixels} px a frame: {1000 / statistics.mean(frames):.0f} frames a second"
                )
            presses = []
            for number in range(2, 22):
                began = time.perf_counter()
                page.keyboard.press("ArrowDown")
                page.wait_for_function(f"() => pane.textContent.includes('Step {number}')")
                presses.append((time.perf_counter() - began) * 1000)
            report("  from a key to the next step", presses)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", help="an indexed log")
    big = parser.parse_args().folder
    time_start(big)
    time_pages(big)
    time_long_trace()
