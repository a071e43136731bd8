"""Mined patterns as a tree, and the number of ways that each fits into a sequence."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from streamclust.columns.batch import SequenceBatch
from streamclust.columns.ragged import starts_of
from streamclust.columns.sequences import Sequences
from streamclust.kernels import Arrays, Bools, Float64s, Int32s, Int64s, kernel
from streamclust.patterns.projection import TIED
from streamclust.patterns.protocol import Pattern
from streamclust.patterns.rows import Rows

ROOT = -1
MOST_WAYS = 1e100  # counts stop here, so that their squares stay finite


class _Endings(NamedTuple):
    """The patterns that end in each item, longest first."""

    starts: Int64s
    patterns: Int32s
    parents: Int32s
    tied: Bools


class Subsequences:
    """Each pattern is a parent and one more item, which is TIED if it joins the last step."""

    def __init__(self, parents: Int32s, items: Int32s, alphabet: int) -> None:
        self.parents, self.items, self.alphabet = parents, items, alphabet
        order = np.lexsort((-np.arange(self.size), items % TIED)).astype(np.int32)
        # Shifted by one, so that the unknown item has a place, with no pattern in it.
        starts = starts_of(np.bincount(items % TIED + 1, minlength=alphabet + 1))
        self._endings = _Endings(starts, order, parents[order], items[order] >= TIED)

    @staticmethod
    def of(patterns: Iterable[tuple[int, ...]], alphabet: int) -> "Subsequences":
        """Each pattern must come after the one that it extends."""
        numbers = {pattern: number for number, pattern in enumerate(patterns)}
        parents = np.array([numbers.get(pattern[:-1], ROOT) for pattern in numbers], np.int32)
        items = np.array([pattern[-1] for pattern in numbers], np.int32)
        return Subsequences(parents, items, alphabet)

    @property
    def size(self) -> int:
        return len(self.items)

    def codes(self, index: int) -> tuple[int, ...]:
        """The pattern as the miner gave it."""
        backwards = []
        while index != ROOT:
            backwards.append(int(self.items[index]))
            index = self.parents[index]
        return tuple(reversed(backwards))

    def pattern(self, index: int) -> Pattern:
        return decoded(self.codes(index))

    def count(self, batch: SequenceBatch) -> Rows:
        sequences = batch.sequences
        touched = starts_of(np.diff(self._endings.starts)[sequences.items + 1])[sequences.starts]
        most = int(np.minimum(np.diff(touched), self.size).sum()) + 1
        rows = Rows.room(sequences.size, most)
        _count(sequences, batch.ties(), self._endings, rows)
        return rows.filled()

    def to_arrays(self) -> Arrays:
        arrays = {"parents": self.parents, "items": self.items}
        return arrays | {"alphabet": np.array(self.alphabet)}

    @staticmethod
    def from_arrays(arrays: Arrays) -> "Subsequences":
        return Subsequences(arrays["parents"], arrays["items"], int(arrays["alphabet"]))


def decoded(codes: tuple[int, ...]) -> Pattern:
    tied = frozenset(place for place, code in enumerate(codes) if code >= TIED)
    return Pattern(tuple(code % TIED for code in codes), True, tied)


@kernel
def _count(sequences: Sequences, in_step: Bools, endings: _Endings, rows: Rows) -> None:
    """An event adds, to each pattern that ends in its item, the ways of that pattern's parent."""
    items, starts = sequences
    firsts, patterns, parents, tied = endings
    columns: Int32s = rows.columns
    values: Float64s = rows.values
    ways, in_this_set = np.zeros(len(patterns) + 1), np.zeros(len(patterns))
    listed_in = np.zeros(len(firsts), np.int64)
    ways[ROOT] = 1
    size = 0
    for row in range(len(starts) - 1):
        opened = starts[row]
        for event in range(starts[row], starts[row + 1]):
            first, stop = firsts[items[event] + 1], firsts[items[event] + 2]
            closes = event + 1 == starts[row + 1] or not in_step[event + 1]
            if closes and event == opened:
                for at in range(first, stop):
                    more = 0.0 if tied[at] else ways[parents[at]]
                    ways[patterns[at]] = min(ways[patterns[at]] + more, MOST_WAYS)
                opened += 1
                continue
            for at in range(first, stop):
                parent = parents[at]
                in_this_set[patterns[at]] = in_this_set[parent] if tied[at] else ways[parent]
            if closes:
                for member in range(opened, event + 1):
                    for at in range(firsts[items[member] + 1], firsts[items[member] + 2]):
                        pattern = patterns[at]
                        ways[pattern] = min(ways[pattern] + in_this_set[pattern], MOST_WAYS)
                        in_this_set[pattern] = 0
                opened = event + 1
        for event in range(starts[row], starts[row + 1]):
            place = items[event] + 1
            if listed_in[place] <= row:
                listed_in[place] = row + 1
                for at in range(firsts[place], firsts[place + 1]):
                    columns[size], values[size] = patterns[at], ways[patterns[at]]
                    size += ways[patterns[at]] > 0
                    ways[patterns[at]] = 0
        rows.starts[row + 1] = size
