"""The stage that sends a partition's events on to the partitions of their keys."""

import time
from collections.abc import Callable, Sequence
from typing import Any

from streamclust.columns.events import SECOND, Events, microseconds
from streamclust.daemon.context import Context
from streamclust.daemon.stage import Stage
from streamclust.engine.erasing import Erased
from streamclust.engine.storage.archive import pack, unpack
from streamclust.ingest.message_batch import MessageBatch
from streamclust.kafka.blobs import compress
from streamclust.kafka.checkpoints import Checkpoint
from streamclust.kafka.regrouping import route, wrap
from streamclust.sequencing.clock import live_clock
from streamclust.sequencing.erasures import ERASED, Erasures, Whose


class Forwarding(Stage):
    """Reads a partition of an input that is regrouped, and reports how far its time has come."""

    def __init__(self, context: Context, number: int) -> None:
        super().__init__(context, number, context.topics.forwarded)
        self._clock = live_clock(context.settings)
        self._batches: list[Events] = []
        self._told_all_at = 0.0

    def restore(self, state: bytes, source: str) -> None:
        unpack("clock", state, source, self._clock.restore)

    def take(self, records: Sequence[Any]) -> None:
        self.forward(self._events(records))
        self.held += MessageBatch.of(records).value_bytes()

    def forward(self, events: Events) -> None:
        self.changed = True
        if (events := self.context.engine.admit(events)).size:
            self._clock.advance(events.keys, events.times)
            self._batches.append(events)

    def wait(self, seconds: float) -> None:
        self._clock.wait(microseconds(seconds))
        self.changed |= self._all_are_due_a_report()

    def interval(self, cost: float) -> float:
        # Every source may write to every partition, each time.
        return max(0.1, self.context.layout.partitions * self.context.layout.sources / 2000)

    def capture(self) -> Callable[[], Checkpoint]:
        context, batches, partitions = self.context, self._batches, self.context.layout.partitions
        report = self._clock.as_source(self.number)
        state = pack("clock", self._clock.save())
        outputs, self._batches = self._hand_over(), []
        to_all = self._all_are_due_a_report()
        if to_all:
            self._told_all_at = time.monotonic()

        parts = route(Events.join(batches), self.number, partitions) if batches else {}
        before = self.note.get("sent", [0] * partitions)
        sent = [n + (parts[home].size if home in parts else 0) for home, n in enumerate(before)]
        self.note["sent"] = sent

        def finish() -> Checkpoint:
            for home in range(partitions) if to_all else parts:
                target, room = context.output(context.topics.regrouped, home), context.message_bytes
                outputs.append(wrap(target, parts.get(home), report, sent[home], room))
            return Checkpoint(outputs, compress(state))

        return finish

    def _erase(self, erasures: Erasures) -> Erased:
        found = Erasures.join([erasures.found_in(Whose.of_events(each)) for each in self._batches])
        erasures, before = erasures | found, sum(each.has_item.sum() for each in self._batches)
        kept = (each.filtered(~erasures.covers(Whose.of_events(each))) for each in self._batches)
        self._batches = [each for each in kept if each.size]
        self._clock.forget(erasures)
        events = int(before - sum(each.has_item.sum() for each in self._batches))
        self.context.engine.counts.skipped[ERASED] += events
        return Erased(found, events, 0)

    def _all_are_due_a_report(self) -> bool:
        """Every second, or less often once the source has long been idle."""
        pause = min(max(1, self._clock.silence / SECOND / 20), 5)
        return time.monotonic() - self._told_all_at >= pause
