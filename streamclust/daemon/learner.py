"""Learning beside ingest."""

import logging
import time

from streamclust.daemon.runtime import in_thread
from streamclust.engine.schedule import Schedule
from streamclust.engine.summary import Progress, Summary
from streamclust.model.model import Model
from streamclust.settings import Settings
from streamclust.web.status import Status

log = logging.getLogger(__name__)

_ROUTINE_SHARE = 1 / 20  # of the time, at most, for keeping a settled model up to date
_PACE_SETTINGS = "recluster_every", "recluster_interval", "refresh_every", "refresh_interval"


class Learner:
    """Reclusters and refreshes when they are due, off the event loop."""

    def __init__(self, settings: Settings, status: Status) -> None:
        self._schedule, self._status, self._frozen = Schedule(settings), status, settings.freeze
        own_pace = settings.freeze or any(map(settings.given, _PACE_SETTINGS))
        self._longest_rest, self._rested_at = 0 if own_pace else settings.refresh_interval, 0.0

    async def next_model(
        self, model: Model | None, summaries: list[Summary], may_refresh: bool = True
    ) -> Model | None:
        return None if self._frozen else await self._run(model, summaries, may_refresh)

    async def measured(self, model: Model | None, summaries: list[Summary]) -> Model | None:
        """A frozen model with its drift as of now, when that is due. It is not news."""
        return await self._run(model, summaries) if self._frozen else None

    async def _run(
        self, model: Model | None, summaries: list[Summary], may_refresh: bool = True
    ) -> Model | None:
        progress = Progress.total([summary.progress for summary in summaries])
        alarmed = any(model and summary.strange_to == model.digest for summary in summaries)
        routine = model and not alarmed and not self._schedule.is_young(model)
        if (started := time.monotonic()) < self._rested_at and routine:
            return None
        request = self._schedule.next(model, progress, started, alarmed)
        if request is None or (request.kind == "refresh" and not may_refresh):
            return None
        try:
            learnt = await in_thread(request.run, summaries)
        except Exception:
            log.exception("a %s failed, so the model stays as it is", request.kind)
            self._status.counts["learning_failures"] += 1
            return None
        rest = (time.monotonic() - started) / _ROUTINE_SHARE
        self._rested_at = started + min(rest, self._longest_rest)
        if learnt is model:
            return None
        if model is None or learnt.recluster != model.recluster:
            self._status.reclusters.observe(time.monotonic() - started)
            self._status.changes.update(change.kind for change in learnt.lineage)
        return learnt
