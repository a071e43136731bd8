"""What is done with one partition's records between checkpoints: clustering, or forwarding.

A stage does no I/O. It takes records and idle time, and hands over what a checkpoint must hold.
"""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

from streamclust.columns.events import SECOND, Events, microseconds
from streamclust.columns.traces import Assignments
from streamclust.daemon.context import Context
from streamclust.engine.partition import Partition
from streamclust.engine.storage.archive import pack, unpack
from streamclust.engine.storage.snapshot import dump_summary, restore_partition, snapshot_of
from streamclust.ingest.pseudonyms import Pseudonyms
from streamclust.kafka.blobs import compress
from streamclust.kafka.checkpoints import Checkpoint
from streamclust.kafka.producer import Messages
from streamclust.kafka.regrouping import Report, route, unwrap, wrap
from streamclust.sequencing.clock import MergedClock, live_clock

_ON_REQUEST = {"filtered", "dropped"}  # skipped as the settings ask, so not dead letters
_DEAD_LETTER_BYTES = 400_000  # of key and of value, so that the letter itself is never refused


class Stage(ABC):
    """`held` is roughly the bytes of output that wait for a checkpoint."""

    def __init__(self, context: Context, number: int) -> None:
        self.context, self.number = context, number
        self.changed = False
        self.held = 0
        self._dead: list[Messages] = []
        self._pseudonyms = Pseudonyms(context.settings)

    @property
    def backlogged(self) -> bool:
        return False

    @abstractmethod
    def restore(self, state: bytes, place: str) -> None: ...

    @abstractmethod
    def take(self, records: list[Any]) -> None: ...

    @abstractmethod
    def wait(self, seconds: float) -> None: ...

    @abstractmethod
    def interval(self, cost: float) -> float:
        """Seconds between checkpoints, if one of every partition here costs so much CPU time."""

    @abstractmethod
    def capture(self) -> Callable[[], Checkpoint]:
        """Take over the outputs and copy the state. The rest of the work can be on any thread."""

    def start(self) -> None:  # noqa: B027
        """From now until `stop`, this is the partition's one live stage."""

    def stop(self) -> None: ...  # noqa: B027

    def _events(self, records: list[Any]) -> Events:
        context, ledger = self.context, self.context.node.status.ledger
        events = context.reader.events(records, ledger)
        if context.settings.dead_letters and events.size < len(records):
            reasons = {
                offset: why for offset, why in ledger.latest_skips() if why not in _ON_REQUEST
            }
            self._bury([(r, reasons[r.offset]) for r in records if r.offset in reasons])
        self.changed = True
        return self._pseudonyms.apply(events)

    def _bury(self, letters: list[tuple[Any, str]]) -> None:
        keys = [record.key and record.key[:_DEAD_LETTER_BYTES] for record, _ in letters]
        values = [record.value and record.value[:_DEAD_LETTER_BYTES] for record, _ in letters]
        headers = [
            [
                ("reason", reason.encode()),
                ("partition", b"%d" % r.partition),
                ("offset", b"%d" % r.offset),
            ]
            for r, reason in letters
        ]
        place = self.context.place(self.context.topics.dead, self.number)
        self._dead.append(Messages(place, keys, values, headers))
        self.held += sum(100 + len(part or b"") for part in keys + values)

    def _hand_over(self) -> list[Messages]:
        dead, self._dead, self.held, self.changed = self._dead, [], 0, False
        return dead


