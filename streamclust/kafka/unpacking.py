"""Kafka's records as columns, with no object for each message.

The layout is that of "Record" in Kafka's documentation of its message format.
"""

from typing import Any, NamedTuple

import numpy as np
from aiokafka import TopicPartition
from aiokafka.errors import CorruptRecordException

from streamclust.columns.byte_strings import Lines
from streamclust.columns.ragged import starts_of
from streamclust.columns.texts import Texts
from streamclust.ingest.message_batch import MessageBatch
from streamclust.kernels import Bytes, Int64s, lean_kernel
from streamclust.kernels.intrinsics import copy

# A message's row of places. A key or a value is where it starts and its size, which is -1 for null.
_OFFSET, _TIMESTAMP, _KEY, _KEY_SIZE, _VALUE, _VALUE_SIZE, _HEADERS = range(_PLACES := 7)
_SMALLEST_RECORD = 7  # bytes
_LONGEST_VARINT = 10
_LINE_FEED = ord("\n")
_FAULT = -1


class RecordBatch(NamedTuple):
    """What a batch's header says of its records, and where they are, uncompressed."""

    first_offset: int
    first_timestamp: int
    appended: bool  # whether the broker gave them all that timestamp
    records: int
    start: int
    stop: int
    data: bytes


class Record(NamedTuple):
    """One message, with the names that aiokafka gives its parts."""

    topic: str
    partition: int
    offset: int
    timestamp: int | None
    key: bytes | None
    value: bytes | None
    headers: tuple[tuple[str, bytes | None], ...]


class Unpacked(MessageBatch):
    """Messages of one partition, as places in the bytes that the broker sent."""

    def __init__(self, source: TopicPartition, data: Bytes, places: Int64s) -> None:
        self._source, self._data, self._places = source, data, places

    def __len__(self) -> int:
        return len(self._places)

    def __getitem__(self, row: Any) -> Any:
        if isinstance(row, slice):
            return Unpacked(self._source, self._data, self._places[row])
        offset, timestamp, *spans, at = self._places[row].tolist()
        key, value = self._bytes(*spans[:2]), self._bytes(*spans[2:])
        headers, (count, at) = [], _varint(self._data, at, len(self._data))
        for _ in range(count):
            *spans, at = _two_spans(self._data, at, len(self._data))
            name = self._bytes(*spans[:2]) or b""
            headers.append((name.decode(errors="replace"), self._bytes(*spans[2:])))
        stamp = None if timestamp == -1 else timestamp
        return Record(
            self._source.topic, self._source.partition, offset, stamp, key, value, (*headers,)
        )

    def take(self, rows: Int64s) -> "Unpacked":
        return Unpacked(self._source, self._data, self._places[rows])

    def offsets(self) -> Int64s:
        return self._places[:, _OFFSET].copy()

    def timestamps(self) -> Int64s:
        return self._places[:, _TIMESTAMP].copy()

    def values(self) -> Lines:
        sizes = self._places[:, _VALUE_SIZE]
        starts = starts_of(np.maximum(sizes, 0) + 1)
        lines = Texts(np.empty(starts[-1], np.uint8), starts)
        _copy_values(self._data, self._places, lines)
        return Lines(lines, (sizes < 0).nonzero()[0])

    def value_bytes(self) -> int:
        return int(np.maximum(self._places[:, _VALUE_SIZE], 0).sum())

    def header(self, name: str) -> dict[int, bytes]:
        spans = np.zeros((len(self), 2), np.int64)
        _find_header(self._data, self._places, Texts.of([name]).data, spans)
        rows = np.flatnonzero(spans[:, 1] > 0)
        found = zip(rows.tolist(), spans[rows].tolist(), strict=True)
        return {row: self._data[start : start + size].tobytes() for row, (start, size) in found}

    def _bytes(self, start: int, size: int) -> bytes | None:
        return None if size < 0 else self._data[start : start + size].tobytes()


