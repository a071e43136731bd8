"""What each checkpoint stores of a partition: a piece of its snapshot, and perhaps a summary."""

import time
from collections.abc import Callable, Mapping

from aiokafka import TopicPartition

from streamclust.daemon.pacing import Pace
from streamclust.engine.alarm import Alarm
from streamclust.engine.partition import Partition
from streamclust.engine.storage.increments import Chain
from streamclust.engine.storage.snapshot import dump_piece, dump_summary
from streamclust.engine.summary import Progress
from streamclust.kafka.blobs import compress
from streamclust.kafka.checkpoints import Checkpoint
from streamclust.model.labels import NO_LABELS

_SLOW_BYTES = 1 << 20
OLDEST_BASE_SECONDS = 3600  # it keeps the keys and events of sequences that have since closed


class Saver:
    """Each `capture` builds on the last, so all must be committed, in order, to one store."""

    def __init__(self, partition: Partition, summaries: TopicPartition, of: int) -> None:
        self._partition, self._summaries, self._of = partition, summaries, of
        self._chain = Chain(partition)
        self._base: tuple[Progress, float] | None = None
        self._pace = Pace(partition.settings, of)
        self._summary_owed = False
        self._alarm: Alarm | None = None  # that the last checkpoint found raised

    @property
    def overdue(self) -> bool:
        """Whether a checkpoint is needed, even if nothing has changed since the last."""
        if self._summary_owed and self._pace.due(self._partition.progress, time.monotonic()):
            return True
        return self._base_is_old()

    @property
    def slow_base_is_next(self) -> bool:
        return self._chain.outweighed and self._chain.base_bytes > _SLOW_BYTES

    def start_afresh(self) -> None:
        """The next checkpoint replaces all that is stored, as it must when something is erased."""
        self._chain.start_afresh()
        self._pace = Pace(self._partition.settings, self._of)

    def capture(
        self, displays: Mapping[str, str] = NO_LABELS, erased: int = 0
    ) -> Callable[[], Checkpoint]:
        """Copies at once. Packing takes longer, and can be done on any thread."""
        partition, pace, now = self._partition, self._pace, time.monotonic()
        if self._base_is_old():
            self._chain.start_afresh()
        (number, stored), progress = self._chain.save(), partition.progress
        if number == 0:
            self._base = progress, now
        # Finals wait for a first model, or for one after an alarm, and that for the summaries.
        alarm = partition.alarm if partition.alarm.raised else None
        due = partition.scoring is None or alarm is not self._alarm or pace.due(progress, now)
        self._alarm = alarm
        summary = (
            partition.summary().with_displays(displays)._replace(erased=erased) if due else None
        )
        self._summary_owed = not due

        def finish() -> Checkpoint:
            piece = compress(*dump_piece(number, stored))
            self._chain.weigh(number, len(piece))
            if summary is None:
                return Checkpoint([], piece, piece=number)
            packed = compress(dump_summary(summary))
            pace.written(progress, now, len(packed))
            return Checkpoint([], piece, (self._summaries, packed), piece=number)

        return finish

    def _base_is_old(self) -> bool:
        if self._base is None:
            return False
        progress, made_at = self._base
        old = time.monotonic() - made_at > OLDEST_BASE_SECONDS
        return old and progress != self._partition.progress
