"""PSClu (Sun and Yang 2018): centres that are sequences, under edit distance.

The paper bisects, from the longest and the shortest member, and takes as centre the member whose
profile is nearest the mean. Bounds spare most distances; without them this is its baseline, EDClu.
Bisecting can cut a true cluster in two for good, so by default all k centres are searched at once,
from spread-out seeds and on a sample.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, NamedTuple, Self

import numpy as np
from numpy.random import Generator

from streamclust.algorithms.common import starts
from streamclust.algorithms.common.edits import Words
from streamclust.algorithms.protocol import UNASSIGNED, Evidence, LabelScores, cluster_sizes
from streamclust.columns.batch import SequenceBatch
from streamclust.columns.ragged import row_numbers
from streamclust.columns.sequences import Sequences
from streamclust.columns.texts import Texts
from streamclust.kernels import Arrays, Float64s, Int32s, Int64s
from streamclust.patterns.grams import Grams
from streamclust.patterns.protocol import Matched
from streamclust.patterns.rows import Rows
from streamclust.settings.algorithms import Center, Init

SEARCHED = 100  # draws for each cluster, in the sample that the spread start searches
SHORTLIST = 8
PROFILE_UNIT = 2.0**-12  # sums of positions are large, and running sums must not overflow
_AT_ONCE = 64  # candidates whose distances are held together


@dataclass(frozen=True)
class Psclu:
    """The algorithm, with its parameters."""

    name: ClassVar[str] = "psclu"
    columns: ClassVar[tuple[str, ...]] = ()

    init: Init = "spread"
    center: Center | None = None
    refine: bool = False
    prune: bool = True
    max_iter: int = 100
    with_patterns: bool = True  # which only describe the clusters

    def fit(
        self, sample: SequenceBatch, k: int | None, seed: int, start: Int32s | None
    ) -> "Exemplars":
        centres, labels = self.search(sample, k, seed, start)
        grams = Grams.mine(sample) if self.with_patterns else Grams.none(sample.alphabet)
        return Exemplars(grams, centres, self.prune, labels)

    def search(
        self, sample: SequenceBatch, k: int | None, seed: int, start: Int32s | None
    ) -> tuple[Words, Int64s | None]:
        """The centres; and the labels, if they are not simply those of the nearest centre."""
        k, rng = starts.number_of_clusters(sample, k, seed, start), np.random.default_rng(seed)
        words, weights = Words(sample.sequences, sample.alphabet), sample.weights
        if self.init == "paper":
            space = Edits(words, weights, self.center or "profile", self)
            run = starts.warm_or_fresh(space, k, rng, start, lambda: space.bisected(k))
            return words.take(run.centres), run.labels
        rows, weights = _drawn(weights, SEARCHED * max(k, 6), rng)
        space = Edits(words.take(rows), weights, self.center or "shortlist", self)
        start = None if start is None else start[rows]
        run = starts.warm_or_fresh(space, k, rng, start, lambda: starts.spread(space, k, rng))
        return words.take(rows[run.centres]), None

    def from_arrays(self, arrays: Arrays) -> "Exemplars":
        grams = Grams.from_arrays(arrays)
        centres = Sequences(arrays["centre_items"], arrays["centre_starts"])
        return Exemplars(grams, Words(centres, grams.alphabet))


class Run(NamedTuple):
    """The outcome of iterating from one start."""

    labels: Int64s
    distances: Int64s
    centres: Int64s  # rows
    tried: list[tuple[int, ...]]  # the centres of each pass
    quality: float


class Edits:
    """A sample under edit distance, to search in."""

    def __init__(self, words: Words, weights: Int64s, center: Center, rules: Psclu) -> None:
        self.weights, self._words, self._center, self._rules = weights, words, center, rules

    def distances(self, centres: Int64s) -> Float64s:
        return self._words.distances(self._words.take(centres)).astype(np.float64)

    def settle(self, labels: Int64s) -> Run:
        return self.iterate(self._centres(labels, np.full(labels.max() + 1, -1)))

    def iterate(self, centres: Int64s) -> Run:
        """Centres can cycle, so stop at the first set that has been tried before."""
        tried: list[tuple[int, ...]] = []
        while True:
            labels, distances = self._words.nearest(self._words.take(centres), self._rules.prune)
            tried.append(tuple(centres.tolist()))
            moved = self._centres(labels, centres)
            if tuple(moved.tolist()) in tried or len(tried) == self._rules.max_iter:
                return Run(labels, distances, centres, tried, self._quality(distances))
            centres = moved

    def bisected(self, k: int) -> Run:
        labels = np.zeros(len(self.weights), np.int64)
        centres = self._centres(labels, np.array([-1]))
        distances = self._words.distances(self._words.take(centres))[:, 0].copy()
        tried = []
        while len(centres) < k and distances.any():
            worst = np.bincount(labels, self.weights * distances).argmax()
            members = np.flatnonzero(labels == worst)
            halves = self._part(members)._halved()
            tried += [tuple(members[list(pair)].tolist()) for pair in halves.tried]
            labels[members[halves.labels == 1]], distances[members] = len(centres), halves.distances
            centres[worst], second = members[halves.centres]
            order = np.argsort(np.unique(labels, return_index=True)[1])
            labels, centres = np.argsort(order)[labels], np.append(centres, second)[order]
        if self._rules.refine:
            return self.iterate(centres)._replace(tried=tried)
        return Run(labels, distances, centres, tried, self._quality(distances))

    def _halved(self) -> Run:
        lengths = self._words.sequences.lengths
        longest = lengths.argmax(0, keepdims=True)
        shortest = np.flatnonzero(lengths == lengths.min())
        farthest = self._words.take(shortest).distances(self._words.take(longest)).argmax()
        return self.iterate(np.append(longest, shortest[farthest]))

    def _part(self, rows: Int64s) -> "Edits":
        return Edits(self._words.take(rows), self.weights[rows], self._center, self._rules)

    def _quality(self, distances: Int64s) -> float:
        return -float((self.weights * distances).sum())

    def _centres(self, labels: Int64s, current: Int64s) -> Int64s:
        """Each cluster's centre. A tie goes to the current one, and then to the first row."""
        profiles, shape = self._words.profiles, (len(current), 2 * self._words.alphabet)
        sums = profiles.totals(labels, self.weights, shape)
        sizes = cluster_sizes(labels, self.weights, len(current))
        gaps, centres = _gaps(profiles, labels, sums, sizes), current.copy()
        for label, centre in enumerate(current):
            members = np.flatnonzero(labels == label)
            candidates = members[np.argsort(members != centre, kind="stable")]
            if self._center == "profile":
                centres[label] = candidates[gaps[candidates].argmin()]
                continue
            if self._center == "shortlist":
                ranks = np.where(candidates == centre, -1, gaps[candidates])
                candidates = candidates[np.argsort(ranks, kind="stable")[:SHORTLIST]]
            centres[label] = _medoid(self._words, candidates, members, self.weights[members])
        return centres


