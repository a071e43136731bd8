"""Events in pieces that fit in memory, each with all the events of its keys.

Input that outgrows one piece goes through a temporary file, in runs that are each sorted by a hash
of the key. A piece is then a range of hashes, and one slice of every run.
"""

import contextlib
import functools
import itertools
import tempfile
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from streamclust.columns.events import NEVER, Events
from streamclust.columns.ragged import starts_of
from streamclust.ingest.arrow import from_arrow, to_arrow
from streamclust.kernels import Int64s
from streamclust.model.fit import Map

PIECE_EVENTS = 1 << 20
BUCKETS = 1 << 12  # so pieces keep their size up to four billion events
_RUNS_IN_A_PIECE = 4


class Pieces(NamedTuple):
    """All the events of an input."""

    readers: list[Callable[[], Iterable[Events]]]  # each gives a piece, in order of position
    newest: int  # the latest time in any of them


def by_bucket(events: Events, buckets: int) -> tuple[Events, Int64s]:
    """Sorted by their keys' buckets and otherwise as they were, and where each bucket starts."""
    numbers = (events.keys.hashes() % np.uint64(buckets)).astype(np.uint16)
    starts = starts_of(np.bincount(numbers, minlength=buckets))
    return events.take(np.argsort(numbers, kind="stable")), starts


def gathered(batches: Iterable[Events], size: int) -> Iterator[list[Events]]:
    """Consecutive batches, in lists that end as soon as they have so many events."""
    parts, events = [], 0
    for batch in batches:
        parts.append(batch)
        if (events := events + batch.size) >= size:
            yield parts
            parts, events = [], 0
    if parts:
        yield parts


@contextlib.contextmanager
def in_pieces(batches: Iterable[Events], map_runs: Map = map) -> Iterator[Pieces]:
    """Takes in all of `batches` on entry. There must be one."""
    runs = gathered(batches, PIECE_EVENTS // _RUNS_IN_A_PIECE)
    held = list(itertools.islice(runs, _RUNS_IN_A_PIECE + 1))
    if len(held) <= _RUNS_IN_A_PIECE:
        whole = list(itertools.chain(*held))
        yield Pieces([lambda: whole], max(int(batch.times.max()) for batch in whole))
        return
    with tempfile.TemporaryDirectory(prefix="streamclust-") as folder:
        runs = itertools.chain((held.pop(0) for _ in range(len(held))), runs)
        yield _spilled(map_runs(_sorted_run, runs), Path(folder, "events"))


def _sorted_run(parts: list[Events]) -> tuple[Events, Int64s]:
    return by_bucket(Events.join(parts), BUCKETS)


def _spilled(runs: Iterator[tuple[Events, Int64s]], path: Path) -> Pieces:
    bounds, newest, writer = [], NEVER, None
    with contextlib.ExitStack() as files:
        for events, starts in runs:
            run = to_arrow(events)
            writer = writer or files.enter_context(pa.ipc.new_file(str(path), run.schema))
            writer.write_batch(run)
            bounds.append(starts.astype(np.int32))
            newest = max(newest, int(events.times.max()))

    def read(first: int, stop: int) -> Iterator[Events]:
        # Mapped for one piece at a time, or all that has been read would stay resident.
        with pa.memory_map(str(path)) as file:
            stored = pa.ipc.open_file(file)
            for number, starts in enumerate(bounds):
                if starts[first] < starts[stop]:
                    yield from_arrow(stored.get_batch(number)[starts[first] : starts[stop]])

    before = sum(bounds, np.zeros(BUCKETS + 1, np.int64))  # events, for each bucket
    firsts = np.unique(before[:-1] // PIECE_EVENTS, return_index=True)[1].tolist()
    ranges = itertools.pairwise([*firsts, BUCKETS])
    return Pieces(
        [functools.partial(read, a, b) for a, b in ranges if before[a] < before[b]], newest
    )
