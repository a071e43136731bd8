"""Many sequences in two arrays."""

import itertools
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamclust.columns.details import Details
from streamclust.columns.ragged import slice_rows, starts_of, take_rows
from streamclust.columns.texts import Texts, Vocabulary
from streamclust.kernels import Int32s, Int64s


class Sequences(NamedTuple):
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

    def blocks(self, events: int) -> Iterator[tuple[slice, "Sequences"]]:
        """Consecutive runs of rows with about so many events, each with its place in this."""
        first = 0
        while first < self.size:
            fitting = np.searchsorted(self.starts, self.starts[first] + events, "right") - 1
            stop = max(first + 1, int(fitting))
            yield slice(first, stop), self.between(first, stop)
            first = stop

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


class Corpus(NamedTuple):
    """Sequences together with what their item numbers mean."""

    sequences: Sequences
    names: Texts
    details: Details | None = None

    @staticmethod
    def of(rows: Iterable[Iterable[str]]) -> "Corpus":
        numbers: dict[str, int] = {}
        sequences = Sequences.of(
            [numbers.setdefault(item, len(numbers)) for item in row] for row in rows
        )
        return Corpus(sequences, Texts.of(numbers)).canonical()

    @staticmethod
    def join(parts: "list[Corpus]") -> "Corpus":
        names = Vocabulary()
        renumbered = [part.sequences.renumbered(names.add(part.names)) for part in parts]
        details = [part.details or Details.blank(part.sequences.size) for part in parts]
        return Corpus(Sequences.join(renumbered), names.texts, Details.join(details))

    def take(self, rows: NDArray[Any]) -> "Corpus":
        return Corpus(
            self.sequences.take(rows), self.names, self.details and self.details.take(rows)
        )

    def canonical(self) -> "Corpus":
        """Only the items in use, numbered by name: the same whatever order they were met in."""
        used = np.flatnonzero(np.bincount(self.sequences.items))
        used = used[np.argsort(np.array(self.names.take(used).to_list(), object))]
        numbers = np.zeros(self.names.size, np.int32)
        numbers[used] = np.arange(len(used))
        return Corpus(self.sequences.renumbered(numbers), self.names.take(used), self.details)

    def to_lists(self) -> list[list[str]]:
        names = self.names.to_list()
        return [[names[item] for item in row] for row in self.sequences.to_lists()]


class Sample(NamedTuple):
    """What an algorithm is fitted on: different sequences, and how often each occurred."""

    sequences: Sequences
    weights: Int64s
    alphabet: int  # items are numbered from 0 up to this, in order of their names
    names: Texts | None = None
    details: Details | None = None  # only if like sequences have not been merged

    @staticmethod
    def of(corpus: Corpus, merge: bool = True) -> tuple["Sample", Int32s]:
        """The sample of a canonical corpus, and the sample's row for each of its sequences."""
        sequences, names, details = corpus
        which = np.arange(sequences.size, dtype=np.int32)
        if merge:
            (sequences, which), details = sequences.distinct(), None
        return Sample(sequences, np.bincount(which), names.size, names, details), which