class Clustering(Stage):
    CPU_SHARE = 1 / 30  # of the time, spent on snapshots; sending them costs a little more
    PATIENCE = 8192  # events; a final waits for the next checkpoint in any case

    def __init__(self, context: Context, number: int) -> None:
        super().__init__(context, number)
        settings, layout = context.settings, context.layout
        self._clock = live_clock(settings, layout.partitions if layout.regrouped else None)
        self._partition = Partition(settings, layout.partitions, self._clock)
        self._finals: list[Assignments] = []

    @property
    def backlogged(self) -> bool:
        return self._partition.backlogged

    def restore(self, state: bytes, place: str) -> None:
        model = self.context.node.status.model
        for released in restore_partition(self._partition, state, model, place):
            self._publish(released)

    def start(self) -> None:
        self.context.node.add(self.number, self._partition, self._publish)

    def stop(self) -> None:
        self.context.node.remove(self.number)

    def take(self, records: list[Any]) -> None:
        if isinstance(self._clock, MergedClock):
            self._take_regrouped(records, self._clock)
        elif (events := self._events(records)).size:
            self.context.node.feed(self.number, events, self.PATIENCE)

    def wait(self, seconds: float) -> None:
        if not isinstance(self._clock, MergedClock):  # whose sources report their own idleness
            self._pass_time(seconds)

    def interval(self, cost: float) -> float:
        return max(self.context.settings.checkpoint_interval, cost / self.CPU_SHARE)

    def capture(self) -> Callable[[], Checkpoint]:
        self._pass_time(0)
        context, partition = self.context, self._partition
        snapshot, summary, finals = snapshot_of(partition), partition.summary(), self._finals
        outputs, self._finals = self._hand_over(), []

        def finish() -> Checkpoint:
            place = context.place(context.topics.assignments, self.number)
            shared = context.place(context.topics.summaries, self.number)
            return Checkpoint(
                outputs + [Messages.of(place, assignments) for assignments in finals],
                compress(snapshot()),
                (shared, compress(dump_summary(summary))),
            )

        return finish

    def _take_regrouped(self, records: list[Any], clock: MergedClock) -> None:
        """As one batch, and only then the reports: a sequence can close later, never sooner."""
        parcels = [unwrap(record, self.context.settings.attributes) for record in records]
        if batches := [events for events, _ in parcels if events]:
            self.context.node.feed(self.number, Events.join(batches))
            self.changed = True
        for _, report in parcels:
            if report:
                clock.report(*report)
        self._pass_time(0)

    def _pass_time(self, seconds: float) -> None:
        closed = self._partition.closed
        self.context.node.wait(self.number, seconds)
        self.changed |= self._partition.closed > closed

    def _publish(self, assignments: Assignments) -> None:
        context, traces = self.context, assignments.traces
        if assignments.final:
            self._finals.append(assignments)
            self.held += 250 * traces.size + 2 * len(traces.keys.data) + 12 * len(traces.positions)
            self.changed = True
        else:
            messages = Messages.of(context.place(context.topics.live, self.number), assignments)
            context.node.status.counts["provisionals_dropped"] += context.outbox.put(messages)


class Forwarding(Stage):
    def __init__(self, context: Context, number: int) -> None:
        super().__init__(context, number)
        self._clock = live_clock(context.settings)
        self._batches: list[Events] = []
        self._told_all_at = 0.0

    def restore(self, state: bytes, place: str) -> None:
        self._clock.state = unpack("clock", state, place)[1]["clock"]

    def take(self, records: list[Any]) -> None:
        if (events := self._events(records)).size:
            self._clock.advance(events.keys, events.times)
            self._batches.append(events)
            self.held += sum(len(record.value or b"") for record in records)

    def wait(self, seconds: float) -> None:
        self._clock.wait(microseconds(seconds))
        self.changed |= self._all_are_due_a_report()

    def interval(self, cost: float) -> float:
        # Every source may write to every partition, each time.
        return max(0.1, self.context.layout.partitions**2 / 2000)

    def capture(self) -> Callable[[], Checkpoint]:
        context, batches, partitions = self.context, self._batches, self.context.layout.partitions
        report = Report(self.number, self._clock.newest, self._clock.idle)
        state = pack("clock", {}, {"clock": self._clock.state})
        outputs, self._batches = self._hand_over(), []
        to_all = self._all_are_due_a_report()
        if to_all:
            self._told_all_at = time.monotonic()

        def finish() -> Checkpoint:
            parts = route(Events.join(batches), self.number, partitions) if batches else {}
            for home in range(partitions) if to_all else parts:
                place = context.place(context.topics.regrouped, home)
                outputs.append(Messages(place, *wrap(parts.get(home), report)))
            return Checkpoint(outputs, compress(state))

        return finish

    def _all_are_due_a_report(self) -> bool:
        """Every second, or less often once the source has long been idle."""
        pause = min(max(1, self._clock.idle / SECOND / 20), 30)
        return time.monotonic() - self._told_all_at >= pause
