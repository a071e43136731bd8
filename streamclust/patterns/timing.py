"""Patterns of time: an item first came within some bound of the start, or after it.

A sequence has one such pattern for every bound of its item, so near delays share most of theirs.
"""

from typing import Generic, TypeVar

import numpy as np

from streamclust.columns.batch import SequenceBatch
from streamclust.columns.delays import BOUNDS
from streamclust.columns.ragged import row_numbers, starts_of
from streamclust.kernels import Arrays, Int32s, Int64s
from streamclust.patterns.protocol import Delay, Pattern, Patterns
from streamclust.patterns.rows import Rows

Order = TypeVar("Order", bound=Patterns)
_MOST_BOUNDS = 1000
_LEAST_SIDE = 0.1  # of the sequences with an item: a bound that parts off fewer tells little


class Timed(Generic[Order]):
    """Patterns of order and then, if the sample had delays, two for each item and bound."""

    def __init__(self, order: Order, items: Int32s, bounds: Int32s) -> None:
        self.order, self._items, self._bounds = order, items, bounds

    @staticmethod
    def mine(order: Order, sample: SequenceBatch) -> "Timed[Order]":
        """The bounds that part the most sequences."""
        within = np.zeros((sample.alphabet if sample.delays is not None else 0, len(BOUNDS) + 1))
        if sample.delays is not None:
            rows, places = _first_occurrences(sample)
            cells = sample.sequences.items[places], sample.delays[places]
            np.add.at(within, cells, sample.weights[rows])
        within = np.cumsum(within, axis=1)
        smaller = np.minimum(within, within[:, -1:] - within)
        smaller[smaller < np.maximum(_LEAST_SIDE * within[:, -1:], 2)] = 0
        best = np.argsort(-smaller, axis=None, kind="stable")[:_MOST_BOUNDS]
        items, bounds = np.divmod(np.sort(best[smaller.flat[best] > 0]), len(BOUNDS) + 1)
        return Timed(order, items.astype(np.int32), bounds.astype(np.int32))

    @staticmethod
    def from_arrays(order: Order, arrays: Arrays) -> "Timed[Order]":
        none = np.zeros(0, np.int32)
        return Timed(order, arrays.get("timed_items", none), arrays.get("timed_bounds", none))

    @property
    def size(self) -> int:
        return self.order.size + 2 * len(self._items)

    def pattern(self, index: int) -> Pattern:
        if index < self.order.size:
            return self.order.pattern(index)
        at, after = divmod(index - self.order.size, 2)
        delay = Delay(int(self._bounds[at]), bool(after))
        return Pattern((int(self._items[at]),), gaps=False, delay=delay)

    def count(self, batch: SequenceBatch) -> Rows:
        counts = self.order.count(batch)
        if batch.delays is None or not len(self._items):
            return counts
        rows, places = _first_occurrences(batch)
        items = batch.sequences.items[places]
        firsts = np.searchsorted(self._items, items)
        sizes = np.searchsorted(self._items, items, "right") - firsts
        starts = starts_of(sizes)
        at = np.arange(starts[-1]) + np.repeat(firsts - starts[:-1], sizes)
        after = np.repeat(batch.delays[places], sizes) > self._bounds[at]
        columns = (self.order.size + 2 * at + after).astype(np.int32)
        row_starts = starts[np.searchsorted(rows, np.arange(batch.size + 1))]
        return counts.beside(Rows(row_starts, columns, np.ones(len(columns))))

    def to_arrays(self) -> Arrays:
        timed: Arrays = {"timed_items": self._items, "timed_bounds": self._bounds}
        return self.order.to_arrays() | (timed if len(self._items) else {})


def _first_occurrences(batch: SequenceBatch) -> tuple[Int64s, Int64s]:
    """The row and the place of each item's first occurrence in each sequence, by row."""
    rows = row_numbers(batch.sequences.starts)
    _, places = np.unique((rows << 32) + batch.sequences.items, return_index=True)
    return rows[places], places
