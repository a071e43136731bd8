"""Frequent subsequences: all of them, on every core, or the commonest few.

A sequence contains a pattern if it has its items in that order, with or without others between.
Items that the pattern has in one step must be in one step of the sequence.
"""

import heapq
import math
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from streamclust.columns.batch import SequenceBatch
from streamclust.columns.ragged import starts_of
from streamclust.errors import StreamclustError
from streamclust.kernels import Int64s
from streamclust.kernels.cores import usable_cores
from streamclust.patterns.dense import at_least
from streamclust.patterns.projection import (
    SEPARATOR,
    TIED,
    Suffixes,
    descend,
    extended,
    reduced,
    supports_in,
)
from streamclust.patterns.subsequences import decoded
from streamclust.settings.algorithms import MAX_PATTERNS, MiningSettings

Found = dict[tuple[int, ...], int]  # each pattern's support: shortest first, then by item
USUAL_TOP = 100
_SUGGESTED = 2_000  # a refusal names the support that gives about so many patterns
_LONGEST_PROBE = 40
_PROBED_CHOICES = 2
_WORTH_A_PROBE = 200  # new patterns
_UNLIMITED = 1 << 62


def mine(
    sample: SequenceBatch, settings: MiningSettings, threads: int | None = None
) -> list[tuple[tuple[int, ...], int]]:
    """What the settings ask for, commonest first."""
    rules = min_count_of(settings.min_support or 0, sample), settings.max_pattern_length
    if settings.min_support and not settings.top:
        found = frequent(sample, *rules, settings.max_patterns, threads)
    else:
        found = commonest(sample, settings.top or USUAL_TOP, *rules)
    return sorted(found.items(), key=lambda entry: -entry[1])


def min_count_of(min_support: float, sample: SequenceBatch) -> int:
    """A share of the sequences up to 1, and a number of them above that."""
    wanted = min_support * int(sample.weights.sum()) if min_support <= 1 else min_support
    return max(1, math.ceil(wanted - 1e-9))  # 0.07 * 100 is above 7 in floats


