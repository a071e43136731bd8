"""The stage that feeds one partition of the engine, and holds its finals for a checkpoint."""

import asyncio
import logging
import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from streamclust.columns.events import SECOND, Events, microseconds
from streamclust.columns.texts import Texts
from streamclust.daemon.context import Context
from streamclust.daemon.corrections import LateTopic
from streamclust.daemon.current import Current, Said
from streamclust.daemon.relaying import Relay, check_links
from streamclust.daemon.saving import Saver
from streamclust.daemon.stage import Stage
from streamclust.engine.erasing import Erased
from streamclust.engine.partition import Partition
from streamclust.engine.storage.snapshot import restore_partition
from streamclust.kafka.checkpoints import Checkpoint
from streamclust.kafka.layout import OutdatedError
from streamclust.kafka.regrouping import missing, unwrap
from streamclust.model.assignments import Assignments
from streamclust.sequencing.clock import Clock, MergedClock, live_clock
from streamclust.sequencing.erasures import Erasures
from streamclust.sequencing.handover import closed_before
from streamclust.sequencing.links.relay import RelayedClock

log = logging.getLogger(__name__)

_LONGEST_HOLD_SECONDS = 60  # of finals, for a recluster that may have failed
_CPU_SHARE = 1 / 4  # of the time, at most, spent on increments
_UNSAVED_SILENCE_SECONDS = 60  # or a twentieth of the gap: the most that a restart may lose
_FRESH_SECONDS = 10  # ample for a final to be committed, and read back from NAME.current
_PATIENCE = 8192  # events; a final waits for the next checkpoint in any case


