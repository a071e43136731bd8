"""Whole columns of messages as Kafka's record batches, with no object for each message.

The layout is that of "Record Batch" in Kafka's documentation of its message format.
"""

import itertools
import struct
import time
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import cramjam
import google_crc32c  # ten times as fast as aiokafka's own
import numpy as np
from aiokafka import TopicPartition
from aiokafka.producer.message_accumulator import BatchBuilder

from streamclust.columns.texts import Texts
from streamclust.kernels import Bytes, Int64s, lean_kernel
from streamclust.kernels.intrinsics import copy

_OVERHEAD = 24  # of a record, at most
MAGIC, _ZSTD, TRANSACTIONAL = 2, 4, 16
# The base offset, length, leader epoch, magic and checksum; then what the checksum covers.
HEAD, CHECKED = struct.Struct(">qiibI"), struct.Struct(">hiqqqhii")
HEAD_AFTER_LENGTH = 9


class Packed(NamedTuple):
    """The records of one batch."""

    topic_partition: TopicPartition
    records: int
    data: bytes
    codec: int = 0

    def compressed(self) -> "Packed":
        return self._replace(data=bytes(cramjam.zstd.compress(self.data, level=1)), codec=_ZSTD)


def without_small_parts(
    parts: Iterable[tuple[Texts, Texts]], fewest_bytes: int
) -> Iterator[tuple[Texts, Texts]]:
    """The same keys and lines. Small parts would make small batches, and large ones a dear join."""
    for is_large, run in itertools.groupby(parts, lambda part: len(part[1].data) >= fewest_bytes):
        if len(some := list(run)) == 1 or is_large:
            yield from some
        else:
            yield Texts.join([keys for keys, _ in some]), Texts.join([lines for _, lines in some])


def packed(
    topic_partition: TopicPartition, keys: Texts, lines: Texts, rows: Int64s, batch_bytes: int
) -> Iterator[Packed]:
    """A message for each of these rows. Its value is the line without the newline."""
    out = np.empty(batch_bytes, np.uint8)
    while len(rows):
        count, size = _write_records(keys, lines, rows, out)
        if not count:  # one that is too large goes alone, for the broker to judge
            alone = len(keys.take(rows[:1]).data) + len(lines.take(rows[:1]).data) + _OVERHEAD
            count, size = _write_records(keys, lines, rows[:1], own := np.empty(alone, np.uint8))
            yield Packed(topic_partition, count, own[:size].tobytes())
        else:
            yield Packed(topic_partition, count, out[:size].tobytes())
        rows = rows[count:]


class PackedBuilder(BatchBuilder):  # type: ignore[misc]
    """Stands in for aiokafka's builder, which takes a message at a time."""

    def __init__(self, batch: Packed, transactional: bool) -> None:
        self._batch, self._closed = batch, True
        self._attributes = batch.codec | TRANSACTIONAL * transactional
        self._relative_offset = batch.records
        self._made_at, self._producer = int(1000 * time.time()), (-1, -1, 0)

    def size(self) -> int:
        return HEAD.size + CHECKED.size + len(self._batch.data)

    def _set_producer_state(self, *state: Any) -> None:
        self._producer = state

    def _build(self) -> bytes:
        _, count, data, _ = self._batch
        times = self._made_at, self._made_at
        fields = CHECKED.pack(self._attributes, count - 1, *times, *self._producer, count)
        length = HEAD_AFTER_LENGTH + len(fields) + len(data)
        checksum = google_crc32c.extend(google_crc32c.value(fields), data)
        return b"".join([HEAD.pack(0, length, -1, MAGIC, checksum), fields, data])


@lean_kernel
def _write_records(keys: Texts, lines: Texts, rows: Int64s, out: Bytes) -> tuple[int, int]:
    """As many as fit. Returns their number and their bytes."""
    at = 0
    for number, row in enumerate(rows):
        key = keys.starts[row + 1] - keys.starts[row]
        value = lines.starts[row + 1] - lines.starts[row] - 1
        if at + key + value + _OVERHEAD > len(out):
            return number, at
        at = _varint(out, at, 3 + _width(number) + _width(key) + key + _width(value) + value)
        out[at] = out[at + 1] = 0  # the attributes, and the time since the batch's
        at = _varint(out, _varint(out, at + 2, number), key)
        copy(out, at, keys.data, keys.starts[row], key)
        at = _varint(out, at + key, value)
        copy(out, at, lines.data, lines.starts[row], value)
        out[at + value] = 0  # headers
        at += value + 1
    return len(rows), at


@lean_kernel
def _width(number: int) -> int:
    width = 1
    while 2 * number >> 7 * width:
        width += 1
    return width


@lean_kernel
def _varint(out: Bytes, at: int, number: int) -> int:
    """Of a number that is not negative, so its zigzag code is its double."""
    rest = 2 * number
    while rest > 127:
        out[at] = rest & 127 | 128
        at, rest = at + 1, rest >> 7
    out[at] = rest
    return at + 1
