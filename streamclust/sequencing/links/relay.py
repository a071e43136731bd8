"""The clock of a partition to which the others pass events on, once links have given them keys."""

import numpy as np

from streamclust.columns.stored import Stored
from streamclust.columns.texts import Texts
from streamclust.kernels import Bools, Hashes, Int64s
from streamclust.sequencing.clock import MergedClock, Report
from streamclust.sequencing.crowd import Limits, Readings


def homes(keys: Texts, partitions: int) -> Hashes:
    """The partition of each key, where the input is regrouped."""
    return keys.hashes() % np.uint64(partitions)


class RelayedClock(MergedClock):
    """Partition `number` of so many, each of which is one more source to all of them.

    A partition reports the time of its `arrivals`, which is that of the input alone, having passed
    on all that was due by then. So no sequence closes while an event for it is still on its way.
    The sources that are partitions have the numbers -1, -2 and so on.
    """

    def __init__(self, limits: Limits, sources: int, number: int, partitions: int) -> None:
        super().__init__(limits, partitions + sources)
        self.arrivals = MergedClock(limits, sources)
        self.number, self.partitions = number, partitions

    def expect(self, sources: int) -> None:
        super().expect(self.partitions + sources)
        self.arrivals.expect(sources)

    def advance(self, keys: Texts, times: Int64s) -> Readings:
        self.arrivals.advance(keys, times)
        return super().advance(keys, times)

    def report(self, source: int, newest: int, idle: int, crowd: int = 0, panel: int = 0) -> None:
        if source >= 0:
            self.arrivals.report(source, newest, idle, crowd, panel)
        super().report(self.partitions + source, newest, idle, crowd, panel)

    def owns(self, keys: Texts) -> Bools:
        return np.equal(homes(keys, self.partitions), self.number)

    def as_relay(self) -> Report:
        arrivals = self.arrivals
        panel = int(arrivals.sources["panel"].max())
        return Report(-1 - self.number, arrivals.newest, arrivals.silence, 0, panel)

    def save(self) -> Stored:
        return super().save() | {"arrivals": self.arrivals.save()}

    def restore(self, stored: Stored) -> None:
        if "arrivals" in stored:  # a snapshot from before a move to regrouping has none
            super().restore(stored)
            self.arrivals.restore(stored["arrivals"])
