"""Merge the most similar pair again and again, in memory linear in the number of nodes.

Each node keeps only an upper bound on its similarity to the nodes after it, and is scanned when
its bound is the highest. Nearest-neighbour chains would be wrong here: a merged node can be closer
to a third than both its parents were.
"""

from collections.abc import Iterator
from typing import NamedTuple, Protocol

import numpy as np

from streamclust.kernels import Bools, Float64s, Int64s

TOLERANCE = 1e-9  # scores this close are tied, and a tie goes to the lowest index


class Nodes(Protocol):
    """What is merged, under some similarity."""

    @property
    def size(self) -> int: ...

    def similarities(self, node: int, first: int) -> Float64s:
        """To each node from `first` on."""

    def merge(self, kept: int, gone: int) -> None: ...

    def keep(self, chosen: Bools) -> None:
        """Forget the other nodes, and number these from 0."""


class Merge(NamedTuple):
    """One step: a node is taken into another."""

    kept: int
    gone: int
    similarity: float


def merges(nodes: Nodes, k: int, above: float = -np.inf) -> Iterator[Merge]:
    """Until `k` nodes remain, or no pair is more similar than `above`."""
    slots, left = np.arange(nodes.size), nodes.size
    if left <= k:
        return
    absent = np.zeros(left)  # minus infinity for a node that has gone

    def scan(node: int) -> Float64s:
        scores = nodes.similarities(node, node + 1) + absent[node + 1 :]
        bounds[node] = scores.max(initial=-np.inf)
        return scores

    bounds = np.empty(left)
    for node in range(left):
        scan(node)
    while left > k:
        kept = int(bounds.argmax())
        best, scores = bounds[kept], scan(kept)
        if bounds[kept] < best:
            continue
        if best <= above:
            break
        for rival in np.flatnonzero(bounds[:kept] >= best - TOLERANCE).tolist():
            theirs = scan(rival)
            if bounds[rival] >= best - TOLERANCE:
                kept, scores = rival, theirs
                break
        partner = int(np.argmax(scores >= best - TOLERANCE))
        gone = kept + 1 + partner
        yield Merge(int(slots[kept]), int(slots[gone]), float(scores[partner]))

        nodes.merge(kept, gone)
        bounds[gone] = absent[gone] = -np.inf
        scores = nodes.similarities(kept, 0) + absent
        np.maximum(bounds[:kept], scores[:kept], out=bounds[:kept])
        bounds[kept] = scores[kept + 1 :].max(initial=-np.inf)
        left -= 1
        if 8 * left < 7 * len(slots):
            alive = absent == 0
            nodes.keep(alive)
            slots, bounds, absent = slots[alive], bounds[alive], absent[alive]
    nodes.keep(absent == 0)


def groups_after(steps: list[Merge], size: int) -> Int64s:
    """The remaining node that each first node ended in, numbered in order from 0."""
    homes = np.arange(size)
    for kept, gone, _ in reversed(steps):
        homes[gone] = homes[kept]
    return np.unique(homes, return_inverse=True)[1]


def first_best(scores: Float64s) -> Int64s:
    """Along the last axis, the lowest index that ties with the best."""
    return np.asarray(np.argmax(scores >= scores.max(axis=-1, keepdims=True) - TOLERANCE, axis=-1))
