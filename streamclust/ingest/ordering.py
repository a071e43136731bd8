"""Events in time order, through the disk, so that memory does not grow with the input."""

import contextlib
import itertools
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from streamclust.columns.events import FOREVER, NEVER, Events
from streamclust.ingest.arrow import from_arrow, to_arrow

RUN_EVENTS = 1 << 19  # sorted in memory at once
BLOCK_EVENTS = 1 << 11  # of a run, read back at once
_FEWEST_BLOCKS = 64  # merged at once


@contextlib.contextmanager
def in_time_order(batches: Iterable[Events]) -> Iterator[Iterator[Events]]:
    """Takes in all of `batches` on entry. Ties keep the order of their positions."""
    with tempfile.TemporaryDirectory(prefix="streamclust-") as folder:
        ordered, newest = True, NEVER

        def watched(events: Events) -> Events:
            nonlocal ordered, newest
            ordered = ordered and bool(np.all(np.diff(events.times, prepend=newest) >= 0))
            newest = events.times[-1]
            return events

        with _spooled(map(watched, batches), Path(folder, "events")) as spool:
            again = (from_arrow(spool.get_batch(n)) for n in range(spool.num_record_batches))
            yield again if ordered else _merge_sorted(again, Path(folder, "runs"))


def _merge_sorted(batches: Iterator[Events], path: Path) -> Iterator[Events]:
    """Sorted runs are stored in blocks, which are read back in the order of their first events.

    All before the next block's first event is then complete, and at most a block a run must wait.
    """
    firsts: list[tuple[int, int]] = []

    def blocks() -> Iterator[Events]:
        for run in map(_sorted, in_steps(batches, itertools.repeat(RUN_EVENTS))):
            for first in range(0, run.size, BLOCK_EVENTS):
                firsts.append((int(run.times[first]), int(run.positions[first])))
                yield run.between(first, first + BLOCK_EVENTS)

    with _spooled(blocks(), path) as spool:
        order = sorted(range(len(firsts)), key=firsts.__getitem__)
        step = max(_FEWEST_BLOCKS, len(order) * BLOCK_EVENTS // RUN_EVENTS)
        waiting: list[Events] = []
        for done in range(step, len(order) + step, step):
            read = [from_arrow(spool.get_batch(number)) for number in order[done - step : done]]
            held = _sorted(Events.join(waiting + read))
            time, position = firsts[order[done]] if done < len(order) else (FOREVER, 0)
            ready = np.count_nonzero(held.times - (held.positions < position) < time)
            waiting = [held.between(int(ready), held.size)]
            if ready:
                yield held.between(0, int(ready))


def _sorted(events: Events) -> Events:
    return events.take(np.lexsort((events.positions, events.times)))


@contextlib.contextmanager
def _spooled(batches: Iterator[Events], path: Path) -> Iterator[Any]:
    first = to_arrow(next(batches))
    with pa.ipc.new_file(str(path), first.schema) as writer:
        for batch in itertools.chain([first], map(to_arrow, batches)):
            writer.write_batch(batch)
    with pa.OSFile(str(path)) as file:
        yield pa.ipc.open_file(file)


def in_steps(batches: Iterable[Events], sizes: Iterator[int]) -> Iterator[Events]:
    """The same events, cut into batches of the given sizes."""
    parts: list[Events] = []
    wanted = next(sizes)
    for events in batches:
        first = 0
        while first < events.size:
            parts.append(events.between(first, first + wanted))
            first, wanted = first + parts[-1].size, wanted - parts[-1].size
            if wanted == 0:
                yield Events.join(parts)
                parts, wanted = [], next(sizes)
    if parts:
        yield Events.join(parts)
