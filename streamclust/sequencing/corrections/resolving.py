"""Which versions of events stand. The answer does not depend on the order in which they came.

1. Among a key's records with one id, each version gives way to the next.
2. An amendment or a retraction whose id has no original applies to an earlier event of its series:
   the one with its time, or else the latest.
"""

from collections import Counter
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamclust.columns import generic
from streamclust.columns.details import of_kinds
from streamclust.columns.events import NEVER, Events
from streamclust.columns.versions import (
    CONTENT,
    COUNTS,
    KIND,
    ORDER,
    ORIGINAL,
    RANK,
    RETRACTION,
    SERIES,
    UNDATED,
)
from streamclust.kernels import Bools, Bytes, Int64s, lean_kernel
from streamclust.sequencing.corrections.tables import (
    ID,
    POSITION,
    SPREAD,
    TIME,
    Table,
    repeated,
    series_of_keys,
    table_of_events,
)

SUPERSEDED, DUPLICATE = "superseded", "duplicate"  # why an event is left out
_FURTHEST_BACK = 256  # events of a series, among which one with a correction's time is looked for


class Verdict(NamedTuple):
    """For each row of a table, what has become of it."""

    heirs: Int64s  # the row that has its place in the end, or removed it. Its own if none has
    times: Int64s
    stands: Bools
    same: Bools  # its heir is another row that says nothing new
    repeats: Bools  # it is the very version that an earlier row is

    def reasons(self, rows: NDArray[Any]) -> Counter[str]:
        """For leaving out the events in these rows."""
        same = int(np.count_nonzero(self.same[rows]))
        return Counter({DUPLICATE: same, SUPERSEDED: len(self.same[rows]) - same})


def corrected(events: Events, for_good: bool = True) -> tuple[Events, Counter[str]]:
    """Of all the records of some keys, the events that stand, and the others by reason.

    If keys are yet to be merged, it is not `for_good`: corrections that met nothing are kept.
    """
    if not events.versions:
        return events, Counter()
    rows, verdict = _contested(table_of_events(events))
    kept, times = events.versions[KIND] & COUNTS > 0, events.times.copy()
    kept[rows], times[rows] = verdict.stands, verdict.times
    skipped = verdict.reasons(events.has_item[rows] & ~verdict.stands)
    versions = None
    if not for_good:
        kinds, met = events.versions[KIND].copy(), np.zeros(events.size, bool)
        gone = np.flatnonzero(verdict.heirs != np.arange(len(rows)))
        met[rows[verdict.heirs[gone[~verdict.repeats[gone]]]]] = met[rows[gone]] = True
        kinds[met & kept] = ORIGINAL | COUNTS
        kept |= ~met & (kinds & RANK == RETRACTION)
        versions = events.versions | {KIND: kinds}
    return events._replace(times=times, versions=versions).filtered(kept), +skipped


def final_times(events: Events) -> Int64s:
    """For each version, the time of the one that has its place in the end."""
    if not events.versions:
        return events.times
    rows, verdict = _contested(table_of_events(events))
    times = events.times.copy()
    times[rows] = verdict.times[verdict.heirs]
    return times


def _contested(table: Table) -> tuple[Int64s, Verdict]:
    rows = np.flatnonzero(repeated(series_of_keys(table)) & (table[SERIES] != 0))
    return rows, resolve(generic.take(table, rows))


def resolve(table: Table) -> Verdict:
    """Every row has a series, and the table has all that is known of each of those."""
    kinds, contents, everyone = table[KIND], table[CONTENT], np.arange(len(table[KIND]))
    ids = np.where(table[ID], table[ID], table[POSITION].view(np.uint64) * SPREAD + contents)
    series, versions = series_of_keys(table), [*of_kinds(table, ORDER).values(), kinds & RANK]
    by_version = np.lexsort((table[POSITION], *versions[::-1]))
    order = by_version[np.lexsort((ids[by_version], series[by_version]))]
    own_times = np.where(kinds & UNDATED, NEVER, table[TIME])
    is_copy = _as_before(order, series, ids, contents, own_times, *versions)
    nexts, times, repeats = everyone.copy(), table[TIME].copy(), np.zeros(len(order), bool)
    repeats[order] = is_copy
    nexts[order] = order[~is_copy][np.cumsum(~is_copy) - 1]

    order, orphans = order[~is_copy], np.zeros(len(order), bool)
    _follow_ids(order, _as_before(order, series, ids), kinds, nexts, times, orphans)
    if orphans.any():
        latest = by_version[nexts[by_version] == by_version]
        order = latest[np.argsort(series[latest], kind="stable")]
        _follow_series(order, _as_before(order, series), kinds, nexts, times, orphans, order.copy())

    counts = kinds & COUNTS > 0
    heirs = np.where(counts | repeats, nexts, everyone)
    while not np.array_equal(further := heirs[heirs], heirs):
        heirs = further
    same = repeats | counts[heirs] & (contents == contents[heirs]) & (times == times[heirs])
    return Verdict(heirs, times, counts & (nexts == everyone), same, repeats)


def _as_before(order: Int64s, *columns: NDArray[Any]) -> Bools:
    """Which rows, in this order, agree in all these columns with the one before."""
    same = np.arange(len(order)) > 0
    for column in (column[order] for column in columns):
        same[1:] &= column[1:] == column[:-1]
    return same


@lean_kernel
def _replace(old: int, new: int, kinds: Bytes, nexts: Int64s, times: Int64s) -> None:
    nexts[old] = new
    if kinds[new] & UNDATED and kinds[old] & RANK != RETRACTION and times[old] != NEVER:
        times[new] = times[old]


@lean_kernel
def _follow_ids(
    order: Int64s, same_id: Bools, kinds: Bytes, nexts: Int64s, times: Int64s, orphans: Bools
) -> None:
    for at in range(len(order)):
        orphans[order[at]] = kinds[order[at]] & RANK > ORIGINAL
        if same_id[at]:
            _replace(order[at - 1], order[at], kinds, nexts, times)
            orphans[order[at]] &= orphans[order[at - 1]]


@lean_kernel
def _follow_series(
    order: Int64s,
    same_series: Bools,
    kinds: Bytes,
    nexts: Int64s,
    times: Int64s,
    orphans: Bools,
    stack: Int64s,
) -> None:
    height = 0
    for at in range(len(order)):
        row, height = order[at], height if same_series[at] else 0
        if orphans[row] and height:
            height = chosen = height - 1
            for place in range(height, max(height - _FURTHEST_BACK, -1), -1):
                if times[stack[place]] == times[row]:
                    chosen = place
                    break
            _replace(stack[chosen], row, kinds, nexts, times)
            for place in range(chosen, height):
                stack[place] = stack[place + 1]
        if kinds[row] & RANK != RETRACTION:
            stack[height] = row
            height += 1
