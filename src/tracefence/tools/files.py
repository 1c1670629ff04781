"""The file tools, as plain methods. Their docstrings and their results are written for a model."""

import errno
import io
import os
import posixpath
import re
import stat
import threading
from collections.abc import Callable, Generator, Iterator
from contextlib import closing, suppress
from itertools import islice

from tracefence.events.text import plural, size
from tracefence.guard import WorkspaceGuard
from tracefence.guard.changes import note_read, replacing
from tracefence.guard.decisions import tool_span
from tracefence.guard.gate import UNREADABLE, Entry, descend
from tracefence.guard.globs import compile_globs
from tracefence.guard.prompt import one_line_name
from tracefence.guard.walk import Place, locate, os_error
from tracefence.tools import encoding
from tracefence.tools.searcher import Block, Searcher, TooSlow, blocks_of
from tracefence.tools.text import FileToolError, page, replaced

VERSION = "1"

PAGE_ENTRIES = 500
MAX_MATCHES = 200
MAX_EDIT_BYTES = 64 * 1024**2

_ESCAPED_BYTE = re.compile(r"\\u(dc[89a-f][0-9a-f])")

_editing = threading.Lock()  # a model's parallel edits of one file must not undo each other


class FileTools:
    def __init__(self, guard: WorkspaceGuard) -> None:
        self._guard, self._gate = guard, guard._gate

    def functions(self) -> list[Callable[..., str]]:
        """Where no root can be written, only those that read."""
        if all(root.read_only for root in self._gate.roots.innermost_first):
            return [self.read_file, self.list_files, self.glob, self.grep]
        return [
            *(self.read_file, self.write_file, self.edit_file, self.list_files, self.glob, self.grep),
            *(self.move, self.copy, self.delete),
        ]

    def read_file(self, path: str, offset: int = 1, limit: int = 2000, column: int = 1) -> str:
        """Read a UTF-8 text file. A long one comes in pages, and each page says how to get the next.

        Args:
            path: The file, relative to the workspace.
            offset: The line to start at. The first is 1.
            limit: The most lines to return.
            column: The character of that line to start at, for a line longer than a page.
        """
        gate = self._gate
        with gate.deciding("read", path), gate.place(self._named(path), write=False) as place:
            gate.allowed("read", place.path)
            with open(gate.open(place, os.O_RDONLY), "rb") as file:
                note_read(gate, place, file)
                if encoding.is_binary(file) or encoding.is_other_encoding(file):
                    raise _not_text(path)
                text = io.TextIOWrapper(file, "utf-8-sig", "surrogateescape")
                shown = page(text, max(offset, 1), max(limit, 1), max(column, 1))
        if encoding.is_garbled(shown):
            raise _not_text(path)
        return encoding.with_bad_bytes_marked(shown)

    def write_file(self, path: str, content: str) -> str:
        """Create a text file, or replace all of one. Missing folders are created.

        Args:
            path: The file, relative to the workspace.
            content: Its whole new text.
        """
        _require_whole_characters(content)
        with _editing:
            self._guard.write(self._named(path), content.encode())
        return f"Wrote {plural(len(content), 'character')} to {path}."

    def edit_file(self, path: str, old_text: str, new_text: str, replace_all: bool = False) -> str:
        """Replace a piece of text in a file and leave the rest as it is.

        Args:
            path: The file, relative to the workspace.
            old_text: The exact text to replace. It must occur once, unless replace_all is set.
            new_text: What to put in its place.
            replace_all: Replace every occurrence.
        """
        _require_whole_characters(new_text)
        gate = self._gate
        with _editing, gate.deciding("edit", path), gate.place(self._named(path), write=True) as place:
            gate.allowed("edit", place.path)
            with open(gate.open(place, os.O_RDONLY), "rb") as file:
                if os.fstat(file.fileno()).st_size > MAX_EDIT_BYTES:
                    raise FileToolError(f"{path} is too large to edit: the limit is {size(MAX_EDIT_BYTES)}.")
                is_other_encoding = encoding.is_other_encoding(file)
                text = file.read().decode(errors="surrogateescape")
            if is_other_encoding or encoding.edit_would_spoil(text, old_text, new_text):
                raise _not_text(path)
            text, count = replaced(text, old_text, new_text, replace_all)
            with replacing(gate, place, "edit") as new:
                new.write(text.encode(errors="surrogateescape"))
        return f"Replaced {plural(count, 'occurrence')} in {path}."

    def list_files(self, path: str = ".", recursive: bool = False, offset: int = 1) -> str:
        """List a folder. Folders end in "/", and files show their size.

        Args:
            path: The folder, relative to the workspace.
            recursive: Also list what is in its folders.
            offset: The entry to start at, for a long listing. The first is 1.
        """
        lines = map(self._described, self._entries("list", path, recursive, lambda _: True))
        return _listing(lines, offset) or "The folder holds nothing that you can use."

    def glob(self, pattern: str, path: str = ".", offset: int = 1) -> str:
        """Find files by name.

        Args:
            pattern: Such as "*.md" in the folder itself, or "**/*.md" at any depth.
            path: The folder to look in, relative to the workspace.
            offset: The match to start at, for a long listing. The first is 1.
        """
        fixed, rest = re.fullmatch(r"((?:[^/*?[{]*/)*)(.*)", pattern, re.DOTALL).groups()  # type: ignore[union-attr]
        name, colon, tail = rest.partition(":")
        if colon and not fixed and name in self._gate.roots.named:
            fixed, rest = f"{name}:", tail
        if ".." in rest.split("/"):
            raise FileToolError('A pattern cannot hold ".." after a wildcard. Put the folder in path.')
        folder = (fixed if path in ("", ".") else os.path.join(path, fixed)) if fixed else path
        folders_only, rest = rest.endswith("/"), rest.rstrip("/")
        found = self._entries(
            "glob", folder, "/" in rest or "**" in rest, _matcher([_unescaped(rest) or "*"])
        )
        if folders_only:
            found = (entry for entry in found if entry.kind == stat.S_IFDIR)
        return _listing(map(self._name, found), offset) or f"Nothing matches {pattern!r}."

    def grep(self, pattern: str, path: str = ".", include: str = "", ignore_case: bool = False) -> str:
        """Find the lines of text files that match a regular expression.

        Args:
            pattern: A Python regular expression.
            path: The file or folder to search, relative to the workspace.
            include: Search only files whose name matches this, such as "*.py".
            ignore_case: Let upper and lower case match each other.
        """
        wanted = _included(_unescaped(include), self._named(path)) if include else lambda _: True
        try:
            searcher = Searcher(pattern, ignore_case)
        except (re.error, OverflowError, RecursionError) as error:
            raise FileToolError(f"The pattern is not a valid regular expression: {error}.") from None
        not_text: list[str] = []
        with searcher, closing(self._blocks(path, wanted, not_text)) as blocks:
            try:
                found = searcher.search(blocks, MAX_MATCHES + 1)
            except TooSlow:
                raise FileToolError("The pattern takes too long to match. Simplify it.") from None
        for matched in dict.fromkeys(file for file, _, _ in found[:MAX_MATCHES] if tool_span()):
            self._note_read(matched)
        lines = [f"{self._shown(file)}:{number}: {line}" for file, number, line in found]
        if len(lines) > MAX_MATCHES:
            lines[-1] = f"[More than {MAX_MATCHES} lines match. Narrow the pattern or the path.]"
        lines = lines or [f"No line matches {pattern!r}."]
        if names := [self._shown(file) for file in dict.fromkeys(not_text)]:
            more = f" and {len(names) - 5} more" if len(names) > 5 else ""
            lines.append(f"[Not all UTF-8 text, so matches may be missing: {', '.join(names[:5])}{more}.]")
        return "\n".join(lines)

    def move(self, source: str, destination: str, overwrite: bool = False) -> str:
        """Move or rename a file or a folder.

        Args:
            source: What to move, relative to the workspace.
            destination: Its new path, or an existing folder to move it into.
            overwrite: Replace a file that is already there.
        """
        moved = self._guard.move(self._named(source), self._named(destination), overwrite=overwrite)
        return f"Moved {source} to {one_line_name(moved)}."

    def copy(self, source: str, destination: str, overwrite: bool = False) -> str:
        """Copy a file or a folder.

        Args:
            source: What to copy, relative to the workspace.
            destination: The path of the copy, or an existing folder to copy it into.
            overwrite: Replace a file that is already there.
        """
        copied = self._guard.copy(self._named(source), self._named(destination), overwrite=overwrite)
        return f"Copied {source} to {one_line_name(copied)}."

    def delete(self, path: str, recursive: bool = False) -> str:
        """Delete a file or a folder.

        Args:
            path: What to delete, relative to the workspace.
            recursive: Delete a folder with all that is in it.
        """
        self._guard.delete(self._named(path), recursive=recursive)
        return f"Deleted {path}."

    def _entries(
        self, operation: str, path: str, deep: bool, wanted: Callable[[str], object]
    ) -> Iterator[Entry]:
        """What may be used at or beneath `path`. A .git folder is entered only when asked for by name."""
        gate = self._gate

        def enter(folder: Place) -> bool:
            return (
                deep
                and not folder.path.endswith("/.git")
                and not gate.policy.refusal(folder.path, False, True)
            )

        with gate.deciding(operation, path), gate.place(self._named(path), write=False, folder=True) as top:
            gate.allowed(operation, top.path)
            if top.status() is None:
                raise os_error(errno.ENOENT)
            if not top.is_folder():
                yield Entry(top, stat.S_IFREG)
                return
            start = len(top.path.rstrip("/")) + 1
            for entry in descend(top, enter):
                usable = entry.kind != UNREADABLE and wanted(entry.place.path[start:])
                if usable and not gate.refusal_of(entry, write=False):
                    yield entry

    def _named(self, path: str) -> str:
        """The path that a listed one stands for. A name may also really hold what looks like an escape."""
        if (unescaped := _unescaped(path)) == path:
            return path
        with suppress(OSError), locate(self._gate.roots, self._gate.roots.text_of(path), False) as place:
            if not place.problem and place.status():
                return path
        return unescaped

    def _shown(self, path: str) -> str:
        return one_line_name(self._gate.roots.shown(path))

    def _name(self, entry: Entry) -> str:
        return self._shown(entry.place.path) + "/" * (entry.kind == stat.S_IFDIR)

    def _described(self, entry: Entry) -> str:
        if entry.kind == stat.S_IFREG and (status := entry.place.status()):
            return f"{self._name(entry)} ({size(status.st_size)})"
        return self._name(entry) + " (link)" * (entry.kind == stat.S_IFLNK)

    def _blocks(
        self, path: str, wanted: Callable[[str], object], not_text: list[str]
    ) -> Generator[Block, None, None]:
        for entry in self._entries("grep", path, True, wanted):
            if entry.kind != stat.S_IFREG:
                continue
            # It may have just gone, or not be ours to read.
            with suppress(OSError), open(self._gate.open(entry.place, os.O_RDONLY), "rb") as file:
                if encoding.is_binary(file):
                    continue
                if encoding.is_other_encoding(file):
                    not_text.append(entry.place.path)
                else:
                    yield from blocks_of(entry.place.path, file, not_text)

    def _note_read(self, path: str) -> None:
        gate = self._gate
        with (
            suppress(OSError),
            gate.place(path, False) as place,
            open(gate.open(place, os.O_RDONLY), "rb") as file,
        ):
            note_read(gate, place, file)


