"""The stage that feeds one partition of the engine, and holds its finals for a checkpoint."""

import time
from collections.abc import Callable
from typing import Any

from streamclust.columns.events import Events
from streamclust.daemon.context import Context
from streamclust.daemon.stage import Stage
from streamclust.engine.partition import Partition
from streamclust.engine.storage.snapshot import dump_summary, restore_partition, snapshot_of
from streamclust.kafka.blobs import compress
from streamclust.kafka.checkpoints import Checkpoint
from streamclust.kafka.producer import Messages
from streamclust.kafka.regrouping import unwrap
from streamclust.model.assignments import Assignments
from streamclust.sequencing.clock import MergedClock, live_clock

_CPU_SHARE = 1 / 30  # of the time, spent on snapshots; sending them costs a little more
_PATIENCE = 8192  # events; a final waits for the next checkpoint in any case


class Clustering(Stage):
    """Reads a partition of the input or, if that is regrouped, of the regrouped topic."""

    def __init__(self, context: Context, number: int) -> None:
        super().__init__(context, number)
        settings, layout = context.settings, context.layout
        self._clock = live_clock(settings, layout.partitions if layout.regrouped else None)
        self._partition = Partition(settings, layout.partitions, self._clock)
        self._released: list[Assignments] = []  # by the model that a restore installed
        self._finals: list[Assignments] = []

    @property
    def backlogged(self) -> bool:
        return self._partition.backlogged

    def restore(self, state: bytes, source: str) -> None:
        model = self.context.engine.model
        self._released = restore_partition(self._partition, state, model, source)

    def start(self) -> None:
        engine, released, self._released = self.context.engine, self._released, []
        for assignments in released:
            engine.counts.add(assignments)
        self.context.stages[self.number] = self
        self.publish(released + engine.add(self.number, self._partition))

    def stop(self) -> None:
        del self.context.stages[self.number]
        self.context.engine.remove(self.number)

    def take(self, records: list[Any]) -> None:
        if isinstance(self._clock, MergedClock):
            self._take_regrouped(records, self._clock)
        elif (events := self._events(records)).size:
            self._feed(events, _PATIENCE)

    def wait(self, seconds: float) -> None:
        if not isinstance(self._clock, MergedClock):  # whose sources report their own idleness
            self._pass_time(seconds)

    def publish(self, everything: list[Assignments]) -> None:
        """Provisionals leave at once, and finals with the next checkpoint."""
        context = self.context
        for assignments in everything:
            if assignments.final:
                traces = assignments.traces
                self._finals.append(assignments)
                self.held += 250 * traces.size + 2 * len(traces.keys.data)
                self.held += 20 * len(traces.sequences.items)
                self.changed = True
                context.status.note_finals(assignments)
            else:
                live = Messages.of(context.output(context.topics.live, self.number), assignments)
                context.status.counts["provisionals_dropped"] += context.outbox.put(live)

    def interval(self, cost: float) -> float:
        return max(self.context.settings.checkpoint_interval, cost / _CPU_SHARE)

    def capture(self) -> Callable[[], Checkpoint]:
        self._pass_time(0)
        context, partition = self.context, self._partition
        snapshot, summary, finals = snapshot_of(partition), partition.summary(), self._finals
        outputs, self._finals = self._hand_over(), []

        def finish() -> Checkpoint:
            target = context.output(context.topics.assignments, self.number)
            shared = context.output(context.topics.summaries, self.number)
            return Checkpoint(
                outputs + [Messages.of(target, assignments) for assignments in finals],
                compress(snapshot()),
                (shared, compress(dump_summary(summary))),
            )

        return finish

    def _feed(self, events: Events, patience: int = 0) -> None:
        self.context.status.last_event_at = time.time()
        self.publish(self.context.engine.feed(events, partition=self.number, patience=patience))

    def _take_regrouped(self, records: list[Any], clock: MergedClock) -> None:
        """As one batch, and only then the reports: a sequence can close later, never sooner."""
        parcels = [unwrap(record, self.context.settings.attributes) for record in records]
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
