"""Counts, failure rates, latency, tokens and cost, by group."""

from collections.abc import Iterable, Iterator
from typing import Any, get_args

from tracefence.analysis.prices import Prices
from tracefence.errors import TracefenceError
from tracefence.events.text import printable
from tracefence.events.times import format_time
from tracefence.store.source import Grouping, Tally, Volume

GROUPINGS: tuple[Grouping, ...] = get_args(Grouping)
DAY = 86_400 * 1_000_000


def key_names(by: Grouping) -> tuple[str, ...]:
    if by not in GROUPINGS:
        raise TracefenceError(f"Statistics cannot be grouped by {by!r}. Use one of: {', '.join(GROUPINGS)}.")
    return {"version": ("tool", "version"), "all": ()}.get(by, (by,))


def row(by: Grouping, tally: Tally, prices: Prices) -> dict[str, Any]:
    """`calls`, `failures` and the percentiles are of model calls by model, and of tool calls otherwise."""
    by_model = by == "model"
    calls, failures = (
        (tally.model_calls, tally.model_failures) if by_model else (tally.tool_calls, tally.tool_failures)
    )
    usages = [spend.usage for spend in tally.spends if spend.usage]
    cost = prices.cost(tally.spends)
    return {
        **dict(zip(key_names(by), tally.key, strict=True)),
        "calls": calls,
        "failures": failures,
        "failure_rate": failures / calls if calls else None,
        **dict(zip(("p50_ms", "p95_ms", "p99_ms"), tally.percentiles_ms or (None,) * 3, strict=True)),
        "model_calls": tally.model_calls,
        "model_failures": tally.model_failures,
        "input_tokens": sum(usage.input for usage in usages) if usages else None,
        "cached_tokens": sum(usage.cached for usage in usages) if usages else None,
        "output_tokens": sum(usage.output for usage in usages) if usages else None,
        "cost_usd": cost.total if tally.spends else None,
        "known_cost_usd": cost.known,
        "unpriced_calls": cost.unpriced_calls,
    }


def size_of(volume: Volume) -> dict[str, Any]:
    """Growth is projected to a day only from an hour of log or more."""
    covered = volume.last - volume.first if volume.first is not None and volume.last is not None else 0
    return {
        "traces": volume.traces,
        "segments": volume.segments,
        "bytes_on_disk": volume.bytes_on_disk,
        "bytes_uncompressed": volume.bytes_uncompressed,
        "first_time": volume.first and format_time(volume.first),
        "last_time": volume.last and format_time(volume.last),
        "bytes_per_day": round(volume.bytes_on_disk * DAY / covered) if covered >= DAY // 24 else None,
    }


_METRICS = {
    "calls": "Ended calls in the log.",
    "failures": "Calls that failed, timed out or were denied.",
    "input_tokens": "Input tokens, cached ones included.",
    "cached_tokens": "Input tokens read from the provider's cache.",
    "output_tokens": "Output tokens.",
    "known_cost_usd": "US dollars for the calls whose price is known.",
    "unpriced_calls": "Model calls whose price or usage is unknown.",
}
_QUANTILES = {"p50_ms": "0.5", "p95_ms": "0.95", "p99_ms": "0.99"}


def prometheus(tables: dict[Grouping, list[dict[str, Any]]], size: dict[str, Any]) -> Iterator[str]:
    """The text exposition format. All are gauges, since pruning and `--since` make them fall."""
    for by, rows in tables.items():
        labelled = [({name: row[name] or "" for name in key_names(by)}, row) for row in rows]
        for field, about in _METRICS.items():
            yield from _gauge(f"{by}_{field}", about, ((labels, row[field]) for labels, row in labelled))
        latencies = (
            (labels | {"quantile": quantile}, round(row[field] / 1000, 6))
            for labels, row in labelled
            for field, quantile in _QUANTILES.items()
            if row[field] is not None
        )
        yield from _gauge(f"{by}_duration_seconds", "How long calls took.", latencies)
    for field in ("traces", "segments", "bytes_on_disk", "bytes_uncompressed"):
        yield from _gauge(f"log_{field}", f"The log's {field.replace('_', ' ')}.", [({}, size[field])])


def _gauge(name: str, about: str, samples: Iterable[tuple[dict[str, str], Any]]) -> Iterator[str]:
    lines = [
        f"tracefence_{name}{_labels(labels)} {value}\n" for labels, value in samples if value is not None
    ]
    if lines:
        yield f"# HELP tracefence_{name} {about}\n# TYPE tracefence_{name} gauge\n"
        yield from lines


def _labels(labels: dict[str, str]) -> str:
    escapes = str.maketrans({"\\": "\\\\", '"': '\\"', "\n": "\\n"})
    listed = ",".join(f'{name}="{printable(value).translate(escapes)}"' for name, value in labels.items())
    return f"{{{listed}}}" if listed else ""
