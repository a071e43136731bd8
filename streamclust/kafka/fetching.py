"""Has aiokafka hand over what it fetched as columns, as its objects are most of its cost.

It has no public way to, so its fetcher is patched, for consumers whose `value_deserializer` is
`as_columns`. That is why aiokafka's version is pinned. The layout is that of "Record Batch" in
Kafka's documentation of its message format.
"""

import struct
from collections.abc import Iterator, Sequence
from typing import Any

import google_crc32c
from aiokafka import codec
from aiokafka.consumer import fetcher
from aiokafka.errors import CorruptRecordException, UnsupportedCodecError
from aiokafka.record.memory_records import MemoryRecords

from streamclust.kafka.packing import CHECKED, HEAD, HEAD_AFTER_LENGTH, MAGIC, TRANSACTIONAL
from streamclust.kafka.unpacking import RecordBatch, Unpacked, unpacked

_CODEC, _APPEND_TIME, _CONTROL = 7, 8, 32  # among a batch's attributes
_DECOMPRESSORS = [codec.gzip_decode, codec.snappy_decode, codec.lz4_decode, codec.zstd_decode]
_ABORT = struct.pack(">hh", 0, 0)  # the key of a control record: its version and its type


def as_columns(value: bytes | None) -> bytes | None:
    """Makes `getmany` give a MessageBatch for each partition, and reads only what is committed."""
    return value


class _OldFormatError(Exception):
    """Messages written before Kafka 0.11, which are left to aiokafka."""


class _Fetched:
    """Stands in for aiokafka's reader of one partition's fetched bytes, which hides them."""

    def __init__(self, data: bytes) -> None:
        reader = MemoryRecords(data)
        self.has_next, self.next_batch = reader.has_next, reader.next_batch
        self.size_in_bytes = reader.size_in_bytes
        self.data, self.is_old = data, False
        self.unread: tuple[Unpacked, int] | None = None  # and the offset that comes after them


def _getall(result: Any, most: int | None = None, usual: Any = fetcher.FetchResult.getall) -> Any:
    records = result._partition_records
    if records._value_deserializer is not as_columns or (fetched := records._records).is_old:
        return usual(result, most)
    if not result.check_assignment(records._tp):
        return []
    records._records_iterator = None  # or the cycle would keep the bytes until a rare collection
    data, fetched.data = fetched.data, b""  # so that after an error it is fetched again
    try:
        unread, after = fetched.unread or _committed(records, data)
    except _OldFormatError:
        fetched.is_old, records._records_iterator = True, records._unpack_records()
        return usual(result, most)
    taken, rest = unread[:most], unread[most or len(unread) :]
    fetched.unread = rest, after
    records.next_fetch_offset = rest[0].offset if rest else after
    result._update_position()
    result._partition_records = records if rest else None
    return taken


def _committed(records: Any, data: bytes) -> tuple[Unpacked, int]:
    """All but markers and aborted records, and the next offset, which may lie past a gap."""
    source, first = records._tp, records.next_fetch_offset
    aborted = list(reversed(records._aborted_transactions))  # producers, and where each began
    kept, aborting, after = [], set(), first
    for offset, fields, start, stop in _checked_batches(data):
        attributes, last_delta, first_stamp, last_stamp, producer, _, _, count = fields
        after = max(after, offset + last_delta + 1)
        while aborted and aborted[-1][1] <= offset:
            aborting.add(aborted.pop()[0])
        if attributes & (TRANSACTIONAL | _CONTROL) == TRANSACTIONAL and producer in aborting:
            continue
        appended = bool(attributes & _APPEND_TIME)
        stamp = last_stamp if appended else first_stamp
        batch = RecordBatch(offset, stamp, appended, count, start, stop, data)
        batch = _decompressed(batch, attributes & _CODEC)
        if not attributes & _CONTROL:
            kept.append(batch)
        elif producer in aborting and any(r.key == _ABORT for r in unpacked(source, [batch], 0)):
            aborting.remove(producer)
    return unpacked(source, kept, first), after


def _checked_batches(data: bytes) -> Iterator[tuple[int, Sequence[int], int, int]]:
    """The first offset, other fields and span of records of each. The last may be cut off."""
    view, at = memoryview(data), 0
    while at + HEAD.size <= len(data):
        offset, length, _, magic, checksum = HEAD.unpack_from(data, at)
        if magic < MAGIC:
            raise _OldFormatError
        start, at = at + HEAD.size, at + HEAD.size - HEAD_AFTER_LENGTH + length
        if at > len(data):
            return
        if at < start + CHECKED.size or google_crc32c.value(view[start:at]) != checksum:
            raise CorruptRecordException(f"the batch at offset {offset} fails its checksum")
        yield offset, CHECKED.unpack_from(data, start), start + CHECKED.size, at


def _decompressed(batch: RecordBatch, number: int) -> RecordBatch:
    if not number or batch.start == batch.stop:
        return batch
    if number > len(_DECOMPRESSORS):
        raise UnsupportedCodecError(f"unknown compression codec {number}")
    data = bytes(_DECOMPRESSORS[number - 1](memoryview(batch.data)[batch.start : batch.stop]))
    return batch._replace(start=0, stop=len(data), data=data)


fetcher.MemoryRecords, fetcher.FetchResult.getall = _Fetched, _getall
