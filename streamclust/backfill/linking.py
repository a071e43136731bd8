"""Links in a backfill, where all of them are at hand.

An event with a device goes straight on to be cut. One that names only its person is set aside with
the sightings, and both are then divided by person, as events are by key. A merge holds for the
whole input, before and after its time, and so does a retraction that names no key.
"""

from collections.abc import Iterable, Iterator

import numpy as np

from streamclust.backfill.pieces import in_pieces
from streamclust.backfill.spool import Spool
from streamclust.columns.events import FOREVER, Events
from streamclust.columns.roles import PERSONAL, Linking, has_roles, having
from streamclust.sequencing.corrections.keyless import Keyless
from streamclust.sequencing.corrections.resolving import final_times
from streamclust.sequencing.erasure_list import given_list
from streamclust.sequencing.erasures import Whose
from streamclust.sequencing.links.merges import Merges
from streamclust.sequencing.links.placing import Reach, placed
from streamclust.settings import Settings


class Linker:
    """The steps of linking one input, for a driver to arrange."""

    def __init__(self, settings: Settings) -> None:
        self.merges, self.keyless = Merges(), Keyless(FOREVER)
        self.personal = self.sightings = 0  # rows set aside
        self._settings = settings

    @property
    def has_placing(self) -> bool:
        """Whether some event may go to a device. If not, sightings are of no use."""
        return bool(self.personal and self.sightings)

    @property
    def is_needed(self) -> bool:
        """Whether one part of the input can bear on keys in another."""
        return self._settings.has_links or bool(self._settings.former)

    def add(self, other: "Linker") -> None:
        """Take in what has been learnt from another part of the input."""
        self.merges.update(other.merges.entries(other.merges.rows()))
        if other.keyless.table:
            self.keyless.add(other.keyless.table)
        self.personal += other.personal
        self.sightings += other.sightings

    def divided(self, batch: Events) -> tuple[Events, list[Events]]:
        """The events whose keys are settled, and the rows that are set aside."""
        if not has_roles(batch := self.keyless.taken_from(batch)):
            return batch, []
        events, sightings, merges = Linking.of(batch, self._settings.follows_persons)
        if merges.size and (erasures := given_list(self._settings)):  # or they would be renamed
            merges = merges.filtered(~erasures.covers(Whose.of_keys(merges.keys.hashes())))
        self.merges.add(merges)
        personal = having(events, PERSONAL)
        aside = events.filtered(personal), sightings
        self.personal += aside[0].size
        self.sightings += sightings.size
        return events.filtered(~personal), [rows for rows in aside if rows.size]

    def by_person(self, aside: Events) -> Events:
        """Once the whole input is divided: rows that were set aside, with their persons as keys."""
        if self.has_placing or not self._settings.follows_persons:
            return self.merges.rekeyed(aside)
        return aside

    def placed(self, piece: Events) -> Events:
        """The events of a piece that has all such rows of its persons, with their settled keys."""
        events, sightings, _ = Linking.parted(piece)
        together = events._replace(times=final_times(events))  # so that versions meet on a device
        return placed(together, sightings, Reach.of(self._settings))[0]._replace(times=events.times)

    def finished(self, piece: Events) -> Events:
        """A piece that has all the events of its keys, as it is to be cut."""
        if self.personal and (self._settings.ties == "rows" or piece.any_stamped):
            piece = piece.take(np.argsort(piece.positions, kind="stable"))
        return self.keyless.applied_to(self.merges.with_persons(piece))

    def linked(self, batches: Iterable[Events]) -> Iterator[Events]:
        """On one machine, all the steps but `finished`."""
        with Spool[Events]() as spool:
            numbers: list[int] = []
            for events, aside in map(self.divided, batches):
                if events.size:
                    yield events
                numbers += map(spool.put, aside)
            if self.personal:
                yield from self._rejoined(map(spool.get, numbers))

    def _rejoined(self, aside: Iterable[Events]) -> Iterator[Events]:
        rows = map(self.by_person, aside)
        events = map(self.placed, in_pieces(rows)) if self.has_placing else rows
        return (each for each in events if each.size)


def linked_whole(batches: Iterable[Events], settings: Settings) -> Events:
    """All the events of an input that fits in memory, as they are to be cut."""
    linker = Linker(settings)
    return linker.finished(Events.join(list(linker.linked(batches))))
