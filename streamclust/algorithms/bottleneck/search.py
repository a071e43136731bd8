"""Where the bottleneck's search starts, and how many clusters it ends with.

A fresh fit starts with too many clusters and merges its way down, which escapes the poor optima
that a random start at k falls into. A first fit is the consensus of several of those. A warm fit
starts from the previous labels and changes k only by a split or a merge that is clearly worth it,
so that the other clusters keep their meaning.
"""

import operator
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from streamclust.algorithms.bottleneck.consensus import agreement, consensus
from streamclust.algorithms.bottleneck.information import (
    Lifts,
    Partition,
    Problem,
    merge_closest,
    refine,
    weighted_entropy,
)
from streamclust.algorithms.protocol import UNASSIGNED, clearly_better
from streamclust.kernels import Float32s, Float64s, Int32s, Int64s
from streamclust.kernels.cores import shared_out
from streamclust.kernels.lanes import LANES

MOST_CHOSEN = 12  # the largest k of a first fit
MOST_GROWN = 24  # the largest k that splits may lead to
# The share of the best held-out gain that each k must reach. Where a few clusters hold most of it,
# more would be variants of those; where it takes many, there is no such border to stop at.
ENOUGH_GAIN = np.interp(np.arange(MOST_CHOSEN + 1), [5, 8], [0.85, 0.95])
SMALL_STEP = 0.27  # and short of the highest share, one more must gain under this of their mean
ENOUGH_AGREEMENT = 0.58  # of the fits for that k; or else a smaller k will do, with
FAIR_GAIN = 0.6
AGREEMENT_NOISE = 0.05  # of ks that agree about as well, the smallest is taken
DECISIVE = 0.8  # with less agreement than this, three times as many fits vote
WORTH_A_SPLIT = 0.15  # as shares of the information that the clusters already hold
NOT_WORTH_KEEPING = 0.005
CLEAR_BY_PATTERNS, CLEAR_BY_ITEMS = 0.65, 0.5  # variants of one behaviour still share its items
SMALLEST_AUDIENCE = 0.04  # as a share of the sample
FEWEST_IN_AUDIENCE = 12
_RARE = 5  # sequences
ELBOW = 0.3  # a cluster that gains less than this share of what the one before it did is too many
START_VALUES = 400_000  # trial fits see about so many stored values
VOTING_VALUES = 3_200_000  # and all the fits of a consensus together
FEWEST_FITS, MOST_FITS = 3, 32
MOST_HALVINGS = 4


class _Split(NamedTuple):
    """The labels after halving one cluster, and what that brings."""

    labels: Int32s
    gain: float  # in information
    clarity: float  # over 1 if the halves have clearly little in common
    smaller: float  # sequences in the smaller half


_gain = operator.attrgetter("gain")


def first(problem: Problem, k: int | None, rng: Generator) -> Partition:
    rows = _some_rows(problem, rng, at_least=20 * (k or MOST_CHOSEN))
    part = problem.take(rows)
    votes = _votes(part, [k], rng)[0] if k else _votes_at_best_k(part, rng)
    partition = _extended(problem, rows, consensus(part, votes))
    # Laxer than later, so that no borderline split is left to be born on a steady stream.
    while k is None and (split := _split_if_worthwhile(problem, partition, rng, strictness=0.95)):
        partition = split
    return partition


def _votes_at_best_k(problem: Problem, rng: Generator) -> Int32s:
    """The largest worthwhile k, unless the fits agree too little on it."""
    ks = _worthwhile_ks(problem, rng)
    votes, at = _votes(problem, ks, rng), -1
    if (agreed := agreement(votes[at], problem.copies)) < ENOUGH_AGREEMENT:
        agreements = np.array([agreement(each, problem.copies) for each in votes])
        at = int(np.argmax(agreements >= agreements.max() - AGREEMENT_NOISE))
        agreed = agreements[at]
    if agreed >= DECISIVE or votes.shape[1] < MOST_FITS:
        return np.asarray(votes[at])
    # Of a few fits, the majority can be for the rarer of two groupings. These are cheap enough.
    return np.concatenate([votes[at], *(_votes(problem, [ks[at]], rng)[0] for _ in range(2))])


