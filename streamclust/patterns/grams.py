"""Short patterns in blocks: items, adjacent pairs and triples, nearby pairs, and pairs in a step.

Every pattern but a single item is a shorter pattern (its parent) and one more item, so one kernel
finds all the longer blocks and one kind of table matches them.
"""

from typing import NamedTuple

import numpy as np

from streamclust.columns.batch import SequenceBatch
from streamclust.columns.ragged import row_numbers, starts_of
from streamclust.columns.sequences import Sequences
from streamclust.kernels import Arrays, Int32s, Int64s, kernel
from streamclust.patterns.gram_counting import (
    NONE,
    REACH,
    Table,
    Tables,
    count_in_items,
    count_in_steps,
)
from streamclust.patterns.protocol import Pattern
from streamclust.patterns.rows import Rows

ITEMS, PAIRS, TRIPLES, NEARBY, TOGETHER = range(5)
MAX_ITEMS = 16_000
MAX_PER_BLOCK = 4_000
MIN_SUPPORT = 2
# These bound the search for patterns in large steps. Those that it finds are counted everywhere.
_MOST_SEARCHED = 256  # items that may extend one occurrence
_MOST_PAIRS_EXTENDED = 64  # between two steps


class _Occurrences(NamedTuple):
    """Where patterns occur: the row of each, and the stretch of items that may extend it."""

    patterns: Int32s
    rows: Int64s
    firsts: Int64s
    stops: Int64s


class Grams:
    """The short patterns of a sample, and the tables that match them."""

    def __init__(self, blocks: Int32s, parents: Int32s, items: Int32s, alphabet: int) -> None:
        self.blocks, self.parents, self.items, self.alphabet = blocks, parents, items, alphabet
        # A spare last entry, here and in the tables, is where an index of -1 lands.
        singles = np.full(alphabet + 1, NONE, np.int32)
        singles[items[blocks == ITEMS]] = np.flatnonzero(blocks == ITEMS)
        triples = np.flatnonzero(blocks == TRIPLES)
        thirds = Sequences(
            items[triples[np.argsort(parents[triples], kind="stable")]],
            starts_of(np.bincount(parents[triples], minlength=self.size)),
        )
        pairs, triple, nearby, together = map(self._table, (PAIRS, TRIPLES, NEARBY, TOGETHER))
        self._tables = Tables(singles, pairs, triple, nearby, together, thirds)

    @staticmethod
    def mine(sample: SequenceBatch) -> "Grams":
        """The most frequent patterns of each block."""
        items, starts = sample.sequences
        rows, places, bounds = row_numbers(starts), np.arange(len(items)), sample.step_starts
        ends, step_ends = (
            starts[1:][rows],
            np.append(bounds[1:].repeat(np.diff(bounds)), len(items)),
        )

        def step_end(at: Int64s) -> Int64s:
            return np.asarray(np.minimum(step_ends.take(at, mode="clip"), ends))

        anywhere = _Occurrences(np.zeros(len(items), np.int32), rows, places, places + 1)
        common = _with_orphans(sample, _commonest(sample, anywhere, MAX_ITEMS)[1])
        grams = Grams.none(sample.alphabet)._plus(ITEMS, np.full_like(common, NONE), common)
        singles, second = grams._tables.singles[items], step_end(places)
        third = step_end(second)
        grams = grams._plus(PAIRS, *_commonest(sample, _Occurrences(singles, rows, second, third)))

        sizes = third - second
        sizes *= sizes * np.diff(bounds).repeat(np.diff(bounds)) <= _MOST_PAIRS_EXTENDED
        at = places.repeat(sizes)
        later = np.arange(len(at)) + (second - starts_of(sizes)[:-1])[at]
        lines, columns, cells = grams._tables.pairs
        pairs = cells[lines[singles[at]], columns[items[later]]].astype(np.int32)
        longer = {
            TRIPLES: _Occurrences(pairs, rows[at], third[at], step_end(third)[at]),
            NEARBY: _Occurrences(singles, rows, second, step_end(second + REACH - 1)),
        }
        if sample.tied is not None:
            longer[TOGETHER] = _Occurrences(singles, rows, places + 1, second)
        for block, occurrences in longer.items():
            grams = grams._plus(block, *_commonest(sample, occurrences))
        return grams

    @staticmethod
    def none(alphabet: int) -> "Grams":
        nothing = np.zeros(0, np.int32)
        return Grams(nothing, nothing, nothing, alphabet)

    @property
    def size(self) -> int:
        return len(self.items)

    def pattern(self, index: int) -> Pattern:
        parent = int(self.parents[index])
        before = () if parent == NONE else self.pattern(parent).items
        tied = frozenset([1] if self.blocks[index] == TOGETHER else [])
        return Pattern((*before, int(self.items[index])), bool(self.blocks[index] == NEARBY), tied)

    def count(self, batch: SequenceBatch) -> Rows:
        """A row's counts and their order depend on that row alone."""
        if (
            batch.tied is None
            or not (has_sets := batch.step_counts < batch.sequences.lengths).any()
        ):
            return self._count_in_items(batch.sequences)
        if has_sets.all():
            return self._count_in_steps(batch)
        plain = self._count_in_items(batch.sequences.take(np.flatnonzero(~has_sets)))
        with_sets = self._count_in_steps(batch.take(np.flatnonzero(has_sets)))
        return plain.spaced(~has_sets).beside(with_sets.spaced(has_sets))

    def to_arrays(self) -> Arrays:
        arrays = {"blocks": self.blocks, "parents": self.parents, "items": self.items}
        return arrays | {"alphabet": np.array(self.alphabet)}

    @staticmethod
    def from_arrays(arrays: Arrays) -> "Grams":
        return Grams(arrays["blocks"], arrays["parents"], arrays["items"], int(arrays["alphabet"]))

    def _count_in_items(self, sequences: Sequences) -> Rows:
        rows = self._room(sequences.lengths, 1)
        places = self._tables.nearby.places[sequences.items].view(np.uint32)
        count_in_items(sequences, self._tables, places, np.zeros(self.size + 1, np.int64), rows)
        return rows.filled()

    def _count_in_steps(self, batch: SequenceBatch) -> Rows:
        sizes = np.diff(batch.step_starts)
        rows, shares = self._room(batch.sequences.lengths, sizes.max()), (1 / sizes).repeat(sizes)
        scratch = np.zeros(self.alphabet + 1, np.int64), np.zeros(self.size + 1)
        count_in_steps(batch.sequences, batch.ties(), shares, self._tables, *scratch, rows)
        return rows.filled()

    def _room(self, lengths: Int64s, largest_step: int) -> Rows:
        step = np.minimum(lengths, largest_step)
        each = step * (step + 2) + np.minimum(lengths, REACH + step - 1)
        return Rows.room(len(lengths), int(np.minimum(lengths * each, self.size).sum()) + 1)

    def _plus(self, block: int, parents: Int32s, items: Int32s) -> "Grams":
        return Grams(
            np.append(self.blocks, np.full(len(items), block)).astype(np.int32),
            np.append(self.parents, parents).astype(np.int32),
            np.append(self.items, items).astype(np.int32),
            self.alphabet,
        )

    def _table(self, block: int) -> Table:
        members = np.flatnonzero(self.blocks == block)
        parents, line = np.unique(self.parents[members], return_inverse=True)
        items, place = np.unique(self.items[members], return_inverse=True)
        lines, places = np.zeros(self.size + 1, np.int32), np.zeros(self.alphabet + 1, np.int32)
        lines[parents], places[items] = 1 + np.arange(len(parents)), 1 + np.arange(len(items))
        cells = np.full((len(parents) + 1, len(items) + 1), NONE, np.int16)
        cells[line + 1, place + 1] = members
        return Table(lines, places, cells)


