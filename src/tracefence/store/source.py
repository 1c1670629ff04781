"""What readers need of a log, whether it lies in a folder or in a cluster."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, Protocol

from tracefence.store.problems import Problem
from tracefence.store.query import Query


class TraceLines(NamedTuple):
    """A trace as it was written."""

    lines: list[bytes]  # its events in any order, and whichever content lines were at hand
    fetch_content: Callable[[str], bytes | None]  # any other content line, by its hash
    live: bool  # whether one of its writers is still running
    key_ids: frozenset[str]


class SegmentLines(Protocol):
    """One writer's lines from one `segment_start` on, byte for byte."""

    @property
    def name(self) -> str: ...

    def is_closed(self) -> bool: ...

    def blocks(self, offset: int = 0) -> Iterator[tuple[int, bytes]]: ...


class Source(Protocol):
    @property
    def location(self) -> str: ...

    def refresh(self) -> None:
        """Take in what has been written since. The other methods answer as of the last refresh."""

    def find(self, query: Query, *, oldest_first: bool = False, before: str | None = None) -> Iterator[str]:
        """Trace ids, newest first, from after the trace `before`. May include some of another status."""

    def complete(self, prefix: str, limit: int) -> list[str]:
        """Trace ids that begin with `prefix`."""

    def load(self, trace_id: str) -> TraceLines: ...

    def segments(self) -> Sequence[SegmentLines]:
        """Every segment, each writer's in order."""

    def key_ids(self) -> dict[str, list[str]]:
        """The names of the segments that each masking key masked."""

    def problems(self) -> list[Problem]: ...

    def close(self) -> None: ...
