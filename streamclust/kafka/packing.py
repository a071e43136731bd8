"""Whole columns of messages as Kafka's record batches, compressed, with no object for each message.

The layout is that of "Record Batch" in Kafka's documentation of its message format.
"""

import struct
import time
from collections.abc import Iterator
from typing import Any, NamedTuple

import cramjam
import numpy as np
from aiokafka import TopicPartition
from aiokafka.producer.message_accumulator import BatchBuilder
from aiokafka.record.util import calc_crc32c

from streamclust.columns.texts import Texts
from streamclust.kernels import Bytes, Int64s, lean_kernel
from streamclust.kernels.intrinsics import copy

_BATCH_BYTES = 256 * 1024  # before compression: whoever wants one record has to unpack them all
_OVERHEAD = 24  # of a record, at most
_MAGIC, _ZSTD, _TRANSACTIONAL = 2, 4, 16
# The base offset, length, leader epoch, magic and checksum; then what the checksum covers.
_HEAD, _CHECKED = struct.Struct(">qiibI"), struct.Struct(">hiqqqhii")
_HEAD_AFTER_LENGTH = 9


class Packed(NamedTuple):
    """Compressed records for one batch of a transaction."""

    topic_partition: TopicPartition
    records: int
    data: bytes


def packed(
    topic_partition: TopicPartition, keys: Texts, lines: Texts, rows: Int64s, message_bytes: int
) -> Iterator[Packed]:
    """A message for each of these rows. Its value is the line without the newline."""
    sizes = np.diff(keys.starts)[rows] + np.diff(lines.starts)[rows] + _OVERHEAD
    batches = np.cumsum(sizes) // min(_BATCH_BYTES, message_bytes)
    cuts = np.flatnonzero(np.diff(batches)) + 1
    for some, its_sizes in zip(np.split(rows, cuts), np.split(sizes, cuts), strict=True):
        out = np.empty(its_sizes.sum() + _OVERHEAD, np.uint8)
        records = out[: _write_records(keys, lines, some, out)].data
        yield Packed(topic_partition, len(some), bytes(cramjam.zstd.compress(records, level=1)))


class PackedBuilder(BatchBuilder):  # type: ignore[misc]
    """Stands in for aiokafka's builder, which takes a message at a time."""

    def __init__(self, batch: Packed) -> None:
        self._batch, self._closed = batch, True
        self._relative_offset = batch.records
        self._made_at, self._producer = int(1000 * time.time()), (-1, -1, 0)

    def size(self) -> int:
        return _HEAD.size + _CHECKED.size + len(self._batch.data)

    def _set_producer_state(self, *state: Any) -> None:
        self._producer = state

    def _build(self) -> bytes:
        _, count, data = self._batch
        times = self._made_at, self._made_at
        fields = _CHECKED.pack(_ZSTD | _TRANSACTIONAL, count - 1, *times, *self._producer, count)
        checked = fields + data
        length = _HEAD_AFTER_LENGTH + len(checked)
        return _HEAD.pack(0, length, -1, _MAGIC, calc_crc32c(checked)) + checked


@lean_kernel
def _write_records(keys: Texts, lines: Texts, rows: Int64s, out: Bytes) -> int:
    at = 0
    for number, row in enumerate(rows):
        key = keys.starts[row + 1] - keys.starts[row]
        value = lines.starts[row + 1] - lines.starts[row] - 1
        at = _varint(out, at, 3 + _width(number) + _width(key) + key + _width(value) + value)
        out[at] = out[at + 1] = 0  # the attributes, and the time since the batch's
        at = _varint(out, _varint(out, at + 2, number), key)
        copy(out, at, keys.data, keys.starts[row], key)
        at = _varint(out, at + key, value)
        copy(out, at, lines.data, lines.starts[row], value)
        out[at + value] = 0  # headers
        at += value + 1
    return at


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
