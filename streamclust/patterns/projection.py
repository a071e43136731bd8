"""The steps of PrefixSpan, on what is left of each sequence after a pattern.

A suffix is a run of symbols, each a way to extend the pattern: 2i puts item i after it, and
2i + 1 puts item i into its last itemset. With itemsets, the symbols that one set offers in one of
these two ways form a group, which ends in a separator. So counting is the same with and without.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamclust.kernels import Bools, Int64s, kernel, lean_kernel

SEPARATOR = 0  # the item that ends each itemset
TIED = 1 << 30  # added to an item of a pattern that shares an itemset with the one before
Unsigned = NDArray[np.uint32]  # indexing with these needs no check for a negative index
_DROPPED = 0xFFFFFFFF
_FEW_ITEMS = 100
_signed: Any = np.int64  # in a kernel, int() leaves an unsigned number unsigned


class Suffixes(NamedTuple):
    """A projected database."""

    symbols: Unsigned
    spans: Unsigned  # a line for each suffix: its first symbol, its stop and its weight
    items: Int64s  # what each item here is called outside
    itemsets: bool


@kernel
def supports_in(suffixes: Suffixes) -> Int64s:
    """The support of the pattern extended by each symbol."""
    symbols, spans, items, itemsets = suffixes
    supports = np.zeros(2 * len(items), np.int64)
    counted_in = np.zeros(2 * len(items), np.int64)
    for row in range(len(spans)):
        weight = np.int64(spans[row, 2])
        for at in range(spans[row, 0], spans[row, 1]):
            symbol = symbols[at]
            supports[symbol] += weight * (counted_in[symbol] <= row)
            counted_in[symbol] = row + 1
    if itemsets:
        supports[SEPARATOR] = 0
    return supports


@kernel
def extended(suffixes: Suffixes, symbol: int) -> Suffixes:
    """The suffixes of the pattern extended by a symbol."""
    symbols, spans, items, itemsets = suffixes
    after, size = np.empty((len(spans), 3), np.uint32), 0
    for row in range(len(spans)):
        for at in range(spans[row, 0], spans[row, 1]):
            if symbols[at] == symbol:
                after[size, 0], after[size, 1] = at + 1, spans[row, 1]
                after[size, 2] = spans[row, 2]
                size += 1
                break
    if itemsets:
        symbols = _regrouped(symbols, after[:size], symbol)
    return Suffixes(symbols, after[:size], items, itemsets)


@kernel
def _regrouped(symbols: Unsigned, spans: Unsigned, chosen: int) -> Unsigned:
    """Later sets may follow the pattern; what comes after `chosen` in a group may join it."""
    out, size = np.empty(2 * _length(spans), np.uint32), 0
    for row in range(len(spans)):
        first, stop = _signed(spans[row, 0]), _signed(spans[row, 1])
        spans[row, 0] = size
        follows, joins = stop, first  # where the symbols that may follow, and join, begin
        for end in range(first, stop):
            if symbols[end] == chosen:
                joins = end + 1
            elif symbols[end] == SEPARATOR:
                if follows < end and symbols[follows] % 2 == 0:
                    for at in range(follows, end + 1):
                        out[size] = symbols[at]
                        size += 1
                if joins < end:
                    for at in range(joins, end + 1):
                        out[size] = symbols[at] | (at < end)
                        size += 1
                follows, joins = end + 1, stop
        spans[row, 1] = size
    return out


@kernel
def reduced(suffixes: Suffixes, supports: Int64s, min_count: int) -> tuple[Suffixes, Unsigned]:
    """Without infrequent symbols, and the others' new numbers. Suffixes now equal become one."""
    symbols, spans, items, itemsets = suffixes
    numbers, kept = np.empty(len(supports), np.uint32), np.empty(len(items), np.int64)
    n_kept = 0
    for item in range(len(items)):
        used = False
        for symbol in range(2 * item, 2 * item + 2):
            keep = supports[symbol] >= min_count or (itemsets and symbol == SEPARATOR)
            numbers[symbol] = 2 * n_kept + symbol % 2 if keep else _DROPPED
            used |= keep
        kept[n_kept] = items[item]
        n_kept += used

    out = np.empty(_length(spans) + 1, np.uint32)
    merged = np.empty((len(spans), 3), np.uint32)
    # A cache and not a set: a collision only leaves two equal suffixes apart.
    recent = np.zeros(2 * len(spans) + 1, np.uint32)
    size, rows = np.uint64(0), 0
    for row in range(len(spans)):
        first, word = size, np.uint32(0)
        for at in range(spans[row, 0], spans[row, 1]):
            out[size] = number = numbers[symbols[at]]
            size += np.uint64(number != _DROPPED)
        if size == first:
            continue
        for at in range(first, size):
            word = np.uint32((word + out[at] + 1) * 0x2C1B3C6D) ^ (word >> 15)
        slot = np.int64(word) * len(recent) >> 32
        twin = np.int64(recent[slot]) - 1
        if twin >= 0 and _same(out, merged[twin, 0], merged[twin, 1], first, size):
            merged[twin, 2] += spans[row, 2]
            size = first
        else:
            merged[rows, 0], merged[rows, 1], merged[rows, 2] = first, size, spans[row, 2]
            rows += 1
            recent[slot] = rows
    return Suffixes(out, merged[:rows], kept[:n_kept], itemsets), numbers


