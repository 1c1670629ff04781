"""Gets records to a destination, in batches, through whatever passes."""

from collections.abc import Iterable, Iterator

from tracefence.settings.shipping import ShippingSettings
from tracefence.ship.destination import Destination, Record, Refusal, TooLarge
from tracefence.ship.patience import Patience, Unavailable


class Delivery:
    def __init__(self, destination: Destination, settings: ShippingSettings, patience: Patience) -> None:
        self._destination, self._patience = destination, patience
        self._max_records, self._max_bytes = settings.batch_records, int(settings.batch_size)

    def send(self, records: Iterable[Record]) -> Iterator[Refusal]:
        """Yields the records that were refused for good. When it ends, all the others have been accepted."""
        for batch in self._batches(records):
            while batch:  # what a busy server left; having taken some, it has earned new patience
                self._patience.check_deadline()
                try:
                    refusals = self._post(batch)
                except TooLarge:
                    yield from self._send_smaller(batch)
                    break
                yield from (refusal for refusal in refusals if refusal.is_final)
                if batch := [refusal.record for refusal in refusals if not refusal.is_final]:
                    self._patience.sleep(0.1)

    def _post(self, batch: list[Record]) -> list[Refusal]:
        def attempt() -> list[Refusal]:
            refusals = self._destination.post(batch)
            if sum(not refusal.is_final for refusal in refusals) == len(batch):
                raise Unavailable(f"{self._destination.url} is not taking records: {refusals[0].reason}")
            return refusals

        return self._patience.keep_trying(attempt)

    def _send_smaller(self, batch: list[Record]) -> Iterator[Refusal]:
        size = sum(len(record.payload) for record in batch)
        if len(batch) == 1:
            yield Refusal(batch[0], f"the server takes no request of {size:,} bytes (status 413)")
        else:
            self._max_bytes = min(self._max_bytes, size // 2)  # and stays there, to spare later batches
            yield from self.send(batch)

    def _batches(self, records: Iterable[Record]) -> Iterator[list[Record]]:
        batch: list[Record] = []
        size = 0
        for record in records:
            if batch and (len(batch) >= self._max_records or size + len(record.payload) > self._max_bytes):
                yield batch
                batch, size = [], 0
            batch.append(record)
            size += len(record.payload)
        if batch:
            yield batch
