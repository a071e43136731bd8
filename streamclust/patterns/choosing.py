"""A few patterns to stand for each sequence."""

import numpy as np

from streamclust.kernels import Bools, Float64s, Hashes, Int32s, Int64s, lean_kernel
from streamclust.kernels.intrinsics import popcount
from streamclust.patterns.rows import Rows

NONE = -1
_LEAST_SHARE = 0.1  # of the weight of the first, that a further one must have


def edges_of(
    amounts: Rows, table: Float64s, labels: Int64s, rivals: Int64s, against: Bools
) -> Float64s:
    """How much each amount speaks for its row's label, over the other labels and over its rival.

    Or how much it speaks `against` the label. The table has a weight for each pattern and label.
    """
    edges = np.zeros(len(amounts.values))
    _weigh(amounts, np.ascontiguousarray(table), labels, rivals, against, edges)
    return edges


def weightiest(weights: Rows, subjects: Hashes, most: int) -> Int32s:
    """A line for each row, filled up with NONE. Each pattern has a weight above 0, and is made
    mostly of subjects (bits) that those before it lack."""
    chosen = np.full((weights.size, most), NONE, np.int32)
    _choose(weights, subjects, chosen)
    return chosen


@lean_kernel
def _weigh(
    amounts: Rows, table: Float64s, labels: Int64s, rivals: Int64s, against: Bools, out: Float64s
) -> None:
    starts, patterns, values = amounts
    k = table.shape[1]
    for row in range(len(labels)):
        for at in range(starts[row], starts[row + 1] if labels[row] != NONE else 0):
            line, total = table[patterns[at]], 0.0
            for weight in line:
                total += weight
            own = line[labels[row]]
            edge = own - (total - own) / max(k - 1, 1)
            margin = edge if rivals[row] == NONE else own - line[rivals[row]]
            out[at] = (-edge if against[row] else (edge + margin) * (edge > 0)) * values[at]


@lean_kernel
def _choose(weights: Rows, subjects: Hashes, chosen: Int32s) -> None:
    starts, patterns, values = weights
    for row in range(len(chosen)):
        covered, least = np.uint64(0), 0.0
        for place in range(chosen.shape[1]):
            best, most = NONE, least
            for at in range(starts[row], starts[row + 1]):
                own = subjects[patterns[at]]
                if values[at] > most and 2 * popcount(own & ~covered) > popcount(own):
                    best, most = patterns[at], values[at]
            if best == NONE:
                break
            chosen[row, place] = best
            covered |= subjects[best]
            least = max(least, _LEAST_SHARE * most)
