"""Short patterns in four blocks: items, adjacent pairs, adjacent triples, and nearby pairs.

Every pattern but a single item is a shorter pattern (its parent) followed by one item, so one
kernel finds all three longer blocks and one kind of table matches them.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamclust.columns.batch import SequenceBatch
from streamclust.columns.ragged import row_numbers, starts_of
from streamclust.columns.sequences import Sequences
from streamclust.kernels import Arrays, Float64s, Int32s, Int64s, kernel, lean_kernel
from streamclust.patterns.protocol import Pattern
from streamclust.patterns.rows import Rows

ITEMS, PAIRS, TRIPLES, NEARBY = range(4)
REACH = 30  # how far apart the items of a nearby pair may be
MAX_ITEMS = 16_000
MAX_PER_BLOCK = 4_000
MIN_SUPPORT = 2
NONE = -1


class _Table(NamedTuple):
    """`cells[lines[parent], places[item]]` is the pattern, or NONE. NONE in gives NONE out."""

    lines: Int32s
    places: Int32s
    cells: np.ndarray[tuple[int, int], np.dtype[np.int16]]


class Grams:
    """The short patterns of a sample, and the tables that match them."""

    def __init__(self, blocks: Int32s, parents: Int32s, items: Int32s, alphabet: int) -> None:
        self.blocks, self.parents, self.items, self.alphabet = blocks, parents, items, alphabet
        # A spare last entry, here and in the tables, is where an index of -1 lands.
        self._singles = np.full(alphabet + 1, NONE, np.int32)
        self._singles[items[blocks == ITEMS]] = np.flatnonzero(blocks == ITEMS)
        self._pairs, self._triples, self._nearby = map(self._table, (PAIRS, TRIPLES, NEARBY))

    @staticmethod
    def mine(sample: SequenceBatch) -> "Grams":
        """The most frequent patterns of each block."""
        items = sample.sequences.items
        anywhere = np.zeros(len(items), np.int32)
        _, common = _commonest(sample, anywhere, 0, 0, MAX_ITEMS, MIN_SUPPORT)
        common = _with_orphans(sample, common)
        grams = Grams(
            np.full_like(common, ITEMS), np.full_like(common, NONE), common, sample.alphabet
        )

        singles = grams._singles[items]
        grams = grams._plus(PAIRS, *_commonest(sample, singles, 1, 1))
        lines, places, cells = grams._pairs
        pairs = cells[lines[singles], places[np.roll(items, -1)]].astype(np.int32)
        grams = grams._plus(TRIPLES, *_commonest(sample, pairs, 2, 2))
        return grams._plus(NEARBY, *_commonest(sample, singles, 1, REACH))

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
        return Pattern((*before, int(self.items[index])), bool(self.blocks[index] == NEARBY))

    def count(self, sequences: Sequences) -> Rows:
        lengths = sequences.lengths
        most = int(np.minimum(lengths * (3 + np.minimum(lengths, REACH)), self.size).sum()) + 1
        rows = Rows.room(sequences.size, most)
        tally = np.zeros(self.size + 1, np.int64)
        tables = self._pairs, self._triples, self._nearby
        places = self._nearby.places[sequences.items].view(np.uint32)
        _count(sequences, self._singles, *tables, places, tally, rows)
        return rows.filled()

    def to_arrays(self) -> Arrays:
        arrays = {"blocks": self.blocks, "parents": self.parents, "items": self.items}
        return arrays | {"alphabet": np.array(self.alphabet)}

    @staticmethod
    def from_arrays(arrays: Arrays) -> "Grams":
        return Grams(arrays["blocks"], arrays["parents"], arrays["items"], int(arrays["alphabet"]))

    def _plus(self, block: int, parents: Int32s, items: Int32s) -> "Grams":
        return Grams(
            np.append(self.blocks, np.full(len(items), block)).astype(np.int32),
            np.append(self.parents, parents).astype(np.int32),
            np.append(self.items, items).astype(np.int32),
            self.alphabet,
        )

    def _table(self, block: int) -> _Table:
        members = np.flatnonzero(self.blocks == block)
        parents, line = np.unique(self.parents[members], return_inverse=True)
        items, place = np.unique(self.items[members], return_inverse=True)
        lines, places = np.zeros(self.size + 1, np.int32), np.zeros(self.alphabet + 1, np.int32)
        lines[parents], places[items] = 1 + np.arange(len(parents)), 1 + np.arange(len(items))
        cells = np.full((len(parents) + 1, len(items) + 1), NONE, np.int16)
        cells[line + 1, place + 1] = members
        return _Table(lines, places, cells)


def _with_orphans(sample: SequenceBatch, common: Int32s) -> Int32s:
    """Add the items of sequences that have no common one, so that those can be clustered too."""
    items, rows = sample.sequences.items, row_numbers(sample.sequences.starts)
    orphan = ~np.isin(rows, rows[np.isin(items, common)])
    return np.append(common, np.unique(items[orphan]))[:MAX_ITEMS]


def _commonest(
    sample: SequenceBatch,
    parents: Int32s,
    nearest: int,
    farthest: int,
    limit: int = MAX_PER_BLOCK,
    min_support: int = MIN_SUPPORT,
) -> tuple[Int32s, Int32s]:
    """The best-supported (parent, item) pairs, given the parent that starts at each event."""
    places = np.flatnonzero(parents != NONE)
    places = places[np.argsort(parents[places].astype(np.int16), kind="stable")]
    occurrences = Sequences(places.astype(np.int32), starts_of(np.bincount(parents[places])))
    rows = row_numbers(sample.sequences.starts)
    found = np.empty((2 * limit + sample.alphabet, 3), np.int64)
    done = size = 0
    while done < occurrences.size:
        done, size = _extend(
            sample.sequences,
            sample.weights,
            sample.alphabet,
            rows,
            occurrences,
            nearest,
            farthest,
            min_support,
            found,
            done,
            size,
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
    sequences: Sequences,
    weights: Int64s,
    alphabet: int,
    rows: Int64s,
    occurrences: Sequences,
    nearest: int,
    farthest: int,
    min_support: int,
    found: Int64s,
    parent: int,
    size: int,
) -> tuple[int, int]:
    """Append (parent, item, support) lines to `found` until another parent's might not fit."""
    items, starts = sequences
    support = np.zeros(alphabet, np.int64)
    counted_in = np.zeros(alphabet, np.int64)
    met = np.zeros(alphabet + 1, np.int64)
    while parent < len(occurrences.starts) - 1 and size + alphabet <= len(found):
        n_met = 0
        for place in occurrences.items[occurrences.starts[parent] : occurrences.starts[parent + 1]]:
            row = rows[place]
            weight, last = weights[row], min(place + farthest + 1, starts[row + 1])
            for at in range(np.uint64(place + nearest), np.uint64(last)):
                item = np.uint64(items[at])
                met[np.uint64(n_met)], before = item, counted_in[item]
                n_met += before == 0
                support[item] += weight * (before != row + 1)
                counted_in[item] = row + 1
        for later in met[:n_met]:
            if support[later] >= min_support:
                found[size, 0], found[size, 1], found[size, 2] = parent, later, support[later]
                size += 1
            support[later] = counted_in[later] = 0
        parent += 1
    return parent, size


