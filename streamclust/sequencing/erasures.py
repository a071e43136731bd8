"""Who has been erased, as hashes, and which events and sequences are theirs.

Erasing a key takes everything on it. Erasing a person takes what names them, and what names nobody
on the keys that they used. So somebody else's visit on a shared device stays.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from streamclust.columns.batch import SequenceBatch
from streamclust.columns.details import PERSON
from streamclust.columns.events import NEVER, Events
from streamclust.columns.roles import MERGE, SIGHTING, has_roles, having
from streamclust.columns.texts import Texts
from streamclust.kernels import Bools, Hashes, Int64s

ERASED = "erased"  # the reason for which their events are skipped
_KEY, _PERSON, _USED_KEY = range(3)  # a stay and a patient may well have the same number


class Whose(NamedTuple):
    """For each of some events or sequences, the hashes of its key and its owner, and its time."""

    keys: Hashes
    owners: Hashes  # the person, or else the key
    times: Int64s

    @staticmethod
    def of_events(events: Events) -> "Whose":
        keys = events.keys.hashes()
        whose = Whose(keys, keys, events.times).named((events.details or {}).get(PERSON))
        if has_roles(events) and having(events, SIGHTING | MERGE).any():  # whose items are ids
            ids = events.items.hashes()
            owners = np.where(having(events, MERGE), ids, whose.owners)
            return Whose(np.where(having(events, SIGHTING), ids, keys), owners, events.times)
        return whose

    @staticmethod
    def of_sequences(batch: SequenceBatch) -> "Whose":
        return Whose(batch.key_hashes, batch.owners, batch.facts["end"])

    @staticmethod
    def of_keys(keys: Hashes) -> "Whose":
        return Whose(keys, keys, np.full(len(keys), NEVER))

    def named(self, persons: Texts | None) -> "Whose":
        """With these as the owners, where they are not empty."""
        if persons is None:
            return self
        return self._replace(
            owners=np.where(np.diff(persons.starts), persons.hashes(), self.owners)
        )


@dataclass(frozen=True, eq=False)
class Erasures:
    """A mark for each who is erased, and the time up to which their events are to stay out."""

    marks: Hashes  # ascending
    untils: Int64s

    @staticmethod
    def of(keys: Texts | None, persons: Texts | None, until: int) -> "Erasures":
        given = (_KEY, keys or Texts.blank(0)), (_PERSON, persons or Texts.blank(0))
        marks = np.concatenate([_marks(kind, texts.hashes()) for kind, texts in given])
        return Erasures.latest(marks, np.full(len(marks), until))

    @staticmethod
    def latest(marks: Hashes, untils: Int64s) -> "Erasures":
        """Of marks in any order. One that is there twice keeps its later time."""
        order = np.lexsort((-untils, marks))
        distinct, firsts = np.unique(marks[order], return_index=True)
        return Erasures(distinct, untils[order][firsts])

    @staticmethod
    def join(parts: "list[Erasures]") -> "Erasures":
        marks, untils = zip(*((each.marks, each.untils) for each in [NOBODY, *parts]), strict=True)
        return Erasures.latest(np.concatenate(marks), np.concatenate(untils))

    def __len__(self) -> int:
        return len(self.marks)

    def __or__(self, other: "Erasures") -> "Erasures":
        return Erasures.join([self, other]) if other else self

    def beyond(self, other: "Erasures") -> "Erasures":
        """The entries that the other lacks, or has only up to an earlier time."""
        return self.where(self.untils > other.until_of(self.marks))

    def where(self, wanted: Bools) -> "Erasures":
        return Erasures(self.marks[wanted], self.untils[wanted])

    def until_of(self, marks: Hashes) -> Int64s:
        """NEVER for a mark that is not here."""
        if not self:
            return np.full(marks.shape, NEVER)
        at = np.searchsorted(self.marks, marks) % len(self)
        return np.where(self.marks[at] == marks, self.untils[at], NEVER)

    def covers(self, whose: Whose) -> Bools:
        """Which are theirs, whatever their times."""
        return np.asarray((self._entries(whose)[1] > NEVER).any(axis=0))

    def others(self, batch: SequenceBatch) -> Int64s:
        """The rows that are not theirs."""
        return np.flatnonzero(~self.covers(Whose.of_sequences(batch)))

    def predate(self, whose: Whose) -> Bools:
        """Which are theirs, and from before they were erased."""
        untils = self._entries(whose)[1].max(axis=0)
        return np.asarray((untils > NEVER) & (whose.times <= untils))

    def may_predate(self, events: Events) -> bool:
        """A quick test, which spares a live feed the hashing."""
        return bool(self and events.size and events.times.min() <= self.untils.max())

    def found_in(self, whose: Whose) -> "Erasures":
        """The entries that cover any of these, and the keys that their persons have used here.

        Each lasts at least until the latest of its rows, as a feed's clock may be ahead of ours.
        """
        marks, untils = self._entries(whose)
        untils[_USED_KEY] = np.maximum(untils[_USED_KEY], untils[_PERSON])
        hit = untils > NEVER
        return Erasures.latest(marks[hit], np.maximum(untils, whose.times)[hit])

    def with_keys_in(self, whose: Whose) -> "Erasures":
        """With the keys that their persons used among these, before they were erased."""
        untils = self.until_of(_marks(_PERSON, whose.owners))
        used = whose.times <= untils
        found = Erasures.latest(_marks(_USED_KEY, whose.keys[used]), untils[used])
        return self | found.beyond(self)

    def aliases(self, formers: Texts, survivors: Texts, are_keys: bool) -> "Erasures":
        """Entries for all the ids that merges join to these persons, or keys if they `are_keys`."""
        kinds, pair = (_PERSON, _KEY)[: 1 + are_keys], (formers.hashes(), survivors.hashes())
        ends = np.stack([np.concatenate([_marks(kind, ids) for kind in kinds]) for ids in pair])
        found = NOBODY
        while True:
            untils = np.tile((self | found).until_of(ends).max(axis=0), (2, 1))
            joined = Erasures.latest(ends[untils > NEVER], untils[untils > NEVER])
            if not joined.beyond(found):
                return found
            found = joined

    def _entries(self, whose: Whose) -> tuple[Hashes, Int64s]:
        """For each kind of mark and each row, the mark that would cover it, and until when."""
        subjects = whose.keys, whose.owners, whose.keys
        marks = np.stack([_marks(kind, hashes) for kind, hashes in enumerate(subjects)])
        untils = np.stack([self.until_of(each) for each in marks])
        untils[_USED_KEY, whose.owners != whose.keys] = NEVER
        return marks, untils


NOBODY = Erasures(np.zeros(0, np.uint64), np.zeros(0, np.int64))


def _marks(kind: int, hashes: Hashes) -> Hashes:
    """One hash of a short text can be undone step by step. The sum of two cannot."""
    words = Texts(np.array(hashes).view(np.uint8), 8 * np.arange(len(hashes) + 1))
    return words.hashes(2 * kind + 1) + words.hashes(2 * kind + 2)
