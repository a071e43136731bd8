"""Which finished sequences are outliers, and how sure an answer about a stranger can be.

A sequence is an outlier if nothing in it is known, if its length is extreme, if too few of its
items are familiar in its cluster, or if it fits the centre poorly. A model flatters its own sample,
so the cutoffs are set on how each sequence would have fared had it been left out.
"""

from typing import NamedTuple

import numpy as np

from streamclust.algorithms.protocol import UNASSIGNED, Clusterer, LabelScores, cluster_sizes
from streamclust.columns.batch import SequenceBatch
from streamclust.columns.ragged import starts_of
from streamclust.columns.sequences import Sequences
from streamclust.columns.stored import Stored
from streamclust.kernels import Bools, Float64s, Int32s, Int64s, lean_kernel
from streamclust.model.profiles import holdings
from streamclust.patterns.protocol import Matched
from streamclust.patterns.rows import Rows

NO_LIMIT = 1e30
_NOTHING_KNOWN = -1.0  # in place of a share of familiar items
_FAMILIAR = 2  # members that must have an item or a pattern: one would vouch for itself
_EXTREME = 2  # times as long, or as short, as all but twice the outlier share
_FOLDS = 5
_ROUNDING = 1e-6


class OutlierRule(NamedTuple):
    """The bounds of what is ordinary under one fit."""

    poorest_fit: float
    fit_share: float  # of ordinary sequences, that `poorest_fit` is meant to flag
    expected_share: float  # of unseen ordinary sequences, that the whole rule flags
    null_share: float = 0  # of those, that would have no cluster
    longest: float = NO_LIMIT
    too_short: Float64s | None = None  # for each label
    least_familiar: float = 0
    familiar: Bools | None = None  # by label and item

    def apply(self, scored: LabelScores, sequences: Sequences) -> tuple[Float64s, Bools]:
        """The scores, held to twice the share of familiar items; and which are outliers."""
        shares = self._familiar_shares(scored.labels, sequences)
        strange = self._strange(scored.labels, shares) | (scored.fits < self.poorest_fit)
        scores = np.minimum(scored.scores, 2 * np.maximum(shares, 0))
        return scores, strange | self._extreme(scored.labels, sequences.lengths)

    def tests(self, scored: LabelScores, sequences: Sequences) -> list[Bools]:
        """What `apply` flags, by cause: no cluster, long, short, unfamiliar, and a poor fit."""
        labels, lengths = scored.labels, sequences.lengths
        extreme, long = self._extreme(labels, lengths), lengths > self.longest
        unfamiliar = self._familiar_shares(labels, sequences) < self.least_familiar
        poor = scored.fits < self.poorest_fit
        return [labels == UNASSIGNED, extreme & long, extreme & ~long, unfamiliar, poor]

    def strangers(self, scored: LabelScores, sequences: Sequences) -> Bools:
        """The outliers by what they contain, whatever their length."""
        return self._replace(too_short=None).apply(scored, sequences)[1]

    def moved(
        self, old: Clusterer, new: Clusterer, recent: Matched, sums: Float64s, sizes: Float64s
    ) -> "OutlierRule":
        """For centres that have moved to these sums, of which the recent sequences are part."""
        before, after = old.assign(recent), new.assign(recent)
        judged = ~self._replace(poorest_fit=-NO_LIMIT).apply(before, recent.sequences)[1]
        if not judged.any():
            return self
        flagged = float(np.mean(before.fits[judged] < self.poorest_fit))
        # A wave of strangers must stay flagged, or drift would never notice it.
        wave = flagged > 2 * self.fit_share + 5 / judged.sum()
        held_out = _held_out(new, recent, before.labels, sums, sizes).fits
        share, weights = flagged if wave else self.fit_share, recent.batch.weights * judged
        poorest = min(cutoff(fits, weights, share) for fits in (held_out, after.fits))
        return self._replace(poorest_fit=poorest)

    def save(self) -> Stored:
        return self._asdict()

    @staticmethod
    def restore(stored: Stored) -> "OutlierRule":
        return OutlierRule(**stored)

    def _familiar_shares(self, labels: Int32s, sequences: Sequences) -> Float64s:
        shares = np.ones(len(labels))
        if self.familiar is not None:
            _count_familiar(sequences, labels, self.familiar, shares)
        return shares

    def _strange(self, labels: Int32s, shares: Float64s) -> Bools:
        return np.asarray((labels == UNASSIGNED) | (shares < self.least_familiar))

    def _extreme(self, labels: Int32s, lengths: Int64s) -> Bools:
        if self.too_short is None:
            return np.zeros(len(labels), bool)
        return np.asarray((lengths > self.longest) | (lengths <= self.too_short[labels]))


