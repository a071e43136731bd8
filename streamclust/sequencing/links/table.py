"""A table from one id to another, in which the latest word counts."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from streamclust.columns.events import NEVER, Events
from streamclust.columns.ragged import with_room
from streamclust.columns.roles import conformed, with_details
from streamclust.columns.stored import Stored
from streamclust.columns.texts import UNKNOWN, Texts, Vocabulary, hash_text
from streamclust.kernels import Bools, Int32s, Int64s, lean_kernel

Chooser = Callable[[Texts, Texts], Bools]  # picks some of the pairs of ids that it is given

_FEWEST_TO_PRUNE = 4096


class Entries(NamedTuple):
    """Rows of a `LinkTable`."""

    sources: Texts
    targets: Texts
    times: Int64s

    def as_rows(self, role: int, like: Events) -> Events:
        """As sightings or merges, with the columns of these events."""
        rows = conformed({"keys": self.sources, "items": self.targets, "times": self.times}, like)
        return with_details(rows, role=np.full(rows.size, role, np.uint8))

    def save(self) -> Stored:
        return {"sources": self.sources.save(), "targets": self.targets.save(), "times": self.times}

    @staticmethod
    def restore(stored: Stored) -> "Entries":
        texts = Texts.restore(stored["sources"]), Texts.restore(stored["targets"])
        return Entries(*texts, stored["times"])


class LinkTable:
    """Each source's target as of its latest time, whatever order the entries came in."""

    def __init__(self) -> None:
        self.ids = Vocabulary()  # sources and targets alike, which number the rows
        self.targets = np.zeros(0, np.int32)  # UNKNOWN where an id is only a target
        self.times = np.zeros(0, np.int64)
        self.size = 0
        self.updates = 0
        self._updated = np.zeros(0, np.int64)  # what `updates` was when each row last changed
        self._prune_at = _FEWEST_TO_PRUNE

    def update(self, entries: Entries) -> None:
        known = self.ids.size
        sources, targets = self.ids.add(entries.sources), self.ids.add(entries.targets)
        size = self.ids.size
        self.targets, self.times = with_room(self.targets, size), with_room(self.times, size)
        self._updated = with_room(self._updated, size)
        self.targets[known:size], self.times[known:size] = UNKNOWN, NEVER
        self.size += _keep_latest(
            self.ids.texts, self.targets, self.times, sources, targets, entries.times
        )
        self._updated[sources] = self.updates
        self.updates += 1

    def rows(self, sources: Texts | None = None) -> Int64s:
        """Of the entries of these sources, or else of all."""
        if sources is None:
            return np.flatnonzero(self.targets[: self.ids.size] != UNKNOWN)
        rows = self.ids.find(sources).astype(np.int64)
        rows = rows[rows != UNKNOWN]
        return np.asarray(rows[self.targets[rows] != UNKNOWN])

    def entries(self, rows: Int64s) -> Entries:
        texts = self.ids.texts
        return Entries(texts.take(rows), texts.take(self.targets[rows]), self.times[rows])

    def prune(self, oldest: int, most: int) -> None:
        """Now and then, forget the entries before a time, and the oldest past `most`."""
        if self.ids.size >= self._prune_at or self.size > most:
            rows = self.rows()
            rows = rows[self.times[rows] >= oldest]
            if len(rows) > most:  # and a tenth more, so that a full table is not rebuilt each time
                rows = rows[np.argsort(-self.times[rows], kind="stable")[: most - most // 10]]
            self._keep(rows)
            self._prune_at = max(2 * self.ids.size, _FEWEST_TO_PRUNE)

    def forget(self, doomed: Chooser) -> None:
        """Drop the entries that it picks by their sources and targets, and every unused id."""
        sources, targets, _ = self.entries(rows := self.rows())
        self._keep(rows[~doomed(sources, targets)])

    def save(self, since: int = 0) -> Stored:
        """The entries that have changed since `updates` was that. `update` takes them back."""
        rows = np.flatnonzero(self._updated[: self.ids.size] >= since)
        return self.entries(rows[self.targets[rows] != UNKNOWN]).save()

    def _keep(self, rows: Int64s) -> None:
        entries, updated = self.entries(rows), self._updated[rows]
        self.ids, self.size = Vocabulary(), 0
        self.targets, self.times, self._updated = self.targets[:0], self.times[:0], updated[:0]
        self.update(entries)
        self._updated[: len(rows)] = updated


@lean_kernel
def _keep_latest(
    ids: Texts, targets: Int32s, times: Int64s, sources: Int32s, news: Int32s, new_times: Int64s
) -> int:
    """Of equal times, the target with the greater hash wins. Returns how many sources are new."""
    added = 0
    for row, source in enumerate(sources):
        added += targets[source] == UNKNOWN
        if new_times[row] > times[source] or (
            new_times[row] == times[source]
            and hash_text(ids, news[row], 0) > hash_text(ids, targets[source], 0)
        ):
            targets[source], times[source] = news[row], new_times[row]
    return added
