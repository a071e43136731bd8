"""K-SPAM (Yang, Wang, Wang and Wang 2010): k-means on the set of patterns that each sequence has.

The paper gives no similarity to a mean, so this uses sum(min) / sum(max), which is Jaccard's for a
centre of bits. A centre is kept as whole counts and a size, so that equal ratios tie exactly.
"""

from dataclasses import dataclass
from typing import ClassVar, NamedTuple, Self

import numpy as np

from streamclust.algorithms.common import starts
from streamclust.algorithms.common.features import PatternBased, stored_patterns
from streamclust.algorithms.common.nodes import Sets
from streamclust.algorithms.protocol import Evidence, LabelScores, cluster_sizes
from streamclust.columns.batch import SequenceBatch
from streamclust.kernels import Arrays, Float64s, Int32s, Int64s
from streamclust.patterns.protocol import Matched
from streamclust.patterns.rows import Rows
from streamclust.patterns.subsequences import Subsequences
from streamclust.patterns.timing import Timed
from streamclust.settings.algorithms import Init


@dataclass(frozen=True)
class Kspam(PatternBased):
    """The algorithm, with its parameters."""

    name: ClassVar[str] = "kspam"

    init: Init = "spread"
    max_iter: int = 100

    def fit(
        self, sample: SequenceBatch, k: int | None, seed: int, start: Int32s | None
    ) -> "Shares":
        patterns, counts, known = self.features(sample)
        space = Overlaps(counts.present(), sample.weights[known], patterns.size, self)
        k, rng = starts.number_of_clusters(sample, k, seed, start), np.random.default_rng(seed)

        def fresh() -> Run:
            if self.init == "spread":
                return starts.spread(space, k, rng)
            return space.iterate(space.centres_of(space.merged(k)))

        run = starts.warm_or_fresh(space, k, rng, None if start is None else start[known], fresh)
        used = np.unique(run.labels)
        return Shares(patterns, Centres(run.centres.counts[used], run.centres.sizes[used]))

    def from_arrays(self, arrays: Arrays) -> "Shares":
        return Shares(stored_patterns(arrays), Centres(arrays["counts"], arrays["sizes"]))


class Centres(NamedTuple):
    """Each cluster's mean of bits, as counts over a size."""

    counts: Float64s  # the members that contain each pattern
    sizes: Float64s

    def similarities(self, bits: Rows) -> Float64s:
        shared = bits.times(self.counts.T)
        either = np.diff(bits.starts)[:, None] * self.sizes + self.counts.sum(axis=1) - shared
        return np.asarray(shared / either)

    def moved(self, counts: Float64s, sizes: Float64s) -> "Centres":
        """An empty cluster keeps its centre."""
        filled = sizes > 0
        return Centres(
            np.where(filled[:, None], counts, self.counts), np.where(filled, sizes, self.sizes)
        )


class Run(NamedTuple):
    """The outcome of k-means from one start."""

    labels: Int64s
    centres: Centres
    passes: int
    quality: float


class Overlaps:
    """A sample as sets of patterns, to search in."""

    def __init__(self, bits: Rows, weights: Int64s, width: int, rules: Kspam) -> None:
        self.weights, self._bits, self._width, self._rules = weights, bits, width, rules

    def merged(self, k: int) -> starts.Merged:
        overcut = self._rules.init == "overcut"
        return starts.merged(self._bits, self.weights, self._width, Sets, k, overcut)

    def centres_of(self, merged: starts.Merged) -> Centres:
        """A node with no bit left would attract nobody, so the mean of its rows stands in."""
        centres = Centres(merged.centres.copy(), np.ones(len(merged.centres)))
        for node in np.flatnonzero(~merged.centres.any(axis=1)):
            rows = self._bits.take(merged.groups[node])
            centres.counts[node] = np.bincount(rows.columns, minlength=self._width)
            centres.sizes[node] = rows.size
        return centres

    def distances(self, centres: Int64s) -> Float64s:
        rows = Centres(self._bits.take(centres).dense(self._width), np.ones(len(centres)))
        return 1 - rows.similarities(self._bits)

    def settle(self, labels: Int64s) -> Run:
        return self.iterate(self._means(labels, labels.max() + 1))

    def iterate(self, centres: Centres) -> Run:
        """A mean does not optimise the similarity, so a labelling may come round again."""
        seen: set[bytes] = set()
        while True:
            similarities = centres.similarities(self._bits)
            labels = similarities.argmax(axis=1)
            if labels.tobytes() in seen or len(seen) + 1 == self._rules.max_iter:
                quality = float((self.weights * similarities.max(axis=1)).sum())
                return Run(labels, centres, len(seen) + 1, quality)
            seen.add(labels.tobytes())
            centres = centres.moved(*self._means(labels, len(centres.sizes)))

    def _means(self, labels: Int64s, k: int) -> Centres:
        counts = self._bits.totals(labels, self.weights, (k, self._width))
        return Centres(counts, cluster_sizes(labels, self.weights, k))


@dataclass(frozen=True, eq=False)
class Shares:
    """The fitted clusters: the share of members that has each pattern."""

    patterns: Timed[Subsequences]
    centres: Centres

    @property
    def k(self) -> int:
        return len(self.centres.sizes)

    @property
    def width(self) -> int:
        return self.patterns.size

    def assign(self, matched: Matched) -> LabelScores:
        similarities = self.centres.similarities(self.vectors(matched))
        return LabelScores.by_similarity(similarities.argmax(axis=1), similarities, matched.counts)

    def evidence(self, matched: Matched) -> Evidence:
        return Evidence(self.vectors(matched), self.centres.counts.T / self.centres.sizes)

    def vectors(self, matched: Matched) -> Rows:
        return matched.counts.present()

    def recentred(self, sums: Float64s, sizes: Float64s, recent: Matched) -> Self:
        return type(self)(self.patterns, self.centres.moved(sums, sizes))

    def to_arrays(self) -> Arrays:
        return self.patterns.to_arrays() | self.centres._asdict()
