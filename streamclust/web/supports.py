"""The supports of a model's patterns in the whole window, open sequences included."""

import asyncio
import time
from collections.abc import Callable

import numpy as np

from streamclust.engine.view import EngineView

_CPU_SHARE = 1 / 30


class Supports:
    """The open sequences are counted when asked for; less often where that takes long."""

    def __init__(self, view: Callable[[], EngineView]) -> None:
        self._view = view
        self._turn = asyncio.Lock()
        self._digest: str | None = None
        self._stale_at = 0.0
        self.counts = np.zeros(0, np.int64)  # for each pattern of the model in use

    async def update(self) -> None:
        async with self._turn:
            while (model := self._view().model) and self._is_stale(model.digest):
                counts, cost = np.zeros(len(model.fit.baseline), np.int64), 0.0
                for partition in self._view().partitions:
                    if not (partition.scoring and partition.scoring.model.digest == model.digest):
                        continue
                    counts += partition.scoring.stats.supports
                    started = time.thread_time()
                    for supports in partition.open_supports():
                        counts += supports
                        cost += time.thread_time() - started
                        await asyncio.sleep(0)
                        started = time.thread_time()
                self.counts, self._digest = counts, model.digest
                self._stale_at = time.monotonic() + cost / _CPU_SHARE
                if (now := self._view().model) and now.digest == model.digest:
                    return

    def _is_stale(self, digest: str) -> bool:
        return digest != self._digest or time.monotonic() >= self._stale_at
