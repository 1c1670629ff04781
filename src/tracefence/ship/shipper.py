"""Sends a log folder to one destination. The checkpoint moves only past what the destination has accepted."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import groupby

from tracefence.errors import LogError
from tracefence.events.text import plural
from tracefence.settings import Settings
from tracefence.ship.delivery import Delivery
from tracefence.ship.destination import Destination, Record
from tracefence.ship.feed import Feed, Parcel
from tracefence.ship.lag import unsent
from tracefence.ship.patience import Patience, Unavailable
from tracefence.ship.refused import Refused
from tracefence.store import locks
from tracefence.store.checkpoints import Checkpoint, Sent
from tracefence.store.durable import hand_to_owner
from tracefence.store.indexer import Progress
from tracefence.store.segments import Segment, list_segments
from tracefence.store.tombstones import read_tombstones

POLL_SECONDS = 0.05


@dataclass
class Shipment:
    destination: str
    bytes: int = 0  # of the log
    records: int = 0
    resent_records: int = 0
    refused_records: int = 0  # that stand set aside, now or from before
    damaged_segments: int = 0


class Shipper:
    """Of the shippers for one folder and destination, one works and the others stand by to take over."""

    def __init__(
        self, settings: Settings, destination: Destination, patience: Patience, report: Callable[[str], None]
    ) -> None:
        self.shipment = Shipment(str(destination.url))
        self.checkpoint = Checkpoint(settings.dir, destination.name)
        self._folder, self._limits = settings.dir, settings.shipping
        self._destination, self._patience, self._report = destination, patience, report
        self._delivery = Delivery(destination, settings.shipping, patience)
        self._refused = Refused(self.checkpoint)
        self._on_flush: Callable[[], None] = lambda: None
        self._sent: dict[str, Sent] = {}
        self._feeds: dict[str, Feed] = {}
        self._damaged: set[str] = set()
        self._waiting, self._waiting_bytes = Parcel(), 0

    def catch_up(self, progress: Progress | None = None) -> Shipment:
        """Returns once all that is in the log now has been sent, by this shipper or by another."""
        if not self._folder.is_dir():
            raise LogError(f"{self._folder} is not a log folder.")
        goal = unsent(self.checkpoint)
        left = total = sum(map(len, goal.values()))
        if progress:
            self._on_flush = lambda: progress(self.shipment.bytes, total)
        moved_at = time.monotonic()
        while not self._work(following=False):
            sent, before = self.checkpoint.read(), left
            ends = {segment.name: rest.stop for segment, rest in goal.items() if segment.path.exists()}
            left = sum(max(end - sent.get(name, Sent()).offset, 0) for name, end in ends.items())
            if not left:
                break
            moved_at = time.monotonic() if left < before else moved_at
            if time.monotonic() - moved_at > self._patience.seconds + self._limits.flush_interval:
                raise Unavailable(f"Another shipper is sending to {self._destination.url}, and is stuck")
            self._patience.check_deadline()
            time.sleep(POLL_SECONDS)
        self._destination.settle()
        self.shipment.refused_records = len(self._refused) + self._destination.rejected
        return self.shipment

    def follow(self) -> None:
        """Goes on until its patience is hurried, and then sends what is left."""
        while not self._patience.is_hurried:
            if self._folder.is_dir() and self._work(following=True):
                self._destination.settle()
                return
            self._patience.sleep(self._limits.flush_interval)
        self.catch_up()

    def resend(self) -> None:
        """Offer the records that were set aside once more."""
        before = len(self._refused)
        self._patience.keep_trying(self._destination.prepare)
        self._refused.resend(self._delivery.send)
        self.shipment.resent_records = max(before - len(self._refused), 0)

    def _work(self, following: bool) -> bool:
        """False if another shipper has the job."""
        with self._turn() as ours:
            if ours:
                self._patience.keep_trying(self._destination.prepare)
                if not self._sent:  # from now on, retention waits for this destination
                    self._add(Parcel(marks=self._destination.pruned(read_tombstones(self._folder).values())))
                while following and not self._patience.is_hurried:
                    self._send_new_lines(following)
                    self._patience.sleep(self._limits.flush_interval)
                self._send_new_lines(following)
            return ours

    @contextmanager
    def _turn(self) -> Iterator[bool]:
        path = self.checkpoint.path.with_name(f".{self.checkpoint.path.stem}.lock")
        with locks.locked(path, wait=False) as ours:
            hand_to_owner(path)
            self._sent = self.checkpoint.read() if ours else {}
            try:
                yield ours
            finally:  # after a failure the feeds are ahead of the checkpoint
                self._feeds, self._waiting, self._waiting_bytes = {}, Parcel(), 0

    def _send_new_lines(self, following: bool) -> None:
        done = self._damaged | {name for name, sent in self._sent.items() if sent.complete}
        for writer, segments in groupby(list_segments(self._folder, without=done), lambda s: s.writer):
            if writer is None:
                continue  # an export, or a file of the user's own
            if writer not in self._feeds:
                translator = self._destination.translator(following)
                self._feeds[writer] = Feed(translator, self.checkpoint, self._note_damage)
            for parcel in self._feeds[writer].read(list(segments), self._sent):
                self._add(parcel)
            if self._feeds[writer].is_finished:
                del self._feeds[writer]
        self._flush()

    def _add(self, parcel: Parcel) -> None:
        self._waiting.records.extend(parcel.records)
        self._waiting.marks.extend(parcel.marks)
        self._waiting.progress.update(parcel.progress)
        self._waiting.spent.extend(parcel.spent)
        self._waiting_bytes += sum(len(record.payload) for record in parcel.records)
        limits = self._limits
        if len(self._waiting.records) >= limits.batch_records or self._waiting_bytes >= limits.batch_size:
            self._flush()

    def _flush(self) -> None:
        parcel, self._waiting, self._waiting_bytes = self._waiting, Parcel(), 0
        self._deliver(parcel.records)
        self._deliver(parcel.marks)
        if parcel.progress:
            before, self._sent = self._sent, self.checkpoint.advance(parcel.progress)
            self.shipment.bytes += sum(
                sent.offset - before.get(name, Sent()).offset for name, sent in parcel.progress.items()
            )
            self._on_flush()
        for path in parcel.spent:
            path.unlink(missing_ok=True)

    def _deliver(self, records: list[Record]) -> None:
        refusals = list(self._delivery.send(records))
        self.shipment.records += len(records) - len(refusals)
        if refusals:
            self._refused.add(refusals)
            self._report(
                f"{self._destination.url} refused {plural(len(refusals), 'record')}, such as "
                f"{refusals[0].record.name}: {refusals[0].reason}. Each is kept in {self._refused.path}, "
                "for `tracefence ship --resend`."
            )

    def _note_damage(self, segment: Segment, problem: str) -> None:
        self._damaged.add(segment.name)
        self.shipment.damaged_segments += 1
        self._report(f"{problem}. The rest of that segment is not sent.")
