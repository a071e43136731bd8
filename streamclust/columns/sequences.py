"""Many sequences in two arrays."""

import itertools
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamclust.columns.ragged import slice_rows, starts_of, take_rows
from streamclust.columns.texts import Texts, Vocabulary
from streamclust.kernels import Int32s, Int64s


class Sequences(NamedTuple):
    """The items of sequences as numbers, which is all that most kernels take."""

    items: Int32s  # all sequences, end to end; UNKNOWN stands for an item that has no number
    starts: Int64s  # one more entry than there are sequences

    @staticmethod
    def of(rows: Iterable[Iterable[int]]) -> "Sequences":
        lists = [list(row) for row in rows]
        items = np.fromiter(itertools.chain.from_iterable(lists), np.int32)
        return Sequences(items, starts_of(np.fromiter(map(len, lists), np.int64)))

    @staticmethod
    def join(parts: "list[Sequences]") -> "Sequences":
        lengths = np.concatenate([part.lengths for part in parts])
        return Sequences(np.concatenate([part.items for part in parts]), starts_of(lengths))

    @property
    def size(self) -> int:
        return len(self.starts) - 1

    @property
    def lengths(self) -> Int64s:
        return self.starts[1:] - self.starts[:-1]

    def take(self, rows: NDArray[Any]) -> "Sequences":
        return Sequences(*take_rows(self.items, self.starts, rows))

    def between(self, first: int, stop: int) -> "Sequences":
        return Sequences(*slice_rows(self.items, self.starts, first, stop))

    def renumbered(self, numbers: Int32s) -> "Sequences":
        return Sequences(numbers[self.items], self.starts)

    def distinct(self) -> tuple["Sequences", Int32s]:
        """The different sequences in order of first appearance, and which of them each row is."""
        seen = Vocabulary()
        width = self.items.itemsize
        which = seen.add(Texts(self.items.view(np.uint8), self.starts * width))
        data, starts = seen.texts
        return Sequences(data.view(np.int32), starts // width), which

    def to_lists(self) -> list[list[int]]:
        items = self.items.tolist()
        return [items[a:b] for a, b in itertools.pairwise(self.starts.tolist())]
