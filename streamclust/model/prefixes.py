"""Which unfinished sequences are on an unusual path.

Held against whole sequences, every beginning would look odd. So a prefix is judged by its mean
surprise for each event, given the event before, and against the sample's prefixes of about its
length. Each of those was scored as if its own sequence had been left out.
"""

from typing import NamedTuple

import numpy as np

from streamclust.columns.ragged import row_numbers, starts_of
from streamclust.columns.sequences import Sequences
from streamclust.columns.stored import Stored
from streamclust.kernels import Bools, Float64s, Int32s, Int64s, lean_kernel
from streamclust.model.forecast import LONGEST, bands_of, first_events
from streamclust.model.outliers import cutoff

_NEW_ITEM = 0.5  # the count that an item has before it is seen
_ENOUGH = 200  # sequences that reach a band, for it to have a lower limit than the one before


class PrefixRule(NamedTuple):
    """Transitions by the item before. Past the items come one for the unknown, and the start."""

    starts: Int64s
    followers: Int32s  # ascending for each item before
    surprises: Float64s  # of each of those, in nats
    leaving: Float64s  # a transition that was never seen costs this, for the item before,
    arriving: Float64s  # and this for the item
    limits: Float64s  # on the mean surprise, for each band of lengths

    def unusual(self, prefixes: Sequences) -> Bools:
        means = np.empty(prefixes.size)
        _mean_surprises(self, prefixes, means)
        return np.asarray(means > self.limits[bands_of(prefixes.lengths)])

    def save(self) -> Stored:
        return self._asdict()

    @staticmethod
    def restore(stored: Stored) -> "PrefixRule":
        return PrefixRule(**stored)


def learn_prefix_rule(sequences: Sequences, alphabet: int, share: float) -> PrefixRule:
    """A rule that flags about `share` of the prefixes of each length."""
    sequences, width = first_events(sequences, LONGEST), alphabet + 2
    items, rows = sequences.items.astype(np.int64), row_numbers(sequences.starts)
    lengths = np.arange(len(rows)) - sequences.starts[rows] + 1
    before = np.where(lengths == 1, alphabet + 1, np.roll(items, 1))
    pairs, which, counts = np.unique(before * width + items, False, True, True)
    departures, arrivals = np.bincount(before, None, width), np.bincount(items, None, width)

    def without_own(totals: Int64s, of: Int64s) -> Int64s:
        _, same, own = np.unique(rows * len(totals) + of, False, True, True)
        return np.asarray(totals[of] - own[same])

    def overall(arrived: Int64s) -> Float64s:
        return (arrived + _NEW_ITEM) / (len(items) + _NEW_ITEM * width)

    def surprise(pair: Int64s, departed: Int64s, arrived: Int64s) -> Float64s:
        return np.asarray(-np.log((pair + overall(arrived)) / (departed + 1)))

    def running_means(surprises: Float64s) -> Float64s:
        totals = np.append(0, np.cumsum(surprises))
        return np.asarray((totals[1:] - totals[sequences.starts[rows]]) / lengths)

    firsts, followers = np.divmod(pairs, width)
    seen = surprise(counts, departures[firsts], arrivals[followers])
    held_out = surprise(
        without_own(counts, which), without_own(departures, before), without_own(arrivals, items)
    )
    means, bands = (
        np.maximum(running_means(held_out), running_means(seen[which])),
        bands_of(lengths),
    )
    limits = np.zeros(int(bands_of(np.array([LONGEST]))[0]) + 1)
    for band in range(len(limits)):
        within = np.flatnonzero(bands == band)
        if len(within):
            limits[band] = -cutoff(-means[within], np.ones_like(within), share)
        if band and np.count_nonzero(np.bincount(rows[within])) < _ENOUGH:
            limits[band] = max(limits[band], limits[band - 1])
    return PrefixRule(
        starts_of(np.bincount(firsts, None, width)),
        followers.astype(np.int32),
        seen,
        np.log(departures + 1.0),
        -np.log(overall(arrivals)),
        limits,
    )


@lean_kernel
def _mean_surprises(rule: PrefixRule, prefixes: Sequences, out: Float64s) -> None:
    items, starts = prefixes
    unknown = len(rule.leaving) - 2
    for row in range(len(out)):
        before, total = unknown + 1, 0.0
        for at in range(starts[row], starts[row + 1]):
            item = items[at] + 0 if items[at] >= 0 else unknown  # + 0 widens it
            low, count = rule.starts[before], rule.starts[before + 1] - rule.starts[before]
            while count > 1:
                half = count >> 1
                low += half * (rule.followers[low + half] <= item)
                count -= half
            if count and rule.followers[low] == item:
                total += rule.surprises[low]
            else:
                total += rule.leaving[before] + rule.arriving[item]
            before = item
        out[row] = total / max(starts[row + 1] - starts[row], 1)
