"""A partition's whole state as bytes, and its summary likewise."""

from collections.abc import Callable

from streamclust.columns.stored import Stored
from streamclust.engine.partition import Partition
from streamclust.engine.storage.archive import pack, unpack
from streamclust.engine.summary import Summary
from streamclust.errors import StreamclustError
from streamclust.model.assignments import Assignments
from streamclust.model.model import Model


def snapshot_of(partition: Partition) -> Callable[[], bytes]:
    """Copies the state at once. Packing it takes longer, and can be done on any thread."""
    stored = partition.save()
    return lambda: pack("snapshot", stored)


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

    return unpack("snapshot", data, source, restore)


def dump_summary(summary: Summary) -> bytes:
    return pack("summary", summary.save())


def load_summary(data: bytes, source: str) -> Summary:
    return unpack("summary", data, source, Summary.restore)
