"""A quick count of frequent patterns where a few items fill long sequences, as bases fill genes.

There nearly every short pattern is frequent, and scanning suffixes takes minutes to find out that
there are too many. With a table of where each item next occurs, a pattern costs a step a sequence.
"""

import numpy as np

from streamclust.columns.batch import SequenceBatch
from streamclust.kernels import Int32s, Int64s, lean_kernel

_ITEMS = 8  # the commonest
_DENSE = 24  # of those items in the average sequence
_MOST_EVENTS = 8_000_000
_LONGEST = 32


def at_least(sample: SequenceBatch, min_count: int, max_length: int | None, enough: int) -> int:
    """A lower bound on the number of frequent patterns, up to `enough`; 0 if data are not dense."""
    (items, starts), size = sample.sequences, sample.sequences.size
    counts = np.bincount(items)
    common = np.argsort(-counts, kind="stable")[:_ITEMS]
    if counts[common].sum() < _DENSE * size or len(items) > _MOST_EVENTS:
        return 0
    # Place p of row r is numbered p + r + 1, so that each row has an end of its own; 0 is failure.
    following = np.zeros((len(common), len(items) + size + 1), np.int32)
    _tabulate(items, starts, common, following)
    places = np.zeros((min(max_length or _LONGEST, _LONGEST) + 1, size), np.int32)
    places[0] = starts[:-1] + np.arange(size) + 1
    return _search(
        following, sample.weights, min_count, enough, places, np.zeros(len(places), np.int64)
    )


@lean_kernel
def _tabulate(items: Int32s, starts: Int64s, common: Int64s, following: Int32s) -> None:
    for line in range(len(common)):
        for row in range(len(starts) - 1):
            after = 0
            for at in range(starts[row + 1] - 1, starts[row] - 1, -1):
                after = at + row + 2 if items[at] == common[line] else after
                following[line, at + row + 1] = after


@lean_kernel
def _search(
    following: Int32s, weights: Int64s, min_count: int, enough: int, places: Int32s, tried: Int64s
) -> int:
    found = depth = 0
    while depth >= 0 and found < enough:
        if depth == len(places) - 1 or tried[depth] == len(following):
            depth -= 1
            continue
        table, here, there, support = following[tried[depth]], places[depth], places[depth + 1], 0
        tried[depth] += 1
        for row in range(len(here)):
            there[row] = table[here[row]]
            support += weights[row] * (there[row] != 0)
        if support >= min_count:
            found, depth = found + 1, depth + 1
            tried[depth] = 0
    return found
