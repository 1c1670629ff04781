"""What the model is told about its workspace."""

import stat
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice

from tracefence.events.text import printable
from tracefence.guard.gate import Gate, descend


def boundary(gate: Gate) -> str:
    """The rules alone. They hold nothing that varies by machine or turn, so a cached prompt stays valid."""
    settings, workspace = gate.settings, gate.roots.workspace
    lines = [
        f"You work in a {'read-only ' if workspace.read_only else ''}workspace folder. "
        "File paths are relative to it: write 'report.md' or 'notes/a.md', without the folder's own name. "
        "'.' is the workspace itself. Paths outside it are refused."
    ]
    for name, root in gate.roots.named.items():
        use = "read, but not change," if root.read_only else "read and change"
        lines.append(f"You can also {use} the folder '{name}:', with paths such as '{name}:a.md'.")
    lines.append("Off limits: .env files, private keys, the agent's log and settings, and changes to .git.")
    if settings.allow is not None:
        lines.append(f"Only these files may be used: {', '.join(settings.allow) or 'none'}.")
    for label, patterns in (
        ("Also off limits", settings.deny),
        ("Read-only", settings.deny_write),
        ("Allowed as an exception", settings.unprotect),
    ):
        if patterns:
            lines.append(f"{label}: {', '.join(patterns)}.")
    lines.append("If a call is refused, read the reason and correct the call. Do not repeat it unchanged.")
    return "\n".join(lines)


def prompt(gate: Gate, max_files: int) -> str:
    lines = [boundary(gate)]
    for root in (gate.roots.workspace, *gate.roots.named.values()):
        label = f"The folder '{root.name}:'" if root.name else "The workspace"
        lines += ["", f"{label} is {root.path}."]
        if max_files > 0:
            names = list(islice(_shallowest_first(gate, root.path), max_files + 1))
            lines[-1] += " It holds:" if names else " It is empty."
            lines += [f"- {one_line_name(name)[:200]}" for name in sorted(names[:max_files])]
            lines += ["- (and more)"] * (len(names) > max_files)
    return "\n".join(lines)


def one_line_name(path: str) -> str:
    """A file's name may hold a line break, and must not pass for further lines."""
    return printable(path.replace("\n", "\\n"))


def _shallowest_first(gate: Gate, top: str) -> Iterator[str]:
    folders = deque([top])
    while folders:
        with suppress(OSError), gate.place(folders.popleft(), write=False) as folder:
            for entry in descend(folder, lambda _: False):
                path = entry.place.path
                if not path.rpartition("/")[2].startswith(".") and not gate.refusal_of(entry, write=False):
                    is_folder = entry.kind == stat.S_IFDIR
                    if is_folder and not any(path == root.path for root in gate.roots.innermost_first):
                        folders.append(path)
                    yield gate.roots.shown(path) + "/" * is_folder
