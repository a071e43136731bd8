"""Mutual pruning of the maximal dimension sets (MDSs) of row pairs and of column pairs.

A member stays in an MDS only while enough of its fellows have a witness with it: an MDS of the
other kind, on those two, that holds this one's pair. Plain pruning checks every MDS in each pass.
Checkbox (Wang and Liang) checks only the witnesses of what the last pass deleted.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from streamclust.columns.ragged import starts_of
from streamclust.kernels import Bools, Bytes, Float64s, Int32s, Int64s, kernel, lean_kernel
from streamclust.tabular.pcluster.windows import windows

MAX_LINES = 4000
MAX_BYTES = 1 << 29
_AT_ONCE = 1 << 26  # steps in one call, roughly, as a kernel cannot be interrupted


class Sets(NamedTuple):
    """The MDSs of every pair of lines of a matrix, in order of pair."""

    pairs: Int32s
    members: Bytes  # a line of bits for each, all zero once it is deleted
    alive: Bools
    starts: Int64s  # where the MDSs of the pair x < y start, at y * (y - 1) / 2 + x
    least: int  # members


class Pass(NamedTuple):
    """The work done by one pass of mutual pruning."""

    full: bool
    comparisons: int  # as the paper counts them: MDSs checked times the length of the other list
    steps: int  # really taken


def dimension_sets(lines: Float64s, delta: float, least: int) -> Sets:
    count, width = lines.shape
    if count > MAX_LINES:
        raise ValueError(f"mutual pruning takes up to {MAX_LINES:,} rows or columns, not {count:,}")
    lines, size = np.ascontiguousarray(lines), (width + 7) // 8
    room = np.zeros((min(MAX_BYTES // size, count * width), size), np.uint8)
    blocks, counts, held = [room[:0].copy()], [np.zeros(0, np.int32)], 0
    for y in range(1, count):
        counts.append(np.zeros(y, np.int32))
        found = _sets_with(lines, y, delta, least, counts[-1], room)
        held += found * (size + 9)
        if held > MAX_BYTES:
            raise ValueError(f"mutual pruning would hold over {MAX_BYTES >> 20} MB: turn it off")
        blocks.append(room[:found].copy())
    per_pair = np.concatenate(counts)
    places = np.repeat(np.arange(len(per_pair)), per_pair)
    ys = ((1 + np.sqrt(1 + 8 * places)) // 2).astype(np.int64)
    pairs = np.stack([places - ys * (ys - 1) // 2, ys], axis=1).astype(np.int32)
    return Sets(
        pairs, np.concatenate(blocks), np.ones(len(pairs), bool), starts_of(per_pair), least
    )


def prune(row_pairs: Sets, column_pairs: Sets, checkbox: bool, max_steps: int) -> Iterator[Pass]:
    """Shrink both lists in place until they settle. Stopping sooner only leaves more in them."""
    boxed = np.zeros(0, np.int64)
    settled = False
    while not settled:
        settled = True
        for own, other in (row_pairs, column_pairs), (column_pairs, row_pairs):
            full = not len(boxed)
            queue = np.flatnonzero(own.alive) if full else boxed
            done = steps = 0
            while done < len(queue) and steps < max_steps:
                checked, taken, changed = _check(own, other, queue[done:])
                done, steps, settled = done + checked, steps + taken, settled and not changed
            yield Pass(full, done * int(other.alive.sum()), steps)
            max_steps, settled = max_steps - steps, settled and full
            if max_steps <= 0:
                return
            if checkbox:
                boxed = _witnesses(own.pairs[queue[~own.alive[queue]]], other)


def surviving_cells(column_pairs: Sets, shape: tuple[int, ...]) -> Bools:
    """The cells that some MDS still holds. No cluster has any other."""
    bits = np.zeros((shape[1], column_pairs.members.shape[1]), np.uint8)
    for columns in column_pairs.pairs.T:
        np.bitwise_or.at(bits, columns, column_pairs.members)
    return np.unpackbits(bits, axis=1, count=shape[0], bitorder="little").T.astype(bool)


def _witnesses(pairs: Int32s, other: Sets) -> Int64s:
    """The MDSs that hold both of any of these pairs."""
    size = other.members.shape[1]
    partners = np.zeros((8 * size, 8 * size), bool)
    partners[pairs[:, 0], pairs[:, 1]] = True
    found = np.zeros(len(other.alive), bool)
    _mark_witnesses(np.packbits(partners, axis=1, bitorder="little"), other.members, found)
    return np.flatnonzero(found)


@lean_kernel
def _mark_witnesses(partners: Bytes, members: Bytes, found: Bools) -> None:
    for index in range(len(members)):
        for x in range(len(partners)):
            if not found[index] and _holds(members, index, x):
                for at in range(members.shape[1]):
                    found[index] |= (partners[x, at] & members[index, at]) != 0


@lean_kernel
def _holds(members: Bytes, index: int, entry: int) -> bool:
    return bool((members[index, entry >> 3] >> (entry & 7)) & 1)


@kernel
def _sets_with(
    lines: Float64s, y: int, delta: float, least: int, counts: Int32s, members: Bytes
) -> int:
    """Write the MDSs of line y with each earlier line, as far as there is room, and count them."""
    width, found = lines.shape[1], 0
    keys, entries = np.empty(width), np.empty(width, np.int32)
    ends = np.empty(2 * width + 3, np.int32)
    for x in range(y):
        for at in range(width):
            entries[at] = at
        counts[x] = windows(lines[x], lines[y], entries, delta, least, keys, ends)
        for window in range(min(counts[x], len(members) - found)):
            bits = members[found + window]
            for at in range(len(bits)):
                bits[at] = 0
            for entry in entries[ends[2 * window] : ends[2 * window + 1]]:
                bits[entry >> 3] |= 1 << (entry & 7)
        found += counts[x]
    return found


@kernel
def _check(own: Sets, other: Sets, queue: Int64s) -> tuple[int, int, bool]:
    """Check MDSs from the front of the queue: how many, in how many steps, and if any changed."""
    held = np.empty(8 * own.members.shape[1], np.int64)
    starts, witnesses = other.starts, other.members
    done, steps, changed = 0, 0, False
    while done < len(queue) and steps < _AT_ONCE:
        index = queue[done]
        x, y = own.pairs[index, 0], own.pairs[index, 1]
        size = 0
        for entry in range(len(held)):
            held[size] = entry
            size += _holds(own.members, index, entry)
        done, steps, at, sound = done + 1, steps + len(held), 0, 0
        # Go round the members until all have passed since the last one was removed.
        while sound < size:
            at, backed = at % size, 0
            a = held[at]
            for b in held[:size]:
                if a != b and backed < own.least - 1 <= size - 1:
                    pair = max(a, b) * (max(a, b) - 1) // 2 + min(a, b)
                    for witness in range(starts[pair], starts[pair + 1]):
                        steps += 1
                        if _holds(witnesses, witness, x) and _holds(witnesses, witness, y):
                            backed += 1
                            break
            steps += size
            if backed >= own.least - 1:
                at, sound = at + 1, sound + 1
            else:
                own.members[index, a >> 3] ^= 1 << (a & 7)
                size, sound, changed = size - 1, 0, True
                held[at] = held[size]
        own.alive[index] = size > 0
    return done, steps, changed
