"""Follows a log folder as it grows, across processes, rotation and compression."""

import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

from tracefence.events.codec import BAD_LINE, decode_line
from tracefence.events.lines import Line
from tracefence.events.times import microseconds
from tracefence.store.problems import TORN, Problem, describe_bad_line
from tracefence.store.segments import DamagedSegment, Segment, list_segments

INTERVAL = 0.1


class Follower:
    """Gives every line exactly once, and each writer's in order."""

    def __init__(
        self, location: Path, from_start: bool, on_problem: Callable[[Problem], None] | None
    ) -> None:
        self._location = location
        self._report = on_problem or (lambda problem: None)
        self._cursors: dict[str, tuple[int, int]] = {}  # bytes and lines read
        self._finished: set[str] = set()
        for segment in () if from_start else list_segments(location):
            if segment.is_closed():
                self._finished.add(segment.name)
            else:
                for _ in self._new_blocks(segment, closed=False):
                    pass

    def follow(self) -> Iterator[Line]:
        while True:
            began = time.process_time()
            yield from self.poll()
            spent = time.process_time() - began  # a large folder is slow to list
            time.sleep(min(max(INTERVAL, spent * 4), 0.5))

    def poll(self) -> Iterator[Line]:
        waiting = set()
        for segment in list_segments(self._location, without=self._finished):
            if segment.writer in waiting:
                continue  # the segment before it has yet to get its last line
            closed = segment.is_closed()  # asked first, so that no line is missed
            for lines_before, block in self._new_blocks(segment, closed):
                for number, line in enumerate(block.split(b"\n")[:-1], lines_before + 1):
                    try:
                        decoded = decode_line(line)
                        microseconds(decoded.ts)
                    except BAD_LINE as error:
                        self._report(Problem(str(segment.path), number, describe_bad_line(line, error)))
                    else:
                        yield decoded
            if closed:
                self._finished.add(segment.name)
                self._cursors.pop(segment.name, None)
            elif segment.writer:
                waiting.add(segment.writer)

    def _new_blocks(self, segment: Segment, closed: bool) -> Iterator[tuple[int, bytes]]:
        cursor, count = self._cursors.get(segment.name, (0, 0))
        try:
            with suppress(FileNotFoundError):
                for offset, block in segment.blocks(cursor):
                    if block.endswith(b"\n"):
                        yield count, block
                        count += block.count(b"\n")
                        self._cursors[segment.name] = offset + len(block), count
                    elif closed:
                        self._report(Problem(str(segment.path), count + 1, TORN))
        except DamagedSegment as error:
            self._report(Problem(str(segment.path), count + 1, str(error)))
