"""A few patterns to stand for each sequence."""

import numpy as np

from streamclust.kernels import Hashes, Int32s, lean_kernel
from streamclust.kernels.intrinsics import popcount
from streamclust.patterns.rows import Rows

NONE = -1
_LEAST_SHARE = 0.1  # of the weight of the first, that a further one must have


def weightiest(weights: Rows, subjects: Hashes, most: int) -> Int32s:
    """A line for each row, filled up with NONE. Each pattern has a weight above 0, and is made
    mostly of subjects (bits) that those before it lack."""
    chosen = np.full((weights.size, most), NONE, np.int32)
    _choose(weights, subjects, chosen)
    return chosen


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
