"""Events on their way to the partition of their key, with their source's clock."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import orjson
import pyarrow as pa
from aiokafka import TopicPartition

from streamclust.columns.events import Events
from streamclust.columns.roles import MERGE, has_roles, having
from streamclust.columns.texts import Texts
from streamclust.engine.storage.format1 import attribute_columns
from streamclust.ingest.arrow import from_arrow, to_arrow
from streamclust.kafka.producer import Messages
from streamclust.kernels import Int64s
from streamclust.sequencing.clock import Report
from streamclust.sequencing.corrections.keyless import are_keyless
from streamclust.sequencing.links.relay import homes

_OFFSET_BITS = 48
_SENT = "sent"  # a header: all the events that a source has sent to this partition so far
_RELAY = "relay"  # a header: the source, where it is not the one that first read the events


def route(events: Events, source: int, partitions: int) -> dict[int, Events]:
    """The new positions order tied events by source partition, and then by offset.

    A merge or a retraction without a key goes to every partition. What a relay passes on has its
    positions already.
    """
    events = events._replace(positions=events.positions + (max(source, 0) << _OFFSET_BITS))
    its = homes(events.keys, partitions)
    if (for_all := are_keyless(events) | (has_roles(events) and having(events, MERGE))).any():
        return {home: events.filtered(for_all | (its == home)) for home in range(partitions)}
    return {int(home): events.take(np.flatnonzero(its == home)) for home in np.unique(its)}


def origins(positions: Int64s) -> tuple[Int64s, Int64s]:
    """The partition and the offset that each routed event had in the input."""
    return positions >> _OFFSET_BITS, positions & ((1 << _OFFSET_BITS) - 1)


def wrap(
    home: TopicPartition, events: Events | None, report: Report, sent: int, message_bytes: int
) -> Messages:
    """The report is the key of the last message, as it holds only after it. So does the count."""
    values: list[bytes | None] = list(_parcels(events, message_bytes)) if events else [None]
    others = len(values) - 1
    keys = [None] * others + [orjson.dumps(report._asdict())]
    relay = [(_RELAY, b"%d" % report.source)] if report.source < 0 else []
    return Messages(home, keys, values, [relay] * others + [[*relay, (_SENT, b"%d" % sent)]])


def missing(
    received: dict[str, int], record: Any, events: Events | None, report: Report | None
) -> int:
    """Count a message's events by source. Returns how many that were sent before it never came.

    Offsets could not tell: most of a quiet topic is reports, which may expire without harm.
    """
    if events:
        relay = dict(record.headers or ()).get(_RELAY)
        source = relay.decode() if relay else str(origins(events.positions[:1])[0][0])
        received[source] = received.get(source, 0) + events.size
    if not (report and record.headers):  # the first release did not count
        return 0
    source, sent = str(report.source), int(dict(record.headers)[_SENT])
    lost, received[source] = max(0, sent - received.get(source, 0)), sent
    return lost


def unwrap(record: Any, attributes: list[str]) -> tuple[Events | None, Report | None]:
    events: Any = record.value and from_arrow(pa.ipc.open_stream(record.value).read_next_batch())
    if events and isinstance(events.attributes, Texts):  # sent before an upgrade from format 1
        events = events._replace(attributes=attribute_columns(events.attributes, attributes))
    return events, Report(**orjson.loads(record.key)) if record.key else None


def _parcels(events: Events, room: int) -> Iterator[bytes]:
    batch = to_arrow(events)
    if batch.nbytes > room and events.size > 1:
        yield from _parcels(events.between(0, events.size // 2), room)
        yield from _parcels(events.between(events.size // 2, events.size), room)
        return
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, batch.schema) as writer:
        writer.write_batch(batch)
    yield sink.getvalue().to_pybytes()
