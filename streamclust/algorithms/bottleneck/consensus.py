"""One partition out of several fits, so that the seed does not decide the story.

Who was put where is itself a table of rows and columns, and the same search runs on it.
"""

import itertools

import numpy as np

from streamclust.algorithms.bottleneck.information import Problem, refine
from streamclust.kernels import Int32s, Int64s
from streamclust.kernels.cores import shared_out
from streamclust.patterns.rows import Rows

_MOST_STARTS = 32


def consensus(problem: Problem, votes: Int32s) -> Int32s:
    """The labels that tell most about those of all the fits. `votes` has a line for each fit."""
    fits, size = votes.shape
    k = int(votes.max()) + 1
    columns = (votes.T + k * np.arange(fits)).astype(np.int32).ravel()
    rows = Rows(fits * np.arange(size + 1), columns, np.full(votes.size, 1 / fits))
    table = Problem(rows, problem.weights, problem.copies, fits * k, fits * k)
    found = shared_out(lambda line: refine(table, line), votes[:_MOST_STARTS])
    return max(found, key=lambda each: each.information).labels


def agreement(votes: Int32s, copies: Int64s) -> float:
    """The mean adjusted Rand index of two fits, as for a large sample."""
    k, indexes = int(votes.max()) + 1, []
    for one, other in itertools.combinations(votes, 2):
        table = np.bincount(one * k + other, copies / copies.sum(), k * k).reshape(k, k)
        both, its, theirs = (np.square(each).sum() for each in (table, table.sum(0), table.sum(1)))
        indexes.append((both - its * theirs) / max((its + theirs) / 2 - its * theirs, 1e-9))
    return float(np.mean(indexes))
