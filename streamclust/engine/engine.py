"""The whole engine for one ordered or live stream, for `replay` and for embedding."""

import functools
from collections.abc import Callable

from streamclust.columns.events import Events
from streamclust.columns.traces import Assignments
from streamclust.engine.learning import recluster
from streamclust.engine.partition import Partition
from streamclust.engine.schedule import Schedule
from streamclust.model.model import Map, Model
from streamclust.sequencing.clock import ordered_clock
from streamclust.settings import Settings


class Engine:
    """A partition, a schedule and a model."""

    def __init__(
        self,
        settings: Settings,
        model: Model | None = None,
        ordered: bool = False,
        thorough: bool = True,
        map_blocks: Map = map,
    ) -> None:
        self.partition = Partition(
            settings, 1, ordered_clock(settings) if ordered else None, map_blocks
        )
        self.model: Model | None = None
        self._settings, self._thorough = settings, thorough
        self._schedule = Schedule(settings, thorough)
        if model:
            self.install(model)

    def feed(self, events: Events, provisional: bool = True) -> list[Assignments]:
        return self.partition.feed(events, provisional)

    def wait(self, seconds: float) -> list[Assignments]:
        return self.partition.wait(seconds)

    def learn(self, now: float = 0) -> list[Assignments]:
        """Recluster or refresh if either is due. The first model releases what waited for it."""
        job = self.request(now)
        return self.install(job()) if job else []

    def request(self, now: float = 0) -> Callable[[], Model] | None:
        """What `learn` would do, to run on any thread. Install its model before asking again."""
        request = self._schedule.next(self.model, self.partition.progress, now)
        if request is None:
            return None
        if request.kind == "refresh":
            self.partition.catch_up(closed_only=True)
        return functools.partial(request.run, [self.partition.summary()])

    def finish(self) -> list[Assignments]:
        """The input has ended: close every sequence, with a first model if there is none yet."""
        assignments = self.partition.finish()
        if self.partition.waiting:
            summary = self.partition.summary()
            assignments += self.install(recluster(None, [summary], self._settings, self._thorough))
        return assignments

    def install(self, model: Model) -> list[Assignments]:
        self.model = model
        return self.partition.install(model)
