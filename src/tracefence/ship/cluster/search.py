"""Finding the traces that may hold a text, anywhere in a word, as a scan of a folder's bytes does."""

import heapq
import re
from collections.abc import Iterator, Sequence
from itertools import islice

from tracefence.events.codec import encode
from tracefence.ship.cluster.client import MAX_PAGE, Client, Json, all_of, among, any_of, between
from tracefence.ship.cluster.indices import day_of
from tracefence.ship.cluster.lines import marks
from tracefence.ship.cluster.listing import trace_condition, trace_pages
from tracefence.store.query import Query

LONGEST_NEEDLE = 200  # whatever holds a text also holds its opening
FEW_TRACES = 200
HITS_AT_ONCE = 5000
SEGMENTS_AT_ONCE = 500
_EDGES = re.compile(r"([A-Za-z0-9]*)(.*?)([A-Za-z0-9]*)", re.DOTALL)
_HAS_WORD = re.compile(r"[A-Za-z0-9]|[^\x00-\x7f]")
_FOR_EVER = 2**62


def newest_first(client: Client, needles: Sequence[str], query: Query) -> Iterator[list[str]]:
    """Lists of trace ids. A trace is given out once no unasked segment can hold a newer one."""
    wanted = trace_condition(query)
    if query.labels:
        few = next(trace_pages(client, wanted, FEW_TRACES), [])
        if len(few) < FEW_TRACES:  # reading one user's runs beats asking every segment about a common word
            yield [trace_id for _, trace_id in few]
            return
    forms = {encode(needle).decode()[1:-1][:LONGEST_NEEDLE] for needle in needles}
    conditions = {encode(condition): condition for condition in map(_holding, forms)}
    holding = any_of(*conditions.values(), among("unindexed", [True]))
    segments = _segments_with(client, holding, wanted)
    waiting: list[tuple[int, str]] = []
    seen: set[str] = set()
    while segments:
        names, hits = list[str](), 0
        while segments and hits < HITS_AT_ONCE and len(names) < SEGMENTS_AT_ONCE:
            _, name, count = segments.pop()
            names.append(name)
            hits += count
        found = iter(_traces_in(client, names, holding) - seen)
        while some := list(islice(found, MAX_PAGE)):
            seen.update(some)
            for page in trace_pages(client, all_of(wanted, among("trace_id", some)), MAX_PAGE):
                for first, trace_id in page:
                    heapq.heappush(waiting, (-first, trace_id))
        ready = []
        while waiting and (not segments or -waiting[0][0] >= segments[-1][0]):
            ready.append(heapq.heappop(waiting)[1])
        yield ready


def _holding(text: str) -> Json:
    """The words inside the text are whole words of the line. Those at its edges may be parts of words."""
    edges = _EDGES.fullmatch(text)
    assert edges
    opening, middle, closing = edges[1].lower(), edges[2], edges[3].lower()
    if not middle:
        return {"wildcard": {"line": f"*{opening}*"}}
    conditions: list[Json] = [{"match_phrase": {"line": middle}}] if _HAS_WORD.search(middle) else []
    if opening:
        conditions.append({"wildcard": {"line": f"*{opening}"}})
    if closing:
        conditions.append({"prefix": {"line": closing}})
    return all_of(*conditions)


def _segments_with(client: Client, holding: Json, wanted: Json) -> list[tuple[int, str, int]]:
    """The time of each one's last event, its name, and how many of its lines match; oldest first."""
    spread = client.aggregate(
        client.indices.traces, wanted, {"days": {"terms": {"field": "days", "size": 60}}}
    )
    if not (days := spread.get("days", {}).get("buckets")):
        return []
    index = ",".join(client.indices.lines(day["key"]) for day in days)
    if spread["days"]["sum_other_doc_count"] or len(index) > 2000:
        index = client.indices.lines()
    counts = {
        group["key"]["segment"]: group["doc_count"] for group in client.groups(index, holding, ["segment"])
    }
    names, last = iter(counts), dict[str, int]()
    while some := list(islice(names, MAX_PAGE)):
        found = marks(client, all_of(among("segment", some), among("closed", [True]), between("size", gt=0)))
        last |= {mark["segment"]: mark["last"] for mark in found}
    return sorted((last.get(name, _FOR_EVER), name, count) for name, count in counts.items())


def _traces_in(client: Client, segments: list[str], holding: Json) -> set[str]:
    """Those with a matching event, and those that use matching content, whichever trace first wrote it."""
    days = {day_of(name) for name in segments}
    index, here = client.indices.lines(days.pop() if len(days) == 1 else "*"), among("segment", segments)
    found = [group["key"] for group in client.groups(index, all_of(here, holding), ["trace_id", "key"])]
    traces = {line["trace_id"] for line in found if line["trace_id"]}
    keys = (line["key"] for line in found if line["key"])
    while some := list(islice(keys, MAX_PAGE)):
        users = client.groups(index, all_of(here, among("uses", some)), ["trace_id"])
        traces.update(group["key"]["trace_id"] for group in users)
    return traces
