"""Searching text for a model's regular expression.

`re` holds the interpreter's lock for as long as it backtracks, so no timeout could end a bad pattern. One
that can repeat or nest is therefore matched in a child process, which runs this file and so imports no more.
"""

import faulthandler
import marshal
import re
import sys
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import IO, Any

MATCH_CHARS = 300
BLOCK_BYTES = 64 * 1024
MAX_LINE_BYTES = 64 * 1024**2
BATCH_CHARS = 512 * 1024
SECONDS_A_BATCH = 10.0

Block = tuple[str, int, str]  # a file's path, the number of a line, and the text from that line on
Lines = list[Block]


class TooSlow(Exception):
    """The pattern was given up."""


class Searcher:
    def __init__(self, pattern: str, ignore_case: bool) -> None:
        import subprocess

        self._expression = re.compile(pattern, re.MULTILINE | (re.IGNORECASE if ignore_case else 0))
        self._child = None
        if re.search(r"[*+{?(]", pattern):
            command, pipe = [sys.executable, "-I", "-S", __file__], subprocess.PIPE
            self._child = subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL)

    def __enter__(self) -> "Searcher":
        return self

    def __exit__(self, *exception: object) -> None:
        if self._child:
            self._child.kill()
            self._child.communicate()

    def search(self, blocks: Iterable[Block], most: int) -> Lines:
        """The first matching lines. Small files go in batches, as each trip to the child is costly."""
        found: Lines = []
        batch: list[Block] = []
        size = 0
        for block in blocks:
            batch.append(block)
            size += len(block[2])
            if size >= BATCH_CHARS:
                found += self._match(batch, most - len(found))
                batch, size = [], 0
                if len(found) >= most:
                    return found
        return found + self._match(batch, most - len(found))

    def _match(self, batch: list[Block], most: int) -> Lines:
        child, expression = self._child, self._expression
        if not (child and child.stdin and child.stdout):
            return _search(expression, batch, most)
        try:
            _send(child.stdin, (expression.pattern, expression.flags, batch, most, SECONDS_A_BATCH))
            found: Lines = _receive(child.stdout)
        except (EOFError, BrokenPipeError):
            raise TooSlow from None
        return found


def blocks_of(name: str, file: IO[bytes], not_text: list[str]) -> Iterator[Block]:
    """Whole lines, many at a time, which is quicker to search than one by one. Bad bytes are noted."""
    first = 1
    while data := file.read(BLOCK_BYTES):
        if len(data) == BLOCK_BYTES:
            data += file.readline(MAX_LINE_BYTES)
        try:
            text = data.decode()
        except UnicodeError:
            text = data.decode(errors="replace")
            not_text.append(name)
        text = text.removeprefix("\ufeff").replace("\r\n", "\n")
        yield name, first, text
        first += text.count("\n")


def _search(expression: re.Pattern[str], batch: list[Block], most: int) -> Lines:
    found = (
        (name, first + index, line)
        for name, first, text in batch
        for index, line in _matching_lines(expression, text)
    )
    return list(islice(found, most))


def _matching_lines(expression: re.Pattern[str], block: str) -> Iterator[tuple[int, str]]:
    index = position = 0
    while position < len(block) and (match := expression.search(block, position)):
        start = max(block.rfind("\n", position, match.start()) + 1, position)
        if start == len(block):
            break
        end = block.find("\n", start)
        end = len(block) if end < 0 else end
        index += block.count("\n", position, start)
        if found := expression.search(block, start, end):  # a match may not run on into the next line
            first = max(start, min(found.start() - MATCH_CHARS // 2, end - MATCH_CHARS))
            last = min(end, first + MATCH_CHARS)
            yield index, "…" * (first > start) + block[first:last] + "…" * (last < end)
        index, position = index + 1, end + 1


def _send(pipe: IO[bytes], value: Any) -> None:
    pipe.write(marshal.dumps(marshal.dumps(value)))  # as one string, which is read in one go
    pipe.flush()


def _receive(pipe: IO[bytes]) -> Any:
    return marshal.loads(marshal.load(pipe))


def _serve() -> None:
    while True:  # until the parent kills it, or goes and so closes the pipe
        pattern, flags, batch, most, seconds = _receive(sys.stdin.buffer)
        faulthandler.dump_traceback_later(seconds, exit=True)  # a watchdog that needs no lock
        found = _search(re.compile(pattern, flags), batch, most)
        faulthandler.cancel_dump_traceback_later()
        _send(sys.stdout.buffer, found)


if __name__ == "__main__":
    _serve()