def _unescaped(path: str) -> str:
    """A name that is not UTF-8, such as one in GBK, is listed with escapes, and so comes back with them."""
    return _ESCAPED_BYTE.sub(lambda match: chr(int(match[1], 16)), path)


def _require_whole_characters(text: str) -> None:
    try:
        text.encode()
    except UnicodeEncodeError:
        raise FileToolError("The content holds half of a surrogate pair, so nothing was written.") from None


def _not_text(path: str) -> FileToolError:
    return FileToolError(f"{path} is not UTF-8 text. If it is text (GBK or UTF-16, say), save it as UTF-8.")


def _included(include: str, folder: str) -> Callable[[str], object]:
    """A model may list several patterns, and may start them at the workspace and not at the `folder`."""
    listed = [include] if "{" in include else [include, *map(str.strip, include.split(","))]
    patterns = [pattern.removeprefix("./") for pattern in listed if pattern]
    matches = _matcher([f"**/{pattern}" for pattern in patterns])
    return lambda name: matches(name) or matches(posixpath.normpath(f"{folder}/{name}"))


def _matcher(patterns: list[str]) -> Callable[[str], object]:
    """Brackets count as themselves too, as in app/[id]/page.tsx."""
    try:
        return compile_globs({*patterns, *(re.sub(r"[][]", r"\\\g<0>", each) for each in patterns)}).match
    except ValueError as error:
        raise FileToolError(f"The pattern cannot be used: {error}") from error


def _listing(lines: Iterator[str], offset: int) -> str:
    offset = max(offset, 1)
    shown = list(islice(lines, offset - 1, offset + PAGE_ENTRIES))
    if len(shown) > PAGE_ENTRIES:
        shown[-1] = f"[There are more. Continue with offset={offset + PAGE_ENTRIES}.]"
    return "\n".join(shown) or ("There are no more entries." if offset > 1 else "")
