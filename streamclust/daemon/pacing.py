"""When a summary or a model is worth writing again.

Both change all over with every sequence, so they are written whole. Their size does not follow
the traffic, and so their pace must.
"""

from streamclust.engine.summary import Progress
from streamclust.settings import Settings

_BYTES_AN_EVENT = 16
_BYTES_A_SECOND = 8192  # for the whole service, however quiet it is
_TURNOVER = 1 / 8  # of the sequences that it describes


class Pace:
    """Of one writer among so many. Times are seconds on any clock."""

    def __init__(self, settings: Settings, writers: int = 1) -> None:
        self._sample_size, self._rate = settings.sample_size, _BYTES_A_SECOND / writers
        self._most_new = min(settings.refresh_every, settings.recluster_every) / writers
        self._longest = settings.recluster_interval
        if settings.given("refresh_interval"):
            self._longest = min(self._longest, settings.refresh_interval)
        self._last = Progress(), 0.0, 0

    def due(self, progress: Progress, now: float) -> bool:
        """Once it has much that is new to tell, or events and time have paid for its bytes."""
        then, written_at, size = self._last
        new = max(progress.sequences - then.sequences, progress.closed - then.closed)
        described = max(progress.window, min(progress.open, self._sample_size))
        waited, events = now - written_at, max(progress.events - then.events, 0)
        return (
            new >= min(_TURNOVER * described, self._most_new)
            or waited >= self._longest
            or events * _BYTES_AN_EVENT + waited * self._rate >= size
        )

    def written(self, progress: Progress, now: float, size: int) -> None:
        self._last = progress, now, size
