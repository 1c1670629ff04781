"""The file system that a confined command sees, as arguments for bubblewrap.

Landlock cannot take a file back out of a folder that it has granted, so the deny rules need mounts.
"""

import os
import posixpath
import stat
from collections.abc import Iterator
from typing import NamedTuple

from tracefence.guard.gate import UNREADABLE, Entry, Gate, descend
from tracefence.guard.policy import HARD_LINK, PINNED, SPECIAL
from tracefence.guard.refusal import Refused, Rule
from tracefence.guard.roots import beneath, real
from tracefence.guard.walk import Place

MAX_MOUNTS = 1000
OWN_PROGRAMS = "/run/tracefence"

_MV = os.path.join(os.path.dirname(__file__), "mv.sh")

# Programs and their libraries, but not /usr as a whole: containers often keep the application in /usr/src.
_PROGRAMS = ("bin", "sbin", "lib", "lib32", "lib64", "libexec", "include", "share")
_SYSTEM = (
    *(f"{top}/{name}" for top in ("/usr", "/usr/local", "") for name in _PROGRAMS if top or name != "share"),
    *(
        f"/etc/{name}"
        for name in ("alternatives", "ld.so.cache", "localtime", "fonts", "ssl/certs", "pki/tls/certs")
    ),
)
_NETWORK = ("/etc/resolv.conf", "/etc/hosts", "/etc/nsswitch.conf", "/etc/services")
_UNLISTABLE = Rule("unreadable", "cannot be listed.")


class Found(NamedTuple):
    """An entry that a command may not change. It may read it unless it is `hidden`."""

    path: str
    kind: int
    rule: Rule
    hidden: bool
    target: str | None  # of a link


def survey(gate: Gate, by_content: bool = True) -> list[Found]:
    """Everything in the roots that a rule applies to. A hidden folder stands for all that is in it."""
    found: list[Found] = []
    roots = {root.path for root in gate.roots.innermost_first}
    for root in sorted(roots):
        found += _survey(gate, root, roots, by_content)
    return found


def _survey(gate: Gate, root: str, roots: set[str], by_content: bool) -> Iterator[Found]:
    if rule := gate.policy.refusal(root, write=False, folder=True):
        raise rule.refuse(gate.roots.shown(root))
    skip = set(roots)
    fixed = (
        root + "/" if gate.policy.refusal(root, write=True, folder=True) else None
    )  # read-only from here on
    for entry in descend(Place(None, root, root), lambda place: place.path not in skip):
        path, is_folder = entry.place.path, entry.kind in (stat.S_IFDIR, UNREADABLE)
        if path in roots:
            continue
        if fixed and not path.startswith(fixed):
            fixed = None
        rule = _reason_to_hide(gate, entry, by_content)
        if hidden := rule is not None:
            skip.add(path)
        elif fixed is None and (rule := gate.policy.refusal(path, write=True, folder=is_folder)):
            fixed = path + "/"
        elif entry.kind == stat.S_IFLNK and gate.policy.pins(path):
            rule = PINNED
        if rule:
            target = (
                os.readlink(entry.place.name, dir_fd=entry.place.fd) if entry.kind == stat.S_IFLNK else None
            )
            yield Found(path, stat.S_IFDIR if is_folder else entry.kind, rule, hidden, target)


def _reason_to_hide(gate: Gate, entry: Entry, by_content: bool) -> Rule | None:
    if entry.kind == UNREADABLE:
        return _UNLISTABLE if by_content else None
    is_file = entry.kind not in (stat.S_IFDIR, stat.S_IFLNK)
    rule = gate.policy.refusal(entry.place.path, write=False, folder=not is_file)
    if rule is None and is_file and by_content and (status := entry.place.status()):
        return gate.refusal_by_content(entry.place, status)
    return rule


def bubblewrap_arguments(gate: Gate, found: list[Found]) -> list[str]:
    settings = gate.settings
    arguments = ["--unshare-all", "--cap-drop", "ALL", "--die-with-parent", "--new-session"]
    arguments += ["--share-net"] * settings.shell_network
    arguments += ["--proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp"]
    arguments += ["--ro-bind", _MV, f"{OWN_PROGRAMS}/mv"]
    extra = [os.path.abspath(folder) for folder in settings.shell_folders]
    for path in (*_SYSTEM, *(_NETWORK if settings.shell_network else ())):
        is_alias = os.path.islink(path) and os.path.isdir(path) and posixpath.dirname(path) == "/"
        arguments += ["--symlink", os.readlink(path), path] if is_alias else ["--ro-bind-try", path, path]
    for path in extra:
        arguments += ["--ro-bind", path, path]

    mounts = _mounts(gate, found, [*_SYSTEM, *extra])
    if len(mounts) > MAX_MOUNTS:
        raise _too_many(found)
    for path in sorted(mounts, key=len):  # outer before inner
        arguments += mounts[path]
    return [*arguments, "--remount-ro", "/", "--chdir", gate.roots.workspace.path]


def _mounts(gate: Gate, found: list[Found], outside: list[str]) -> dict[str, list[str]]:
    roots = gate.roots.innermost_first
    mounts = {root.path: _as_it_is(gate, root.path) for root in roots}
    for item in found:
        if item.hidden and item.kind != stat.S_IFLNK:
            mounts[item.path] = _hide(item.path, item.kind == stat.S_IFDIR)
        elif item.kind != stat.S_IFLNK:
            mounts[item.path] = ["--ro-bind", item.path, item.path]
    # A folder that is a mount point cannot be renamed, which would carry its contents out from under a rule.
    for path in [
        *(item.path for item in found if item.rule not in (HARD_LINK, SPECIAL)),
        *(r.path for r in roots),
    ]:
        while gate.roots.anchor(path := posixpath.dirname(path)) and path not in mounts:
            mounts[path] = _as_it_is(gate, path)
    for place in gate.policy.places:
        for folder in outside:
            rest = beneath(place, real(folder))
            if rest and not gate.roots.anchor(place) and os.path.exists(place):
                mounts[f"{folder}/{rest}"] = _hide(f"{folder}/{rest}", os.path.isdir(place))
    return mounts


def _as_it_is(gate: Gate, folder: str) -> list[str]:
    return ["--ro-bind" if gate.policy.refusal(folder, write=True, folder=True) else "--bind", folder, folder]


def _hide(path: str, is_folder: bool) -> list[str]:
    """Either way, a command gets "Permission denied": the mount does not allow devices."""
    if is_folder:
        return ["--perms", "0000", "--tmpfs", path, "--remount-ro", path]
    return ["--ro-bind", os.devnull, path]


def _too_many(found: list[Found]) -> Refused:
    rules = [item.rule.name for item in found]
    commonest = max(set(rules), key=rules.count)
    fix = "Deny their folder as a whole" + (
        ", or set allow_hard_links." if commonest == HARD_LINK.name else "."
    )
    reason = (
        f"the shell cannot start: {len(found)} entries would have to be hidden from it, most by the rule "
        f"{commonest!r}, and the limit is {MAX_MOUNTS}. {fix}"
    )
    return Refused(reason, "shell-unconfined")
