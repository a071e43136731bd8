"""How C4.5 (Quinlan 1993, 1996) chooses a node's split. A missing value is a branch of its own.

A node's rows come sorted by each column, so scoring a column is one walk along them. Entropies are
kept as sums of n log2 n, which a row changes by one term however many classes there are.
"""

from typing import NamedTuple

import numpy as np

from streamclust.kernels import Bools, Float64s, Int32s, kernel, lean_kernel

TOLERANCE = 1e-9
ABSENT = np.inf  # a missing value, where it has to sort last and equal itself
NO_SPLIT = -1


class TrainingSet(NamedTuple):
    """What one tree is grown from."""

    values: Float64s  # a line for each column
    numeric: Bools
    target: int  # the column to predict
    classes: Int32s  # of each row
    class_count: int
    bits: Float64s  # n log2 n, for every n up to the number of rows


@kernel
def best_split(
    training: TrainingSet, orders: Int32s, start: int, stop: int, counts: Int32s
) -> Int32s:
    """The column to split on or NO_SPLIT, and for a numeric one the rows up to its threshold."""
    size, width = stop - start, len(orders)
    whole = training.bits[size]
    for count in counts:
        whole -= training.bits[count]
    gains, spreads, cuts = np.empty(width), np.empty(width), np.empty(width, np.int32)
    left = np.empty(len(counts), np.int32)
    right = np.empty(len(counts), np.int32)
    total, candidates = 0.0, 0
    for column in range(width):
        values, rows = training.values[column], orders[column, start:stop]
        gain, spread, cut = -np.inf, 0.0, 0
        if column != training.target and values[rows[0]] != values[rows[-1]]:
            if training.numeric[column]:
                gain, spread, cut = _threshold(training, values, rows, whole, counts, left, right)
            else:
                gain, spread = _branches(training, values, rows, whole, left)
        gains[column], spreads[column], cuts[column] = gain, spread, cut
        if gain > -np.inf:
            total, candidates = total + gain, candidates + 1
    best, chosen = 0.0, np.empty(2, np.int32)
    chosen[0] = NO_SPLIT
    for column in range(width):
        ratio = gains[column] / spreads[column]
        if gains[column] >= total / max(candidates, 1) - 0.001 and ratio > best + TOLERANCE:
            best, chosen[0], chosen[1] = ratio, column, cuts[column]
    return chosen


@lean_kernel
def _branches(
    training: TrainingSet, values: Float64s, rows: Int32s, whole: float, seen: Int32s
) -> tuple[float, float]:
    """The gain and the split information of a branch for each value."""
    classes, bits = training.classes, training.bits
    for label in range(len(seen)):
        seen[label] = 0
    sizes = purity = 0.0
    first = sizeable = 0
    for at in range(len(rows)):
        seen[classes[rows[at]]] += 1
        if at + 1 == len(rows) or values[rows[at + 1]] != values[rows[at]]:
            for row in rows[first : at + 1]:
                purity += bits[seen[classes[row]]]
                seen[classes[row]] = 0
            sizes += bits[at + 1 - first]
            sizeable += at > first
            first = at + 1
    gain = (whole - sizes + purity) / len(rows)
    return gain if sizeable >= 2 else -np.inf, (bits[len(rows)] - sizes) / len(rows)


@lean_kernel
def _threshold(
    training: TrainingSet,
    values: Float64s,
    rows: Int32s,
    whole: float,
    counts: Int32s,
    left: Int32s,
    right: Int32s,
) -> tuple[float, float, int]:
    """The gain and the split information of the best threshold, and the rows up to it."""
    classes, bits, size = training.classes, training.bits, len(rows)
    for label in range(len(counts)):
        left[label], right[label] = 0, counts[label]
    known = size
    while values[rows[known - 1]] == ABSENT:
        known -= 1
        right[classes[rows[known]]] -= 1
    purity = 0.0
    for label in range(len(counts)):
        purity += bits[right[label]] + bits[counts[label] - right[label]]
    least = min(25.0, max(2.0, 0.1 * known / training.class_count)) - TOLERANCE
    best, best_sizes, cut, allowed = -np.inf, 0.0, 0, 0
    for at in range(1, known):
        label = classes[rows[at - 1]]
        a, b = left[label], right[label]
        purity += bits[a + 1] - bits[a] + bits[b - 1] - bits[b]
        left[label], right[label] = a + 1, b - 1
        if values[rows[at]] != values[rows[at - 1]] and at >= least and known - at >= least:
            allowed += 1
            sizes = bits[at] + bits[known - at] + bits[size - known]
            if purity - sizes > best + TOLERANCE * size:
                best, best_sizes, cut = purity - sizes, sizes, at
    gain = (whole + best - np.log2(max(allowed, 1))) / size
    return gain if gain > TOLERANCE else -np.inf, (bits[size] - best_sizes) / size, cut
