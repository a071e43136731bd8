"""Partitions of weighted rows that keep the most information about the columns.

The search is the sequential information bottleneck (Slonim, Friedman and Tishby 2002): take each
row out of its cluster and put it where it loses least. Rows are distributions: each sums to 1.
"""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamclust.columns.ragged import distinct
from streamclust.kernels import (
    Float32s,
    Float64s,
    Int32s,
    Int64s,
    lean_kernel,
    vector_kernel,
)
from streamclust.kernels.lanes import (
    LANES,
    binary_parts,
    in_lanes,
    load,
    not_below_zero,
    store,
    zeros,
)
from streamclust.patterns.rows import Rows

MAX_SWEEPS = 15
SETTLED = 0.005  # stop once a sweep moves less than this share of the weight
SMOOTHING = 0.1  # the share of the overall mean in every centre
# Adding x to a sum S raises S ln S by x (1 + ln(S + c x)), with c between 1/e (S is 0) and 1/2
# (S is large). Fixing c leaves one logarithm a term, and nothing that cancels in float32.
_SHARE = 0.42


class Problem(NamedTuple):
    """The weighted rows that are to be clustered."""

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
    """A label for each row, with the clusters' sums."""

    labels: Int32s
    sums: Float32s  # of each cluster's rows; none is empty

    @property
    def k(self) -> int:
        return len(self.sums)

    @property
    def information(self) -> float:
        """Mutual information between cluster and column, in bits."""
        whole = self.sums.sum(axis=0)
        return float(
            (weighted_entropy(whole) - sum(map(weighted_entropy, self.sums))) / whole.sum()
        )


class Lifts:
    """ln(centre / overall mean), for each cluster and column."""

    def __init__(self, sums: Float32s) -> None:
        totals = sums.astype(np.float64) + 1e-12
        lifts = (totals / totals.sum(axis=1, keepdims=True)) / (totals.sum(axis=0) / totals.sum())
        lifts[:, ~sums.any(axis=0)] = 1  # or a pattern that none has would favour the smallest
        self._k, self._table = len(sums), in_lanes(np.log((1 - SMOOTHING) * lifts + SMOOTHING))

    @cached_property
    def table(self) -> Float64s:
        """With a line for each column of the sums."""
        return self._table[:, : self._k].astype(np.float64)

    def gains(self, rows: Rows) -> Float64s:
        """How much likelier each row is in each cluster than overall."""
        products = np.empty((rows.size, self._table.shape[1]), np.float32)
        _multiply(rows, self._table, products)
        return products[:, : self._k].astype(np.float64)


def refine(problem: Problem, labels: NDArray[Any], sweeps: int = MAX_SWEEPS) -> Partition:
    """Improve a labelling, and place rows labelled -1. Clusters keep their order."""
    labels = labels.astype(np.int32)
    used = distinct(labels[labels >= 0])
    labels[labels >= 0] = np.searchsorted(used, labels[labels >= 0])
    return _swept(problem, labels, problem.sums(labels, len(used)), sweeps)


def merge_closest(problem: Problem, partition: Partition) -> Partition:
    """One cluster fewer, by joining the two that it loses least to join."""
    labels, sums = partition
    kept, gone = _closest_pair(sums, np.empty(len(sums)), np.empty_like(sums[0]))
    merged = np.delete(sums, gone, axis=0)
    merged[kept] += sums[gone]
    return _swept(problem, np.where(labels == gone, kept, labels - (labels > gone)), merged, 1)


def _swept(problem: Problem, labels: Int32s, sums: Float32s, sweeps: int) -> Partition:
    k, table = len(sums), in_lanes(sums)
    for _ in range(sweeps):
        moved = _sweep(problem.rows, problem.weights, labels, k, table)
        if moved <= SETTLED * problem.weights.sum():
            break
    # Rounding can leave a little less than nothing.
    return Partition(labels, np.maximum(table.T[:k], 0, order="C"))


@lean_kernel
def log2(number: Any) -> Any:
    """Of lanes or a float32, within 0.0002 of the real thing, which does not vectorise."""
    exponent, f = binary_parts(number)
    tail = np.float32(0.317) + f * np.float32(-0.0803)
    return exponent + f * (np.float32(1.43807) + f * (np.float32(-0.67477) + f * tail))