@dataclass(frozen=True, eq=False)
class Exemplars:
    """The fitted clusters: a sequence at the centre of each."""

    patterns: Grams  # these only describe the clusters
    centres: Words
    prune: bool = True
    split_labels: Int64s | None = None  # of the sample, as the paper's splits left them

    @property
    def k(self) -> int:
        return self.centres.sequences.size

    @property
    def width(self) -> int:
        return 2 * self.centres.alphabet

    def assign(self, matched: Matched) -> LabelScores:
        return _scored(matched.sequences, self.centres, self.prune)

    def evidence(self, matched: Matched) -> Evidence:
        """A pattern that a sequence shares with a centre needs no edit."""
        return Evidence(matched.counts.present(), self._centre_patterns)

    @cached_property
    def _centre_patterns(self) -> Float64s:
        centres = SequenceBatch.of_items(self.centres.sequences, Texts.blank(self.centres.alphabet))
        return self.patterns.count(centres).present().dense(self.patterns.size).T.copy()

    def vectors(self, matched: Matched) -> Rows:
        profiles = Words(matched.sequences, self.centres.alphabet).profiles
        return profiles._replace(values=profiles.values * PROFILE_UNIT)

    def recentred(self, sums: Float64s, sizes: Float64s, recent: Matched) -> Self:
        """The mean profile gives a shortlist, which must beat the centre on recent members."""
        everyone = Sequences.join([self.centres.sequences, recent.sequences])
        words, centres = Words(everyone, self.centres.alphabet), np.arange(self.k)
        labels = np.append(np.full(self.k, UNASSIGNED), self.assign(recent).labels)
        gaps = _gaps(words.profiles, labels, sums / PROFILE_UNIT, sizes)
        # An unknown item in a centre would match every other unknown item.
        gaps[row_numbers(everyone.starts)[everyone.items < 0]] = np.inf
        for label in np.flatnonzero(sizes):
            members = np.flatnonzero(labels == label)
            best = members[np.argsort(gaps[members], kind="stable")[:SHORTLIST]]
            candidates = np.append(label, best[np.isfinite(gaps[best])])
            centres[label] = _medoid(words, candidates, members, np.ones(len(members), np.int64))
        return type(self)(self.patterns, words.take(centres), self.prune)

    def to_arrays(self) -> Arrays:
        items, starts = self.centres.sequences
        return self.patterns.to_arrays() | {"centre_items": items, "centre_starts": starts}


def _scored(sequences: Sequences, centres: Words, prune: bool) -> LabelScores:
    """The score is the share of the longer of sequence and centre that needs no edit."""
    words = Words(sequences, centres.alphabet)
    nearest = words.nearest(centres, prune)
    longer = np.maximum(sequences.lengths, centres.sequences.lengths[nearest.labels])
    scores = 1 - nearest.distances / np.maximum(longer, 1)
    unknown = (np.diff(words.profiles.starts) == 0) & (sequences.lengths > 0)
    return LabelScores(
        np.where(unknown, UNASSIGNED, nearest.labels).astype(np.int32), scores, scores
    )


def _gaps(profiles: Rows, labels: Int64s, sums: Float64s, sizes: Float64s) -> Float64s:
    """Each profile's L1 distance from its cluster's mean, times the size to keep it whole."""
    rows = row_numbers(profiles.starts)
    totals = sums[labels[rows], profiles.columns]
    changes = np.abs(sizes[labels[rows]] * profiles.values - totals) - totals
    return np.asarray(sums.sum(axis=1)[labels] + np.bincount(rows, changes, profiles.size))


def _medoid(words: Words, candidates: Int64s, members: Int64s, weights: Int64s) -> int:
    cluster = words.take(members)
    blocks = np.split(candidates, range(_AT_ONCE, len(candidates), _AT_ONCE))
    costs = [weights @ cluster.distances(words.take(block)) for block in blocks]
    return int(candidates[np.concatenate(costs).argmin()])


def _drawn(weights: Int64s, draws: int, rng: Generator) -> tuple[Int64s, Int64s]:
    """Rows and weights that stand for them all."""
    if len(weights) > draws:
        weights = rng.multinomial(draws, weights / weights.sum())
    return np.flatnonzero(weights), weights[weights > 0]
