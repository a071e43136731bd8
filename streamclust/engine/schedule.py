"""When to recluster, and when only to move the centres."""

from collections.abc import Callable
from typing import NamedTuple

from streamclust.engine.learning import measure, recluster, refresh
from streamclust.engine.summary import Progress, Summary
from streamclust.model.model import Model
from streamclust.settings import Settings

GROWTH = 0.25  # a young model is refitted each time that what has been seen grows by this share
FEWEST_NEW = 50
_MEASURE_EVERY = 2000  # sequences, between looks at a frozen model's drift


class Request(NamedTuple):
    """A piece of learning that is due. Call it with the summaries, on any thread."""

    kind: str
    run: Callable[[list[Summary]], Model]


class _Mark(NamedTuple):
    """How far things had come, and when."""

    progress: Progress
    time: float


class Schedule:
    """Times are seconds on any clock. One that stands still leaves only the counts."""

    def __init__(self, settings: Settings, thorough: bool = True) -> None:
        self._settings, self._thorough = settings, thorough
        self._reclustered: _Mark | None = None
        self._refreshed: _Mark | None = None
        self._reacted_to: str | None = None  # the digest of the last fit that raised an alarm
        self._changed_at = 0  # the sequences seen by then

    def next(
        self, model: Model | None, progress: Progress, now: float, alarmed: bool = False
    ) -> Request | None:
        """What is due. It counts as done even if it fails, so that a failure is not retried hot."""
        settings, thorough = self._settings, self._thorough
        if progress.window + progress.open == 0:
            return None
        here = _Mark(progress, now)
        if self._reclustered is None or self._refreshed is None:
            self._reclustered = self._refreshed = _Mark(Progress(), now)
        if settings.freeze:
            if model is None or not self._measure_due(self._refreshed, here):
                return None
            self._refreshed = here
            return Request("measurement", lambda summaries: measure(model, summaries))
        if model and (alarmed := alarmed and model.digest != self._reacted_to):
            self._reacted_to, self._changed_at = model.digest, progress.sequences
        if alarmed or self._recluster_due(model, self._reclustered, here):
            self._reclustered = self._refreshed = here
            return Request(
                "recluster", lambda summaries: recluster(model, summaries, settings, thorough)
            )
        if model and self._refresh_due(model, self._refreshed, here):
            self._refreshed = here
            return Request(
                "refresh", lambda summaries: refresh(model, summaries, settings, thorough)
            )
        return None

    def is_young(self, model: Model) -> bool:
        """Once only part of what has been seen fits in a sample, more of it teaches little."""
        return self._seen(model) < 2 * model.fit.sample_size

    def _seen(self, model: Model) -> int:
        return max(model.fit.population - self._changed_at, model.fit.sample_size)

    def _recluster_due(self, model: Model | None, then: _Mark, now: _Mark) -> bool:
        settings, waited = self._settings, now.time - then.time
        if model is None:
            closed = now.progress.closed - then.progress.closed
            return closed >= settings.first_fit_at or waited >= settings.first_fit_after
        if not self.enough_to_replace(model, now.progress.window + now.progress.open):
            return False
        new = now.progress.sequences - then.progress.sequences
        growth = GROWTH if self.is_young(model) else 1
        if new >= min(settings.recluster_every, max(FEWEST_NEW, growth * self._seen(model))):
            return True
        return waited >= settings.recluster_interval and now.progress != then.progress

    def _refresh_due(self, model: Model, then: _Mark, now: _Mark) -> bool:
        settings, closed = self._settings, now.progress.closed - then.progress.closed
        if closed <= 0 or not self.enough_to_replace(model, now.progress.window):
            return False
        return closed >= settings.refresh_every or now.time - then.time >= settings.refresh_interval

    def _measure_due(self, then: _Mark, now: _Mark) -> bool:
        settings, closed = self._settings, now.progress.closed - then.progress.closed
        if closed <= 0 or now.progress.window < min(FEWEST_NEW, settings.window):
            return False
        enough = min(settings.refresh_every, _MEASURE_EVERY)
        return closed >= enough or now.time - then.time >= settings.refresh_interval

    def enough_to_replace(self, model: Model, sequences: int) -> bool:
        """A well-founded model is not given up for one of a handful of sequences."""
        settings = self._settings
        if settings.window_age:  # the window is then as small as its user wants
            return sequences >= min(model.fit.sample_size / 2, FEWEST_NEW)
        return 2 * sequences >= min(model.fit.sample_size, settings.sample_size, settings.window)
