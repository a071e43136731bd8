"""A partition's state as bytes, and its summary likewise.

A snapshot is a base followed by any number of increments. Each is an archive, and an increment
ends with its length, so that they can be told apart from the end.
"""

import struct
from collections.abc import Callable

from streamclust.columns.stored import Stored
from streamclust.engine.partition import Partition
from streamclust.engine.storage.archive import Restored, pack, pack_in_parts, unpack
from streamclust.engine.storage.increments import folded
from streamclust.engine.summary import Summary
from streamclust.errors import StreamclustError
from streamclust.model.assignments import Assignments
from streamclust.model.model import Model

_TRAILER, _INCREMENT = struct.Struct("<Q8s"), b"addition"


def snapshot_of(partition: Partition) -> Callable[[], bytes]:
    """Copies the state at once. Packing it takes longer, and can be done on any thread."""
    stored = partition.save()
    return lambda: pack("snapshot", stored)


def dump_piece(number: int, stored: Stored) -> list[bytes]:
    """What `Chain.save` gave, in parts, to be put after the pieces before that number."""
    parts = pack_in_parts("increment" if number else "snapshot", stored)
    return [*parts, _TRAILER.pack(sum(map(len, parts)), _INCREMENT)] if number else parts


def unpack_snapshot(data: bytes, source: str, restore: Callable[[Stored], Restored]) -> Restored:
    increments: list[Stored] = []
    end = len(data)
    while data.endswith(_INCREMENT, 0, end) and end >= _TRAILER.size:
        stop = end - _TRAILER.size
        end = max(stop - _TRAILER.unpack_from(data, stop)[0], 0)
        increments.insert(0, unpack("increment", data[end:stop], source, dict))
    return unpack("snapshot", data[:end], source, lambda base: restore(folded([base, *increments])))


def restore_partition(
    partition: Partition, data: bytes, model: Model | None, source: str
) -> list[Assignments]:
    """Fill a new partition and give it the present model, which releases anything that waited."""

    def restore(stored: Stored) -> list[Assignments]:
        if stored["digest"] and model is None:
            raise StreamclustError(
                f"{source} was made with a model, and there is none now: give --model, "
                "or start afresh under a new --name"
            )
        return partition.restore(stored, model)

    return unpack_snapshot(data, source, restore)


def dump_summary(summary: Summary) -> bytes:
    return pack("summary", summary.save())


def load_summary(data: bytes, source: str) -> Summary:
    return unpack("summary", data, source, Summary.restore)
