"""What the live page shows, and `/api/clusters` serves."""

import asyncio
import time
from typing import Any

import orjson

from streamclust.output.history import History
from streamclust.output.page import contents, totals
from streamclust.settings import Settings
from streamclust.web.status import Status

FRESH_SECONDS = 3
_WIDEST_PERIOD_SECONDS = 1800


class Live:
    """Views are worked out off the loop, only when asked for, and once however many ask."""

    def __init__(self, status: Status, settings: Settings) -> None:
        self._status, self._settings = status, settings
        self._history = status.history = History(settings.min_keys, _WIDEST_PERIOD_SECONDS)
        self._turn = asyncio.Lock()
        self._contents: dict[str, Any] = {}
        self._fit: str | None = None
        self._stale_at = self._started_at = time.monotonic()

    async def json(self) -> bytes:
        async with self._turn:
            model, partitions = self._status.model, self._status.partitions.values()
            fit = model.digest if model else None
            if fit != self._fit or time.monotonic() >= self._stale_at:
                # Neither chunks nor names change in place, so ingest can carry on meanwhile.
                held = [(list(each.window.chunks), each.open.names.texts) for each in partitions]
                self._contents = await asyncio.to_thread(contents, model, held, self._settings)
                self._fit, self._stale_at = fit, time.monotonic() + FRESH_SECONDS
        changing = {"history": self._history.view(), "feed": self._feed()}
        return orjson.dumps(self._contents | changing)

    def _feed(self) -> dict[str, Any]:
        status, ledger = self._status, self._status.ledger
        quiet = time.time() - status.last_event_at if status.last_event_at else None
        skipped, outliers = ledger.skipped + status.skipped, status.counts["outliers"]
        return totals(ledger.read, skipped, status.closed.total(), outliers) | {
            "state": self._state(quiet),
            "problem": status.unhealthy or status.not_ready,
            "quiet": quiet and round(quiet, 1),
            "now": round(time.time()),
            "timed": True,
            "open": sum(partition.open.size for partition in status.partitions.values()),
            "late": status.counts["events_late"],
            "lag": sum(status.lag.values()) if status.lag else None,
        }

    def _state(self, quiet: float | None) -> str:
        waited = time.monotonic() - self._started_at if quiet is None else quiet
        if self._status.unhealthy or waited > self._settings.stalled_after:
            return "stalled"
        return "waiting" if quiet is None else "live"
