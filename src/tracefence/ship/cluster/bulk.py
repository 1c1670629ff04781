"""The cluster as a destination."""

from collections.abc import Iterable, Sequence
from contextlib import suppress

from tracefence.errors import TracefenceError
from tracefence.events.lines import Tombstone
from tracefence.settings.shipping import ShippingSettings, Url
from tracefence.ship.cluster.client import Client, Forbidden, Json
from tracefence.ship.cluster.documents import Documents, tombstone_action
from tracefence.ship.cluster.indices import TEMPLATE_VERSION
from tracefence.ship.destination import Record, Refusal

_BULK = "/_bulk?filter_path=items.*.status,items.*.error"


class ClusterDestination:
    rejected = 0

    def __init__(self, url: Url, settings: ShippingSettings) -> None:
        self.url = url
        is_usual = settings.index_prefix == ShippingSettings().index_prefix
        self.name = str(url) if is_usual else f"{url}/{settings.index_prefix}-*"
        self.client = Client(url, settings)
        self._installs_templates = settings.install_templates

    def prepare(self) -> None:
        """A template that is there is left as it is, with whatever the cluster's owner has added to it."""
        for name, template in self.client.indices.templates().items() if self._installs_templates else ():
            path = f"/_index_template/{name}"
            found = self.client.once("GET", path, allow=(404,)).get("index_templates", [])
            is_current = any(t["index_template"].get("version", 0) >= TEMPLATE_VERSION for t in found)
            if not is_current and "acknowledged" not in self.client.once("PUT", path, template):
                raise self.client.stranger()

    def translator(self, following: bool) -> Documents:
        return Documents(self.client.indices, following)

    def pruned(self, tombstones: Iterable[Tombstone]) -> list[Record]:
        return [tombstone_action(self.client.indices, stone, replace=False) for stone in tombstones]

    def post(self, records: Sequence[Record]) -> list[Refusal]:
        """The reply is 200 even when items failed, so each is looked at."""
        items = self.client.once("POST", _BULK, b"".join(record.payload for record in records)).get("items")
        if not isinstance(items, list) or len(items) != len(records):
            raise self.client.stranger()
        return [
            refusal
            for record, item in zip(records, items, strict=True)
            for verb, result in item.items()
            if "error" in result and (refusal := self._judge(record, verb, result))
        ]

    def settle(self) -> None:
        with suppress(TracefenceError):  # without the privilege, readers see it a second later
            self.client.once("POST", f"/{','.join(self.client.indices.patterns)}/_refresh")

    def close(self) -> None:
        self.client.close()

    def _judge(self, record: Record, verb: str, result: Json) -> Refusal | None:
        status, reason = result["status"], self.client.explain(result["error"])
        if status == 409 and verb != "update":
            return None  # it, or a later version of it, is there already
        if reason.startswith("security_exception"):  # true of every record, so setting them aside is no cure
            raise Forbidden(f"{self.url} answered {status}: {reason}. docs/cluster.md lists the privileges.")
        return Refusal(record, reason, is_final=status not in (409, 429) and status < 500)