def _with_orphans(sample: SequenceBatch, common: Int32s) -> Int32s:
    """Add the items of sequences that have no common one, so that those can be clustered too."""
    items, rows = sample.sequences.items, row_numbers(sample.sequences.starts)
    orphan = ~np.isin(rows, rows[np.isin(items, common)])
    return np.append(common, np.unique(items[orphan]))[:MAX_ITEMS]


def _commonest(
    sample: SequenceBatch, occurrences: _Occurrences, limit: int = MAX_PER_BLOCK
) -> tuple[Int32s, Int32s]:
    """The best-supported (parent, item) pairs, given where the parents occur."""
    parents, rows, firsts, stops = occurrences
    kept = np.flatnonzero((parents != NONE) & (firsts < stops))
    kept = kept[np.argsort(parents[kept].astype(np.int16), kind="stable")]
    stops = np.minimum(stops, firsts + _MOST_SEARCHED)
    occurrences = _Occurrences(parents[kept], rows[kept], firsts[kept], stops[kept])
    items, found = sample.sequences.items, np.empty((2 * limit + sample.alphabet, 3), np.int64)
    done, size, min_support = 0, 0, MIN_SUPPORT
    while done < len(kept):
        done, size = _extend(
            items, sample.weights, sample.alphabet, occurrences, min_support, found, done, size
        )
        parent, item, support = found[:size].T
        best = np.lexsort((item, parent, -support))[:limit]
        size = len(best)
        found[:size] = found[best]
        if size == limit:
            min_support = int(found[size - 1, 2]) + 1
    return found[:size, 0].astype(np.int32), found[:size, 1].astype(np.int32)


@kernel
def _extend(
    items: Int32s,
    weights: Int64s,
    alphabet: int,
    occurrences: _Occurrences,
    min_support: int,
    found: Int64s,
    done: int,
    size: int,
) -> tuple[int, int]:
    """Append (parent, item, support) lines to `found` until another parent's might not fit."""
    parents, rows, firsts, stops = occurrences
    support = np.zeros(alphabet, np.int64)
    counted_in = np.zeros(alphabet, np.int64)
    met = np.zeros(alphabet + 1, np.int64)
    while done < len(parents) and size + alphabet <= len(found):
        parent, n_met = parents[done], 0
        while done < len(parents) and parents[done] == parent:
            row, weight = rows[done], weights[rows[done]]
            for at in range(np.uint64(firsts[done]), np.uint64(stops[done])):
                item = np.uint64(items[at])
                met[np.uint64(n_met)], before = item, counted_in[item]
                n_met += before == 0
                support[item] += weight * (before != row + 1)
                counted_in[item] = row + 1
            done += 1
        for later in met[:n_met]:
            if support[later] >= min_support:
                found[size, 0], found[size, 1], found[size, 2] = parent, later, support[later]
                size += 1
            support[later] = counted_in[later] = 0
    return done, size
