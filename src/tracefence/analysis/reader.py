"""The analyses, as methods of an open log. Each loads its code on first use, to keep commands quick."""

from __future__ import annotations

import heapq
import os
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Any, Unpack

from tracefence.errors import TracefenceError
from tracefence.store.query import Filters
from tracefence.store.source import Grouping
from tracefence.traces.reader import Reader, at_most
from tracefence.traces.span import Span
from tracefence.traces.trace import Trace

if TYPE_CHECKING:
    from tracefence.analysis.diff import Comparison
    from tracefence.analysis.findings import Finding, Rule, Translate
    from tracefence.analysis.prices import Cost
    from tracefence.analysis.search import Hit
    from tracefence.analysis.why import Explanation, Support


class Analyses(Reader):
    """Wherever a trace is asked for, its id or the start of it will do, and None means the latest."""

    def check(
        self,
        trace: Trace | str | None = None,
        *,
        rules: Iterable[Rule | str | os.PathLike[str]] = (),
        ignore: Iterable[str] = (),
    ) -> list[Finding]:
        """What went wrong in a run, the worst first. `rules` adds rules, or files of them."""
        return self.checker(rules=rules, ignore=ignore)(self._given(trace))

    def checker(
        self,
        *,
        rules: Iterable[Rule | str | os.PathLike[str]] = (),
        ignore: Iterable[str] = (),
        translate: Translate = str,
    ) -> Callable[[Trace], list[Finding]]:
        """`check` for many traces in a row, which reads each conversation once.

        `translate` is given each hint, and each message before its values are filled in.
        """
        from tracefence.analysis.check import Checker

        return Checker(self, rules, ignore, translate)

    def why(self, trace: Trace | str | None = None, *, expect: str) -> Explanation:
        """Where the expected text was lost between retrieval and the answer."""
        from tracefence.analysis.why import why

        return why(self._given(trace), expect, [expect, *self.masker.needles(expect)])

    def support(self, trace: Trace | str | None = None) -> list[Support]:
        """For each sentence of the answer, the retrieved passages that it overlaps."""
        from tracefence.analysis.why import support

        return support(self._given(trace))

    def search(self, text: str, *, limit: int | None = None, **filters: Unpack[Filters]) -> Iterator[Hit]:
        """The traces that hold `text` in any value, ignoring case, newest first, as they are found."""
        from tracefence.analysis.search import search

        query = self.query(**filters)
        self.source.refresh()
        return at_most(limit, search(self, text, query))

    def diff(self, a: Trace | str, b: Trace | str | None = None) -> Comparison:
        from tracefence.analysis.diff import diff

        return diff(self._given(a), self._given(b))

    def stats(
        self, by: Grouping = "tool", *, limit: int | None = None, **filters: Unpack[Filters]
    ) -> list[dict[str, Any]]:
        """A row for each group: by day or hour the latest `limit` in order, and else the busiest first."""
        from tracefence.analysis import stats
        from tracefence.analysis.prices import Prices

        stats.key_names(by)
        if filters.get("status"):
            raise TracefenceError(
                "Statistics cannot be filtered by a run's status; they count failures themselves."
            )
        query, prices, by_time = self.query(**filters), Prices(self.settings.prices), by in ("day", "hour")
        self.source.refresh()
        top = heapq.nlargest(
            limit or 2**62,
            self.source.tally(by, query, limit),
            key=lambda tally: (0 if by_time else tally.tool_calls + tally.model_calls, str(tally.key)),
        )
        return [stats.row(by, tally, prices) for tally in (top[::-1] if by_time else top)]

    def size(self) -> dict[str, Any]:
        """The log's own size and growth."""
        from tracefence.analysis.stats import size_of

        self.source.refresh()
        return size_of(self.source.volume())

    def metrics(self, *groupings: Grouping, limit: int | None = None, **filters: Unpack[Filters]) -> str:
        """`stats` and `size` in Prometheus's text format; by default, by tool and by model."""
        from tracefence.analysis.stats import prometheus

        tables = {by: self.stats(by, limit=limit, **filters) for by in groupings or ("tool", "model")}
        return "".join(prometheus(tables, self.size()))

    def cost(self, of: Trace | Span | str | None = None) -> Cost:
        """US dollars for a run, or for one model call."""
        from tracefence.analysis.prices import Prices

        return Prices(self.settings.prices).cost_of([of] if isinstance(of, Span) else self._given(of).spans)

    def _given(self, trace: Trace | str | None) -> Trace:
        return trace if isinstance(trace, Trace) else self.trace(trace)
