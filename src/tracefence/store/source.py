"""What readers need of a log, whether it lies in a folder or in a cluster."""

from collections.abc import Callable, Iterator, Sequence
from typing import Literal, NamedTuple, Protocol, TypeAlias

from tracefence.events.lines import TokenUsage
from tracefence.store.problems import Problem
from tracefence.store.query import Query


class TraceLines(NamedTuple):
    """A trace as it was written."""

    lines: list[bytes]  # its events in any order, and whichever content lines were at hand
    fetch_content: Callable[[str], bytes | None]  # any other content line, by its hash
    live: bool  # whether one of its writers is still running
    key_ids: frozenset[str]


Grouping: TypeAlias = Literal["tool", "version", "model", "day", "hour", "session", "user", "all"]


class Spend(NamedTuple):
    """The tokens of some calls that are priced alike: one model, one stretch of time, one price tier."""

    model: str
    provider: str
    time: int  # microseconds since 1970
    calls: int
    usage: TokenUsage | None  # None where the calls did not report it


class Tally(NamedTuple):
    """The ended calls in one group. The percentiles are of model calls by model, and else of tool calls."""

    key: tuple[str | None, ...]  # by version it is (tool, version); a day or an hour is local time
    tool_calls: int
    tool_failures: int
    model_calls: int
    model_failures: int
    percentiles_ms: tuple[float, float, float] | None  # p50, p95, p99
    spends: list[Spend]


class Volume(NamedTuple):
    segments: int
    traces: int
    bytes_on_disk: int
    bytes_uncompressed: int
    first: int | None  # microseconds since 1970
    last: int | None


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

    def search(self, needles: Sequence[str], query: Query) -> Iterator[str]:
        """The traces that may hold one of `needles` in a full value, ignoring case, newest first."""

    def tally(self, by: Grouping, query: Query, limit: int | None = None) -> Iterator[Tally]:
        """The calls that began in the query's time range. Given a tool, its calls and those inside it.

        Groups beyond the `limit` busiest may be left out.
        """

    def durations(self, tool: str, before: int, limit: int) -> list[float]:
        """Milliseconds of the tool's latest successful calls up to a time."""

    def volume(self) -> Volume: ...

    def segments(self) -> Sequence[SegmentLines]:
        """Every segment, each writer's in order."""

    def key_ids(self) -> dict[str, list[str]]:
        """The names of the segments that each masking key masked."""

    def problems(self) -> list[Problem]: ...

    def close(self) -> None: ...
