"""Which traces match a query, from the index that has one document for each."""

from collections.abc import Iterator

from tracefence.ship.cluster.client import Client, Json, all_of, among, any_of, between, has, none_of
from tracefence.store.query import Query
from tracefence.store.scan import label


def trace_condition(query: Query) -> Json:
    conditions = [between("last", gte=query.since), between("first", lt=query.until)]
    if query.status:
        conditions.append(any_of(among("status", [query.status]), none_of(has("status"))))
    for name, spellings in query.labels.items():
        conditions.append(among("labels", (label(name, spelling) for spelling in spellings)))
    return all_of(*conditions)


def trace_pages(
    client: Client,
    condition: Json,
    size: int,
    *,
    oldest_first: bool = False,
    after: tuple[int, str] | None = None,
) -> Iterator[list[tuple[int, str]]]:
    """Each trace as the time of its first line and its id."""
    order = "asc" if oldest_first else "desc"
    body: Json = {"query": condition, "sort": [{"first": order}, {"trace_id": order}], "_source": False}
    for page in client.pages(client.indices.traces, body | ({"search_after": after} if after else {}), size):
        yield [(hit["sort"][0], hit["sort"][1]) for hit in page]
