"""The stage that sends a partition's events on to the partitions of their keys."""

from collections.abc import Callable, Sequence
from typing import Any

from streamclust.columns.events import Events, microseconds
from streamclust.columns.roles import Linking
from streamclust.daemon.context import Context
from streamclust.daemon.sending import Sender
from streamclust.daemon.stage import Stage
from streamclust.engine.erasing import Erased
from streamclust.engine.storage.archive import pack, unpack
from streamclust.ingest.message_batch import MessageBatch
from streamclust.kafka.blobs import compress
from streamclust.kafka.checkpoints import Checkpoint
from streamclust.sequencing.clock import live_clock
from streamclust.sequencing.erasures import ERASED, Erasures, Whose


class Forwarding(Stage):
    """Reads a partition of an input that is regrouped, and reports how far its time has come."""

    def __init__(self, context: Context, number: int) -> None:
        super().__init__(context, number, context.topics.forwarded)
        self._clock = live_clock(context.settings)
        self._batches: list[Events] = []
        self._sender = Sender(context)

    def restore(self, state: bytes, source: str) -> None:
        unpack("clock", state, source, self._clock.restore)

    def take(self, records: Sequence[Any]) -> None:
        self.forward(self._events(records))
        self.held += MessageBatch.of(records).value_bytes()

    def forward(self, events: Events) -> None:
        self.changed = True
        if (events := self.context.engine.admit(events)).size:
            dated = events.filtered(events.has_item)  # a correction's time may mean nothing
            self._clock.advance(dated.keys, dated.times)
            self._batches.append(events)

    def wait(self, seconds: float) -> None:
        self._clock.wait(microseconds(seconds))
        self.changed |= self._sender.owes_all(self._clock.silence)

    def interval(self, cost: float) -> float:
        # Every source may write to every partition, each time.
        return max(0.1, self.context.layout.partitions * self.context.layout.sources / 2000)

    def capture(self) -> Callable[[], Checkpoint]:
        settings, batches, self._batches = self.context.settings, self._batches, []
        if settings.has_links and batches:
            batches = list(Linking.of(Events.join(batches), settings.follows_persons))
        state, outputs = pack("clock", self._clock.save()), self._hand_over()
        to_all = self._sender.owes_all(self._clock.silence)
        sent = self._sender.capture(batches, self._clock.as_source(self.number), self.note, to_all)
        return lambda: Checkpoint(outputs + sent(), compress(state))

    def _erase(self, erasures: Erasures) -> Erased:
        found = Erasures.join([erasures.found_in(Whose.of_events(each)) for each in self._batches])
        erasures, before = erasures | found, sum(each.has_item.sum() for each in self._batches)
        kept = (each.filtered(~erasures.covers(Whose.of_events(each))) for each in self._batches)
        self._batches = [each for each in kept if each.size]
        self._clock.forget(erasures)
        events = int(before - sum(each.has_item.sum() for each in self._batches))
        self.context.engine.counts.skipped[ERASED] += events
        return Erased(found, events, 0)