class Clustering(Stage):
    """Reads a partition of the input or, if that is regrouped, of the regrouped topic."""

    def __init__(self, context: Context, number: int) -> None:
        super().__init__(context, number, context.topics.state)
        self._clock = self._new_clock()
        self._partition = Partition(context.settings, context.layout.partitions, self._clock)
        summaries = context.output(context.topics.summaries, number)
        self._saver = Saver(self._partition, summaries, context.layout.partitions)
        self._released: list[Assignments] = []  # by the model that a restore installed
        self._finals: list[Assignments] = []
        self._committing: list[Assignments] = []  # the finals before those, kept for look-ups
        self._current: Current | None = None
        if shape := context.shapes.get(context.topics.current):
            self._current = Current(context.topics.current, shape.partitions, context.message_bytes)
        self._late = LateTopic(context, number)
        self._partition.waits_for_learner = True
        self._hold: asyncio.TimerHandle | None = None
        self._unsaved_silence = 0.0
        self._relay = self._new_relay()

    @property
    def backlogged(self) -> bool:
        return self._partition.backlogged

    def restore(self, state: bytes, source: str) -> None:
        model = self.context.engine.model
        self._released = restore_partition(self._partition, state, model, source)
        if isinstance(self._clock, MergedClock):
            self._clock.expect(self.context.layout.sources)

    def forget_open(self) -> None:
        """Their events have been forwarded, and time is now what all the sources report."""
        self._clock, self.changed = self._new_clock(), True
        self._partition.forget_open(self._clock)
        self._relay = self._new_relay()

    def start(self) -> None:
        engine, released, self._released = self.context.engine, self._released, []
        for assignments in released:
            engine.counts.add(assignments)
        self.context.stages[self.number] = self
        self.publish(released + engine.add(self.number, self._partition))

    def stop(self) -> None:
        self._time_hold(False)
        del self.context.stages[self.number]
        self.context.engine.remove(self.number)

    def take(self, records: Sequence[Any]) -> None:
        if isinstance(self._clock, MergedClock):
            self._take_regrouped(records, self._clock)
        elif (events := self._events(records)).size:
            check_links(self.context, events)
            self._feed(events, _PATIENCE)
        self.publish(self.context.engine.review(self.number))

    def wait(self, seconds: float) -> None:
        if not isinstance(self._clock, MergedClock):  # whose sources report their own idleness
            self._pass_time(seconds)
        self.publish(self.context.engine.review(self.number))
        self.changed |= self._saver.overdue

    def publish(self, everything: list[Assignments]) -> None:
        """Provisionals leave at once, and finals with the next checkpoint."""
        context = self.context
        self._partition.waits_for_learner |= not self._partition.alarm.raised
        self._time_hold(self._partition.holding)
        if late_bytes := self._late.collect(self._partition.sequencer.corrections):
            self.held, self.changed = self.held + late_bytes, True
        for assignments in filter(None, map(self._after_handover, everything)):
            if assignments.final:
                traces = assignments.traces
                self._finals.append(assignments)
                self.held += 250 * traces.size + 2 * len(traces.keys.data)
                self.held += 20 * len(traces.sequences.items)
                self.changed = True
                context.status.note_finals(assignments)
            else:
                said, self.changed = Said.of(assignments), True
                self.held += self._current.note(said) if self._current else 0
                for live in context.messages(context.topics.live, self.number, said):
                    context.status.counts["provisionals_dropped"] += context.outbox.put(live)

    def fresh_final(self, key: Texts) -> bytes | None:
        """The key's last final, if that is too new for NAME.current to be sure of having it."""
        for finals in reversed(self._committing + self._finals):
            if len(rows := np.flatnonzero(finals.traces.keys.hashes() == key.hashes()[0])):
                return Said.of(finals.take(rows[-1:])).values()[0]
        return None

    def interval(self, cost: float) -> float:
        usual = max(self.context.settings.checkpoint_interval, cost / _CPU_SHARE)
        # A slow base follows the last checkpoint closely, so that no final waits long before it.
        return usual / 10 if self._saver.slow_base_is_next else usual

    def capture(self) -> Callable[[], Checkpoint]:
        self._pass_time(0)
        self._unsaved_silence = 0.0
        context, saved, finals = (
            self.context,
            self._saver.capture(self.context.status.ledger.displays, self.erased),
            self._finals,
        )
        outputs, self._finals = self._hand_over(), []
        relayed = self._relay.capture(self.note) if self._relay else list
        late = self._late.capture()
        current = self._current and self._current.capture(finals, self._partition.answers)
        if context.answers_lookups:
            self._committing = fresh = list(finals)
            asyncio.get_running_loop().call_later(_FRESH_SECONDS, self._forget_finals, fresh)

        def finish() -> Checkpoint:
            outputs.extend(relayed() + late())
            said = list(map(Said.of, finals))
            for each in said:
                outputs.extend(context.messages(context.topics.assignments, self.number, each))
            return saved()._replace(outputs=outputs, packed=current(said) if current else ())

        return finish

    def _erase(self, erasures: Erasures) -> Erased:
        [erased] = self.context.engine.erase(erasures, self.number)
        for finals in self._finals, self._committing:  # a checkpoint under way has its own copy
            kept = (each.take((erasures | erased.found).others(each.traces)) for each in finals)
            finals[:] = [each for each in kept if each.traces.size]
        self._late.erase(erasures | erased.found)
        self._saver.start_afresh()
        return erased

    def _forget_finals(self, finals: list[Assignments]) -> None:
        if self._committing is finals:
            self._committing = []

    def _time_hold(self, holding: bool) -> None:
        if holding and self._hold is None:
            log.warning("partition %d has become strange to the model: reclustering", self.number)
            self._hold = asyncio.get_running_loop().call_later(_LONGEST_HOLD_SECONDS, self._give_up)
        elif self._hold and not holding:
            self._hold.cancel()
            self._hold = None

    def _give_up(self) -> None:
        log.warning("no new model has come, so partition %d goes on with the old", self.number)
        self._partition.waits_for_learner = False
        self.publish(self.context.engine.release(self.number))

    def _new_clock(self) -> Clock:
        settings, layout = self.context.settings, self.context.layout
        clock = live_clock(settings, layout.sources if layout.regrouped else None)
        if layout.regrouped and settings.has_links:
            return RelayedClock(clock.limits, layout.sources, self.number, layout.partitions)
        return clock

    def _new_relay(self) -> Relay | None:
        clock, links = self._clock, self._partition.sequencer.links
        return Relay(self.context, clock, links) if isinstance(clock, RelayedClock) else None

    def _after_handover(self, assignments: Assignments) -> Assignments | None:
        """Without those that a backfill writes."""
        settings = self.context.settings
        if settings.handover_time is None:
            return assignments
        rest = np.flatnonzero(~closed_before(assignments.traces, settings.handover_time, settings))
        return assignments.take(rest) if len(rest) else None

    def _feed(self, events: Events, patience: int = 0) -> None:
        self.context.status.last_event_at = time.time()
        self.publish(self.context.engine.feed(events, partition=self.number, patience=patience))

    def _take_regrouped(self, records: Sequence[Any], clock: MergedClock) -> None:
        """As one batch, and only then the reports: a sequence can close later, never sooner."""
        context, received = self.context, self.note.setdefault("received", {})
        parcels = [unwrap(record, context.settings.attributes) for record in records]
        if any(report and report.source >= context.layout.sources for _, report in parcels):
            raise OutdatedError(f"{context.topics.events} has more partitions than it had")
        if lost := sum(
            missing(received, r, *each) for r, each in zip(records, parcels, strict=True)
        ):
            problem = f"{lost:,} events were deleted from {context.topics.regrouped} unread"
            context.lose(lost, problem, "carry on without them")
            self.changed = True
        if batches := [events for events, _ in parcels if events]:
            self._feed(Events.join(batches))
            self.changed = True
        for _, report in parcels:
            if report:
                clock.report(*report)
        self._pass_time(0)

    def _pass_time(self, seconds: float) -> None:
        closed = self._partition.closed
        self.publish(self.context.engine.wait(seconds, self.number))
        self.changed |= self._partition.closed > closed
        self.changed |= self._relay is not None and self._relay.has_news
        # Silence is checkpointed too, or with gaps of days a restart would put off every final.
        self._unsaved_silence += seconds
        step = min(microseconds(self.context.settings.gap) / SECOND / 20, _UNSAVED_SILENCE_SECONDS)
        self.changed |= self._unsaved_silence > step and self._partition.open.size > 0