@vector_kernel
def weighted_entropy(sums: Float32s) -> float:
    """Entropy times weight: the bits that it takes to describe a cluster's rows."""
    weight = spread = 0.0
    for at in range(len(sums)):
        weight += sums[at]
        spread += sums[at] * log2(sums[at])
    return float(weight * log2(np.float32(weight)) - spread)


@vector_kernel
def _closest_pair(sums: Float32s, alone: Float64s, joint: Float32s) -> tuple[int, int]:
    least, pair = np.inf, (0, 0)
    for one in range(len(sums)):
        alone[one] = weighted_entropy(sums[one])
        for other in range(one):
            for at in range(len(joint)):
                joint[at] = sums[one, at] + sums[other, at]
            loss = weighted_entropy(joint) - alone[one] - alone[other]
            if loss < least:
                least, pair = loss, (other, one)
    return pair


def _sweep(rows: Rows, weights: Float64s, labels: Int32s, k: int, sums: Float32s) -> float:
    """Move each row to its best cluster in turn, and return the weight that moved."""
    width = sums.shape[1]
    totals, scratch = np.zeros((2, width)), np.zeros((3, width), np.float32)
    return _move_rows(rows, weights, labels, k, sums, totals, scratch)


@lean_kernel
def _move_rows(
    rows: Rows,
    weights: Float64s,
    labels: Int32s,
    k: int,
    sums: Float32s,
    totals: Float64s,
    scratch: Float32s,
) -> float:
    starts, columns, values = rows
    sizes, members = totals[0], totals[1]
    for row in range(len(labels)):
        if labels[row] >= 0:
            sizes[labels[row]] += weights[row]
            members[labels[row]] += 1
    own, gains, joined = scratch[0], scratch[1], scratch[2]
    moved = 0.0
    for row in range(len(labels)):
        old: Any = np.int64(labels[row])
        if old >= 0 and members[old] == 1:
            continue
        weight = weights[row]
        own[old] = weight * (old >= 0)
        _joining(rows, row, _SHARE * weight, own, sums, gains)
        for cluster in range(len(joined)):
            joined[cluster] = sizes[cluster] - own[cluster] + _SHARE * weight
        for first in range(0, len(gains), LANES):
            store(gains, first, load(gains, first) - log2(load(joined, first)))
        best, new = np.float32(-np.inf), old
        for cluster in range(k):
            if gains[cluster] > best:
                best, new = gains[cluster], cluster
        own[old] = 0
        if new != old:
            for cluster, change in ((old, -weight), (new, weight)):
                if cluster >= 0:
                    for at in range(starts[row], starts[row + 1]):
                        sums[columns[at], cluster] += change * values[at]
                    sizes[cluster] += change
                    members[cluster] += 1 if change > 0 else -1
            labels[row] = new
            moved += weight
    return moved


@lean_kernel
def _joining(
    rows: Rows, row: int, share: float, own: Float32s, sums: Float32s, gains: Float32s
) -> None:
    """How well a row goes with each cluster, once its `own` weight has been taken out of it."""
    for first in range(0, len(gains), LANES):
        gain, inside = zeros(), load(own, first)
        joint, value = zeros(), np.float32(0)
        for at in range(np.uint64(rows.starts[row]), np.uint64(rows.starts[row + 1])):
            gain = gain + log2(joint) * value  # a round late, so that it need not wait for its load
            value = np.float32(rows.values[at])
            others = load(sums, rows.columns[at] * len(gains) + first) - inside * value
            joint = not_below_zero(others) + np.float32(share) * value
        store(gains, first, gain + log2(joint) * value)


@lean_kernel
def _multiply(rows: Rows, table: Float32s, products: Float32s) -> None:
    width = table.shape[1]
    for row in range(len(products)):
        for first in range(0, width, LANES):
            product = zeros()
            for at in range(rows.starts[row], rows.starts[row + 1]):
                product = product + load(table, rows.columns[at] * width + first) * rows.values[at]
            store(products, row * width + first, product)
