"""Events in time order, through the disk, so that memory does not grow with the input."""

import contextlib
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa

from streamclust.engine.events import NEVER, Events
from streamclust.ingest.arrow import strings_from, texts_from
from streamclust.ingest.files.database import connect
from streamclust.kernels import Int64s

_SCHEMA = pa.schema(
    {"key": pa.large_string(), "item": pa.large_string(), "time": pa.int64(), "row": pa.int64()}
)
_SORT_MEMORY = "512MB"


@contextlib.contextmanager
def in_time_order(batches: Iterable[Events], threads: int | None) -> Iterator[Iterator[Events]]:
    """Takes in all of `batches` on entry. Ties keep the order of their positions."""
    with tempfile.TemporaryDirectory(prefix="streamclust-") as folder:
        spool = str(Path(folder, "events.arrows"))
        ordered, newest = True, NEVER
        with pa.ipc.new_stream(spool, _SCHEMA) as writer:
            for events in batches:
                ordered = ordered and bool(np.all(np.diff(events.times, prepend=newest) >= 0))
                newest = events.times[-1]
                writer.write_batch(_to_arrow(events))
        with pa.ipc.open_stream(pa.OSFile(spool)) as spooled:
            if ordered:
                yield map(_from_arrow, spooled)
                return
            with connect(threads, memory_limit=_SORT_MEMORY, temp_directory=folder) as connection:
                by_time = connection.from_arrow(spooled).order("time, row")
                yield map(_from_arrow, by_time.to_arrow_reader(1 << 16))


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


def _to_arrow(events: Events) -> pa.RecordBatch:
    numbers = [
        pa.Array.from_buffers(pa.int64(), len(column), [None, pa.py_buffer(column)])
        for column in (events.times, events.positions)
    ]
    columns = [strings_from(events.keys), strings_from(events.items), *numbers]
    return pa.RecordBatch.from_arrays(columns, schema=_SCHEMA)


def _from_arrow(batch: pa.RecordBatch) -> Events:
    def numbers(name: str) -> Int64s:
        return np.from_dlpack(batch[name]).astype(np.int64)

    return Events(
        texts_from(batch["key"]), texts_from(batch["item"]), numbers("time"), numbers("row")
    )
