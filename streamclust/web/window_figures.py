"""Outcomes and breakdowns of the closed sequences in this instance's window."""

import asyncio
import time
from collections.abc import Callable
from typing import Any

import numpy as np

from streamclust.algorithms.protocol import UNASSIGNED
from streamclust.engine.view import EngineView
from streamclust.engine.window import UNCOUNTED, Chunk
from streamclust.model.model import Model
from streamclust.output.figures import Figures
from streamclust.settings import Settings

_CPU_SHARE = 1 / 30


class WindowFigures:
    """They are counted off the loop when asked for; less often where that takes long."""

    def __init__(self, view: Callable[[], EngineView]) -> None:
        self._view = view
        self._turn = asyncio.Lock()
        self._recluster: int | None = None
        self._stale_at = 0.0
        self.shown: dict[int, dict[str, Any]] = {}  # as `Figures.shown` gives them

    async def update(self) -> None:
        async with self._turn:
            view = self._view()
            if not (view.model and (view.settings.outcome or view.settings.by)):
                return
            if view.model.recluster == self._recluster and time.monotonic() < self._stale_at:
                return
            held = [Chunk.join(list(each.window.chunks)) for each in view.partitions]
            self.shown, cost = await asyncio.to_thread(_counted, held, view.model, view.settings)
            self._recluster = view.model.recluster
            self._stale_at = time.monotonic() + cost / _CPU_SHARE


def _counted(
    held: list[Chunk], model: Model, settings: Settings
) -> tuple[dict[int, dict[str, Any]], float]:
    """With the CPU seconds that it took. What a recluster has yet to recount is labelled here."""
    figures, started = Figures(settings), time.thread_time()
    for batch, _, labels in held:
        clusters = model.clusters_of(np.maximum(labels, UNASSIGNED), batch)
        if len(stale := np.flatnonzero(labels == UNCOUNTED)):
            clusters[stale] = model.label(batch.take(stale)).clusters
        figures.count(batch, clusters)
    cost = time.thread_time() - started  # without the import that a first interval needs
    return figures.shown(model.ids.tolist()), cost
