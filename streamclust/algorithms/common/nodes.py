"""The kinds of node that merge. Each is a column of a table, so that scans run along lines."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamclust.kernels import Bools, Float64s, Hashes, kernel, vector_kernel
from streamclust.kernels.intrinsics import popcount


class Means:
    """Vectors under the cosine. A merged node is the midpoint of its parents."""

    def __init__(self, vectors: Float64s) -> None:
        self.table = np.array(vectors.T, np.float64, order="C")
        self._norms = np.sqrt(np.einsum("ij,ij->j", self.table, self.table))

    @property
    def size(self) -> int:
        return len(self._norms)

    @property
    def vectors(self) -> Float64s:
        return self.table.T

    def similarities(self, node: int, first: int) -> Float64s:
        return _cosines(self.table, self._norms, node, first)

    def merge(self, kept: int, gone: int) -> None:
        self.table[:, kept] = midpoint = (self.table[:, kept] + self.table[:, gone]) / 2
        self._norms[kept] = np.sqrt(np.square(midpoint).sum())

    def keep(self, chosen: Bools) -> None:
        self.table, self._norms = self.table.compress(chosen, axis=1), self._norms[chosen]


class Sets:
    """Packed bits under Jaccard's similarity. A merged node is its parents' bits, joined."""

    def __init__(self, bits: NDArray[Any], join: np.ufunc = np.bitwise_and) -> None:
        packed = np.packbits(bits, axis=1)
        packed = np.ascontiguousarray(np.pad(packed, ((0, 0), (0, -packed.shape[1] % 8))))
        self.table: Hashes = np.array(packed.view(np.uint64).T, order="C")
        self._counts = np.bitwise_count(self.table).sum(axis=0, dtype=np.float64)
        self._width, self._join = bits.shape[1], join

    @property
    def size(self) -> int:
        return len(self._counts)

    @property
    def vectors(self) -> Float64s:
        packed = np.array(self.table.T, order="C").view(np.uint8)
        return np.unpackbits(packed, axis=1, count=self._width).astype(np.float64)

    def similarities(self, node: int, first: int) -> Float64s:
        return _jaccards(self.table, self._counts, node, first)

    def merge(self, kept: int, gone: int) -> None:
        self.table[:, kept] = joined = self._join(self.table[:, kept], self.table[:, gone])
        self._counts[kept] = np.bitwise_count(joined).sum()

    def keep(self, chosen: Bools) -> None:
        self.table, self._counts = self.table.compress(chosen, axis=1), self._counts[chosen]


class Averages:
    """Groups of sets under the mean similarity across them. Memory is quadratic in the sets."""

    def __init__(self, sets: Sets) -> None:
        self._totals = np.array([sets.similarities(node, 0) for node in range(sets.size)])
        self._members = np.ones(sets.size)

    @property
    def size(self) -> int:
        return len(self._members)

    def similarities(self, node: int, first: int) -> Float64s:
        return np.asarray(
            self._totals[node, first:] / (self._members[node] * self._members[first:])
        )

    def merge(self, kept: int, gone: int) -> None:
        self._totals[kept] += self._totals[gone]
        self._totals[:, kept] = self._totals[kept]
        self._members[kept] += self._members[gone]

    def keep(self, chosen: Bools) -> None:
        self._totals, self._members = self._totals[np.ix_(chosen, chosen)], self._members[chosen]


@vector_kernel
def _cosines(table: Float64s, norms: Float64s, node: int, first: int) -> Float64s:
    dots = np.zeros(len(norms) - first)
    for line in range(len(table)):
        value, others = table[line, node] / norms[node], table[line, first:]
        if value:
            for other in range(len(dots)):
                dots[other] += value * others[other]
    theirs = norms[first:]
    for other in range(len(dots)):
        dots[other] /= theirs[other]
    return dots


@kernel
def _jaccards(table: Hashes, counts: Float64s, node: int, first: int) -> Float64s:
    shared = np.zeros(len(counts) - first, np.uint64)
    for line in range(len(table)):
        word, others = table[line, node], table[line, first:]
        if word:
            for other in range(len(shared)):
                shared[other] += popcount(word & others[other])
    scores, own, theirs = np.empty(len(shared)), counts[node], counts[first:]
    for other in range(len(shared)):
        scores[other] = shared[other] / max(own + theirs[other] - shared[other], 1.0)
    return scores
