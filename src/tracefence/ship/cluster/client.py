"""Requests to the cluster. The official Elasticsearch client refuses OpenSearch, so this is plain HTTP."""

import os
from collections.abc import Container, Iterator, Mapping
from typing import Any, TypeAlias

import msgspec

from tracefence.errors import LogError, SettingsError
from tracefence.events.codec import BAD_LINE, encode
from tracefence.settings.shipping import ShippingSettings, Url
from tracefence.ship.cluster.indices import Indices
from tracefence.ship.destination import TooLarge
from tracefence.ship.http import Reply, Server, Tls, basic
from tracefence.ship.patience import Patience, Unavailable

Json: TypeAlias = dict[str, Any]

API_KEY, USER, PASSWORD = (f"TRACEFENCE_CLUSTER_{name}" for name in ("API_KEY", "USER", "PASSWORD"))
TIMEOUT = 120
READER_PATIENCE = 2
MAX_PAGE = 10_000  # what a cluster allows by default


class Forbidden(LogError):
    """The user lacks a privilege."""


class Client:
    """Threads may share it."""

    def __init__(self, url: Url, settings: ShippingSettings) -> None:
        self.url, self.indices = url, Indices(settings.index_prefix)
        self.server = Server(url, _authorization(url), Tls(settings.ca_file), TIMEOUT)
        self.is_answering = True  # as of the last request

    def once(
        self, method: str, path: str, body: Json | bytes | None = None, allow: Container[int] = ()
    ) -> Json:
        """One attempt. Bytes are sent as JSON Lines. A status in `allow` gives an empty reply."""
        kind = "application/x-ndjson" if isinstance(body, bytes) else "application/json"
        data = encode(body) if isinstance(body, dict) else body
        reply = self.server.request(method, path, data, {"Content-Type": kind, "Accept": "application/json"})
        if reply.status in allow:
            return {}
        if reply.status == 413 and isinstance(body, bytes):
            raise TooLarge
        if reply.status >= 300:
            raise self._error(reply)
        try:
            return msgspec.json.decode(reply.body, type=dict)
        except BAD_LINE:
            raise self.stranger() from None

    def request(self, method: str, path: str, body: Json | None = None, allow: Container[int] = ()) -> Json:
        try:
            reply = Patience(READER_PATIENCE).keep_trying(lambda: self.once(method, path, body, allow))
        except BaseException:
            self.is_answering = False
            raise
        self.is_answering = True
        return reply

    def sizes(self, *patterns: str) -> dict[str, int]:
        """The bytes in each index's primary shards. Empty for a user who may not monitor indices."""
        found = self.request("GET", f"/{','.join(patterns)}/_stats/store", allow=(403,)).get("indices", {})
        return {
            name: stats["primaries"].get("store", {}).get("size_in_bytes", 0) for name, stats in found.items()
        }

    def search(self, index: str, body: Json) -> Json:
        """Raises rather than answer from only some of the shards."""
        options = "ignore_unavailable=true&allow_partial_search_results=false"
        found = self.request("POST", f"/{index}/_search?{options}", {"track_total_hits": False} | body)
        if "hits" not in found:
            raise self.stranger()
        return found

    def aggregate(self, index: str, query: Json, aggregations: Json) -> Json:
        """Empty where there is no such index."""
        found = self.search(index, {"size": 0, "query": query, "aggs": aggregations})
        return dict(found.get("aggregations", {}))

    def pages(self, index: str, body: Json, size: int = 1000) -> Iterator[list[Json]]:
        """Every hit, however many. The `sort` in `body` must tell any two apart."""
        while hits := self.search(index, body | {"size": size})["hits"]["hits"]:
            yield hits
            if len(hits) < size:
                return
            body = body | {"search_after": hits[-1]["sort"]}

    def documents(self, index: str, body: Json, size: int = 1000) -> Iterator[Json]:
        return (hit["_source"] for page in self.pages(index, body, size) for hit in page)

    def groups(
        self, index: str, query: Json, fields: list[str], metrics: Json | None = None
    ) -> Iterator[Json]:
        """A bucket for each combination of the fields' values, however many. A missing value is None."""
        sources = [{field: {"terms": {"field": field, "missing_bucket": True}}} for field in fields]
        composite = {"sources": sources, "size": MAX_PAGE // 2}
        while True:
            grouping = {"composite": composite, "aggs": metrics or {}}
            page = self.aggregate(index, query, {"groups": grouping}).get("groups", {"buckets": []})
            yield from page["buckets"]
            if len(page["buckets"]) < MAX_PAGE // 2:
                return
            composite = composite | {"after": page["after_key"]}

    def explain(self, error: Any) -> str:
        """The cluster's `error` object as a phrase."""
        if not isinstance(error, dict):
            return self.server.quote(error)
        error = (error.get("root_cause") or [error])[0]
        cause = (error.get("caused_by") or {}).get("reason")
        return self.server.quote(f"{error.get('type')}: {error.get('reason')}" + f" ({cause})" * bool(cause))

    def stranger(self) -> LogError:
        return LogError(
            f"{self.url} does not answer like Elasticsearch or OpenSearch. "
            "Give the cluster's own address (often port 9200), and not that of Kibana."
        )

    def close(self) -> None:
        self.server.close()

    def _error(self, reply: Reply) -> Exception:
        try:
            said = self.explain(msgspec.json.decode(reply.body)["error"])
        except (*BAD_LINE, KeyError, TypeError):
            said = self.server.quote(reply.body)
        message = f"{self.url} answered {reply.status}" + f": {said}" * bool(said)
        if reply.status in (408, 429) or reply.status >= 500:
            return Unavailable(message, reply.retry_after)
        if reply.status == 401:
            return LogError(f"{message}. Set {API_KEY}, or {USER} and {PASSWORD}, to valid credentials.")
        if reply.status == 403:
            return Forbidden(f"{message}. docs/cluster.md lists the privileges that are needed.")
        if reply.status < 400:
            return LogError(
                f"{self.url} redirects elsewhere, and is not followed. Give the cluster's own URL."
            )
        if said.startswith("no handler found"):
            return LogError(f"{message}. Leave the index out of the URL, and set index_prefix in [shipping].")
        return LogError(f"{message}.")


def all_of(*conditions: Json) -> Json:
    return {"bool": {"filter": list(conditions)}} if conditions else {"match_all": {}}


def any_of(*conditions: Json) -> Json:
    return {"bool": {"should": list(conditions), "minimum_should_match": 1}}


def none_of(*conditions: Json) -> Json:
    return {"bool": {"must_not": list(conditions)}}


def has(field: str) -> Json:
    return {"exists": {"field": field}}


def among(field: str, values: Any) -> Json:
    return {"terms": {field: list(values)}}


def between(field: str, **bounds: int | None) -> Json:
    given = {name: value for name, value in bounds.items() if value is not None}
    return {"range": {field: given}} if given else all_of()


def _authorization(url: Url) -> Mapping[str, str]:
    key, user = (os.environ.get(name, "").strip() for name in (API_KEY, USER))
    password = os.environ.get(PASSWORD, "").rstrip("\r\n")
    if url.credentials:
        return {"Authorization": basic(url.credentials[0], url.credentials[1] or password)}
    if key and user:
        raise SettingsError(f"Set {API_KEY} or {USER}, not both.")
    if key:
        return {"Authorization": f"ApiKey {key.removeprefix('ApiKey ')}"}
    if bool(user) != bool(password):
        raise SettingsError(f"Set both {USER} and {PASSWORD}.")
    return {"Authorization": basic(user, password)} if user else {}
