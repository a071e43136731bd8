"""Partitions of weighted rows that keep the most information about the columns.

The search is the sequential information bottleneck (Slonim, Friedman and Tishby 2002): take each
row out of its cluster and put it where it loses least. Rows are distributions: each sums to 1.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamclust.intrinsics import bits_of
from streamclust.kernels import Float32s, Float64s, Int32s, Int64s, vector_kernel
from streamclust.patterns.rows import Rows
from streamclust.sequences.ragged import distinct

MAX_SWEEPS = 15
SETTLED = 0.005  # stop once a sweep moves less than this share of the weight
SMOOTHING = 0.1  # the share of the overall mean in every centre


class Problem(NamedTuple):
    rows: Rows
    weights: Float64s
    copies: Int64s  # how many sequences each row stands for
    width: int
    items: int  # the first so many columns are single items

    def take(self, rows: Any) -> "Problem":
        weights, copies = self.weights[rows], self.copies[rows]
        return self._replace(rows=self.rows.take(rows), weights=weights, copies=copies)

    def sums(self, labels: Int32s, k: int) -> Float32s:
        return self.rows.totals(labels, self.weights, (k, self.width)).astype(np.float32)


class Partition(NamedTuple):
    labels: Int32s
    sums: Float32s  # of each cluster's rows; none is empty

    @property
    def k(self) -> int:
        return len(self.sums)

    @property
    def information(self) -> float:
        """Mutual information between cluster and column, in bits."""
        whole = self.sums.sum(axis=0)
        return float((surprise(whole) - sum(map(surprise, self.sums))) / whole.sum())


def log_lifts(sums: Float32s) -> Float64s:
    """ln(centre / overall mean), with a line for each column and an entry for each cluster."""
    totals = sums.astype(np.float64) + 1e-12
    lifts = (totals / totals.sum(axis=1, keepdims=True)) / (totals.sum(axis=0) / totals.sum())
    return np.ascontiguousarray(np.log((1 - SMOOTHING) * lifts + SMOOTHING).T)


def refine(problem: Problem, labels: NDArray[Any], sweeps: int = MAX_SWEEPS) -> Partition:
    """Improve a labelling, and place rows labelled -1. Clusters keep their order."""
    labels = labels.astype(np.int32)
    used = distinct(labels[labels >= 0])
    labels[labels >= 0] = np.searchsorted(used, labels[labels >= 0])
    return _swept(problem, labels, problem.sums(labels, len(used)), sweeps)


def merge_closest(problem: Problem, partition: Partition) -> Partition:
    """One cluster fewer, by joining the two that it loses least to join."""
    labels, sums = partition
    kept, gone = _closest_pair(sums)
    merged = np.delete(sums, gone, axis=0)
    merged[kept] += sums[gone]
    return _swept(problem, np.where(labels == gone, kept, labels - (labels > gone)), merged, 1)


def _swept(problem: Problem, labels: Int32s, sums: Float32s, sweeps: int) -> Partition:
    columns, values = problem.rows.columns.view(np.uint32), problem.rows.values.astype(np.float32)
    for _ in range(sweeps):
        moved = _sweep(problem.rows.starts, columns, values, problem.weights, labels, sums)
        if moved <= SETTLED * problem.weights.sum():
            break
    return Partition(labels, np.maximum(sums, 0))  # rounding can leave a little less than nothing


@vector_kernel
def log2(number: np.float32) -> np.float32:
    """Within 0.0002 of the real thing, which does not vectorise: exponent plus a quartic."""
    bits = bits_of(number)
    f = np.float32(np.int32(bits & 0x7FFFFF)) * np.float32(2.0**-23)
    tail = np.float32(0.317) + f * np.float32(-0.0803)
    curve = f * (np.float32(1.43807) + f * (np.float32(-0.67477) + f * tail))
    return np.float32(np.int32((bits >> 23) - 127)) + curve


@vector_kernel
def surprise(sums: Float32s) -> float:
    """Entropy times weight: the bits that it takes to describe a cluster's rows."""
    weight = spread = 0.0
    for at in range(len(sums)):
        weight += sums[at]
        spread += sums[at] * log2(sums[at])
    return float(weight * log2(np.float32(weight)) - spread)


@vector_kernel
def _closest_pair(sums: Float32s) -> tuple[int, int]:
    alone, joint = np.zeros(len(sums)), np.zeros_like(sums[0])
    least, pair = np.inf, (0, 0)
    for one in range(len(sums)):
        alone[one] = surprise(sums[one])
        for other in range(one):
            for at in range(len(joint)):
                joint[at] = sums[one, at] + sums[other, at]
            loss = surprise(joint) - alone[one] - alone[other]
            if loss < least:
                least, pair = loss, (other, one)
    return pair


@vector_kernel
def _sweep(
    starts: Any, columns: Any, values: Float32s, weights: Float64s, labels: Int32s, sums: Float32s
) -> float:
    """Move each row to its best cluster in turn, and return the weight that moved.

    Adding x to a sum S raises S ln S by x (1 + ln(S + c x)), with c between 1/e (S is 0) and 1/2
    (S is large). Fixing c leaves one logarithm a term, and nothing that cancels in float32.
    """
    sizes = np.zeros(len(sums))
    members = np.zeros(len(sums), np.int64)
    for row in range(len(labels)):
        if labels[row] >= 0:
            sizes[labels[row]] += weights[row]
            members[labels[row]] += 1
    moved = 0.0
    for row in range(len(labels)):
        old: Any = np.int64(labels[row])
        weight = np.float32(weights[row])
        if old >= 0 and members[old] == 1:
            continue
        where, what = columns[starts[row] : starts[row + 1]], values[starts[row] : starts[row + 1]]
        share = np.float32(0.42) * weight
        best, new = np.float32(-np.inf), old
        for cluster in range(len(sums)):
            total, own = sums[cluster], weight if cluster == old else np.float32(0)
            gain = np.float32(0)
            for at in range(len(where)):
                others = max(total[where[at]] - own * what[at], np.float32(0))
                gain += what[at] * log2(others + share * what[at])
            score = gain - log2(np.float32(sizes[cluster] - own + share))
            if score > best:
                best, new = score, cluster
        if new != old:
            for cluster, change in ((old, -weight), (new, weight)):
                if cluster >= 0:
                    for at in range(len(where)):
                        sums[cluster, where[at]] += change * what[at]
                    sizes[cluster] += change
                    members[cluster] += 1 if change > 0 else -1
            labels[row] = new
            moved += weights[row]
    return moved
