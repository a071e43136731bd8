"""Where the bottleneck's search starts, and how many clusters it ends with.

A fresh fit starts with too many clusters and merges its way down, which escapes the poor optima
that a random start at k falls into. A warm fit starts from the previous labels and changes k only
by a split or a merge that is clearly worth it, so that the other clusters keep their meaning.
"""

import itertools
from collections.abc import Iterator

import numpy as np
from numpy.random import Generator

from streamclust.algorithms.information import Partition, Problem, log_lifts, refine, surprise
from streamclust.algorithms.protocol import UNASSIGNED, clearly_better
from streamclust.kernels import Int32s

MOST_CHOSEN = 12  # the largest k of a first fit
MOST_GROWN = 24  # the largest k that splits may lead to
ENOUGH_GAIN = 0.9  # the share of the best held-out gain that the chosen k must reach
WORTH_A_SPLIT = 0.1  # as shares of the information that the clusters already hold
NOT_WORTH_KEEPING = 0.005
START_VALUES = 400_000  # trial fits see about so many stored values
STARTS = 3


def fresh(problem: Problem, k: int, rng: Generator, starts: int = STARTS) -> Partition:
    rows = _some_rows(problem, rng, at_least=20 * k)
    part = problem.take(rows)
    trials = (next(p for p in _ladder(part, k, rng) if p.k <= k) for _ in range(starts))
    best = max((refine(part, trial.labels) for trial in trials), key=lambda p: p.information)
    labels = np.full(problem.rows.size, UNASSIGNED, np.int32)
    labels[rows] = best.labels
    return refine(problem, labels)


def choose_k(problem: Problem, rng: Generator) -> int:
    """The smallest k that gets most of the likelihood gain on sequences held out of the fit."""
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
            best = part.rows.times(log_lifts(partition.sums)).max(axis=1)
            gain[partition.k] = (best * part.weights * (1 - share)).sum()
        gains += np.maximum.accumulate(gain)
    if gains.max() < 1e-6 * part.weights.sum():
        return 1
    return int(np.argmax(gains >= ENOUGH_GAIN * gains.max()))


def warm(problem: Problem, k: int | None, rng: Generator, start: Int32s) -> Partition:
    partition = refine(problem, start)
    if k is None:
        partition = _adjust_k(problem, partition, rng)
    else:
        while partition.k > k:
            partition = _merge_closest(problem, partition)
        while partition.k < min(k, problem.rows.size):
            partition = _split_best(problem, partition, rng)
    rival = fresh(problem, partition.k, rng, starts=1)
    return rival if clearly_better(rival.information, partition.information) else partition


def _adjust_k(problem: Problem, partition: Partition, rng: Generator) -> Partition:
    if partition.k == 1:
        return fresh(problem, choose_k(problem, rng), rng)
    information = partition.information
    if partition.k < min(MOST_GROWN, problem.rows.size):
        split = _split_best(problem, partition, rng)
        if split.information > (1 + WORTH_A_SPLIT) * information:
            return split
    merged = _merge_closest(problem, partition)
    return merged if merged.information > (1 - NOT_WORTH_KEEPING) * information else partition


def _ladder(problem: Problem, k: int, rng: Generator) -> Iterator[Partition]:
    """Partitions into ever fewer clusters, from well above `k` down to one."""
    most = min(max(MOST_CHOSEN, k + min(k, 8)), problem.rows.size)
    partition = refine(problem, rng.permutation(problem.rows.size) % most, sweeps=5)
    yield partition
    while partition.k > 1:
        partition = _merge_closest(problem, partition)
        yield partition


def _merge_closest(problem: Problem, partition: Partition) -> Partition:
    sums, own = partition.sums, [surprise(row) for row in partition.sums]
    kept, gone = min(
        itertools.combinations(range(partition.k), 2),
        key=lambda pair: surprise(sums[pair[0]] + sums[pair[1]]) - own[pair[0]] - own[pair[1]],
    )
    return refine(problem, np.where(partition.labels == gone, kept, partition.labels), sweeps=1)


def _split_best(problem: Problem, partition: Partition, rng: Generator) -> Partition:
    """Halve the cluster whose halves differ most. One cluster must have two rows or more."""
    best_gain, labels = -np.inf, partition.labels
    for cluster in np.flatnonzero(np.bincount(partition.labels) > 1):
        members = np.flatnonzero(partition.labels == cluster)
        halves = refine(problem.take(members), rng.permutation(len(members)) % 2)
        gain = halves.information * halves.sums.sum()
        if gain > best_gain:
            best_gain, labels = gain, partition.labels.copy()
            labels[members[halves.labels == 1]] = partition.k
    return refine(problem, labels)


def _some_rows(problem: Problem, rng: Generator, at_least: int) -> Int32s:
    """Rows in random order, within the budget of a trial; heavier rows are likelier to be in."""
    order = np.argsort(rng.exponential(size=problem.rows.size) / problem.copies, kind="stable")
    fitting = np.searchsorted(np.cumsum(np.diff(problem.rows.starts)[order]), START_VALUES)
    return rng.permutation(order[: max(int(fitting), at_least)]).astype(np.int32)
