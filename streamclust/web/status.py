"""What a process knows beyond its engine. The daemon or the demo writes it, and the web reads."""

import logging
import time
from collections import Counter

import numpy as np
from prometheus_client import Histogram

from streamclust.ingest.records import Ledger
from streamclust.model.assignments import Assignments
from streamclust.model.model import Model
from streamclust.model.nulls import mostly_null
from streamclust.output.history import History
from streamclust.settings import Settings

log = logging.getLogger(__name__)

_WIDEST_PERIOD_SECONDS = 1800
_FINALS_PER_LOOK = 200  # at whether most have no cluster
_SECONDS_BETWEEN_WARNINGS = 300


class Status:
    """Health, wall times and counts. Counts are since the process began, so instances add up."""

    def __init__(self, settings: Settings) -> None:
        self.ledger = Ledger()
        self.history = History(settings.min_keys, _WIDEST_PERIOD_SECONDS)
        self.changes: Counter[str] = Counter()  # of lineage, by kind
        self.counts: Counter[str] = Counter()
        self.lag: dict[tuple[str, int], int] = {}
        self.model_at = self.last_event_at = self.last_checkpoint_at = 0.0
        self.broker_answered_at = 0.0
        self.checkpoint_cpu = 0.0
        self.unusable = 0  # faulty records since the last batch that had an event
        self.leader = False
        self.not_ready: str | None = "starting"
        self.unhealthy: str | None = None
        self.reclusters = _seconds("recluster", "Time to mine and fit.")
        self.checkpoints = _seconds("checkpoint", "Time to checkpoint.")
        self.restores = _seconds("restore", "Time to restore a partition.")
        self._fit: str | None = None
        self._finals = self._nulls = 0  # since they were last looked at
        self._quiet_until = 0.0

    def note_model(self, model: Model) -> None:
        if model.digest != self._fit:
            about = {
                "model": model.number,
                "clusters": model.ids.tolist(),
                "lineage": model.lineage,
            }
            log.info("using a new recluster", extra=about)
        self._fit, self.model_at = model.digest, time.time()
        self.history.follow(model, self.model_at)

    def note_finals(self, finals: Assignments) -> None:
        self.history.count(finals, np.full(finals.traces.size, int(time.time())))
        self._finals += finals.traces.size
        self._nulls += int(np.count_nonzero(finals.answers.clusters < 0))
        if self._finals >= _FINALS_PER_LOOK:
            warning, now = mostly_null(self._nulls, self._finals), time.monotonic()
            if warning and now >= self._quiet_until:
                log.warning(warning)
                self._quiet_until = now + _SECONDS_BETWEEN_WARNINGS
            self._finals = self._nulls = 0


def _seconds(name: str, text: str) -> Histogram:
    buckets = (0.01, 0.03, 0.1, 0.3, 1, 3, 10, 30, 100)
    return Histogram(f"streamclust_{name}_duration_seconds", text, buckets=buckets, registry=None)
