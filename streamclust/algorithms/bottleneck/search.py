"""Where the bottleneck's search starts, and how many clusters it ends with.

A fresh fit starts with too many clusters and merges its way down, which escapes the poor optima
that a random start at k falls into. A warm fit starts from the previous labels and changes k only
by a split or a merge that is clearly worth it, so that the other clusters keep their meaning.
"""

import operator
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from streamclust.algorithms.bottleneck.information import (
    Lifts,
    Partition,
    Problem,
    merge_closest,
    refine,
    weighted_entropy,
)
from streamclust.algorithms.protocol import UNASSIGNED, clearly_better
from streamclust.kernels import Float32s, Int32s, Int64s

MOST_CHOSEN = 12  # the largest k of a first fit
MOST_GROWN = 24  # the largest k that splits may lead to
ENOUGH_GAIN = 0.9  # the share of the best held-out gain that the chosen k must reach
WORTH_A_SPLIT = 0.15  # as shares of the information that the clusters already hold
NOT_WORTH_KEEPING = 0.005
CLEAR_BY_PATTERNS, CLEAR_BY_ITEMS = 0.65, 0.5  # variants of one behaviour still share its items
SMALLEST_AUDIENCE = 0.04  # as a share of the sample
FEWEST_IN_AUDIENCE = 12
_RARE = 5  # sequences
ELBOW = 0.3  # a cluster that gains less than this share of what the one before it did is too many
START_VALUES = 400_000  # trial fits see about so many stored values
STARTS = 3
FEW_ROWS, STARTS_IF_FEW = 500, 10  # few rows leave many poor optima, and are quick to fit


class _Split(NamedTuple):
    labels: Int32s
    gain: float  # in information
    clarity: float  # over 1 if the halves have clearly little in common
    smaller: float  # sequences in the smaller half


_gain = operator.attrgetter("gain")


def fresh(problem: Problem, k: int, rng: Generator) -> Partition:
    starts = STARTS_IF_FEW if problem.rows.size < FEW_ROWS else STARTS
    return _extended(problem, *_trial(problem, k, rng, starts))


def choose_k(problem: Problem, rng: Generator) -> int:
    """The smallest k that gets most of the likelihood gain on held-out sequences, or that
    is followed only by much smaller gains."""
    part = problem.take(_some_rows(problem, rng, at_least=20 * MOST_CHOSEN))
    # A row that stands for many sequences is on both sides, as its copies would be.
    training = rng.binomial(part.copies, 0.5) / part.copies
    if not training.any() or training.min() == 1:
        return 1
    gains = np.zeros(MOST_CHOSEN + 1)
    for share in training, 1 - training:
        seen = part._replace(weights=part.weights * share).take(np.flatnonzero(share))
        gain = np.zeros_like(gains)
        for partition in _ladder(seen, MOST_CHOSEN // 2, rng):
            best = Lifts(partition.sums).gains(part.rows).max(axis=1)
            gain[partition.k] = (best * part.weights * (1 - share)).sum()
        gains += np.maximum.accumulate(gain)
    if gains.max() < 1e-6 * part.weights.sum():
        return 1
    steps = np.diff(gains, append=gains[-1])  # what one more cluster gains
    at_elbow = (gains >= gains.max() / 2) & (
        np.maximum.accumulate(steps[::-1])[::-1] < ELBOW * np.roll(steps, 1)
    )
    return int(np.argmax(at_elbow | (gains >= ENOUGH_GAIN * gains.max())))


def first(problem: Problem, k: int | None, rng: Generator) -> Partition:
    partition = fresh(problem, k or choose_k(problem, rng), rng)
    # Laxer than later, so that no borderline split is left to be born on a steady stream.
    while k is None and (split := _split_if_worthwhile(problem, partition, rng, strictness=0.95)):
        partition = split
    return partition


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
    rows, trial = _trial(problem, partition.k, rng, starts=1)
    held = partition.labels[rows]
    there = Partition(held, problem.take(rows).sums(held, partition.k))
    if not clearly_better(trial.information, there.information):
        return partition
    rival = _extended(problem, rows, trial)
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


def _trial(problem: Problem, k: int, rng: Generator, starts: int) -> tuple[Int32s, Partition]:
    """Some of the rows, and the best of several fits to them."""
    rows = _some_rows(problem, rng, at_least=20 * k)
    part = problem.take(rows)
    fits = (next(p for p in _ladder(part, k, rng) if p.k <= k) for _ in range(starts))
    return rows, max((refine(part, fit.labels) for fit in fits), key=lambda p: p.information)


def _extended(problem: Problem, rows: Int32s, trial: Partition) -> Partition:
    labels = np.full(problem.rows.size, UNASSIGNED, np.int32)
    labels[rows] = trial.labels
    return refine(problem, labels)


def _ladder(problem: Problem, k: int, rng: Generator) -> Iterator[Partition]:
    """Partitions into ever fewer clusters, from well above `k` down to one."""
    most = min(max(MOST_CHOSEN, k + min(k, 8)), problem.rows.size)
    partition = refine(problem, rng.permutation(problem.rows.size) % most, sweeps=5)
    yield partition
    while partition.k > 1:
        partition = merge_closest(problem, partition)
        yield partition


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