@lean_kernel
def _length(spans: Unsigned) -> int:
    length = 0
    for row in range(len(spans)):
        length += _signed(spans[row, 1]) - _signed(spans[row, 0])
    return length


@lean_kernel
def _same(symbols: Unsigned, first: Any, stop: Any, other: Any, other_stop: Any) -> bool:
    shift = _signed(other) - _signed(first)
    if _signed(other_stop) - _signed(stop) != shift:
        return False
    differences = 0
    for at in range(first, stop):
        differences += symbols[at] != symbols[_signed(at) + shift]
    return differences == 0


@kernel
def _barren(suffixes: Suffixes, min_count: int) -> Bools:
    """Items that no frequent item follows, where that is cheap to tell.

    Most patterns are such leaves. Comparing first with last places runs down long columns, which
    vectorises, and spares each leaf two scans of its own.
    """
    symbols, spans, items, itemsets = suffixes
    barren = np.zeros(len(items), np.bool_)
    if itemsets or len(items) > _FEW_ITEMS:
        return barren
    firsts = np.full((len(items), len(spans)), _DROPPED, np.uint32)
    lasts, weights = np.zeros(firsts.shape, np.uint32), np.empty(len(spans), np.uint32)
    for row in range(len(spans)):
        weights[row] = spans[row, 2]
        for at in range(spans[row, 0], spans[row, 1]):
            item = symbols[at] >> np.uint32(1)
            firsts[item, row], lasts[item, row] = min(firsts[item, row], np.uint32(at)), at
    for item in range(len(items)):
        barren[item] = True
        for later in range(len(items)):
            support = 0
            for row in range(len(spans)):
                support += weights[row] * (firsts[item, row] < lasts[later, row])
            if support >= min_count:
                barren[item] = False
                break
    return barren


@kernel
def descend(root: Suffixes, symbol: int, min_count: int, max_length: int, found: Int64s) -> int:
    """Fill `found` with the frequent extensions of one item, depth first, or until it is full.

    A line is the parent's line, the last item, and the support. Line 0 is the item itself.
    """
    size = 1
    stack = [(root, symbol, 0, 1)]
    while stack:
        before, symbol, line, length = stack.pop()
        suffixes = extended(before, symbol)
        supports = supports_in(suffixes)
        smaller, symbols = reduced(suffixes, supports, min_count)
        barren = _barren(smaller, min_count)
        for symbol in range(len(supports)):
            if supports[symbol] < min_count:
                continue
            if size == len(found):
                return size
            found[size, 0], found[size, 2] = line, supports[symbol]
            found[size, 1] = suffixes.items[symbol // 2] + TIED * (symbol % 2)
            if length + 1 < max_length and not barren[symbols[symbol] // 2]:
                stack.append((smaller, _signed(symbols[symbol]), size, length + 1))
            size += 1
    return size
