"""The live engine: events, idle time and models go in, and assignments come out."""

import functools
import warnings
from collections import Counter
from collections.abc import Callable, Mapping

import numpy as np

from streamclust.algorithms.registry import DEFAULT
from streamclust.columns.events import NEVER, Events
from streamclust.engine.erasing import Erased, erase
from streamclust.engine.learning import recluster
from streamclust.engine.partition import Partition
from streamclust.engine.schedule import Schedule
from streamclust.engine.storage.model_file import starting_model
from streamclust.engine.summary import Summary
from streamclust.engine.view import Counts, EngineView
from streamclust.model.assignments import Assignments
from streamclust.model.model import Model
from streamclust.sequencing.clock import ordered_clock
from streamclust.sequencing.erasure_list import given_list
from streamclust.sequencing.erasures import ERASED, Erasures, Whose
from streamclust.settings import Settings
from streamclust.settings.conditions import Use
from streamclust.settings.loading import FOR_ENGINE


class Engine:
    """Any number of partitions under one model. All of a key's events go to one partition.

    It starts with so many `partitions`, numbered from 0, and with `model`, or else the one that
    the settings name. A service starts with none, and adds those that it is given.
    """

    def __init__(
        self,
        settings: Settings,
        model: Model | None = None,
        ordered: bool = False,
        thorough: bool = True,
        partitions: int = 1,
    ) -> None:
        model = model or starting_model(settings)
        self.settings = settings = model.inherited(settings) if model else settings
        self.model = model and model.shown_under(settings)
        if not settings.has_use:
            for warning in settings.put_to(Use("Engine", FOR_ENGINE, self.algorithm)):
                warnings.warn(warning, stacklevel=2)
        self.partitions: dict[int, Partition] = {}
        self.counts = Counts()
        self.displays: Mapping[str, str] = {}  # what the feed calls its items
        self.erasures = given_list(settings)  # whose earlier events are skipped; not in snapshots
        self._thorough, self._schedule = thorough, Schedule(settings, thorough)
        for number in range(partitions):
            clock = ordered_clock(settings) if ordered else None
            self.add(number, Partition(settings, partitions, clock))

    @property
    def partition(self) -> Partition:
        """The first, and usually the only one."""
        return self.partitions[0]

    @property
    def algorithm(self) -> str:
        return self.settings.algorithm or (self.model.algorithm if self.model else DEFAULT)

    def view(self) -> EngineView:
        return EngineView(self.settings, self.model, list(self.partitions.values()), self.counts)

    def add(self, number: int, partition: Partition) -> list[Assignments]:
        """Take on a new or restored partition. Returns the finals that waited in it for a model."""
        self.partitions[number] = partition
        model = self.model
        return self._step(number, lambda each: each.install(model)) if model else []

    def remove(self, number: int) -> Partition:
        return self.partitions.pop(number)

    def feed(
        self, events: Events, provisional: bool = True, partition: int = 0, patience: int = 0
    ) -> list[Assignments]:
        """Sequences that fall due may stay open for `patience` more events, or until `wait`."""
        if (kept := self.admit(events)) is not events and not kept.size:
            return []
        return self._step(partition, lambda each: each.feed(kept, provisional, patience))

    def erase(self, erasures: Erasures, partition: int | None = None) -> list[Erased]:
        """Take them out of one partition, or of all. The model has them until it is refitted."""
        results = []
        for each in self.partitions.values() if partition is None else [self.partitions[partition]]:
            before = each.skipped[ERASED]
            results.append(erase(each, erasures))
            self.counts.skipped[ERASED] += each.skipped[ERASED] - before
        self.erasures = Erasures.join([self.erasures, erasures, *(r.found for r in results)])
        return results

    def admit(self, events: Events) -> Events:
        """Without those from before an erasure, which may show another key that a person used."""
        if not self.erasures.may_predate(events):
            return events
        known, whose = self.erasures, Whose.of_events(events)
        self.erasures = known.with_keys_in(whose)
        unwanted = self.erasures.predate(whose)
        if self.erasures is not known:
            keys = events.keys.take(np.flatnonzero(unwanted))
            for number, partition in self.partitions.items():
                if (partition.open.keys.find(keys) >= 0).any():
                    self.erase(self.erasures.beyond(known), number)
        if (undated := unwanted & (events.times == NEVER)).any():
            # Such a retraction may be of an event that has come since the erasure.
            known_keys = [
                each.open.keys.find(events.keys) >= 0 for each in self.partitions.values()
            ]
            unwanted &= ~undated | ~np.any(
                [*known_keys, np.isin(whose.keys, whose.keys[~unwanted])], 0
            )
        self.counts.skipped[ERASED] += int(np.count_nonzero(unwanted & events.has_item))
        return events.filtered(~unwanted)

    def wait(self, seconds: float, partition: int | None = None) -> list[Assignments]:
        """So much wall time has passed without an event: in one partition, or in all."""
        numbers = self.partitions if partition is None else [partition]
        return [a for number in numbers for a in self._step(number, lambda p: p.wait(seconds))]

    def review(self, partition: int = 0) -> list[Assignments]:
        """Provisionals for a few of the open sequences that a new model finds without a cluster."""
        return self._step(partition, Partition.review)

    def learn(self, now: float = 0) -> list[Assignments]:
        """Recluster or refresh if either is due. The first model releases what waited for it."""
        job = self.request(now)
        return self.install(job()) if job else []

    def request(self, now: float = 0) -> Callable[[], Model] | None:
        """What `learn` would do, to run on any thread. Install its model before asking again."""
        partitions = self.partitions.values()
        for partition in partitions:
            partition.waits_for_learner = True  # as it is now known that there is one
        alarmed = any(partition.alarm.raised for partition in partitions)
        request = self._schedule.next(self.model, self.view().progress, now, alarmed)
        if request is None:
            return None
        if request.kind == "refresh":
            for partition in partitions:
                partition.catch_up()
        return functools.partial(request.run, self.summaries())

    def summaries(self) -> list[Summary]:
        partitions = (self.partitions[number] for number in sorted(self.partitions))
        return [partition.summary().with_displays(self.displays) for partition in partitions]

    def finish(self) -> list[Assignments]:
        """The input has ended: close every sequence, with a new model if any waits for one."""
        finals = [a for number in self.partitions for a in self._step(number, Partition.finish)]
        if any(partition.waiting for partition in self.partitions.values()):
            summaries = self.summaries()
            finals += self.install(recluster(self.model, summaries, self.settings, self._thorough))
        return finals + [a for number in self.partitions for a in self.release(number)]

    def release(self, partition: int) -> list[Assignments]:
        """Answer with the present model whatever waits there for a better one."""
        return self._step(partition, lambda each: each.release(for_good=True))

    def install(self, model: Model) -> list[Assignments]:
        """Assign with this model from now on. Returns the finals that waited for it."""
        return [a for released in self.install_by_partition(model).values() for a in released]

    def install_by_partition(self, model: Model) -> dict[int, list[Assignments]]:
        self.model, finals = model.shown_under(self.settings), self.counts.finals
        self.counts.finals = Counter({id_: finals[id_] for id_ in model.ids.tolist()})
        return {number: self.add(number, each) for number, each in self.partitions.items()}

    def recount(self) -> bool:
        return self.view().recount()

    def _step(
        self, number: int, step: Callable[[Partition], list[Assignments]]
    ) -> list[Assignments]:
        partition, counts = self.partitions[number], self.counts
        late, skipped = partition.open.late, dict(partition.skipped)
        too_late = partition.sequencer.corrections.too_late
        everything = step(partition)
        counts.late_corrections += partition.sequencer.corrections.too_late - too_late
        counts.late += partition.open.late - late
        for reason, count in partition.skipped.items():
            counts.skipped[reason] += count - skipped.get(reason, 0)
        for assignments in everything:
            counts.add(assignments)
        return everything