def _votes(problem: Problem, ks: list[int], rng: Generator) -> Int32s:
    """For each k, the labels of each of several fits."""
    cost = len(problem.rows.values) * -(-_top_of_ladder(ks[-1]) // LANES)
    fits = int(np.clip(VOTING_VALUES // cost, FEWEST_FITS, MOST_FITS))
    size = problem.rows.size

    def vote(draws: tuple[Int64s, Int64s]) -> Int32s:
        (order, deal), labels = draws, np.empty((len(ks), size), np.int32)
        ladder = _ladder(problem.take(order), ks[-1], deal)
        partition = next(ladder)
        for at, k in reversed(list(enumerate(ks))):
            while partition.k > k:
                partition = next(ladder)
            labels[at, order] = partition.labels
        return labels

    draws = [(rng.permutation(size), rng.permutation(size)) for _ in range(fits)]
    return np.stack(list(shared_out(vote, draws)), axis=1)


def _worthwhile_ks(part: Problem, rng: Generator) -> list[int]:
    """From the first k with a fair share of the likelihood gain on held-out sequences, up to the
    first that gets most of it, or that is followed only by much smaller gains."""
    halvings = int(np.clip(START_VALUES // len(part.rows.values), 1, MOST_HALVINGS))
    halved = [_held_out_gains(part, rng) for _ in range(halvings)]
    gains = sum(map(sum, halved)) + np.zeros(MOST_CHOSEN + 1)
    if gains.max() < 1e-6 * part.weights.sum():
        return [1]
    steps = np.diff(gains, append=gains[-1])  # what one more cluster gains
    at_elbow = (gains >= gains.max() / 2) & (
        np.maximum.accumulate(steps[::-1])[::-1] < ELBOW * np.roll(steps, 1)
    )
    ks = np.arange(len(gains))
    enough = (gains >= ENOUGH_GAIN * gains.max()) & (steps * (ks - 1) <= SMALL_STEP * gains)
    most = int(np.argmax(at_elbow | enough | (gains >= ENOUGH_GAIN[-1] * gains.max())))
    return [*range(int(np.argmax(gains >= FAIR_GAIN * gains.max())), most), most]


def _held_out_gains(part: Problem, rng: Generator) -> Iterator[Float64s]:
    """For each k, of each random half under a fit to the other."""

    def gains(half: tuple[Float64s, Int64s]) -> Float64s:
        (share, deal), gain = half, np.zeros(MOST_CHOSEN + 1)
        seen = part._replace(weights=part.weights * share).take(np.flatnonzero(share))
        for partition in _ladder(seen, MOST_CHOSEN // 2, deal):
            best = Lifts(partition.sums).gains(part.rows).max(axis=1)
            gain[partition.k] = (best * part.weights * (1 - share)).sum()
        return np.maximum.accumulate(gain)

    # A row that stands for many sequences is on both sides, as its copies would be.
    training = rng.binomial(part.copies, 0.5) / part.copies
    if not training.any() or training.min() == 1:
        return iter(())
    shares = training, 1 - training
    return shared_out(gains, [(each, rng.permutation(np.count_nonzero(each))) for each in shares])


def warm(problem: Problem, k: int | None, rng: Generator, start: Int32s) -> Partition:
    partition = refine(problem, start, sweeps=1)  # more would wander without gaining
    if k is None and partition.k == 1:
        return first(problem, k, rng)
    if k is None:
        merged = merge_closest(problem, partition)
        if merged.information > (1 - NOT_WORTH_KEEPING) * partition.information:
            partition = merged
        partition = _split_if_worthwhile(problem, partition, rng, strictness=1) or partition
    else:
        while partition.k > k:
            partition = merge_closest(problem, partition)
        while partition.k < min(k, problem.rows.size):
            partition = refine(problem, max(_splits(problem, partition, rng), key=_gain).labels)
    # A rival has the edge on the rows that it was fitted on, so one that loses there is out.
    rows, trial = _trial(problem, partition.k, rng)
    held = partition.labels[rows]
    there = Partition(held, problem.take(rows).sums(held, partition.k))
    if not clearly_better(trial.information, there.information):
        return partition
    rival = _extended(problem, rows, trial.labels)
    return rival if clearly_better(rival.information, partition.information) else partition


def _split_if_worthwhile(
    problem: Problem, partition: Partition, rng: Generator, strictness: float
) -> Partition | None:
    """A split that tells much more, or that parts two audiences with little in common."""
    if partition.k >= MOST_GROWN:
        return None
    much = WORTH_A_SPLIT * partition.information if partition.k > 1 else np.inf
    fewest = strictness * max(SMALLEST_AUDIENCE * problem.copies.sum(), FEWEST_IN_AUDIENCE)
    worthwhile = [
        split
        for split in _splits(problem, partition, rng)
        if split.smaller >= fewest and (split.gain > much or split.clarity > strictness)
    ]
    return refine(problem, max(worthwhile, key=_gain).labels) if worthwhile else None


def _trial(problem: Problem, k: int, rng: Generator) -> tuple[Int32s, Partition]:
    """Some of the rows, and a fit to them."""
    rows = _some_rows(problem, rng, at_least=20 * k)
    part = problem.take(rows)
    ladder = _ladder(part, k, rng.permutation(len(rows)))
    return rows, refine(part, next(each for each in ladder if each.k <= k).labels)


def _extended(problem: Problem, rows: Int32s, theirs: Int32s) -> Partition:
    labels = np.full(problem.rows.size, UNASSIGNED, np.int32)
    labels[rows] = theirs
    return refine(problem, labels)


def _ladder(problem: Problem, k: int, deal: Int64s) -> Iterator[Partition]:
    """Partitions into ever fewer clusters, from well above `k` down to one.

    `deal` is a random order of the rows. It is drawn beforehand, so that threads change no result.
    """
    most = min(_top_of_ladder(k), problem.rows.size)
    partition = refine(problem, deal % most, sweeps=5)
    yield partition
    while partition.k > 1:
        partition = merge_closest(problem, partition)
        yield partition


def _top_of_ladder(k: int) -> int:
    """Up to LANES clusters cost the same to sweep."""
    return max(MOST_CHOSEN, min(2 * k, LANES), k + min(k // 3, 8))


def _splits(problem: Problem, partition: Partition, rng: Generator) -> Iterator[_Split]:
    """The halving of each cluster that has two rows or more."""
    for cluster in np.flatnonzero(np.bincount(partition.labels) > 1):
        members = np.flatnonzero(partition.labels == cluster)
        part = problem.take(members)
        halves = refine(part, rng.permutation(len(members)) % 2)
        labels = partition.labels.copy()
        labels[members[halves.labels == 1]] = partition.k
        smaller = np.bincount(halves.labels, part.copies).min()
        supports = part.rows.supports(part.copies, part.width)
        common = np.flatnonzero(supports >= max(smaller / 10, _RARE))
        bits, by_patterns = _apart(halves.sums, common)
        _, by_items = _apart(halves.sums[:, : problem.items], common[common < problem.items])
        clarity = max(by_patterns / CLEAR_BY_PATTERNS, by_items / CLEAR_BY_ITEMS)
        yield _Split(labels, bits / problem.weights.sum(), clarity, smaller)


def _apart(halves: Float32s, common: Int64s) -> tuple[float, float]:
    """The bits that columns tell of the half, and those as a share of all that they could.

    Rare columns fall to one side of any split, so they are pooled and tell nothing.
    """
    masses, kept = halves.sum(axis=1), halves[:, common]
    pooled = np.column_stack([kept, np.maximum(masses - kept.sum(axis=1), 0)]).copy()
    bits = (
        weighted_entropy(pooled.sum(axis=0))
        - weighted_entropy(pooled[0])
        - weighted_entropy(pooled[1])
    )
    return bits, bits / max(weighted_entropy(masses), 1e-9)


def _some_rows(problem: Problem, rng: Generator, at_least: int) -> Int32s:
    """Rows in random order, within the budget of a trial; heavier rows are likelier to be in."""
    order = np.argsort(rng.exponential(size=problem.rows.size) / problem.copies, kind="stable")
    fitting = np.searchsorted(np.cumsum(np.diff(problem.rows.starts)[order]), START_VALUES)
    return rng.permutation(order[: max(int(fitting), at_least)]).astype(np.int32)
