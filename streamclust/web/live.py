"""What the live page shows, and `/api/clusters` serves."""

import asyncio
import time
from collections.abc import Callable
from typing import Any

import orjson

from streamclust.engine.lookups import public_open_by_cluster
from streamclust.engine.view import EngineView
from streamclust.output.figures import with_figures
from streamclust.output.page import contents, totals
from streamclust.web.status import Status
from streamclust.web.window_figures import WindowFigures

FRESH_SECONDS = 3
_SILENT_SECONDS = 8  # the broker is asked every two, and a request takes far longer to time out


class Live:
    """The page's data. It is worked out off the loop, when asked for, once however many ask."""

    def __init__(self, view: Callable[[], EngineView], status: Status) -> None:
        self._view, self._status = view, status
        self.figures = WindowFigures(view)
        self._turn = asyncio.Lock()
        self._contents: dict[str, Any] = {}
        self._open: dict[int, int | None] = {}
        self._fit: tuple[str, int] | None = None
        self._stale_at, self._started_at = time.monotonic(), time.time()

    async def json(self) -> bytes:
        async with self._turn:
            settings, model, partitions, _ = self._view()
            fit = (model.digest, model.recluster) if model else None
            if fit != self._fit or time.monotonic() >= self._stale_at:
                self._open = public_open_by_cluster(self._view())
                held = [each.window.batches() for each in partitions]
                self._contents = await asyncio.to_thread(contents, model, held, settings)
                self._fit, self._stale_at = fit, time.monotonic() + FRESH_SECONDS
        await self.figures.update()
        changing = {"history": self._status.history.view(), "feed": self._feed()}
        data = self._contents | changing | {"clusters": self._clusters()}
        return orjson.dumps(with_figures(data, self.figures.shown))

    def _clusters(self) -> list[dict[str, Any]]:
        cards = self._contents["clusters"]
        return [card | {"open": self._open.get(card["cluster"])} for card in cards]

    def _feed(self) -> dict[str, Any]:
        status, ledger, view = self._status, self._status.ledger, self._view()
        quiet = time.time() - status.last_event_at if status.last_event_at else None
        skipped, outliers = ledger.skipped + view.counts.skipped, view.counts.outliers
        return totals(ledger.read, skipped, view.counts.closed.total(), outliers) | {
            "state": self._state(quiet),
            "problem": self._problem(),
            "quiet": quiet and round(quiet, 1),
            "now": round(time.time()),
            "started": self._started_at,
            "timed": True,
            "open": view.progress.open,
            "late": view.counts.late,
            "lag": sum(status.lag.values()) if status.lag else None,
        }

    def _problem(self) -> str | None:
        status = self._status
        silent = time.time() - max(status.broker_answered_at, status.last_event_at)
        is_cut = status.broker_answered_at and silent > _SILENT_SECONDS
        return status.unhealthy or ("the broker does not answer" if is_cut else status.not_ready)

    def _state(self, quiet: float | None) -> str:
        waited = time.time() - self._started_at if quiet is None else quiet
        if self._status.unhealthy or waited > self._view().settings.stalled_after:
            return "stalled"
        if quiet is None:
            return "waiting"
        return "interrupted" if self._problem() else "live"
