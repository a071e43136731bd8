"""Events in pieces that fit in memory, each with all the events of its keys.

Input that outgrows one piece is dealt into buckets by a hash of the key. Small buckets are
read back together, and one that is still too large is dealt again with another hash.
"""

import functools
import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from streamclust.backfill.spool import Spool
from streamclust.columns.events import Events
from streamclust.columns.ragged import starts_of
from streamclust.errors import StreamclustError

Map = Callable[[Callable[[Any], Any], Iterable[Any]], Iterator[Any]]  # `map`, or one with threads

PIECE_EVENTS = 1 << 20  # at most, unless one key has more
MOST_EVENTS_OF_A_KEY = 20_000_000  # which take about 2 GB
_BUCKETS = 64
_RUNS_IN_A_PIECE = 2  # a run is dealt at once


def in_pieces(batches: Iterable[Events], map_runs: Map = map, depth: int = 0) -> Iterator[Events]:
    """No piece comes before all of `batches` is taken in. A key's events keep their order."""
    runs = in_runs(batches, PIECE_EVENTS // _RUNS_IN_A_PIECE)
    held = list(itertools.islice(runs, _RUNS_IN_A_PIECE + 1))
    if len(held) <= _RUNS_IN_A_PIECE:
        if held:
            yield Events.join([held.pop(0) for _ in range(len(held))])
        return
    runs = itertools.chain((held.pop(0) for _ in range(len(held))), runs)
    numbers: list[list[int]] = [[] for _ in range(_BUCKETS)]
    sizes = np.zeros(_BUCKETS, np.int64)
    with Spool[Events]() as spool:
        for hands in map_runs(functools.partial(dealt, buckets=_BUCKETS, seed=depth + 1), runs):
            for bucket, events in hands.items():
                numbers[bucket].append(spool.put(events))
                sizes[bucket] += events.size
        for buckets in _packed(sizes.tolist()):
            stored = (spool.get(number) for bucket in buckets for number in numbers[bucket])
            if PIECE_EVENTS < sizes[buckets].sum() < sizes.sum():
                yield from in_pieces(stored, map_runs, depth + 1)
            elif (size := sizes[buckets].sum()) > MOST_EVENTS_OF_A_KEY:
                raise StreamclustError(
                    f"one key has {size:,} events, and at most {MOST_EVENTS_OF_A_KEY:,} can be cut "
                    "together: if it stands for nobody, leave it out with --placeholder or "
                    "--drop-if, or else use replay --as-live"
                )
            else:
                yield Events.join(list(stored))


def rejoined(buckets: Iterable[Iterable[Events]]) -> Iterator[Events]:
    """Pieces of events that are in buckets already. Only a large bucket is dealt again."""
    return in_runs(itertools.chain.from_iterable(map(in_pieces, buckets)), PIECE_EVENTS // 2)


def in_runs(batches: Iterable[Events], size: int) -> Iterator[Events]:
    """Consecutive batches, joined as soon as they have so many events."""
    parts, events = [], 0
    for batch in batches:
        parts.append(batch)
        if (events := events + batch.size) >= size:
            yield Events.join(parts)
            parts, events = [], 0
    if parts:
        yield Events.join(parts)


def dealt(events: Events, buckets: int, seed: int) -> dict[int, Events]:
    """The events of each bucket that has any, in the order that they had."""
    hashes = events.keys.hashes(seed) >> np.uint64(32)
    numbers = (hashes * np.uint64(buckets) >> np.uint64(32)).astype(np.min_scalar_type(buckets))
    ordered = events.take(np.argsort(numbers, kind="stable"))
    bounds = itertools.pairwise(starts_of(np.bincount(numbers)).tolist())
    return {bucket: ordered.between(a, b) for bucket, (a, b) in enumerate(bounds) if a < b}


def _packed(sizes: list[int]) -> Iterator[list[int]]:
    """The buckets that have events, as many at a time as fill half a piece, or else alone."""
    buckets: list[int] = []
    for bucket in (bucket for bucket, size in enumerate(sizes) if size):
        if buckets and sum(sizes[each] for each in buckets) + sizes[bucket] > PIECE_EVENTS // 2:
            yield buckets
            buckets = []
        buckets.append(bucket)
    yield buckets
