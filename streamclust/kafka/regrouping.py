"""Events on their way to the partition of their key, with their source's clock."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import orjson
import pyarrow as pa

from streamclust.columns.events import Events
from streamclust.columns.texts import Texts
from streamclust.engine.storage.format1 import attribute_columns
from streamclust.ingest.arrow import from_arrow, to_arrow

_OFFSET_BITS = 48
_PARCEL_BYTES = 512 * 1024


class Report(NamedTuple):
    """Where a source's clock stood after the events that it has sent so far."""

    source: int
    newest: int
    idle: int


def route(events: Events, source: int, partitions: int) -> dict[int, Events]:
    """The new positions order tied events by source partition, and then by offset."""
    events = events._replace(positions=events.positions + (source << _OFFSET_BITS))
    homes = events.keys.hashes() % np.uint64(partitions)
    return {int(home): events.take(np.flatnonzero(homes == home)) for home in np.unique(homes)}


def wrap(events: Events | None, report: Report) -> tuple[list[bytes | None], list[bytes | None]]:
    """Keys and values. The report is the key of the last message, as it holds only after it."""
    values: list[bytes | None] = list(_parcels(events)) if events else [None]
    return [None] * (len(values) - 1) + [orjson.dumps(report._asdict())], values


def unwrap(record: Any, attributes: list[str]) -> tuple[Events | None, Report | None]:
    events: Any = record.value and from_arrow(pa.ipc.open_stream(record.value).read_next_batch())
    if events and isinstance(events.attributes, Texts):  # sent before an upgrade from format 1
        events = events._replace(attributes=attribute_columns(events.attributes, attributes))
    return events, Report(**orjson.loads(record.key)) if record.key else None


def _parcels(events: Events) -> Iterator[bytes]:
    batch = to_arrow(events)
    if batch.nbytes > _PARCEL_BYTES and events.size > 1:
        yield from _parcels(events.between(0, events.size // 2))
        yield from _parcels(events.between(events.size // 2, events.size))
        return
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, batch.schema) as writer:
        writer.write_batch(batch)
    yield sink.getvalue().to_pybytes()
