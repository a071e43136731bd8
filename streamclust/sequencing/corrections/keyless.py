"""Retractions that name no key, as a database's deletes may have only their row's id.

Each is copied to the key of any event of its series, and is then a retraction like any other.
"""

import numpy as np

from streamclust.columns import generic
from streamclust.columns.details import of_kinds
from streamclust.columns.events import Events
from streamclust.columns.roles import conformed, is_filled
from streamclust.columns.texts import Texts
from streamclust.columns.versions import ORDER, SERIES
from streamclust.kernels import Bools, Hashes, Int64s
from streamclust.sequencing.corrections.history import History
from streamclust.sequencing.corrections.tables import (
    KEY,
    POSITION,
    TIME,
    Table,
    among,
    events_of_table,
    series_of_keys,
    table_of_events,
)


def are_keyless(events: Events) -> Bools:
    return ~is_filled(events.keys)


class Keyless(History):
    """Those that have come, kept for events that come after them."""

    def taken_from(self, events: Events) -> Events:
        """Returns the other rows."""
        if not events.versions or not (keyless := are_keyless(events)).any():
            return events
        self.add(table_of_events(events.filtered(keyless)))
        return events.filtered(~keyless)

    def applied_to(self, events: Events) -> Events:
        """With the retractions that are theirs after them."""
        if not self.table:
            return events
        rows, copies = copied_to(table_of_events(events), self.table)
        return with_copies(events, copies, events.keys.take(rows))


def copied_to(versions: Table, retractions: Table) -> tuple[Int64s, Table]:
    """A row for each key and series that has a retraction, and the latest of those as its own."""
    retractions = generic.take(retractions, among(retractions[SERIES], versions[SERIES]))
    rows = among(versions[SERIES], retractions[SERIES])
    rows = rows[np.sort(np.unique(series_of_keys(versions)[rows], return_index=True)[1])]
    orders = list(of_kinds(retractions, ORDER).values())
    order = np.lexsort((retractions[POSITION], *orders[::-1], retractions[SERIES]))
    series: Hashes = retractions[SERIES][order]
    latest = order[np.searchsorted(series, versions[SERIES][rows], "right") - 1]
    own = {name: versions[name][rows] for name in (KEY, TIME)}
    return rows, generic.take(retractions, latest) | own


def with_copies(events: Events, copies: Table, keys: Texts) -> Events:
    if not keys.size:
        return events
    return Events.join([events, conformed(events_of_table(copies, keys).columns(), events)])
