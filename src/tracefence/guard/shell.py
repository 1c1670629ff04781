"""Shell commands that the kernel holds to a guard's rules. None ever runs unconfined."""

import os
import posixpath
import selectors
import shutil
import signal
import stat
import subprocess
import sys
import time
from contextlib import suppress
from typing import NamedTuple

from tracefence.errors import TracefenceError
from tracefence.events.text import size
from tracefence.guard.gate import Gate
from tracefence.guard.policy import QUARANTINE
from tracefence.guard.refusal import Refused
from tracefence.guard.roots import beneath, join
from tracefence.guard.sandbox import OWN_PROGRAMS, Found, bubblewrap_arguments, survey
from tracefence.guard.walk import locate
from tracefence.recorder.core import log_folders
from tracefence.tools.timeouts import ToolTimeout

KERNEL = "kernel"
MAX_COMMAND_BYTES = 100_000
KEPT_BYTES = 20_000  # of the output, at each end


class Finished(NamedTuple):
    """`output` is standard output and standard error together. A long one loses its middle."""

    status: int
    output: str


class CommandFailed(Exception):
    """A command ended with a status other than zero."""


def check_confinement(gate: Gate) -> None:
    """Raise now, when the tool is made, if every command would be refused."""
    try:
        status, output = _launch(gate, survey(gate), "true", 30)
    except Refused as refused:
        raise TracefenceError(refused.reason[0].upper() + refused.reason[1:]) from None
    if status != 0:
        raise TracefenceError(
            f"The shell cannot be confined here: {output.strip()} "
            "bubblewrap needs user namespaces, which a container may have to be given."
        )


def run(gate: Gate, command: str, seconds: float) -> Finished:
    with gate.deciding("shell", ".", KERNEL):
        if "\0" in command or len(command.encode(errors="replace")) > MAX_COMMAND_BYTES:
            reason = f"the command holds a NUL or is over {size(MAX_COMMAND_BYTES)}. Put it in a file."
            raise Refused(reason, "bad-command")
        for folder in log_folders():  # one that appeared during the command would not be hidden from it
            with suppress(OSError):
                os.makedirs(folder, 0o700, exist_ok=True)
        before = survey(gate)
        try:
            status, output = _launch(gate, before, command, seconds)
        finally:
            undone = _undo_forbidden(gate, before)
        if undone:
            undone.reason += f"\nThe command's output:\n{output}" if output else ""
            raise undone
    if status is None:
        raise ToolTimeout(f"The command did not finish in {seconds:g} s and was killed.\n{output}".strip())
    return Finished(status, output)


def _launch(gate: Gate, found: list[Found], command: str, seconds: float) -> tuple[int | None, str]:
    """The exit status, or None if the time ran out, and the output."""
    bubblewrap = shutil.which("bwrap") if sys.platform == "linux" else None
    if bubblewrap is None or gate.roots.anchor(os.path.abspath(bubblewrap)):
        reason = "the shell needs Linux and bubblewrap (apt install bubblewrap), and never runs unconfined."
        raise Refused(reason, "shell-unconfined")
    extra = [f"{os.path.abspath(folder)}/bin" for folder in gate.settings.shell_folders]
    path = ":".join([OWN_PROGRAMS, *filter(os.path.isdir, extra), "/usr/local/bin:/usr/bin:/bin"])
    shell = "/bin/bash" if os.path.exists("/bin/bash") else "/bin/sh"
    arguments = [bubblewrap, *bubblewrap_arguments(gate, found), "--", shell, "-c", "--", command]
    gate.decisions.write("allow", "confined", KERNEL, operation="shell")
    with subprocess.Popen(
        [argument.encode(errors="replace") if argument is command else argument for argument in arguments],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        env={"PATH": path, "HOME": "/tmp", "LANG": "C.UTF-8", "TERM": "dumb"},
        start_new_session=True,
    ) as process:
        assert process.stdout
        output = _Output(process.stdout.fileno())
        in_time = False
        try:
            in_time = output.read_to_end(seconds)
        finally:
            if not in_time:
                os.killpg(process.pid, signal.SIGKILL)  # takes the command's whole pid namespace along
                output.read_to_end(5)  # it closes once they are all gone
    return process.returncode if in_time else None, output.text()


