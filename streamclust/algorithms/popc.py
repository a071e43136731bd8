"""POPC (Morzy, Wojciechowski and Zakrzewicz 2001): merge patterns that the same sequences contain.

A cluster is a set of patterns, so clusters overlap. For one answer, a sequence goes to the cluster
in which it has the largest share of the patterns. The cost is quadratic in the patterns.

The last merges join odd patterns, so a cut at k can leave one real cluster. By default the cut is
also tried earlier, and the other patterns go to the k largest clusters by their sequences.
"""

from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

from streamclust.algorithms.bottleneck.information import Partition
from streamclust.algorithms.common.features import BUDGET, PatternBased, stored_patterns
from streamclust.algorithms.common.merging import Merge, groups_after, merges
from streamclust.algorithms.common.nodes import Averages, Sets
from streamclust.algorithms.common.starts import number_of_clusters
from streamclust.algorithms.protocol import (
    UNASSIGNED,
    Evidence,
    LabelScores,
    clearly_better,
    cluster_sizes,
)
from streamclust.columns.batch import SequenceBatch
from streamclust.errors import StreamclustError
from streamclust.kernels import Arrays, Float64s, Int32s, Int64s
from streamclust.patterns.protocol import Matched
from streamclust.patterns.rows import Rows
from streamclust.patterns.subsequences import Subsequences
from streamclust.patterns.timing import Timed
from streamclust.settings.algorithms import Linkage

MOST_PATTERNS = 2 * BUDGET
_OVERCUTS = 1, 2, 4, 8, 16  # times k: where the merging is cut, to keep the k largest clusters
_SETTLING_PASSES = 3
MOST_BITS = 2_000_000_000  # patterns times sequences


@dataclass(frozen=True)
class Popc(PatternBased):
    """The algorithm, with its parameters."""

    name: ClassVar[str] = "popc"

    linkage: Linkage = "average"

    usual_top: ClassVar[int] = 500
    usual_length: ClassVar[int] = 3
    usual_items: ClassVar[int] = 100

    def fit(
        self, sample: SequenceBatch, k: int | None, seed: int, start: Int32s | None
    ) -> "Families":
        patterns, counts, known = self.features(sample)
        k, weights = number_of_clusters(sample, k, seed, start), sample.weights[known]
        steps = self.merges(counts, weights, patterns.size, k)
        if self.min_support is None and self.linkage == "average":
            shares = counts.supports(weights, patterns.size) / weights.sum()
            cuts = (steps[: max(patterns.size - k * times, 0)] for times in _OVERCUTS)
            # By their variance, as a pattern that all have makes no cluster.
            found = [_largest(patterns, cut, k, shares * (1 - shares)) for cut in cuts]
            found = [each.settled(counts, weights) for each in found] + found
            fresh = max(found, key=lambda each: each.quality(counts, weights))
        else:
            homes = groups_after(steps, patterns.size)
            # Clusters that share no sequence cannot merge, but outside the paper k is a promise.
            if not (self.strict and self.min_support):
                homes = _at_most(k, homes, np.bincount(homes[counts.columns]))
            fresh = Families(patterns, homes)
        if start is None or len(np.unique(start[known][start[known] != UNASSIGNED])) != fresh.k:
            return fresh
        warm = _around(patterns, start[known], counts, weights)
        better = clearly_better(fresh.quality(counts, weights), warm.quality(counts, weights))
        return fresh if better or warm.k < fresh.k else warm

    def merges(self, counts: Rows, weights: Int64s, width: int, k: int) -> list[Merge]:
        if width > MOST_PATTERNS or width * weights.sum() > MOST_BITS:
            raise StreamclustError(
                f"POPC takes at most {MOST_PATTERNS:,} patterns and {MOST_BITS:,} patterns times "
                f"sequences, not {width:,} by {weights.sum():,}: "
                "raise the minimum support, or take the top patterns"
            )
        holders = np.repeat(counts.dense(width, np.bool_).T, weights, axis=1)
        sets = Sets(holders, np.bitwise_or)
        return list(merges(Averages(sets) if self.linkage == "average" else sets, k, above=0))

    def from_arrays(self, arrays: Arrays) -> "Families":
        return Families(stored_patterns(arrays), arrays["homes"])


@dataclass(frozen=True, eq=False)
class Families:
    """Clusters of patterns."""

    patterns: Timed[Subsequences]
    homes: Int64s  # each pattern's cluster, or UNASSIGNED

    width: ClassVar[int] = 0  # there is no centre to move between reclusters

    @property
    def k(self) -> int:
        return int(self.homes.max()) + 1

    def assign(self, matched: Matched) -> LabelScores:
        shares = self._shares(matched.counts)
        return LabelScores.by_similarity(shares.argmax(axis=1), shares, matched.counts)

    def evidence(self, matched: Matched) -> Evidence:
        members = self._members()
        return Evidence(matched.counts.present(), members / members.sum(axis=0))

    def vectors(self, matched: Matched) -> Rows:
        return Rows.room(matched.counts.size, 0)

    def recentred(self, sums: Float64s, sizes: Float64s, recent: Matched) -> Self:
        return self

    def settled(self, counts: Rows, weights: Int64s) -> "Families":
        """With each pattern in the cluster whose sequences are most like its own."""
        families = self
        for _ in range(_SETTLING_PASSES):
            labels = families._shares(counts).argmax(axis=1)
            families = _around(self.patterns, labels, counts, weights)
        return families

    def quality(self, counts: Rows, weights: Int64s) -> float:
        """How much the clusters that the sequences fall into tell of their patterns."""
        labels = self._shares(counts).argmax(axis=1)
        sums = counts.present().totals(labels, weights, (self.k, self.patterns.size))
        return Partition(labels, sums[sums.any(axis=1)].astype(np.float32)).information

    def to_arrays(self) -> Arrays:
        return self.patterns.to_arrays() | {"homes": self.homes}

    def _members(self) -> Float64s:
        return np.asarray(self.homes[:, None] == np.arange(self.k), np.float64)

    def _shares(self, counts: Rows) -> Float64s:
        members = self._members()
        return np.asarray(counts.present().times(members) / members.sum(axis=0))


def _largest(
    patterns: Timed[Subsequences], steps: list[Merge], k: int, sizes: Float64s
) -> Families:
    """The k clusters whose patterns' sizes add up to most. Other patterns have no home."""
    homes = groups_after(steps, patterns.size)
    ranks = np.argsort(np.argsort(-np.bincount(homes, sizes), kind="stable"))
    return Families(patterns, np.where(ranks < k, ranks, UNASSIGNED)[homes])


def _around(
    patterns: Timed[Subsequences], labels: Int32s | Int64s, counts: Rows, weights: Int64s
) -> Families:
    closest = _overlaps(counts, weights, labels, patterns.size).argmax(axis=0)
    return Families(patterns, np.unique(closest, return_inverse=True)[1])


def _overlaps(counts: Rows, weights: Int64s, labels: Int32s | Int64s, width: int) -> Float64s:
    """Jaccard's similarity of each cluster's sequences to each pattern's."""
    shared = counts.present().totals(labels, weights, (labels.max() + 1, width))
    sizes = cluster_sizes(labels, weights)[:, None]
    return np.asarray(shared / np.maximum(sizes + shared.sum(axis=0) - shared, 1))


def _at_most(k: int, homes: Int64s, sizes: Int64s) -> Int64s:
    """The k - 1 largest clusters, and one of all the rest."""
    ranks = np.argsort(np.argsort(-sizes, kind="stable"))
    return homes if len(sizes) <= k else np.minimum(ranks, k - 1)[homes]
