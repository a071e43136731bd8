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


class Learner:
    """Reclusters and refreshes when they are due, off the event loop."""

    def __init__(self, settings: Settings, status: Status) -> None:
        self._schedule, self._status = Schedule(settings), status

    async def next_model(self, model: Model | None, summaries: list[Summary]) -> Model | None:
        progress = Progress.total([summary.progress for summary in summaries])
        request = self._schedule.next(model, progress, started := time.monotonic())
        if request is None:
            return None
        try:
            learnt = await in_thread(request.run, summaries)
        except Exception:
            log.exception("a %s failed, so the model stays as it is", request.kind)
            self._status.counts["learning_failures"] += 1
            return None
        if learnt is model:
            return None
        if learnt.recluster == learnt.number:
            self._status.reclusters.observe(time.monotonic() - started)
            self._status.changes.update(change.kind for change in learnt.lineage)
        return learnt