@lean_kernel
def _note(pattern: int, tally: Int64s, columns: Int32s, size: int) -> int:
    """Count one occurrence without a branch: NONE's tally is never 0, so it is never listed."""
    place = np.uint64(pattern + 1)  # unsigned, or numba would allow for a negative index
    count = tally[place]
    columns[np.uint64(size)], tally[place] = pattern, count + 1
    return size + (count == 0)  # type: ignore[no-any-return]


@lean_kernel
def _count(
    sequences: Sequences,
    singles: Int32s,
    pairs: _Table,
    triples: _Table,
    nearby: _Table,
    places: NDArray[np.uint32],
    tally: Int64s,
    rows: Rows,
) -> None:
    items, starts = sequences
    columns: Int32s = rows.columns
    values: Float64s = rows.values
    tally[NONE + 1] = 1
    size = 0
    for row in range(len(starts) - 1):
        end = starts[row + 1]
        for at in range(starts[row], end):
            single = singles[items[at]]
            size = _note(single, tally, columns, size)
            if at + 1 < end:
                pair = pairs.cells[pairs.lines[single], pairs.places[items[at + 1]]]
                size = _note(pair, tally, columns, size)
                if at + 2 < end:
                    triple = triples.cells[triples.lines[pair], triples.places[items[at + 2]]]
                    size = _note(triple, tally, columns, size)
            line = nearby.lines[single]
            if line:
                cells = nearby.cells[line]
                for place in places[at + 1 : min(at + REACH + 1, end)]:
                    size = _note(cells[place], tally, columns, size)
        for at in range(rows.starts[row], size):
            place = np.uint64(columns[at] + 1)
            values[at], tally[place] = tally[place], 0
        rows.starts[row + 1] = size
