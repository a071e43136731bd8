"""Multiway C4.5 trees, each predicting one column of a table from all the others."""

import math
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamclust.kernels import Bools, Float64s, Int32s, kernel, lean_kernel
from streamclust.tabular.detectives.splits import (
    ABSENT,
    NO_SPLIT,
    TOLERANCE,
    TrainingSet,
    best_split,
)

MAX_BINS = 32
_CONFIDENCE, _Z = 0.25, 0.6744897501960817

# A node comes after its parent. Its rows have `low < value <= high` in `column`, or for a category
# or a missing value, `value == high`. They lie between `start` and `stop` while the tree grows.
_COUNTS = "parent", "depth", "column", "start", "stop", "errors", "majority"
NODE = np.dtype([("low", "f8"), ("high", "f8"), *((name, "i4") for name in _COUNTS)], align=True)


class Tree(NamedTuple):
    """A decision tree that predicts one column from the others."""

    target: int
    edges: Float64s | None  # of the bins that are a numeric target's classes
    nodes: NDArray[Any]
    leaves: Int32s  # the node that each row ends in, after pruning and cutting
    levels: int  # before cutting; a lone root is one level


def grow_trees(
    matrix: Float64s, numeric: Bools, weights: Float64s, threads: int | None
) -> list[Tree]:
    """A tree for each column of positive weight, cut to that share of its levels."""
    values = np.ascontiguousarray(np.where(np.isnan(matrix), ABSENT, matrix).T)
    orders = np.argsort(values, axis=1).astype(np.int32)
    sizes = np.arange(len(matrix) + 1, dtype=np.float64)
    bits = sizes * np.log2(np.maximum(sizes, 1))

    def tree_for(target: int) -> Tree:
        classes, edges = _classes(values[target], numeric[target])
        names, classes = np.unique(classes, return_inverse=True)
        training = TrainingSet(values, numeric, target, classes.astype(np.int32), len(names), bits)
        nodes, ends = np.zeros(2 * len(matrix), NODE), np.zeros(len(matrix), np.int32)
        nodes = nodes[: _grow(training, orders.copy(), nodes, ends)].copy()
        nodes["majority"] = names[nodes["majority"]]
        homes = _pruned(nodes)
        levels = int(nodes["depth"][homes].max()) + 1
        kept = max(1, math.floor(levels * weights[target] + 0.5 + TOLERANCE))
        cut = _homes(nodes["parent"].copy(), nodes["depth"] >= kept - 1)
        return Tree(target, edges, nodes, cut[homes[ends]], levels)

    targets = np.flatnonzero(weights > 0).tolist()
    if threads == 1:  # a stopping service would wait for a pool's threads
        return list(map(tree_for, targets))
    with ThreadPoolExecutor(threads) as pool:
        return list(pool.map(tree_for, targets))


def _classes(values: Float64s, numeric: bool) -> tuple[NDArray[Any], Float64s | None]:
    """Each row's category or equal-width bin, with -1 for a missing value, and the bins' edges."""
    known = np.unique(values[values != ABSENT])
    if not numeric or not len(known):
        return np.where(values == ABSENT, -1, values), None
    span = known[-1] - known[0]
    root = math.sqrt(span if (known == known.round()).all() else len(known))
    bins = max(2, min(math.floor(root + 0.5), MAX_BINS, len(known)))
    classes = np.minimum(bins - 1, np.floor((values - known[0]) * bins / (span or 1)))
    return np.where(values == ABSENT, -1, classes), np.linspace(known[0], known[-1], bins + 1)


