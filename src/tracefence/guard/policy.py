"""What is refused even inside a root."""

import os
import re
import stat
from contextlib import suppress
from pathlib import Path

from tracefence.guard.globs import Patterns, fold
from tracefence.guard.refusal import Rule
from tracefence.guard.roots import Roots, real
from tracefence.recorder.core import log_folders
from tracefence.settings import Settings, find_settings_file, state_folder

_ELSE = "Work with other files, or ask the user."
LOG = Rule("log-folder", f"belongs to the log of this agent, which is off limits. {_ELSE}")
KEYS = Rule("tracefence-keys", f"holds the recorder's keys, which are off limits. {_ELSE}")
SETTINGS = Rule("settings-file", f"holds the rules for this agent, which are off limits. {_ELSE}")
ENV_FILE = Rule("env-file", f"is an environment file, which may hold secrets. {_ELSE}")
PRIVATE_KEY = Rule("private-key", f"may hold a private key or credentials. {_ELSE}")
GIT = Rule("git-write", "is part of .git, which can be read but not changed.")
READ_ONLY = Rule("read-only", "can be read but not changed. Write somewhere else.")
SPECIAL = Rule("special-file", "is a device, pipe or socket. Only files and folders can be used.")
HARD_LINK = Rule("hard-link", f"has several hard links, so it may be a file from outside. {_ELSE}")
PINNED = Rule("holds-protected", "is, or leads to, a root or a protected place, so it must stay as it is.")

QUARANTINE = ".tracefence-refused"

# Whole names, folded. What lies beneath a matching folder matches too.
_OWN_NAMES = {LOG: r"\.tracefence(?:-refused)?", SETTINGS: r"tracefence\.toml"}
_SECRET_NAMES = {
    ENV_FILE: r"\.env(?:[._-](?!(?:example|sample|template|dist)(?:/|$))[^/]*|rc|~)?|[^/]*\.env",
    PRIVATE_KEY: r"id_(?:rsa|dsa|ecdsa|ed25519)(?:[._-][^/]*)?(?<!\.pub)"
    r"|(?!cacert\.pem)[^/]*\.(?:pem|key|p8|p12|pfx|ppk|jks|keystore)"
    r"|\.(?:ssh|gnupg|aws|netrc|pypirc|pgpass|git-credentials)",
}
_NAMES = {
    rule: re.compile(f"(?:^|/)(?:{names})(?:/|$)")
    for rule, names in (_OWN_NAMES | _SECRET_NAMES | {GIT: r"\.git"}).items()
}
# Each name above, id_rsa and its like aside, holds one of these. They are far quicker to look for.
_SUSPECT = re.compile(r"\.(?:env|p(?:em|8|12|fx|pk|ypirc|gpass)|key|jks|ssh|gnupg|aws|netrc|git|trace|toml)")
_KEY_OPENING = re.compile(rb"\s*(?:-----BEGIN [A-Z0-9 ]*PRIVATE KEY|PuTTY-User-Key-File)")
_MAX_KEY_BYTES = 32 * 1024