def calibrate(
    clusterer: Clusterer, sample: Matched, scored: LabelScores, share: float
) -> OutlierRule:
    """A rule that flags about `share` of unseen sequences like those that were fitted on."""
    sequences, weights, labels, k = (
        sample.sequences,
        sample.batch.weights,
        scored.labels,
        clusterer.k,
    )
    sizes = cluster_sizes(labels, weights, k)
    supports = _item_supports(sample.batch, labels, k)
    rule = OutlierRule(
        -NO_LIMIT,
        share,
        share,
        0,
        *_length_bounds(sequences.lengths, labels, weights, k, share),
        familiar=supports[:k] >= np.clip(sizes, 1, _FAMILIAR)[:, None],
    )

    sums = clusterer.vectors(sample).totals(labels, weights, (k, clusterer.width))
    held_out = _held_out(clusterer, sample, labels, sums, sizes, supports.sum(axis=0))
    shares = rule._replace(familiar=supports[:k] > _FAMILIAR)._familiar_shares(labels, sequences)
    flagged = (held_out.labels == UNASSIGNED) | rule._extreme(labels, sequences.lengths)

    def left() -> float:
        """Each test gets some of the share, even if those before it have used it up."""
        return max(share - float(np.average(flagged, weights=weights)), share / 3)

    least_familiar = max(cutoff(shares, weights * ~flagged, left() / 2), 0)
    flagged |= shares < least_familiar
    fit_share = left()
    poorest = min(cutoff(each.fits, weights * ~flagged, fit_share) for each in (held_out, scored))
    flagged |= held_out.fits < poorest
    return rule._replace(
        poorest_fit=poorest,
        fit_share=fit_share,
        expected_share=float(np.average(flagged, weights=weights)),
        null_share=float(np.average(held_out.labels == UNASSIGNED, weights=weights)),
        least_familiar=least_familiar,
    )


def cutoff(values: Float64s, weights: Int64s, share: float) -> float:
    """What at most `share` of the weight lies below. Values that tie with it are all above it."""
    if not share or not weights.any():
        return -NO_LIMIT
    order = np.argsort(values)
    reached = np.cumsum(weights[order])
    # An unseen value falls below the nth lowest of N with a chance of n in N + 1.
    rank = np.clip(round(share * (reached[-1] + 1)), 1, reached[-1])
    value = float(values[order[np.searchsorted(reached, rank)]])
    return value - _ROUNDING * max(abs(value), 1)


def _length_bounds(
    lengths: Int64s, labels: Int32s, weights: Int64s, k: int, share: float
) -> tuple[float, Float64s]:
    """Long is judged among all, as crawlers can have a cluster; short in the cluster as well."""

    def shortest(among: Int64s) -> float:
        return round(max(cutoff(lengths.astype(float), among, 2 * share), 0)) / _EXTREME

    own = [shortest(weights * (labels == label)) for label in range(k)]
    longest = -_EXTREME * cutoff(-lengths.astype(float), weights, 2 * share)
    return longest, np.maximum(own, shortest(weights))


def _item_supports(sample: SequenceBatch, labels: Int32s, k: int) -> Float64s:
    """The members of each label that have each item. The unassigned are on the last line."""
    (rows, items), weights, shape = holdings(sample), sample.weights, (k + 1, sample.alphabet)
    cells = labels[rows].astype(np.int64) % shape[0] * shape[1] + items
    return np.bincount(cells, weights[rows], shape[0] * shape[1]).reshape(shape).astype(float)


def _held_out(
    clusterer: Clusterer,
    matched: Matched,
    labels: Int32s,
    sums: Float64s,
    sizes: Float64s,
    item_supports: Float64s | None = None,
) -> LabelScores:
    """Each sequence against centres that its fold has been taken out of.

    With `item_supports` these are the sequences that the patterns were mined from, and the items
    and patterns that only the fold made known are hidden too.
    """
    batch, width = matched.batch, clusterer.patterns.size
    supports = matched.counts.supports(batch.weights, width)
    nobody = Matched.of(batch.between(0, 0), clusterer.patterns)
    folds, parts = [np.arange(first, batch.size, _FOLDS) for first in range(_FOLDS)], []
    for rows in filter(len, folds):
        fold = Matched(batch.take(rows), matched.counts.take(rows))
        once = np.ones(len(rows), np.int64)  # the other copies of a sequence stay in
        own = clusterer.vectors(fold).totals(labels[rows], once, (clusterer.k, clusterer.width))
        others = np.maximum(sizes - cluster_sizes(labels[rows], once, clusterer.k), 0)
        without = clusterer.recentred(np.maximum(sums - own, 0), others, nobody)
        if item_supports is not None:
            mined = (supports > _FAMILIAR) & (supports > fold.counts.supports(once, width))
            fold = fold._replace(counts=_only(fold.counts, mined[fold.counts.columns]))
        parts.append(without.assign(fold))
    scored = LabelScores.join(parts).take(np.argsort(np.concatenate(folds)))
    if item_supports is not None:
        known = starts_of(item_supports[batch.sequences.items] > 1)[batch.sequences.starts]
        scored.labels[np.diff(known) == 0] = UNASSIGNED
    return scored


def _only(rows: Rows, kept: Bools) -> Rows:
    return Rows(starts_of(kept)[rows.starts], rows.columns[kept], rows.values[kept])


@lean_kernel
def _count_familiar(sequences: Sequences, labels: Int32s, familiar: Bools, out: Float64s) -> None:
    items, starts = sequences
    for row in range(len(labels)):
        line, known, found = familiar[max(labels[row], 0)], 0, 0
        for at in range(starts[row], starts[row + 1]):
            if items[at] >= 0:
                known += 1
                found += line[items[at]]
        out[row] = found / (starts[row + 1] - starts[row]) if known else _NOTHING_KNOWN
