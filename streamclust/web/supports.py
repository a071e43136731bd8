"""The supports of a model's top patterns in the whole window, open sequences included."""

import asyncio
import time
from collections.abc import Callable, Iterator

import numpy as np

from streamclust.columns.batch import EMPTY, SequenceBatch
from streamclust.engine.partition import Partition
from streamclust.engine.view import EngineView
from streamclust.kernels import Int64s
from streamclust.model.descriptions.steps import Steps
from streamclust.model.model import Model

TOP_PATTERNS = 20
_CPU_SHARE = 1 / 30
_OPEN_AT_ONCE = 2048


class Supports:
    """They are counted when asked for; less often where that takes long.

    A window's running counts are the model's own, which may look only so far ahead for the B of
    `A … B`. So patterns with gaps are matched again.
    """

    def __init__(self, view: Callable[[], EngineView]) -> None:
        self._view = view
        self._turn = asyncio.Lock()
        self._digest: str | None = None
        self._stale_at = 0.0
        self.counts = np.zeros(0, np.int64)  # by pattern of the model in use; true of the top ones

    async def update(self) -> None:
        async with self._turn:
            while (model := await self._counted_model()) and self._is_stale(model.digest):
                counts, cost = np.zeros(len(model.fit.baseline), np.int64), 0.0
                for partition in self._view().partitions:
                    started = time.thread_time()
                    for indexes, supports in _supports(partition, model):
                        counts[indexes] += supports
                        cost += time.thread_time() - started
                        await asyncio.sleep(0)
                        started = time.thread_time()
                self.counts, self._digest = counts, model.digest
                self._stale_at = time.monotonic() + cost / _CPU_SHARE
                if (now := self._view().model) and now.digest == model.digest:
                    return

    async def _counted_model(self) -> Model | None:
        """The one in use, once the windows' sizes and supports have caught up with it."""
        while not self._view().recount():
            await asyncio.sleep(0)
        return self._view().model

    def _is_stale(self, digest: str) -> bool:
        return digest != self._digest or time.monotonic() >= self._stale_at


def _supports(partition: Partition, model: Model) -> Iterator[tuple[list[int], Int64s]]:
    """A slice at a time, between which events may be fed. It ends early at a recluster."""
    scoring = partition.scoring
    if not (scoring and scoring.model.digest == model.digest):
        return
    top = {at: model.fit.clusterer.patterns.pattern(at) for at in model.top_patterns(TOP_PATTERNS)}
    gapped = [at for at, pattern in top.items() if pattern.gaps and len(pattern.steps) > 1]
    exact = [at for at in top if at not in gapped]

    def matched(batch: SequenceBatch, indexes: list[int]) -> tuple[list[int], Int64s]:
        steps = Steps(batch)
        return indexes, np.array([steps.contains(top[at]).sum() for at in indexes], np.int64)

    closed = partition.window.batches()
    # The partition may renumber its items meanwhile, so these go by the names that they have now.
    names = max((batch.names for batch in closed), key=lambda each: each.size, default=EMPTY.names)
    numbers = model.fit.items.find(names)
    yield exact, scoring.stats.supports[exact]
    for batch in closed:
        yield matched(batch.renumbered(numbers, model.fit.names), gapped)
    first = 0
    while scoring is partition.scoring and first < len(partition.open.slots):
        events = partition.open.slots["events"][first : first + _OPEN_AT_ONCE]
        if len(slots := first + np.flatnonzero(events)):
            yield matched(scoring.numbered(partition.sequencer.peek(slots)[0]), list(top))
        first += _OPEN_AT_ONCE
