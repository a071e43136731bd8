"""Ids that have been merged into others, as a patient's are, or a user's by an alias."""

import numpy as np

from streamclust.columns.details import PERSON
from streamclust.columns.events import Events
from streamclust.columns.roles import PERSONAL, SIGHTING, having, with_details
from streamclust.columns.texts import UNKNOWN, Texts, hash_text
from streamclust.kernels import Bools, Int32s, Int64s, lean_kernel
from streamclust.sequencing.links.table import Entries, LinkTable


class Merges(LinkTable):
    """From each former id to the one that it was last merged into.

    The survivor is at the end of the chain. Where merges go round in a circle, as when one is
    reversed, the oldest of them no longer counts.
    """

    def add(self, merges: Events) -> None:
        if merges.size:
            self.update(Entries(merges.keys, merges.items, merges.times))

    def survivors(self, ids: Texts, wanted: Bools | None = None) -> Texts:
        """With each that is `wanted` replaced by the id that it has now."""
        if not self.size:
            return ids
        numbers = self.ids.find(ids)
        rows = np.flatnonzero((numbers != UNKNOWN) & (True if wanted is None else wanted))
        numbers = numbers[rows]
        _follow(self.ids.texts, self.targets, self.times, numbers)
        return ids.put(rows, self.ids.texts.take(numbers))

    def rekeyed(self, rows: Events) -> Events:
        """With survivors as the keys that are persons. A device keeps its id."""
        if not self.size:
            return rows
        return rows._replace(keys=self.survivors(rows.keys, having(rows, PERSONAL | SIGHTING)))

    def with_persons(self, events: Events) -> Events:
        """With survivors as the persons."""
        persons = (events.details or {}).get(PERSON)
        return with_details(events, person=self.survivors(persons)) if persons else events


@lean_kernel
def _follow(ids: Texts, targets: Int32s, times: Int64s, numbers: Int32s) -> None:
    """A second walker at half speed is met only in a circle (Floyd)."""
    for row in range(len(numbers)):
        ahead = behind = numbers[row]
        steps = 0
        while targets[ahead] != UNKNOWN:
            ahead, steps = targets[ahead], steps + 1
            behind = behind if steps % 2 else targets[behind]
            if ahead == behind:
                ahead = _oldest_in_circle(ids, targets, times, ahead)
                break
        numbers[row] = ahead


@lean_kernel
def _oldest_in_circle(ids: Texts, targets: Int32s, times: Int64s, start: int) -> int:
    oldest, at = start, targets[start]
    while at != start:
        if (times[at], hash_text(ids, at, 0)) < (times[oldest], hash_text(ids, oldest, 0)):
            oldest = at
        at = targets[at]
    return oldest
