"""The kernels that count short patterns: one for sequences of single items, one for sets."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamclust.columns.sequences import Sequences
from streamclust.kernels import Bools, Float64s, Int32s, Int64s, lean_kernel
from streamclust.patterns.rows import Rows

REACH = 30  # a nearby pair's second step begins within so many items of the first one's end
NONE = -1


class Table(NamedTuple):
    """`cells[lines[parent], places[item]]` is the pattern, or NONE. NONE in gives NONE out."""

    lines: Int32s
    places: Int32s
    cells: np.ndarray[tuple[int, int], np.dtype[np.int16]]


class Tables(NamedTuple):
    """What finds the patterns of each block."""

    singles: Int32s  # by item
    pairs: Table
    triples: Table
    nearby: Table
    together: Table
    thirds: Sequences  # for each pair, the last items of the triples that extend it


@lean_kernel
def _note(pattern: int, tally: Int64s, columns: Int32s, size: int) -> int:
    """Count one occurrence without a branch: NONE's tally is never 0, so it is never listed."""
    place = np.uint64(pattern + 1)  # unsigned, or numba would allow for a negative index
    count = tally[place]
    columns[np.uint64(size)], tally[place] = pattern, count + 1
    return size + (count == 0)  # type: ignore[no-any-return]


@lean_kernel
def count_in_items(
    sequences: Sequences, tables: Tables, places: NDArray[np.uint32], tally: Int64s, rows: Rows
) -> None:
    items, starts = sequences
    singles, pairs, triples, nearby, _, _ = tables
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


@lean_kernel
def _add(pattern: int, weight: float, tally: Float64s, columns: Int32s, size: int) -> int:
    """As `_note`, for a part of an occurrence."""
    place = np.uint64(pattern + 1)
    total = tally[place]
    columns[np.uint64(size)], tally[place] = pattern, total + weight
    return size + (total == 0)  # type: ignore[no-any-return]


@lean_kernel
def _step_end(tied: Bools, at: int, end: int) -> int:
    """Where the step with this item ends."""
    at = min(at + 1, end)
    while at < end and tied[at]:
        at += 1
    return at


@lean_kernel
def count_in_steps(
    sequences: Sequences,
    tied: Bools,
    shares: Float64s,
    tables: Tables,
    met_at: Int64s,
    tally: Float64s,
    rows: Rows,
) -> None:
    """A pattern across steps counts the product of its items' `shares` of their steps."""
    items, starts = sequences
    singles, pairs, triples, nearby, together, thirds = tables
    columns: Int32s = rows.columns
    tally[NONE + 1] = 1
    size = 0
    for row in range(len(starts) - 1):
        first, end = starts[row], starts[row + 1]
        while first < end:
            second = _step_end(tied, first, end)
            third = _step_end(tied, second, end)
            reach = _step_end(tied, second + REACH - 1, end)
            for at in range(third, _step_end(tied, third, end)):
                met_at[items[at]] = third
            for at in range(first, second):
                single, share = singles[items[at]], shares[at]
                size = _add(single, 1.0, tally, columns, size)
                line = together.lines[single]
                for other in range(at + 1, second if line else 0):
                    pattern = together.cells[line, together.places[items[other]]]
                    size = _add(pattern, 1.0, tally, columns, size)
                line = nearby.lines[single]
                for later in range(second, reach if line else 0):
                    pattern = nearby.cells[line, nearby.places[items[later]]]
                    size = _add(pattern, share * shares[later], tally, columns, size)
                line = pairs.lines[single]
                for later in range(second, third if line else 0):
                    pair, part = (
                        pairs.cells[line, pairs.places[items[later]]],
                        share * shares[later],
                    )
                    size = _add(pair, part, tally, columns, size)
                    if pair == NONE or third == end:
                        continue
                    # By the triples that exist, as three panels have too many combinations.
                    for item in thirds.items[thirds.starts[pair] : thirds.starts[pair + 1]]:
                        if met_at[item] == third:
                            triple = triples.cells[triples.lines[pair], triples.places[item]]
                            size = _add(triple, part * shares[third], tally, columns, size)
            first = second
        for at in range(rows.starts[row], size):
            place = np.uint64(columns[at] + 1)
            rows.values[at], tally[place] = tally[place], 0
        rows.starts[row + 1] = size