class _Output:
    def __init__(self, fd: int) -> None:
        self._fd, self._kept, self._dropped = fd, bytearray(), 0

    def read_to_end(self, seconds: float) -> bool:
        deadline = time.monotonic() + seconds
        with selectors.DefaultSelector() as selector:
            selector.register(self._fd, selectors.EVENT_READ)
            while not seconds or (left := deadline - time.monotonic()) > 0:
                if selector.select(left if seconds else None):
                    if not (chunk := os.read(self._fd, 1 << 16)):
                        return True
                    self._kept += chunk
                    self._dropped += max(len(self._kept) - 2 * KEPT_BYTES, 0)
                    del self._kept[KEPT_BYTES:-KEPT_BYTES]
        return False

    def text(self) -> str:
        gap = f"\n[{size(self._dropped)} left out.]\n".encode() if self._dropped else b""
        return (self._kept[:KEPT_BYTES] + gap + self._kept[KEPT_BYTES:]).decode(errors="replace")


def _undo_forbidden(gate: Gate, before: list[Found]) -> Refused | None:
    """A mount can hold only what exists and is no link. What the command did to the rest is undone here.

    New entries are set aside and not deleted, as the user may have made one at the same moment.
    """
    for root in gate.roots.innermost_first:
        if not root.read_only:
            _unlock(root.path)
    known = {(item.path, item.target) for item in before}
    held = tuple(item.path + "/" for item in before if item.kind == stat.S_IFDIR)
    new = [
        item
        for item in survey(gate, by_content=False)
        if (item.path, item.target) not in known
        and not item.path.startswith(held)
        and posixpath.basename(item.path) != QUARANTINE
        and not gate.policy.in_read_only_root(item.path)
    ]
    gone = [item for item in before if item.target and _link_at(item.path) != item.target]
    folder = f"{QUARANTINE}/{time.strftime('%Y%m%d-%H%M%S')}-{os.urandom(4).hex()}"
    for path in sorted({item.path for item in gone + new}, key=len, reverse=True):
        _set_aside(gate, path, folder)
    for item in gone:
        with locate(gate.roots, item.path, follow=False) as place:
            os.symlink(item.target or "", place.name, dir_fd=place.fd)
    if not (new or gone):
        return None
    first = (gone or new)[0]
    refused = first.rule.refuse(gate.roots.shown(first.path))
    count = len({item.path for item in new + gone})
    others = f", and to {count - 1} more," if count > 1 else ""
    refused.reason += f" The command ran, but its change to that path{others} was undone."
    if new:
        refused.reason += (
            f" What it put there is now in {folder}/, where only the user can get it."
            " Files that it moved there were not put back."
        )
    return refused


def _unlock(folder: str) -> None:
    """A command may have taken away the permissions that are needed to clear up after it."""
    with suppress(OSError):
        if stat.S_ISDIR(mode := os.lstat(folder).st_mode) and ~mode & stat.S_IRWXU:
            os.chmod(folder, mode | stat.S_IRWXU)


def _link_at(path: str) -> str | None:
    return os.readlink(path) if os.path.islink(path) else None


def _set_aside(gate: Gate, path: str, folder: str) -> None:
    root = next(root.path for root in gate.roots.innermost_first if beneath(path, root.path) is not None)
    with suppress(IsADirectoryError, FileNotFoundError, PermissionError):
        os.unlink(join(root, QUARANTINE))  # the command may have put a link or a file there
    for needed in (join(root, QUARANTINE), posixpath.dirname(path), path):
        _unlock(needed)
    aside = join(root, folder, beneath(path, root) or "")
    if os.path.lexists(aside):  # made just now, for something that was inside it
        aside += ".rest"
    with locate(gate.roots, path, follow=False) as old, locate(gate.roots, aside, follow=False) as new:
        if old.status():
            new.make_parents()
            os.rename(old.name, new.name, src_dir_fd=old.fd, dst_dir_fd=new.fd)
