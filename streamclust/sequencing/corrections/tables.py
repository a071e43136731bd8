"""Versions of events as a table of numbers, and finding the rows of some series in one."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamclust.columns.details import of_kinds
from streamclust.columns.events import Events
from streamclust.columns.texts import Texts
from streamclust.columns.versions import SERIES, Versions
from streamclust.kernels import Bools, Hashes, Int64s, lean_kernel
from streamclust.sequencing.shaping import RawSequences

KEY, ID, TIME, POSITION = "key", "id", "time", "position"
Table = dict[str, NDArray[Any]]  # those columns, with the key as a hash, and the ones of `Versions`

SPREAD = np.uint64(0x9E3779B97F4A7C15)  # odd and irregular, to make one hash of two
_FILTER_MASK = (1 << 18) - 1


def table_of_events(events: Events) -> Table:
    assert events.ids is not None
    assert events.versions
    return _table(events.keys.hashes(), events.ids, events.times, events.positions, events.versions)


def table_of_raw(raw: RawSequences) -> Table:
    keys, versions = (
        np.repeat(raw.keys.hashes(), raw.sequences.lengths),
        of_kinds(raw.columns, "versions"),
    )
    return _table(keys, raw.columns["ids"], raw.times, raw.positions, versions)


def events_of_table(table: Table, keys: Texts) -> Events:
    """With no items, nor anything else that a table lacks."""
    versions = {name: each for name, each in table.items() if name not in (KEY, ID, TIME, POSITION)}
    blank = Texts.blank(keys.size)
    return Events(keys, blank, table[TIME], table[POSITION], ids=table[ID], versions=versions)


def _table(keys: Hashes, ids: Hashes, times: Int64s, positions: Int64s, more: Versions) -> Table:
    return {KEY: keys, ID: ids, TIME: times, POSITION: positions, SERIES: ids} | more


def series_of_keys(table: Table) -> Hashes:
    """One number for a key and a series. Different keys may use the same ids."""
    return np.asarray(table[KEY] * SPREAD + table[SERIES])


def versions_of(events: Events) -> Callable[[Events], Bools]:
    """A test of which others are of the same key and series as one of these."""
    table = table_of_events(events)
    wanted = series_of_keys(table)[table[SERIES] != 0]
    return lambda others: np.isin(series_of_keys(table_of_events(others)), wanted)


def repeated(hashes: Hashes) -> Bools:
    """Which are there more than once."""
    ordered, marks = np.sort(hashes), np.zeros(len(hashes), bool)
    marks[among(hashes, ordered[1:][ordered[1:] == ordered[:-1]])] = True
    return marks


def among(hashes: Hashes, wanted: Hashes) -> Int64s:
    """The places of those that are wanted. It takes a nanosecond or two for each of the others."""
    if not (len(wanted) and len(hashes)):
        return np.zeros(0, np.int64)
    likely, places = np.zeros(_FILTER_MASK + 1, bool), np.empty(len(hashes), np.int64)
    likely[wanted.view(np.int64) & _FILTER_MASK] = True
    places = places[: _sift(hashes.view(np.int64), likely, places)]
    ordered, found = np.sort(wanted), hashes[places]
    return np.asarray(places[ordered[np.searchsorted(ordered, found) % len(ordered)] == found])


@lean_kernel
def _sift(hashes: Int64s, likely: Bools, places: Int64s) -> int:
    count = 0
    for place in range(len(hashes)):
        places[count] = place
        count += likely[hashes[place] & _FILTER_MASK]
    return count
