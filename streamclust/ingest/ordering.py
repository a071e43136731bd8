"""Events in time order, through the disk, so that memory does not grow with the input."""

import contextlib
import itertools
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from streamclust.engine.events import NEVER, Events
from streamclust.ingest.arrow import texts_from
from streamclust.ingest.files.database import connect
from streamclust.sequences.texts import Texts

_SORT_MEMORY = "256MB"


@contextlib.contextmanager
def in_time_order(batches: Iterable[Events], threads: int | None) -> Iterator[Iterator[Events]]:
    """Takes in all of `batches` on entry. Ties keep the order of their positions."""
    with tempfile.TemporaryDirectory(prefix="streamclust-") as folder:
        spool = str(Path(folder, "events.arrows"))
        ordered, newest = True, NEVER
        batches = iter(batches)
        first = next(batches)
        with pa.ipc.new_stream(spool, to_arrow(first).schema) as writer:
            for events in itertools.chain([first], batches):
                ordered = ordered and bool(np.all(np.diff(events.times, prepend=newest) >= 0))
                newest = events.times[-1]
                writer.write_batch(to_arrow(events))
        with pa.ipc.open_stream(pa.OSFile(spool)) as spooled:
            if ordered:
                yield map(from_arrow, spooled)
                return
            with connect(threads, memory_limit=_SORT_MEMORY, temp_directory=folder) as connection:
                by_time = connection.from_arrow(spooled).order("times, positions")
                yield map(from_arrow, by_time.to_arrow_reader(1 << 16))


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


def to_arrow(events: Events) -> pa.RecordBatch:
    columns = {
        name: pa.Array.from_buffers(
            pa.large_binary(), events.size, [None, *map(pa.py_buffer, column[::-1])]
        )
        if isinstance(column, Texts)
        else pa.Array.from_buffers(
            pa.from_numpy_dtype(column.dtype), events.size, [None, pa.py_buffer(column)]
        )
        for name, column in events._asdict().items()
        if column is not None
    }
    return pa.RecordBatch.from_arrays(list(columns.values()), list(columns))


def from_arrow(batch: pa.RecordBatch) -> Events:
    columns: dict[str, Any] = {
        name: np.from_dlpack(column).copy()
        if pa.types.is_primitive(column.type)
        else texts_from(column)
        for name, column in zip(batch.schema.names, batch.columns, strict=True)
    }
    return Events(**columns)