class Policy:
    """Judges resolved paths. It opens nothing, so the caller decides when the answer is used."""

    def __init__(self, roots: Roots, settings: Settings) -> None:
        rules = settings.guard
        self._roots = [
            (root.path.rstrip("/") + "/", fold(root.path).rstrip("/") + "/", root.read_only)
            for root in roots.innermost_first
        ]
        spellings = (path for root in roots.innermost_first for path in _spellings(root.given))
        self._root_spellings = [fold(path).rstrip("/") + "/" for path in spellings]
        self._allow = None if rules.allow is None else Patterns(rules.allow, roots, False)
        self._unprotect = Patterns(rules.unprotect, roots, False) if rules.unprotect else None
        self._deny = Patterns(rules.deny, roots, True) if rules.deny else None
        self._deny_write = Patterns(rules.deny_write, roots, True) if rules.deny_write else None
        self._denied = Rule("deny", f"matches a denied pattern ({', '.join(rules.deny)}). {_ELSE}")
        allowed = ", ".join(rules.allow or ["none"])
        self._not_allowed = Rule("allow", f"is not among the files that may be used ({allowed}).")

        self.places: dict[str, Rule] = {}  # protected whatever they are called
        self._prefixes: dict[str, Rule] = {}
        self._any_prefix: tuple[str, ...] = ()
        self._log_folders: list[os.PathLike[str]] = []
        own = [(settings.dir, LOG), (settings.archive, LOG), (state_folder(), KEYS)]
        if file := find_settings_file():
            # A pyproject.toml on the way up to the file would end the next search for it too early.
            below = [folder for folder in (Path.cwd(), *Path.cwd().parents) if file.parent in folder.parents]
            own += [(file, SETTINGS), *((folder / "pyproject.toml", SETTINGS) for folder in below)]
        for place, rule in own:
            if place:
                self._protect(place, rule)
        self._protect_link_targets(roots.workspace.path)

    def refusal(self, path: str, write: bool, folder: bool = False) -> Rule | None:
        if log_folders() != self._log_folders:
            self._refresh()
        folded = fold(path) + "/"
        if folded.startswith(self._any_prefix):
            for prefix, rule in self._prefixes.items():
                if folded.startswith(prefix) and (write or rule is not GIT):
                    return rule
        if self._deny and self._deny.match(folded):
            return self._denied
        if (_SUSPECT.search(folded) or "/id_" in folded) and (named := self._refusal_by_name(path, write)):
            return named
        if write and ((self._deny_write and self._deny_write.match(folded)) or self.in_read_only_root(path)):
            return READ_ONLY
        if self._allow and not folder and not self._allow.match(path):
            return self._not_allowed
        return None

    def in_read_only_root(self, path: str) -> bool:
        """The innermost root decides. Another spelling of a read-only root is read-only too."""
        for prefix, folded_prefix, read_only in self._roots:
            if (fold(path) + "/").startswith(folded_prefix) if read_only else (path + "/").startswith(prefix):
                return read_only
        return False

    def pins(self, path: str) -> bool:
        """Whether moving or replacing `path` would carry off a root or a protected place."""
        folded = fold(path).rstrip("/") + "/"
        return any(p.startswith(folded) for p in (*self._prefixes, *self._root_spellings))

    def may_be_key(self, path: str, status: os.stat_result) -> bool:
        """Keys go by any name, but those that tools write are small, and private or without an extension."""
        if status.st_mode & 0o077 and "." in path.rpartition("/")[2]:
            return False
        small = stat.S_ISREG(status.st_mode) and 0 < status.st_size < _MAX_KEY_BYTES
        return small and not self._is_unprotected(path)

    def _refresh(self) -> None:
        """Recording may be turned on after the guard was made."""
        folders = log_folders()
        for folder in folders:
            self._protect(folder, LOG)
        self._log_folders = folders

    def _refusal_by_name(self, path: str, write: bool) -> Rule | None:
        """Only the names below the root count: the user chose those above it."""
        prefix = next((root[0] for root in self._roots if (path + "/").startswith(root[0])), "")
        names = fold(path[len(prefix) :])
        for rule, pattern in _NAMES.items():
            applies = (write or rule is not GIT) and pattern.search(names)
            if applies and (rule in _OWN_NAMES or not self._is_unprotected(path)):
                return rule
        return None

    def _is_unprotected(self, path: str) -> bool:
        return bool(self._unprotect and self._unprotect.match(path))

    def _protect(self, place: str | os.PathLike[str], rule: Rule) -> None:
        self.places = dict.fromkeys(_spellings(place), rule) | self.places  # a new dict: threads read it
        self._prefixes = {fold(path) + "/": rule for path, rule in self.places.items()}
        self._any_prefix = tuple(self._prefixes)

    def _protect_link_targets(self, workspace: str) -> None:
        """A .env that links to config/production makes that file a secret too."""
        with suppress(OSError), os.scandir(workspace) as entries:
            for entry in entries:
                path = entry.path.replace(os.sep, "/")
                if entry.is_symlink() and (rule := self._refusal_by_name(path, write=True)):
                    self._protect(path, rule)


def opens_as_key(fd: int) -> bool:
    """For a file that was just opened. It is left at its start."""
    opening = os.read(fd, 80)
    os.lseek(fd, 0, os.SEEK_SET)
    return _KEY_OPENING.match(opening) is not None


def _spellings(place: str | os.PathLike[str]) -> set[str]:
    """From the given one to the resolved, so that a rule can hold the links on the way too."""
    parts = Path(place).absolute().parts
    return {Path(real(Path(*parts[:n])), *parts[n:]).as_posix() for n in range(1, len(parts) + 1)}