def frequent(
    sample: SequenceBatch,
    min_count: int,
    max_length: int | None = None,
    max_patterns: int = MAX_PATTERNS,
    threads: int | None = None,
) -> Found:
    """Every pattern in at least `min_count` sequences, or a refusal if there are too many."""
    root = _root(sample, min_count)
    supports = supports_in(root)
    dense = 0 if root.itemsets else at_least(sample, min_count, max_length, max_patterns + 1)
    if dense > max_patterns or _explodes(root, supports, min_count, max_length, max_patterns):
        raise _too_many(sample, min_count, max_length, max_patterns)
    symbols = np.argsort(-supports, kind="stable")[: np.count_nonzero(supports)].tolist()
    branches: list[Int64s] = []

    def grow(symbol: int) -> int:
        lines = np.empty((max(room, 0) + 2, 3), np.int64)
        lines[0] = -1, root.items[symbol // 2], supports[symbol]
        deeper = room >= 0 and max_length != 1
        size = descend(root, symbol, min_count, max_length or _UNLIMITED, lines) if deeper else 1
        branches.append(lines[:size].copy())
        return size - 1

    room = max_patterns - len(symbols)
    with ThreadPoolExecutor(threads or usable_cores()) as pool:
        for size in pool.map(grow, symbols):
            room -= size
    if room < 0:
        raise _too_many(sample, min_count, max_length, max_patterns)

    found: Found = {}
    for lines in branches:
        patterns: list[tuple[int, ...]] = []
        for parent, item, support in zip(*lines.T.tolist(), strict=True):
            patterns.append((*patterns[parent], item) if patterns else (item,))
            found[patterns[-1]] = support
    return in_order(found)


def commonest(
    sample: SequenceBatch,
    top: int,
    min_count: int = 1,
    max_length: int | None = None,
) -> Found:
    """The `top` patterns by support; of equals, the first in order. It visits no other pattern."""
    found: Found = {}
    heap: list[tuple[int, int, tuple[int, ...], int, Suffixes]] = []
    pattern: tuple[int, ...] = ()
    suffixes = _root(sample, min_count)
    while len(found) < top:
        if len(pattern) != max_length:
            supports = supports_in(suffixes)
            for symbol in np.flatnonzero(supports >= min_count).tolist():
                longer = (*pattern, int(suffixes.items[symbol // 2]) + TIED * (symbol % 2))
                entry = -int(supports[symbol]), len(longer), longer, symbol, suffixes
                heapq.heappush(heap, entry)
        if len(heap) > 2 * (top - len(found)):
            heap = sorted(heap)[: top - len(found)]
            min_count = -heap[-1][0]
        if not heap:
            break
        rank, length, pattern, symbol, before = heapq.heappop(heap)
        found[pattern] = -rank
        if length != max_length:
            suffixes = extended(before, symbol)
    return in_order(found)


def in_order(found: Found) -> Found:
    return {pattern: found[pattern] for pattern in sorted(sorted(found), key=len)}


def spelled(pattern: tuple[int, ...], names: list[Any], as_sets: bool) -> tuple[Any, ...]:
    """Its steps by name. A step of several items is a tuple, and with `as_sets` every step is."""
    if not as_sets and max(pattern) < TIED:
        return tuple([names[item] for item in pattern])
    steps = (tuple(names[item] for item in step) for step in decoded(pattern).steps)
    return tuple(step if as_sets or len(step) > 1 else step[0] for step in steps)


def _has_sets(sample: SequenceBatch) -> bool:
    return sample.tied is not None and bool(sample.tied.any())


def _root(sample: SequenceBatch, min_count: int) -> Suffixes:
    (items, starts), outside = sample.sequences, np.arange(sample.alphabet)
    if itemsets := _has_sets(sample):
        items = np.insert(items + 1, sample.step_starts[1:], SEPARATOR)
        starts, outside = starts + starts_of(sample.step_counts), np.append(-1, outside)
    spans = np.column_stack([starts[:-1], starts[1:], sample.weights]).astype(np.uint32)
    everything = Suffixes((2 * items).view(np.uint32), spans, outside, itemsets)
    return reduced(everything, supports_in(everything), min_count)[0]


def _explodes(
    root: Suffixes, root_supports: Int64s, min_count: int, max_length: int | None, limit: int
) -> bool:
    """A quick proof that there are too many: all parts of a frequent pattern are frequent.

    It follows well-supported patterns to their end, at random, while they bring many new parts.
    """
    rng = np.random.default_rng(0)
    proven: set[tuple[int, ...]] = {()}
    while True:
        suffixes, supports, before = root, root_supports, len(proven)
        parts: set[tuple[int, ...]] = {()}
        for _ in range(min(max_length or _LONGEST_PROBE, _LONGEST_PROBE)):
            if supports.max(initial=0) < min_count or len(parts) > limit + 1:
                break
            best = np.argsort(-supports)[:_PROBED_CHOICES]
            symbol = int(rng.choice(best[supports[best] >= min_count]))
            item = int(root.items[symbol // 2])
            parts |= {(*part, item) for part in parts}
            suffixes = extended(suffixes, symbol)
            supports = supports_in(suffixes)
        proven |= parts
        if len(proven) > limit + 1 or len(proven) - before < _WORTH_A_PROBE:
            return len(proven) > limit + 1


def _too_many(
    sample: SequenceBatch, min_count: int, max_length: int | None, max_patterns: int
) -> StreamclustError:
    top, total = min(_SUGGESTED, max_patterns) + 1, int(sample.weights.sum())
    supports = commonest(sample, top, min_count, max_length).values()
    advice = "ask for the top patterns, or for shorter ones"
    if min(supports) < total:
        share = math.ceil((min(supports) + 1) / total * 10_000) / 10_000
        fitting = sum(support >= min_count_of(share, sample) for support in supports)
        advice = f"a minimum support of {share:g} gives {fitting:,}; or {advice}"
    return StreamclustError(
        f"more than {max_patterns:,} patterns are in {min_count:,} or more of the "
        f"{total:,} sequences: {advice}"
    )
