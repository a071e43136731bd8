"""What each row is to links, which follow a person from key to key.

Where the settings ask for links, events have the detail ROLE, whose bits are below. From them come
two kinds of row that are no events, each with an id as its key and another as its item: a
**sighting** of a person on a device, and a **merge** of a former id into the one that survives.
"""

from typing import Any, NamedTuple

import numpy as np

from streamclust.columns.details import MERGED_FROM, PERSON, ROLE
from streamclust.columns.events import Events
from streamclust.columns.texts import TABLE_SEED, Texts
from streamclust.kernels import Bools, Bytes

LINK = 1  # it only says who is on its key, and is left out of the sequence
PERSONAL = 2  # its key is its person's id, as it names no device
VISITING = 4  # it was personal, and has been placed: on its person's device, if one is known
GUESSED = 8  # its key is a former id, which may be a device's or not
SIGHTING = 16
MERGE = 32
LINK_ITEM = "(link)"


class Linking(NamedTuple):
    """Events, and what they tell of links."""

    events: Events
    sightings: Events
    merges: Events

    @staticmethod
    def of(events: Events, follows_persons: bool) -> "Linking":
        (events, formers), persons = without_formers(events), (events.details or {}).get(PERSON)
        sightings = merges = events.between(0, 0)
        if follows_persons and persons is not None and len(persons.data):
            seen = _are_sightings(events, persons)
            sightings = _pairs(events._replace(keys=persons, items=events.keys), seen, SIGHTING)
        if formers:
            pairs = events._replace(keys=formers, items=persons or events.keys)
            merges = _pairs(pairs, is_filled(formers), MERGE)
        return Linking(events, sightings, merges)

    @staticmethod
    def parted(rows: Events) -> "Linking":
        """Of the three, once they have travelled together."""
        sightings, merges = having(rows, SIGHTING), having(rows, MERGE)
        return Linking(
            *(rows.filtered(each) for each in (~(sightings | merges), sightings, merges))
        )


def without_formers(events: Events) -> tuple[Events, Texts | None]:
    """And the ids that they merge, if any does."""
    details = dict(events.details or {})
    formers = details.pop(MERGED_FROM, None)
    return events._replace(details=details), formers if formers and len(formers.data) else None


def link_kinds(events: Events, follows_persons: bool) -> int:
    """Which of PERSONAL, SIGHTING and MERGE these events are or would give, as bits."""
    if not has_roles(events):
        return 0
    kinds, persons = MERGE * bool(without_formers(events)[1]), (events.details or {}).get(PERSON)
    if follows_persons and persons is not None and len(persons.data):
        kinds |= PERSONAL * bool(having(events, PERSONAL).any())
        kinds |= SIGHTING * bool(_are_sightings(events, persons).any())
    return kinds


def has_roles(events: Events) -> bool:
    return ROLE in (events.details or ())


def roles_of(events: Events) -> Bytes:
    assert events.details
    roles: Bytes = events.details[ROLE]
    return roles


def having(events: Events, bits: int) -> Bools:
    """Which have any of these."""
    return (roles_of(events) & bits).astype(bool)


def conformed(columns: dict[str, Any], like: Events) -> Events:
    """Events with the same columns as those, and with nothing in any that is not given."""
    size = len(columns["times"])

    def blank(column: Any) -> Any:
        return Texts.blank(size) if isinstance(column, Texts) else np.zeros(size, column.dtype)

    wanted = like.columns().items()
    return Events.from_columns({n: columns[n] if n in columns else blank(c) for n, c in wanted})


def with_details(events: Events, **details: object) -> Events:
    return events._replace(details=(events.details or {}) | details)


def with_roles(
    events: Events, links: Bools | None = None, merged_from: Texts | None = None
) -> Events:
    """Without a column of persons, each key is one. `links` are the rows that are no events."""
    persons = (events.details or {}).get(PERSON)
    roles = np.full(events.size, PERSONAL, np.uint8)
    if persons is not None:
        roles *= are_same(persons, events.keys)
    if links is not None:
        roles[links] |= LINK
    if merged_from is None:
        return with_details(events, role=roles)
    if len(merged_from.data):
        is_new = ~are_same(merged_from, events.keys)
        if persons is not None:
            is_new &= is_filled(persons) & ~are_same(merged_from, persons)
        blank = np.flatnonzero(~is_new)
        merged_from = merged_from.put(blank, Texts.blank(len(blank)))
        if persons is not None:  # an alias that names no device may have one as the former id
            rows = np.flatnonzero((roles == PERSONAL | LINK) & is_filled(merged_from))
            events = events._replace(keys=events.keys.put(rows, merged_from.take(rows)))
            roles[rows] = LINK | GUESSED
    return with_details(events, role=roles, merged_from=merged_from)


def is_filled(texts: Texts) -> Bools:
    return texts.starts[1:] > texts.starts[:-1]


def are_same(texts: Texts, others: Texts) -> Bools:
    same: Bools = np.diff(texts.starts) == np.diff(others.starts)
    if same.any():
        same &= texts.hashes(TABLE_SEED) == others.hashes(TABLE_SEED)
    return same


def _are_sightings(events: Events, persons: Texts) -> Bools:
    return is_filled(persons) & ~having(events, PERSONAL | VISITING | SIGHTING | MERGE)


def _pairs(rows: Events, wanted: Bools, kind: int) -> Events:
    rows = rows.filtered(wanted)
    return with_details(rows, role=roles_of(rows) & GUESSED | kind)
