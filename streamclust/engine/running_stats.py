"""Pattern supports and centre sums, which sequences enter and leave."""

import numpy as np

from streamclust.algorithms.protocol import Clusterer
from streamclust.columns.stored import Stored
from streamclust.kernels import Int32s, Int64s, lean_kernel
from streamclust.patterns.protocol import Matched
from streamclust.patterns.rows import Rows

# Sums are integers in this unit, so that leaving undoes entering exactly, however long we run.
FIXED_POINT = 2.0**24


class RunningStats:
    """Of the closed sequences in a window, under one fit. They always equal a recount."""

    def __init__(self, clusterer: Clusterer) -> None:
        self.supports = np.zeros(clusterer.patterns.size, np.int64)
        self.sums = np.zeros((clusterer.k, clusterer.width), np.int64)
        self.sizes = np.zeros(clusterer.k, np.int64)

    def add(self, matched: Matched, vectors: Rows, labels: Int32s, sign: int) -> None:
        """Sequences enter (1) or leave (-1) the supports and the sums of their clusters."""
        _add_presence(self.supports, matched.counts.columns, sign)
        _add_vectors(self.sums, self.sizes, vectors, labels, sign)

    def save(self) -> Stored:
        return {
            "supports": self.supports.copy(),
            "sums": self.sums.copy(),
            "sizes": self.sizes.copy(),
        }

    def restore(self, stored: Stored) -> None:
        self.supports, self.sums, self.sizes = stored["supports"], stored["sums"], stored["sizes"]


@lean_kernel
def _add_presence(supports: Int64s, columns: Int32s, sign: int) -> None:
    for column in columns:
        supports[column] += sign


@lean_kernel
def _add_vectors(sums: Int64s, sizes: Int64s, vectors: Rows, labels: Int32s, sign: int) -> None:
    starts, columns, values = vectors
    for row in range(len(labels)):
        if labels[row] >= 0:
            sizes[labels[row]] += sign
            total = sums[labels[row]]
            for at in range(starts[row], starts[row + 1]):
                total[columns[at]] += sign * np.int64(values[at] * FIXED_POINT + 0.5)
