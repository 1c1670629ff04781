"""Patterns, and the spellings that some file system takes for the same name."""

import os
import re
import unicodedata
from collections.abc import Iterable

from tracefence.errors import SettingsError
from tracefence.guard.roots import Roots, join, real

_IGNORED = re.compile("[\u200c-\u200f\u202a-\u202e\u206a-\u206f\ufeff]")  # by HFS+
_DROPPED = re.compile(r"[. ]+(?=/|$)|::\$[a-z_]+")  # by Windows


def fold(path: str) -> str:
    """One form for all spellings. It only ever widens a refusal, so it is applied on every system."""
    if not path.isascii():
        path = unicodedata.normalize("NFC", path if path.isprintable() else _IGNORED.sub("", path))
    path = path.casefold()
    if path.endswith((".", " ")) or "./" in path or " /" in path or "::" in path:
        return _DROPPED.sub("", path)
    return path


def compile_globs(patterns: Iterable[str], ignore_case: bool = False) -> re.Pattern[str]:
    """Raises `ValueError` for a pattern that cannot be used, such as one with too many alternatives."""
    from wcmatch import glob

    flags = glob.GLOBSTAR | glob.DOTGLOB | glob.BRACE | glob.FORCEUNIX
    try:
        expressions, _ = glob.translate(list(patterns), flags=flags | (glob.IGNORECASE if ignore_case else 0))
        return re.compile("|".join(expressions) or "(?!)")
    except Exception as error:  # wcmatch has no common base for its errors
        raise ValueError(str(error)) from error


class Patterns:
    """Matches the absolute paths that `patterns` name, and everything beneath those."""

    def __init__(self, patterns: Iterable[str], roots: Roots, folded: bool) -> None:
        from wcmatch.glob import escape

        self._each = []
        for pattern in patterns:
            for folder, tail in _anchored(pattern.strip().replace("\\", "/"), roots):
                if folded:
                    folder, tail = fold(folder), fold(tail)
                # "报告[草稿].md" is more likely a name than a pattern, so it counts as both.
                tails = {tail, re.sub(r"[][{}]", r"\\\g<0>", tail)}
                paths = [join(escape(folder, unix=True), each).rstrip("/") for each in tails]
                literal = max(re.split(r"[*?/]|[\[{].*[]}]", tail), key=len)  # rules out most paths at once
                try:
                    expression = compile_globs([*paths, *(f"{path}/**" for path in paths)])
                except ValueError as error:
                    raise SettingsError(f"The pattern {pattern!r} cannot be used: {error}.") from None
                self._each.append((literal, expression.match))

    def match(self, path: str) -> bool:
        for literal, matches in self._each:  # noqa: SIM110 - any() would double the time
            if literal in path and matches(path):
                return True
        return False


def _anchored(pattern: str, roots: Roots) -> list[tuple[str, str]]:
    """As in .gitignore, a pattern with no slash before its end matches at any depth."""
    name, colon, rest = pattern.partition(":")
    folders = [root.path for root in roots.innermost_first]
    if colon and name in roots.named:
        folders, pattern = [roots.named[name].path], rest or "**"
    elif pattern.startswith("~/"):
        pattern = join(real(os.path.expanduser("~")), pattern[2:])
    elif "/" in pattern and not pattern.startswith(("./", "/")):
        meant = roots.without_own_name(pattern)
        if meant and not any(os.path.lexists(join(f, pattern.partition("/")[0])) for f in folders):
            raise SettingsError(
                f"The pattern {pattern!r} repeats the workspace's own name, and patterns start inside it. "
                f"Write {meant!r}, or './{pattern}' for a subfolder of that name."
            )
    if os.path.isabs(pattern) and (found := roots.anchor(pattern)):
        return [found]
    names = [name for name in pattern.split("/") if name not in ("", ".")]
    anywhere = "/" not in pattern.rstrip("/") and not pattern.startswith("./")
    return [(folder, "/".join(["**", *names] if anywhere else names)) for folder in folders]
