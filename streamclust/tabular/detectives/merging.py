"""Dissolving small groups, smallest first: each of their rows joins the nearest other group."""

from typing import NamedTuple

import numpy as np

from streamclust.kernels import Float64s, Int32s, Int64s, kernel, lean_kernel
from streamclust.tabular.detectives.seeds import Space, by_first_member, measure
from streamclust.tabular.detectives.splits import TOLERANCE

_END = -1
_AT_ONCE = 2000  # groups in one call, as a kernel cannot be interrupted


class _Groups(NamedTuple):
    """Groups of rows as linked lists, with seeds that follow as rows move."""

    labels: Int32s  # of each row
    links: Int64s  # from each row to the next of its group
    heads: Int64s
    firsts: Int64s  # the lowest row in each slot, which settles ties
    sizes: Int64s
    sums: Float64s  # numeric column: of the values; categorical: the least that the mode leads by
    known: Float64s  # how many values that is
    seeds: Float64s  # a line per column, with the living groups in the first slots
    slots: Int64s  # of each group
    owners: Int64s  # of each slot
    category_counts: Int64s  # zeros, one for each category


def dissolve(space: Space, points: Float64s, labels: Int32s, min_size: int, most: int) -> Int32s:
    """Go on until every group has `min_size` rows and there are no more than `most`."""
    living = int(labels.max()) + 1
    if living <= most and np.bincount(labels).min() >= min_size:
        return labels
    groups = _Groups(
        labels=labels.copy(),
        links=np.full(len(points), _END),
        heads=np.full(living, _END),
        firsts=np.full(living, len(points)),
        sizes=np.zeros(living, np.int64),
        sums=np.zeros((living, points.shape[1])),
        known=np.zeros((living, points.shape[1])),
        seeds=np.repeat(space.middle(points).T, living, axis=1),
        slots=np.arange(living),
        owners=np.arange(living),
        category_counts=np.zeros(space.categories.max(), np.int64),
    )
    _join(space, points, groups, np.arange(len(points)))
    while True:
        alive = groups.owners[:living]
        size = groups.sizes[alive].min()
        keep = 1 if size < min_size else most
        if living <= keep:
            return by_first_member(groups.labels)
        # Groups only grow, so the smallest keep their order until they are no longer smallest.
        smallest = np.flatnonzero(groups.sizes[alive] == size)
        queue = alive[smallest[np.argsort(groups.firsts[smallest])[:_AT_ONCE]]]
        living = _dissolve(space, points, groups, queue, living, keep)


@kernel
def _dissolve(
    space: Space, points: Float64s, groups: _Groups, queue: Int64s, living: int, keep: int
) -> int:
    size, firsts = groups.sizes[queue[0]], groups.firsts
    rows, distances = np.empty(size, np.int64), np.empty(living)
    for group in queue:
        if living <= keep or groups.sizes[group] != size:
            continue
        living -= 1
        slot, last = groups.slots[group], groups.owners[living]
        groups.slots[last], groups.owners[slot], firsts[slot] = slot, last, firsts[living]
        for line in groups.seeds:
            line[slot] = line[living]
        row = groups.heads[group]
        for at in range(size):
            limit = measure(space, points[row], groups.seeds, distances[:living]) + TOLERANCE
            first = len(points)
            for slot in range(living):
                # Without a branch, so that it vectorises.
                first = min(first, firsts[slot] + len(points) * (distances[slot] > limit))
            groups.labels[row] = groups.labels[first]
            rows[at], row = row, groups.links[row]
        _join(space, points, groups, rows)
    return living


@lean_kernel
def _join(space: Space, points: Float64s, groups: _Groups, rows: Int64s) -> None:
    """Add rows to the groups that they are labelled with, and move those groups' seeds."""
    for row in rows:
        group = groups.labels[row]
        groups.links[row], groups.heads[group] = groups.heads[group], row
        groups.sizes[group] += 1
        slot, sums, known = groups.slots[group], groups.sums[group], groups.known[group]
        groups.firsts[slot] = min(groups.firsts[slot], row)
        for column in range(len(sums)):
            value, line = points[row, column], groups.seeds[column]
            if value != value:
                continue
            if space.categories[column]:
                sums[column] += 1 if value == line[slot] else -1
                if sums[column] <= 0:
                    line[slot], sums[column] = _mode(
                        points, column, row, groups.links, groups.category_counts
                    )
            else:
                sums[column] += value
                known[column] += 1
                line[slot] = sums[column] / known[column]


@lean_kernel
def _mode(
    points: Float64s, column: int, head: int, links: Int64s, category_counts: Int64s
) -> tuple[int, int]:
    """A group's commonest category, the lowest of equals, and its lead over the next."""
    mode = most = second = 0
    for counting in (True, False):
        row = head
        while row != _END:
            value, row = points[row, column], links[row]
            if value == value and counting:
                category_counts[int(value)] += 1
            elif value == value:
                code = int(value)
                count, category_counts[code] = category_counts[code], 0
                second = max(second, min(count, most))
                if count > most or (count == most and code < mode):
                    mode, most = code, count
    return mode, most - second
