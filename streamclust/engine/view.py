"""What an engine shows to those who only watch it."""

from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

from streamclust.engine.partition import Partition
from streamclust.engine.summary import Progress
from streamclust.model.assignments import Assignments
from streamclust.model.model import Model
from streamclust.settings import Settings

_RECOUNT_EVENTS = 10_000  # at a time, between batches


@dataclass
class Counts:
    """What has passed through one engine. Unlike a partition's own, these are never restored."""

    closed: Counter[str] = field(default_factory=Counter)  # by reason
    finals: Counter[int] = field(default_factory=Counter)  # by cluster of the present model
    skipped: Counter[str] = field(default_factory=Counter)  # events, by reason
    outliers: int = 0
    provisionals: int = 0
    late: int = 0
    late_corrections: int = 0

    def add(self, assignments: Assignments) -> None:
        if assignments.final:
            self.closed.update(assignments.by_reason())
            self.finals.update(assignments.by_cluster())
            self.outliers += int(assignments.answers.outliers.sum())
        else:
            self.provisionals += assignments.traces.size


class EngineView(NamedTuple):
    """An engine's model, partitions and counts, to be read and not changed."""

    settings: Settings
    model: Model | None
    partitions: list[Partition]
    counts: Counts

    @property
    def progress(self) -> Progress:
        return Progress.total([partition.progress for partition in self.partitions])

    def recount(self) -> bool:
        """Do a little of what a recluster has left to recount. Returns whether all is done."""
        return all(each.catch_up(_RECOUNT_EVENTS) for each in self.partitions)
