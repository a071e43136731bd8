"""How well each cluster is found again by fresh fits on resamples.

This is Hennig's clusterwise stability (2007): the mean Jaccard overlap with the most similar
cluster of each fit. Resamples are small, to bound the cost, which makes the figure a cautious one.

These fits cost more than the recluster itself. So while the clusters stay the same, one new fit is
averaged with the earlier figure, which varies as little as a mean of three.
"""

import numpy as np

from streamclust.algorithms.protocol import Algorithm
from streamclust.columns.batch import SequenceBatch
from streamclust.errors import StreamclustError
from streamclust.kernels import Float64s, Int32s
from streamclust.model.fit import merged_for
from streamclust.model.sampling import first
from streamclust.patterns.protocol import Matched

ROUNDS = 3
RESAMPLE = 800
_FEWEST_MEMBERS = 5
_MOST_CLUSTERS = 32  # a resample has too few of each to judge more


def stabilities(
    algorithm: Algorithm, sample: SequenceBatch, labels: Int32s, earlier: Float64s, seed: int
) -> list[float | None]:
    """Of each label, given each sequence's label and each label's earlier figure or NaN."""
    k = len(earlier)
    if not 1 < k <= _MOST_CLUSTERS:
        return [None] * k
    rng, overlaps = np.random.default_rng(seed), [earlier]
    for round_ in range(ROUNDS if np.isnan(earlier).all() else 1):
        picks = rng.integers(len(labels), size=min(len(labels), RESAMPLE))
        resample, rows = merged_for(algorithm.columns, first(sample.take(picks), RESAMPLE))
        try:
            again = algorithm.fit(resample, k, seed + round_, None)
        except StreamclustError:  # settings that suit the sample may not suit so few
            return [None] * k
        found = again.assign(Matched.of(resample, again.patterns)).labels
        overlaps.append(_best_overlaps(labels[picks[: len(rows)]], found[rows], k, again.k))
    predicted = (column[~np.isnan(column)] for column in np.transpose(overlaps))
    return [round(float(column.mean()), 2) if len(column) else None for column in predicted]


def _best_overlaps(labels: Int32s, found: Int32s, k: int, k_found: int) -> Float64s:
    table = np.zeros((k + 1, k_found + 1))  # the unassigned land in the last line and column
    np.add.at(table, (labels, found), 1)
    sizes = table.sum(axis=1, keepdims=True)
    jaccard = table / np.maximum(sizes + table.sum(axis=0) - table, 1)
    return np.where(sizes[:-1, 0] >= _FEWEST_MEMBERS, jaccard[:-1, :-1].max(axis=1), np.nan)