def unpacked(source: TopicPartition, batches: list[RecordBatch], first_offset: int) -> Unpacked:
    """The records of these batches from an offset on."""
    heads = np.array([batch[:-1] for batch in batches], np.int64).reshape(-1, 6)
    whole = batches[0].data if batches else b""
    if any(batch.data is not whole for batch in batches):
        whole = b"".join([memoryview(each.data)[each.start : each.stop] for each in batches])
        starts = starts_of(heads[:, 5] - heads[:, 4])
        heads[:, 4], heads[:, 5] = starts[:-1], starts[1:]
    data = np.frombuffer(whole, np.uint8)  # always read-only, so each kernel is compiled once
    room = min(sum(max(batch.records, 0) for batch in batches), len(data) // _SMALLEST_RECORD)
    places = np.empty((room, _PLACES), np.int64)
    if (count := _find_records(data, heads, first_offset, places)) == _FAULT:
        raise CorruptRecordException(f"a batch of {source} does not hold the records that it lists")
    return Unpacked(source, data, places[:count])


def warm_up_unpacking() -> None:
    record = b"\x10\0\0\0\1\1\2\0\1"  # with no key or value, and one empty header
    batch = RecordBatch(0, 0, False, 1, 0, len(record), record)
    messages = unpacked(TopicPartition("topic", 0), [batch], 0)
    messages.values(), messages.header("name"), list(messages)


@lean_kernel
def _find_records(data: Bytes, heads: Int64s, first_offset: int, places: Int64s) -> int:
    """Returns how many there are. Every length is checked here, so nothing else has to."""
    count = 0
    for head in heads:
        at, batch_end = head[4], head[5]
        for _ in range(head[3]):
            size, at = _varint(data, at, batch_end)
            if not 0 < size <= batch_end - at:
                return _FAULT
            end = at + size
            delay, at = _varint(data, at + 1, end)  # after the attributes
            number, at = _varint(data, at, end)
            key, key_size, value, value_size, headers = _two_spans(data, at, end)
            remaining, at = _varint(data, headers, end)
            while remaining > 0 and at <= end:
                remaining, at = remaining - 1, _two_spans(data, at, end)[4]
            if at != end or remaining:
                return _FAULT
            if head[0] + number >= first_offset:
                row = places[count]
                row[_OFFSET], row[_TIMESTAMP] = head[0] + number, head[1] + delay * (not head[2])
                row[_KEY], row[_KEY_SIZE], row[_HEADERS] = key, key_size, headers
                row[_VALUE], row[_VALUE_SIZE] = value, value_size
                count += 1
        if at != batch_end:
            return _FAULT
    return count


@lean_kernel
def _copy_values(data: Bytes, places: Int64s, lines: Texts) -> None:
    for row in range(len(places)):
        start, last = lines.starts[row], lines.starts[row + 1] - 1
        copy(lines.data, start, data, places[row, _VALUE], last - start)
        lines.data[last] = _LINE_FEED


@lean_kernel
def _find_header(data: Bytes, places: Int64s, wanted: Bytes, spans: Int64s) -> None:
    for row in range(len(places)):
        count, at = _varint(data, places[row, _HEADERS], len(data))
        for _ in range(count):
            name, name_size, value, value_size, at = _two_spans(data, at, len(data))
            same = 0
            while same < name_size == len(wanted) and data[name + same] == wanted[same]:
                same += 1
            if same == len(wanted):
                spans[row, 0], spans[row, 1] = value, value_size


@lean_kernel
def _two_spans(data: Bytes, at: int, end: int) -> tuple[int, int, int, int, int]:
    """A key and a value, of a record or a header, and where they stop: past `end`, if faulty."""
    key_size, key = _varint(data, at, end)
    value_size, value = _varint(data, key + min(max(key_size, 0), end), end)
    return key, key_size, value, value_size, value + min(max(value_size, 0), end)


@lean_kernel
def _varint(data: Bytes, at: int, end: int) -> tuple[int, int]:
    """A zigzag number, and where it stops: past `end`, if it is cut off or too long."""
    code = np.uint64(0)
    for place in range(at, min(at + _LONGEST_VARINT, end)):
        code |= np.uint64(data[place] & 127) << np.uint64(7 * (place - at))
        if data[place] < 128:
            return int(np.int64(code >> np.uint64(1)) ^ -np.int64(code & np.uint64(1))), place + 1
    return 0, end + 1
