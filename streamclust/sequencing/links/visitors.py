"""Parting the people who used one device, and leaving out the rows that only said who they were."""

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from streamclust.columns.batch import NEXT_PERSON, OPEN
from streamclust.columns.details import PERSON, ROLE
from streamclust.columns.events import Events
from streamclust.columns.ragged import distinct, row_numbers, starts_of
from streamclust.columns.roles import LINK, VISITING
from streamclust.kernels import Int64s

if TYPE_CHECKING:
    from streamclust.sequencing.shaping import RawSequences

ROLES, PERSONS = f"details.{ROLE}", f"details.{PERSON}"
_NOBODY = -1
_ORDINAL_BITS = 32  # above them, a visit's number, if it starts at the same time as another


def by_visitor(raw: "RawSequences", gap: int) -> tuple["RawSequences", Int64s]:
    """A sequence for each visit, with its person on every event; and the row that each was in."""
    columns, starts = dict(raw.columns), raw.sequences.starts
    roles, raw = columns.pop(ROLES), raw._replace(columns=columns)
    persons, shared = np.full(len(roles), _NOBODY), np.zeros(0, np.int64)
    if PERSONS in columns:
        numbers = columns[PERSONS]
        named = np.flatnonzero(raw.names.starts[1:][numbers] > raw.names.starts[numbers])
        persons[named] = numbers[named]
        changes = np.flatnonzero(np.diff(numbers[named]))
        before, after = (np.searchsorted(starts, named[changes + n], "right") for n in (0, 1))
        shared = distinct(after[before == after] - 1)
    if not (len(shared) or (roles & LINK).any()):
        return raw, np.arange(raw.sequences.size)

    rows, visits = row_numbers(starts), np.zeros(len(roles), np.int64)
    for row in shared.tolist():
        its = slice(starts[row], starts[row + 1])
        visits[its] = _visits(
            persons[its].tolist(), roles[its].tolist(), raw.times[its].tolist(), gap
        )
    counts = np.maximum.reduceat(visits, starts[:-1]) + 1
    visits += starts_of(counts)[rows]
    if PERSONS in columns:
        visitors = np.full(counts.sum(), _NOBODY)
        visitors[visits[named]] = persons[named]
        columns[PERSONS] = np.where(visitors[visits] < 0, numbers, visitors[visits]).astype(
            np.int32
        )

    places = np.flatnonzero(roles & LINK == 0)
    places = places[np.argsort(visits[places], kind="stable")]
    firsts = np.flatnonzero(np.diff(visits[places], prepend=-1))
    origins, kept = rows[places[firsts]], visits[places[firsts]]
    parted = raw.at(places, np.append(firsts, len(places)))
    tied = np.zeros(len(firsts), np.int64)
    tied[1:] = (np.diff(origins) == 0) & (np.diff(parted.times[firsts]) == 0)
    is_last = (kept == visits[starts[1:] - 1][origins]) | (kept == np.cumsum(counts)[origins] - 1)
    parted = parted._replace(
        keys=raw.keys.take(origins),
        reasons=np.where(
            is_last | (raw.reasons[origins] == OPEN), raw.reasons[origins], NEXT_PERSON
        ),
        ordinals=raw.ordinals[origins] + (tied * (kept - visits[starts[origins]]) << _ORDINAL_BITS),
        late=raw.late[origins],
    )
    dropped = raw.dropped and _with_their_visits(*raw.dropped, parted, origins)
    return parted._replace(dropped=dropped), origins


def _visits(persons: list[int], roles: list[int], times: list[int], gap: int) -> NDArray[Any]:
    """Which visit each of one device's events is in, numbered in order of their starts.

    A visit ends where another person is seen. If its own events had a person and then no longer
    do, that one has signed out, and what follows leads up to the next one's sign-in.
    """
    visits, owners, last_named, signs_events = [0] * len(roles), [_NOBODY], 0, False
    for at, (person, role) in enumerate(zip(persons, roles, strict=True)):
        if person != _NOBODY and not role & VISITING:
            if owners[-1] not in (_NOBODY, person):
                first = last_named + 1 if signs_events else at
                visits[first:at] = [len(owners)] * (at - first)
                owners, signs_events = [*owners, person], False
            owners[-1], last_named = person, at
            signs_events |= not role & LINK
        visits[at] = len(owners) - 1

    # An event from elsewhere cuts nothing. It joins its person's latest visit, or else their first.
    joining = {owner: visit for visit, owner in reversed(list(enumerate(owners)))}
    numbers: dict[int, int] = {}
    ends: list[int] = []
    for at, (person, role, time) in enumerate(zip(persons, roles, times, strict=True)):
        if not role & VISITING:
            joining[owners[visits[at]]] = visit = visits[at]
        else:
            if person not in joining:  # the first to come takes a visit that is nobody's
                joining[person] = joining.pop(_NOBODY, len(owners) + at)
                owners[0] = person if joining[person] == 0 else owners[0]
            visit = joining[person]
        if visit not in numbers or time - ends[numbers[visit]] > gap:
            numbers[visit] = len(ends)
            ends.append(time)
        visits[at], ends[numbers[visit]] = numbers[visit], time
    return np.array(visits)


def _with_their_visits(
    dropped: Events, rows: Int64s, parted: "RawSequences", origins: Int64s
) -> tuple[Events, Int64s]:
    """Each counts for the latest visit that had begun, of its own person if there is one."""
    firsts, stops = np.searchsorted(origins, rows), np.searchsorted(origins, rows, "right")
    visits, heads = firsts.copy(), parted.sequences.starts[:-1]
    for at in np.flatnonzero(stops - firsts > 1).tolist():
        its = heads[firsts[at] : stops[at]]
        person = (dropped.details or {})[PERSON].between(at, at + 1).hashes()
        is_own = parted.names.take(parted.columns[PERSONS][its]).hashes() == person
        begun = (parted.times[its] <= dropped.times[at]) * (1 + np.arange(len(its)))
        visits[at] += np.argmax(is_own * (len(its) + 1) + begun)
    found = np.flatnonzero(stops > firsts)
    return dropped.take(found), visits[found]
