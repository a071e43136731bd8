"""The engine as one process runs it: some partitions, one model, and the counts of what passed."""

import logging
import time
from collections import Counter
from collections.abc import Callable

import numpy as np

from streamclust.columns.events import Events
from streamclust.columns.traces import Assignments
from streamclust.engine.partition import Partition
from streamclust.model.model import Model
from streamclust.web.status import Status

log = logging.getLogger(__name__)

Publish = Callable[[Assignments], None]
_RECOUNT_EVENTS = 10_000  # at a time, between batches


class Node:
    def __init__(self) -> None:
        self.status = Status()
        self._publishers: dict[int, Publish] = {}

    def add(self, number: int, partition: Partition, publish: Publish) -> None:
        self.status.partitions[number], self._publishers[number] = partition, publish
        if self.status.model:
            self._publish(number, partition.install(self.status.model))

    def remove(self, number: int) -> None:
        del self.status.partitions[number], self._publishers[number]

    def feed(self, number: int, events: Events, patience: int = 0) -> None:
        self.status.last_event_at = time.time()
        self._run(number, lambda partition: partition.feed(events, patience=patience))

    def wait(self, number: int, seconds: float) -> None:
        self._run(number, lambda partition: partition.wait(seconds))

    def install(self, model: Model) -> None:
        status = self.status
        if status.model is None or status.model.digest != model.digest:
            details = {
                "model": model.number,
                "clusters": model.ids.tolist(),
                "lineage": model.lineage,
            }
            log.info("using a new recluster", extra=details)
            status.finals = Counter({id_: status.finals[id_] for id_ in model.ids.tolist()})
        status.model, status.model_at = model, time.time()
        if status.history:
            status.history.follow(model, status.model_at)
        for number, partition in status.partitions.items():
            self._publish(number, partition.install(model))

    def recount(self) -> bool:
        """A little of what a recluster has left to recount. Returns whether all is done."""
        partitions = self.status.partitions.values()
        return all(
            partition.catch_up(_RECOUNT_EVENTS, closed_only=True) for partition in partitions
        )

    def _run(self, number: int, step: Callable[[Partition], list[Assignments]]) -> None:
        partition = self.status.partitions[number]
        late, skipped = partition.open.late, dict(partition.skipped)
        self._publish(number, step(partition))
        self.status.counts["events_late"] += partition.open.late - late
        for reason, count in partition.skipped.items():
            self.status.skipped[reason] += count - skipped.get(reason, 0)

    def _publish(self, number: int, everything: list[Assignments]) -> None:
        status = self.status
        for assignments in everything:
            if assignments.final:
                status.finals.update(assignments.by_cluster())
                status.closed.update(assignments.by_reason())
                status.counts["outliers"] += int(assignments.answers.outliers.sum())
                if status.history:
                    now = np.full(assignments.traces.size, int(time.time()))
                    status.history.count(assignments, now)
            else:
                status.counts["provisionals"] += assignments.traces.size
            self._publishers[number](assignments)
