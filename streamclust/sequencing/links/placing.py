"""Which device an event belongs to that names only its person, for streams and finite input alike.

It is the one where that person was last seen, in event time. If that was not within a gap, and
they are seen within the next few seconds, it is that device: a server often reports a sign-in just
before the browser does. With neither, its key is the person that it names.
"""

from typing import NamedTuple

import numpy as np

from streamclust.columns.details import PERSON
from streamclust.columns.events import NEVER, SECOND, Events, microseconds
from streamclust.columns.roles import GUESSED, PERSONAL, VISITING, having, roles_of, with_details
from streamclust.columns.texts import UNKNOWN, Texts, Vocabulary
from streamclust.kernels import Bools, Hashes, Int32s, Int64s, lean_kernel
from streamclust.sequencing.links.table import Entries, LinkTable
from streamclust.settings import Settings

_LONGEST_LEAD = 10 * SECOND
_LONGEST_RECENT = 86_400 * SECOND  # which stands in where there is no gap


class Reach(NamedTuple):
    """How far from an event a sighting may be."""

    age: int  # before it
    recent: int  # before it, and still better than one after it
    lead: int  # after it

    @staticmethod
    def of(settings: Settings) -> "Reach":
        age = microseconds(settings.follow_logins)
        recent = min(microseconds(settings.gap), _LONGEST_RECENT, age)
        return Reach(age, recent, min(_LONGEST_LEAD, recent // 2))


def as_entries(sightings: Events, reach: Reach) -> Entries:
    """A guess is dated back, so that it never displaces a device that was really seen just now."""
    times = sightings.times - having(sightings, GUESSED) * (reach.recent + 1)
    return Entries(sightings.keys, sightings.items, times)


def placed(
    personal: Events, sightings: Events, reach: Reach, earlier: LinkTable | None = None
) -> tuple[Events, Bools]:
    """The events with their devices as keys, and which of them no later sighting could move.

    `earlier` has what is left of the sightings before these: each person's last.
    """
    persons = Vocabulary()
    owners = persons.add(personal.keys)
    sightings = sightings.take(np.flatnonzero(persons.find(sightings.keys) != UNKNOWN))
    seen, seen_from = as_entries(sightings, reach), sightings.times
    if earlier:
        last = earlier.entries(earlier.rows(persons.texts))
        seen_from = np.append(seen_from, np.full(len(last.times), NEVER))
        seen = Entries(
            Texts.join([seen.sources, last.sources]),
            Texts.join([seen.targets, last.targets]),
            np.append(seen.times, last.times),
        )
    owners, times = (
        np.append(persons.find(seen.sources), owners),
        np.append(seen_from, personal.times),
    )
    # At one time, sightings come first, and go by device so that the order of rows means nothing.
    ties = np.append(seen.targets.hashes(), np.full(personal.size, ~np.uint64(0)))
    chosen, is_sure = np.full(personal.size, UNKNOWN), np.zeros(personal.size, bool)
    order = np.lexsort((ties, times, owners))
    _choose(order, owners, times, seen.times, ties, reach, chosen, is_sure)

    rows, named = np.flatnonzero(chosen != UNKNOWN), (personal.details or {})[PERSON]
    keys = named.put(rows, seen.targets.take(chosen[rows]))
    roles = roles_of(personal) ^ (PERSONAL | VISITING)
    return with_details(personal._replace(keys=keys), role=roles), is_sure


@lean_kernel
def _choose(
    order: Int64s,
    owners: Int32s,
    times: Int64s,
    dates: Int64s,
    ties: Hashes,
    reach: Reach,
    chosen: Int64s,
    is_sure: Bools,
) -> None:
    """Rows are the sightings, which have `dates`, and then the events."""
    seen, last = len(dates), UNKNOWN
    for row in order:
        if last != UNKNOWN and owners[last] != owners[row]:
            last = UNKNOWN
        if row < seen:
            rank = dates[row], ties[row]
            if last == UNKNOWN or rank > (dates[last], ties[last]):
                last = row
        elif last != UNKNOWN and times[row] - dates[last] <= reach.age:
            chosen[row - seen], is_sure[row - seen] = last, times[row] - dates[last] <= reach.recent
    following = UNKNOWN
    for row in order[::-1]:
        if row < seen:
            following = row
        elif following != UNKNOWN and not is_sure[row - seen]:
            is_soon = times[following] - times[row] <= reach.lead
            if is_soon and owners[following] == owners[row]:
                chosen[row - seen], is_sure[row - seen] = following, True
