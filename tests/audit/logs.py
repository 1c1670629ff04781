"""Small real logs, and the means to spoil them."""

import json
import os
import time
from pathlib import Path

import pyzstd

import tracefence
from tests.support import segment_paths
from tracefence.events.codec import encode, line_hash
from tracefence.recorder import core

LOG = Path(".tracefence")


def run(number, **labels):
    """One run with a model call and a tool call, whose values are long enough to get content lines."""
    with tracefence.context(**labels), tracefence.span("agent", input=f"question {number}") as agent:
        prompt = [
            {"role": "system", "content": "rules " * 60},
            {"role": "user", "content": f"第 {number} 个"},
        ]
        with tracefence.span("model", kind="llm", input=prompt) as model:
            model.output = "I will look it up."
        with tracefence.span("lookup", kind="tool", input={"order": number}) as tool:
            tool.output = f"result {number} " + "x" * 2100
        agent.output = f"answer {number}"
        return tracefence.current_trace_id()


def write(segments=3, runs=2, folder=LOG, **settings):
    """A new writer's closed, plain segments. Returns the trace ids of each."""
    ids = []
    for segment in range(segments):
        with tracefence.record(folder, **settings):
            ids.append([run(segment * runs + number) for number in range(runs)])
    core._recorders.clear()
    unpack(folder)
    return ids


def unpack(folder=LOG):
    for path in Path(folder).glob("*.zst"):
        status, plain = path.stat(), path.with_suffix("")
        plain.write_bytes(pyzstd.decompress(path.read_bytes()))
        os.utime(plain, ns=(status.st_atime_ns, status.st_mtime_ns))
        path.unlink()


def age(days, *paths):
    for path in paths:
        os.utime(path if path.exists() else f"{path}.zst", (time.time() - days * 86400,) * 2)


def lines_of(path):
    return path.read_bytes().splitlines()


def save(path, lines):
    path.write_bytes(b"".join(line + b"\n" for line in lines))


def line_with(path, text):
    """The number of the first line that holds `text`."""
    return next(number for number, line in enumerate(lines_of(path), 1) if text.encode() in line)


def replace(path, old, new):
    """Edit the first line that holds `old`, and return its number."""
    number = line_with(path, old)
    path.write_bytes(path.read_bytes().replace(old.encode(), new.encode(), 1))
    return number


def rechain(paths=None):
    """What a forger would do after an edit: number and hash every line again."""
    seq, prev = 0, "0" * 64
    for path in paths or segment_paths():
        lines = []
        for line in lines_of(path):
            lines.append(encode(json.loads(line) | {"seq": seq, "prev": prev}))
            seq, prev = seq + 1, line_hash(lines[-1])
        save(path, lines)


def verify(folder=None, **options):
    return tracefence.open_log(folder).verify(**options)


def kinds(remarks):
    return [remark.kind for remark in remarks]