def _pruned(nodes: NDArray[Any]) -> Int32s:
    """The node that stands for each node, once the splits that do not pay are undone."""
    parents, errors = nodes["parent"].copy(), nodes["errors"].astype(np.float64)
    size = (nodes["stop"] - nodes["start"]).astype(np.float64)
    rate = (errors + 0.5) / size
    margin = _Z * np.sqrt(rate / size - rate**2 / size + _Z**2 / (4 * size**2))
    bound = (rate + _Z**2 / (2 * size) + margin) / (1 + _Z**2 / size)
    pessimistic_errors = size * np.where(errors == 0, 1 - _CONFIDENCE ** (1 / size), bound)
    is_leaf = np.ones(len(nodes), bool)
    is_leaf[parents[1:]] = False
    _prune(parents, errors, 0.0, is_leaf)
    _prune(parents, pessimistic_errors, 0.1, is_leaf)
    return _homes(parents, is_leaf)


@kernel
def _prune(parents: Int32s, costs: Float64s, slack: float, is_leaf: Bools) -> None:
    """Bottom up, make a leaf of each node that then costs at most `slack` more."""
    below = np.zeros(len(parents))
    for node in range(len(parents) - 1, -1, -1):
        is_leaf[node] |= costs[node] <= below[node] + slack
        below[parents[node]] += costs[node] if is_leaf[node] else below[node]


@kernel
def _homes(parents: Int32s, is_leaf: Bools) -> Int32s:
    """The highest leaf above each node, or else the node itself."""
    homes = np.empty(len(parents), np.int32)
    homes[0] = 0
    for node in range(1, len(parents)):
        above = homes[parents[node]]
        homes[node] = above if is_leaf[above] else node
    return homes


@kernel
def _grow(training: TrainingSet, orders: Int32s, nodes: NDArray[Any], ends: Int32s) -> int:
    """Fill in the nodes and the one that each row ends in. Returns the number of nodes."""
    counts = np.empty(training.class_count, np.int32)
    spare = np.empty(len(ends), np.int32)
    free = np.empty(len(nodes), np.int32)
    nodes[0]["stop"] = len(ends)
    at, size = 0, 1
    while at < size:
        node = nodes[at]
        start, stop = node["start"], node["stop"]
        for label in range(len(counts)):
            counts[label] = 0
        for row in orders[0, start:stop]:
            counts[training.classes[row]] += 1
        for label in range(len(counts)):
            if counts[label] > counts[node["majority"]]:
                node["majority"] = label
        node["errors"] = stop - start - counts[node["majority"]]
        if node["errors"] > 0 and stop - start >= 4:
            split = best_split(training, orders, start, stop, counts)
            if split[0] != NO_SPLIT:
                first, rows = size, orders[split[0], start:stop]
                size = _add_children(training, nodes, at, size, split, rows, ends)
                # Every column's order is dealt out to the children, and so stays sorted.
                for order in orders:
                    for child in range(first, size):
                        free[child] = nodes[child]["start"]
                    for row in order[start:stop]:
                        spare[free[ends[row]]] = row
                        free[ends[row]] += 1
                    for place in range(start, stop):
                        order[place] = spare[place]
        at += 1
    return size


@lean_kernel
def _add_children(
    training: TrainingSet,
    nodes: NDArray[Any],
    parent: int,
    size: int,
    split: Int32s,
    rows: Int32s,
    ends: Int32s,
) -> int:
    column, cut = split[0], split[1]
    values, numeric, start = (
        training.values[column],
        training.numeric[column],
        nodes[parent]["start"],
    )
    for at in range(len(rows)):
        value = values[rows[at]]
        exact = value == ABSENT or not numeric
        if at == 0 or (value != values[rows[at - 1]] and (exact or at == cut)):
            child = nodes[size]
            size += 1
            child["parent"], child["depth"] = parent, nodes[parent]["depth"] + 1
            child["column"], child["start"] = column, start + at
            if exact:
                child["low"] = child["high"] = value
            else:
                threshold = values[rows[cut - 1]]
                child["low"] = threshold if at else -np.inf
                child["high"] = np.inf if at else threshold
        nodes[size - 1]["stop"] = start + at + 1
        ends[rows[at]] = size - 1
    return size
