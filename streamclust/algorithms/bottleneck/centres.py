"""The default algorithm: an information bottleneck over short patterns.

A sequence becomes a distribution over the patterns of `Grams`: each occurring pattern weighs
sqrt(count * (1 + ln(N / support))), and each block has an equal share. A count below 1, from steps
of several items, takes no root. A centre is its members' mean distribution, mixed with a little of
the overall mean, and a sequence goes to the centre under which it is likeliest. So centres are
running sums, and assigning is one sparse product.

Members count by their steps: a one-page visit says less than a long one. In the search, copies
of one sequence count for less than as many different ones, or bounces would take the clusters.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, Self

import numpy as np

from streamclust.algorithms.bottleneck import search
from streamclust.algorithms.bottleneck.information import SMOOTHING, Lifts, Problem
from streamclust.algorithms.protocol import UNASSIGNED, Evidence, LabelScores
from streamclust.columns.batch import SequenceBatch
from streamclust.kernels import Arrays, Float32s, Float64s, Int32s, Int64s, kernel
from streamclust.patterns.grams import ITEMS, PAIRS, TOGETHER, Grams
from streamclust.patterns.protocol import Matched
from streamclust.patterns.rows import Rows
from streamclust.patterns.timing import Timed

FULL_WEIGHT = 100  # no sequence weighs more than one this long, so that no robot owns a centre
TIMING = TOGETHER + 1  # the block of the patterns of time
DAMPING = 0.7  # n copies count as n to this power


@dataclass(frozen=True)
class Bottleneck:
    """The algorithm, which has no parameters."""

    name: ClassVar[str] = "bottleneck"
    columns: ClassVar[tuple[str, ...]] = ()

    def fit(
        self, sample: SequenceBatch, k: int | None, seed: int, start: Int32s | None
    ) -> "Centres":
        grams = Timed.mine(Grams.mine(sample), sample)
        counts = grams.count(sample)
        supports = counts.supports(sample.weights, grams.size)
        rarities = np.sqrt(1 + np.log(sample.weights.sum() / supports))
        # What shares a step tells how events were recorded. It describes clusters, and makes none.
        rarities[_blocks(grams) == TOGETHER] = 0
        rows = _distributions(counts, _blocks(grams), rarities, np.ones(counts.size))
        length_weights = _length_weight(sample.step_counts)
        known = np.flatnonzero(np.diff(rows.starts))
        weights, items = (
            length_weights * sample.weights**DAMPING,
            int(np.sum(grams.order.blocks == ITEMS)),
        )
        problem = Problem(rows, weights, sample.weights, grams.size, items).take(known)

        rng = np.random.default_rng(seed)
        if start is not None and start[known].max() != UNASSIGNED:
            partition = search.warm(problem, k, rng, start[known])
        else:
            partition = search.first(problem, k, rng)
        undamped = problem._replace(weights=length_weights[known] * problem.copies)
        return Centres(grams, rarities, undamped.sums(partition.labels, partition.k))

    def from_arrays(self, arrays: Arrays) -> "Centres":
        return Centres(
            Timed.from_arrays(Grams.from_arrays(arrays), arrays), arrays["rarities"], arrays["sums"]
        )


@dataclass(frozen=True, eq=False)
class Centres:
    """Each cluster's sum of its members' distributions."""

    patterns: Timed[Grams]
    rarities: Float64s
    sums: Float32s

    @property
    def k(self) -> int:
        return len(self.sums)

    @property
    def width(self) -> int:
        return self.patterns.size

    @cached_property
    def _lifts(self) -> Lifts:
        return Lifts(self.sums)

    @cached_property
    def _blocks(self) -> Int32s:
        return _blocks(self.patterns)

    def assign(self, matched: Matched) -> LabelScores:
        sequences, counts = matched.sequences, matched.counts
        rows = _distributions(counts, self._blocks, self.rarities, np.ones(counts.size))
        scored = LabelScores(
            np.empty(rows.size, np.int32), np.empty(rows.size), np.empty(rows.size)
        )
        gains = self._lifts.gains(rows)
        _predict(
            gains, counts, self._blocks, sequences.lengths + matched.batch.step_counts - 1, scored
        )
        return scored

    def evidence(self, matched: Matched) -> Evidence:
        return Evidence(self.vectors(matched), self._lifts.table)

    def vectors(self, matched: Matched) -> Rows:
        length_weights = _length_weight(matched.batch.step_counts)
        return _distributions(matched.counts, self._blocks, self.rarities, length_weights)

    def recentred(self, sums: Float64s, sizes: Float64s, recent: Matched) -> Self:
        moved = np.where(sizes[:, None] > 0, sums, self.sums).astype(np.float32)
        return type(self)(self.patterns, self.rarities, moved)

    def to_arrays(self) -> Arrays:
        return self.patterns.to_arrays() | {"rarities": self.rarities, "sums": self.sums}


def _length_weight(lengths: Int64s) -> Float64s:
    return np.minimum(lengths, FULL_WEIGHT).astype(np.float64)


def _blocks(patterns: Timed[Grams]) -> Int32s:
    blocks = patterns.order.blocks
    return np.pad(blocks, (0, patterns.size - len(blocks)), constant_values=TIMING)


def _distributions(counts: Rows, blocks: Int32s, rarities: Float64s, masses: Float64s) -> Rows:
    return counts._replace(values=_weigh(counts, blocks, rarities, masses))


@kernel
def _weigh(counts: Rows, blocks: Int32s, rarities: Float64s, masses: Float64s) -> Float64s:
    starts, columns, values = counts
    weights = np.empty(len(values))
    scales = np.zeros(TIMING + 1)
    for row in range(len(masses)):
        for block in range(len(scales)):
            scales[block] = 0
        for at in range(starts[row], starts[row + 1]):
            weights[at] = min(values[at], np.sqrt(values[at])) * rarities[columns[at]]
            scales[blocks[columns[at]]] += weights[at]
        present = 0
        for block in range(len(scales)):
            present += scales[block] > 0
        for block in range(len(scales)):
            scales[block] = masses[row] / (present * scales[block]) if scales[block] else 0
        for at in range(starts[row], starts[row + 1]):
            weights[at] *= scales[blocks[columns[at]]]
    return weights


@kernel
def _predict(
    gains: Float64s, counts: Rows, blocks: Int32s, possible: Int64s, out: LabelScores
) -> None:
    """The score is the winner's posterior, with evidence growing as the root of what matched.

    `possible` is what items and pairs would count if all were known.
    """
    for row in range(len(gains)):
        first, stop = counts.starts[row], counts.starts[row + 1]
        best = 0
        for cluster in range(gains.shape[1]):
            if gains[row, cluster] > gains[row, best]:
                best = cluster
        known = 0.0
        for at in range(first, stop):
            known += counts.values[at] * (blocks[counts.columns[at]] <= PAIRS)
        known /= max(possible[row], 1)
        evidence, odds = known * np.sqrt(stop - first), 0.0
        for cluster in range(gains.shape[1]):
            odds += np.exp(evidence * (gains[row, cluster] - gains[row, best]))
        out.labels[row] = best if stop > first else UNASSIGNED
        out.scores[row] = 1 / odds if stop > first else 0.0
        # An unknown item or pair fits as badly as a known one that the cluster has never shown.
        out.fits[row] = known * gains[row, best] + (1 - known) * np.log(SMOOTHING)
