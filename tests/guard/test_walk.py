import ctypes
import errno
import os
import struct
import sys
import tempfile
from collections import Counter
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.guard import decoys
from tests.support import start_python
from tracefence.guard import Refused, WorkspaceGuard

OPENAT2, RESOLVE_BENEATH = 437, 0x08
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs openat2 and renameat2")

steps = st.sampled_from(["a", "b", "f", "l1", "l2", "l3", "..", "..", ".", "", "none", "root", "out"])
relative = st.lists(steps, min_size=1, max_size=5).map("/".join).filter(lambda p: p and p[0] != "/")
links = st.dictionaries(
    st.sampled_from(["l1", "l2", "a/l1", "a/l3", "a/b/l2", "a/b/l3"]), relative, min_size=2
)


def kernel_opens(root_fd, path):
    how = struct.pack("QQQ", os.O_RDONLY, 0, RESOLVE_BENEATH)
    fd = ctypes.CDLL(None, use_errno=True).syscall(OPENAT2, root_fd, path.encode(), how, ctypes.c_size_t(24))
    if fd < 0:
        return errno.errorcode[ctypes.get_errno()]
    try:
        return os.read(fd, 100).decode()
    except IsADirectoryError:
        return "EISDIR"
    finally:
        os.close(fd)


def guard_opens(guard, path):
    try:
        with guard.open(path) as file:
            return file.read()
    except Refused:
        return "EXDEV"
    except OSError as error:
        return errno.errorcode[error.errno]


@linux_only
def test_the_walk_agrees_with_the_kernel(tmp_path):
    seen = Counter()

    @settings(max_examples=80)
    @given(links, st.lists(relative, min_size=25, max_size=25))
    def agree(links, paths):
        base = Path(tempfile.mkdtemp(dir=tmp_path))
        decoys.put(
            {name: name for name in ("root/f", "root/a/f", "root/a/b/f", "root/root/f", "out/f", "f")}, base
        )
        for name, target in links.items():
            os.symlink(target, base / "root" / name)
        guard, root_fd = WorkspaceGuard(base / "root"), os.open(base / "root", os.O_RDONLY)
        for path in [*paths, *links, *(f"{path}/f" for path in [*paths, *links])]:
            expected, got = kernel_opens(root_fd, path), guard_opens(guard, path)
            seen[expected] += 1
            # The kernel stops at the first missing step. The guard reads on, to name a way out as one.
            stopped_early = expected in ("ENOENT", "ENOTDIR") and got in ("EXDEV", "ELOOP")
            assert got == expected or stopped_early, path
        os.close(root_fd)

    agree()
    assert min(seen[kind] for kind in ("EXDEV", "ELOOP", "ENOTDIR", "EISDIR", "root/f", "root/a/f")) > 10, (
        seen
    )


SWAPPER = """
    import ctypes, time
    swap, until = ctypes.CDLL(None).renameat2, time.monotonic() + 60
    print(flush=True)
    while time.monotonic() < until:
        swap(-100, b"workspace/folder", -100, b"workspace/spare", 2)  # RENAME_EXCHANGE
        swap(-100, b"workspace/file", -100, b"workspace/spare-file", 2)
"""


@linux_only
def test_swapping_a_folder_or_a_file_for_a_link_leaks_nothing(tmp_path):
    decoys.put({"workspace/folder/f": "fine", "workspace/file": "fine", "outside/f": "DECOY"})
    os.symlink("../outside", "workspace/spare")
    os.symlink("../outside/f", "workspace/spare-file")
    guard, outcomes = WorkspaceGuard("workspace"), Counter()
    with start_python(SWAPPER) as swapper:
        try:
            swapper.stdout.readline()
            for number in range(10_000):
                path = ("folder/f", "./folder/f", "file", "folder/../file")[number % 4]
                outcomes[guard_opens(guard, path)] += 1
                with suppress(OSError):
                    if number % 16 < 2:
                        guard.write(path, "fine")
                    else:
                        with guard.open(path, "r+") as file:
                            file.write("fine")
        finally:
            swapper.kill()
    assert "DECOY" not in outcomes
    assert decoys.snapshot(tmp_path / "outside") == {"f": b"DECOY"}
    assert outcomes["fine"] > 100, outcomes  # both sides of the race were seen
    assert outcomes["EXDEV"] > 100, outcomes


@linux_only
def test_no_descriptor_is_left_open(tmp_path):
    decoys.build(tmp_path)
    guard, before = WorkspaceGuard("workspace"), len(os.listdir("/proc/self/fd"))
    for path in (
        "docs/b.txt",
        "docs/x/y",
        "docs/../folder-out/x",
        "app/.env.local",
        "docs",
        "docs/b.txt/x",
        "pipe",
    ):
        guard_opens(guard, path)
        for change in (guard.copy, guard.move):
            with suppress(OSError):
                change(path, "docs/../app/.env")
    assert len(os.listdir("/proc/self/fd")) == before
