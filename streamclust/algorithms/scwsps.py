"""SCWSPS (Wu and Ren 2014): medoids under the cosine of weighted frequent patterns.

A pattern weighs the number of ways that it fits into the sequence, times log2(N / support) + 1.
With unit rows, a member's mean cosine to its cluster is its product with the cluster's sum, so a
medoid costs one pass and can be picked anew from running sums.
"""

from dataclasses import dataclass
from typing import ClassVar, NamedTuple, Self

import numpy as np

from streamclust.algorithms.common import starts
from streamclust.algorithms.common.features import PatternBased, stored_patterns
from streamclust.algorithms.common.merging import TOLERANCE, first_best
from streamclust.algorithms.common.nodes import Means
from streamclust.algorithms.protocol import Evidence, LabelScores
from streamclust.columns.batch import SequenceBatch
from streamclust.kernels import Arrays, Float64s, Int32s, Int64s
from streamclust.patterns.protocol import Matched
from streamclust.patterns.rows import Rows
from streamclust.patterns.subsequences import Subsequences
from streamclust.patterns.timing import Timed
from streamclust.settings.algorithms import Init


@dataclass(frozen=True)
class Scwsps(PatternBased):
    """The algorithm, with its parameters."""

    name: ClassVar[str] = "scwsps"

    init: Init = "spread"
    eps: float = 0.02
    max_iter: int = 100

    usual_top: ClassVar[int] = 1_000

    def fit(
        self, sample: SequenceBatch, k: int | None, seed: int, start: Int32s | None
    ) -> "Medoids":
        patterns, counts, known = self.features(sample)
        rarities = rarities_of(counts, sample.weights[known], sample.weights.sum(), patterns.size)
        space = Cosines(weighted(counts, rarities), sample.weights[known], patterns.size, self)
        k, rng = starts.number_of_clusters(sample, k, seed, start), np.random.default_rng(seed)

        def fresh() -> Run:
            if self.init == "spread":
                return starts.spread(space, k, rng)
            return space.iterate(space.merged(k).centres)

        run = starts.warm_or_fresh(space, k, rng, None if start is None else start[known], fresh)
        return Medoids(patterns, rarities, run.centres[np.unique(run.labels)])

    def from_arrays(self, arrays: Arrays) -> "Medoids":
        return Medoids(stored_patterns(arrays), arrays["rarities"], arrays["medoids"])


class Run(NamedTuple):
    """The outcome of iterating from one start."""

    labels: Int64s
    centres: Float64s  # of unit length
    medoids: Int64s  # the row of each centre, or -1 if it never had a member
    errors: list[float]  # the paper's E after each pass
    quality: float


class Cosines:
    """A sample as weighted patterns under the cosine, to search in."""

    def __init__(self, rows: Rows, weights: Int64s, width: int, rules: Scwsps) -> None:
        self.weights, self._rows, self._width, self._rules = weights, rows, width, rules
        self._units = rows.unit()

    def merged(self, k: int) -> starts.Merged:
        overcut = self._rules.init == "overcut"
        return starts.merged(self._rows, self.weights, self._width, Means, k, overcut)

    def distances(self, centres: Int64s) -> Float64s:
        cosines = self._units.times(self._units.take(centres).dense(self._width).T)
        return np.sqrt(np.where(cosines > 1 - TOLERANCE, 0, 1 - cosines))

    def settle(self, labels: Int64s) -> Run:
        return self.iterate(self._totals(self._units, labels, labels.max() + 1))

    def iterate(self, centres: Float64s) -> Run:
        centres, medoids, errors = _unit(centres), np.full(len(centres), -1), []
        cosines = self._units.times(centres.T)
        for _ in range(self._rules.max_iter):
            labels, before = first_best(cosines), medoids.copy()
            sums = self._totals(self._units, labels, len(centres))
            typical = self._units.along(labels, sums)
            for label in np.unique(labels):
                members = np.flatnonzero(labels == label)
                scores = typical[members] / self.weights[members].sum()
                tied = members[scores >= scores.max() - TOLERANCE]
                medoids[label] = tied[first_best(cosines[tied, label])]
            centres[medoids >= 0] = self._units.take(medoids[medoids >= 0]).dense(self._width)
            cosines = self._units.times(centres.T)
            means = _unit(self._totals(self._rows, labels, len(centres)))
            misses = 1 - self._units.along(labels, means)
            errors.append(float((self.weights * misses**2).sum()))
            if errors[-1] < self._rules.eps or np.array_equal(medoids, before):
                break
        quality = float((self.weights * cosines.max(axis=1)).sum())
        return Run(first_best(cosines), centres, medoids, errors, quality)

    def _totals(self, rows: Rows, labels: Int64s, k: int) -> Float64s:
        return rows.totals(labels, self.weights, (k, self._width))


@dataclass(frozen=True, eq=False)
class Medoids:
    """The fitted clusters: one member's weighted patterns for each."""

    patterns: Timed[Subsequences]
    rarities: Float64s
    medoids: Float64s  # of unit length

    @property
    def k(self) -> int:
        return len(self.medoids)

    @property
    def width(self) -> int:
        return self.patterns.size

    def assign(self, matched: Matched) -> LabelScores:
        cosines = self.vectors(matched).times(self.medoids.T)
        return LabelScores.by_similarity(first_best(cosines), cosines, matched.counts)

    def evidence(self, matched: Matched) -> Evidence:
        return Evidence(self.vectors(matched), self.medoids.T)

    def vectors(self, matched: Matched) -> Rows:
        return weighted(matched.counts, self.rarities).unit()

    def recentred(self, sums: Float64s, sizes: Float64s, recent: Matched) -> Self:
        labels, units = self.assign(recent).labels, self.vectors(recent)
        medoids, typical = self.medoids.copy(), units.along(labels, sums)
        for label in np.flatnonzero(sizes):
            members = np.flatnonzero(labels == label)
            best = members[np.argsort(-typical[members], kind="stable")[:1]]
            own = (medoids[label] * sums[label]).sum()
            if typical[best].sum() > own + TOLERANCE * sizes[label]:
                medoids[label] = units.take(best).dense(self.width)[0]
        return type(self)(self.patterns, self.rarities, medoids)

    def to_arrays(self) -> Arrays:
        return self.patterns.to_arrays() | {"rarities": self.rarities, "medoids": self.medoids}


def rarities_of(counts: Rows, weights: Int64s, total: int, width: int) -> Float64s:
    return np.asarray(np.log2(total / counts.supports(weights, width)) + 1)


def weighted(counts: Rows, rarities: Float64s) -> Rows:
    return counts._replace(values=counts.values * rarities[counts.columns])


def _unit(vectors: Float64s) -> Float64s:
    lengths = np.sqrt(np.square(vectors).sum(axis=1, keepdims=True))
    return np.asarray(vectors / np.where(lengths > 0, lengths, 1))
