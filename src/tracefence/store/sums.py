"""What statistics have in common, whether a folder's index or a cluster has added up the calls."""

import math
import time
from collections.abc import Callable, Iterable
from functools import lru_cache
from typing import TypeAlias

from tracefence.events.lines import TokenUsage
from tracefence.store.scan import SLOT
from tracefence.store.source import Grouping, Spend, Tally

Key: TypeAlias = tuple[str | None, ...]

PERIODS = {"day": "%Y-%m-%d", "hour": "%Y-%m-%d %H:00"}


class Sums:
    """One group's calls, merged from parts. A subclass keeps the durations of those that are timed."""

    def __init__(self, by: Grouping) -> None:
        self.timed_kind = "llm" if by == "model" else "tool"
        self._calls = {"tool": 0, "llm": 0}
        self._failures = {"tool": 0, "llm": 0}
        self._spends: list[Spend] = []

    def count(self, kind: str, calls: int, failures: int) -> None:
        self._calls[kind] += calls
        self._failures[kind] += failures

    def spend(
        self,
        priced_as: tuple[str, str, int],
        tokens: Iterable[float],
        known: int,
        unknown: int,
        failures: int,
    ) -> None:
        """Calls of one model, provider and slot: the `known` ones reported `tokens`, and the others none."""
        model, provider, slot = priced_as
        if known:
            self._spends.append(Spend(model, provider, slot * SLOT, known, TokenUsage(*map(int, tokens))))
        if unknown > failures:  # a call that failed with no usage is taken to have cost nothing
            self._spends.append(Spend(model, provider, slot * SLOT, unknown - failures, None))

    def tally(self, key: Key) -> Tally:
        calls, failures, percentiles = self._calls, self._failures, self.percentiles()
        return Tally(
            key, calls["tool"], failures["tool"], calls["llm"], failures["llm"], percentiles, self._spends
        )

    def percentiles(self) -> tuple[float, float, float] | None:
        raise NotImplementedError


def by_nearest_rank(count: int, at_rank: Callable[[int], float]) -> tuple[float, float, float]:
    """p50, p95 and p99, each a time that a call really took. The quickest call has the rank 1."""
    p50, p95, p99 = (at_rank(math.ceil(count * percent / 100)) for percent in (50, 95, 99))
    return p50, p95, p99


@lru_cache(maxsize=4096)
def period_of(by: Grouping, slot: int) -> str:
    """The reader's own day or hour."""
    return time.strftime(PERIODS[by], time.localtime(slot * SLOT // 1_000_000))
