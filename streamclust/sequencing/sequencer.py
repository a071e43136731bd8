"""Cutting a stream: events go in as they come, and sequences come out as they close."""

from collections import Counter

import numpy as np

from streamclust.columns.batch import CAPACITY, END_OF_INPUT, SequenceBatch
from streamclust.columns.details import DROP, KEEP
from streamclust.columns.events import Events, microseconds
from streamclust.columns.ragged import distinct
from streamclust.columns.roles import conformed, has_roles
from streamclust.columns.stored import Stored
from streamclust.columns.texts import Texts
from streamclust.kernels import Int64s
from streamclust.sequencing.clock import Clock
from streamclust.sequencing.corrections.keyless import are_keyless
from streamclust.sequencing.corrections.live import Corrections
from streamclust.sequencing.handover import take_persons
from streamclust.sequencing.links.live import Links
from streamclust.sequencing.open import OpenSequences, Spans
from streamclust.sequencing.rules import rules_and_names
from streamclust.sequencing.shaping import RawSequences, Shaped, shape
from streamclust.settings import Settings


class Sequencer:
    """The open sequences of one of so many partitions, which share the limits evenly."""

    def __init__(self, settings: Settings, clock: Clock, partitions: int = 1) -> None:
        rules, names = rules_and_names(settings)
        self.open = OpenSequences(rules, clock, names)
        self.links = Links(settings, clock, partitions)
        self.corrections = Corrections(-(-settings.max_versions // partitions))
        self.events = 0
        self.skipped: Counter[str] = Counter()  # of those events, once their sequence has closed
        self._settings = settings
        self._limits = (
            -(-settings.max_open // partitions),
            -(-settings.max_open_events // partitions),
        )
        self._closed_at = 0  # the events taken in when all that was due was last closed
        self._touched = self._lengths = np.zeros(0, np.int64)  # by the last feed, and before it

    def feed(self, events: Events, patience: int = 0) -> list[SequenceBatch]:
        """Closing a few sequences costs nearly as much as closing many, so those that fall due
        may be left until `patience` events have come, or until the next `wait`."""
        if events.versions and (keyless := are_keyless(events)).any():
            self.skipped += self.corrections.retract_keyless(events.filtered(keyless), self.open)
            events = events.filtered(~keyless)
        if has_roles(events):
            return self._feed_linked(self.links.feed(events, self._take_persons), patience)
        return self._insert(events, patience)

    def _insert(self, events: Events, patience: int) -> list[SequenceBatch]:
        store, limits = self.open, self._limits
        if correcting := events.versions is not None:
            events = self._correct(events)
        if not (events := store.dropped.set_aside(events)).size and (events.details or correcting):
            self._touched = self._lengths = np.zeros(0, np.int64)
            store.dropped.prune(store.keys, store.clock.watermark, limits[1])
            return self._release(self._close_due()) if correcting else []
        store.compact(max_remembered=limits[0])
        slots = store.slots_for(events.keys)
        self._touched = distinct(slots)
        self._lengths = store.slots["events"][self._touched]
        spans = store.insert(events, slots, self._touched, self.links.readings(events))
        self.events += events.size
        closed = []
        if len(spans) or self.events - self._closed_at >= patience or store.exceeds(*limits):
            closed += self._release(np.concatenate([spans, self._close_due()]))
        if store.exceeds(*limits):
            closed += self._release(store.force(store.excess(*limits), CAPACITY))
        store.dropped.prune(store.keys, store.clock.watermark, limits[1])
        return closed

    def wait(self, seconds: float = 0) -> list[SequenceBatch]:
        """So much wall time has passed while connected, caught up and without an event."""
        self.open.clock.wait(microseconds(seconds))
        return self._feed_linked(self.links.release()) + self._release(self._close_due())

    def finish(self) -> list[SequenceBatch]:
        closed = self._feed_linked(self.links.release(everything=True))
        return closed + self._release(self.open.force(self.open.occupied(), END_OF_INPUT))

    def peek(self, slots: Int64s) -> tuple[SequenceBatch, Int64s]:
        """The open sequences of these slots, and the slot of each."""
        raw, slots = self.open.peek(slots, versions=False)
        if f"details.{KEEP}.0" in raw.columns or f"details.{DROP}.0" in raw.columns:
            raw = self.open.dropped.attached(raw, for_good=False)
        batch, rows, _ = self._shaped(raw)
        return batch, slots[rows]

    def corrected(self) -> tuple[SequenceBatch, Int64s]:
        """The open sequences that corrections have changed, as they were, and the slot of each."""
        batch = SequenceBatch.join([self._shaped(raw).batch for raw in self.corrections.changed])
        return batch, self.open.keys.find(batch.keys).astype(np.int64)

    def grown(self) -> tuple[SequenceBatch, Int64s]:
        """For each key that the last feed grew, the sequence with its latest event, and its slot.

        A long one counts as grown only by each sixteenth, or a hot key would take quadratic time.
        """
        before, after = self._lengths, self.open.slots["events"][self._touched]
        unit = np.maximum(np.frexp(after)[1] - 5, 0)
        batch, slots = self.peek(self._touched[(after < 32) | (before >> unit != after >> unit)])
        if (slots[1:] == slots[:-1]).any():
            assert batch.positions is not None
            latest = np.maximum.reduceat(batch.positions, batch.event_starts[:-1])
            order = np.lexsort((latest, slots))
            current = order[np.append(np.diff(slots[order]) != 0, True)]
            batch, slots = batch.take(current), slots[current]
        return batch, slots

    def save(self, since: int = 0) -> Stored:
        """An increment's links are for its chain to add, which knows what it has of them."""
        return {
            "events": self.events,
            "skipped": dict(self.skipped),
            "open": self.open.save(since),
            "corrections": self.corrections.save(since),
            "links": None if since else self.links.save(),
        }

    def restore(self, stored: Stored) -> None:
        self.events, self.skipped = stored["events"], Counter(stored["skipped"])
        self.open.restore(stored["open"])
        self.links.restore(stored.get("links"))
        self.corrections.restore(stored.get("corrections"))

    def _correct(self, events: Events) -> Events:
        """Returns those that are still to be inserted."""
        rest, skipped = self.corrections.apply(events, self.open)
        self.events += int(np.count_nonzero(events.has_item) - np.count_nonzero(rest.has_item))
        self.skipped += skipped
        return rest

    def _feed_linked(self, events: Events | None, patience: int = 0) -> list[SequenceBatch]:
        """Those that links have let through. Even if that is none, time may have moved on."""
        if events is None:
            return []
        closed = self._insert(events, patience)
        return closed if events.size or patience else self._release(self._close_due())

    def _take_persons(self, persons: Texts) -> Events:
        before, events = self.open.events, take_persons(self.open, persons)
        self.events -= before - self.open.events
        survivors, since = self.links.merges.survivors(persons), self.open.clock.watermark
        again = self.corrections.follow_merges(persons, survivors, since - self.open.rules.gap)
        if again:
            return (
                Events.join([events, conformed(again.columns(), events)]) if events.size else again
            )
        return events

    def _shaped(self, raw: RawSequences) -> Shaped:
        return shape(self.links.with_survivors(raw, self.open.names), self._settings)

    def _close_due(self) -> Spans:
        self._closed_at = self.events
        return self.open.close_due()

    def _release(self, spans: Spans) -> list[SequenceBatch]:
        if not len(spans):
            return []
        batch, rows, skipped = self._shaped(raw := self.open.release(spans))
        self.corrections.note_closed(raw, rows, batch.facts["id"])
        self.skipped += skipped
        return [batch] if batch.size else []
