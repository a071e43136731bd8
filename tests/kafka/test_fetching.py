"""Fetched batches as columns, beside aiokafka's own reading of the same bytes."""

import struct
import weakref
import zlib
from types import SimpleNamespace

import numpy as np
import pytest
from aiokafka import TopicPartition
from aiokafka.consumer import fetcher
from aiokafka.errors import CorruptRecordException
from aiokafka.record.default_records import DefaultRecordBatchBuilder
from aiokafka.record.util import calc_crc32c

import streamclust.kafka.clients  # noqa: F401  (which has aiokafka skip empty markers)
from streamclust.columns.texts import Texts
from streamclust.daemon.current import Current, Said
from streamclust.ingest.message_batch import MessageBatch
from streamclust.kafka.fetching import as_columns
from streamclust.kafka.packing import PackedBuilder, packed
from streamclust.kafka.partitioners import java
from streamclust.kafka.unpacking import Record, RecordBatch, Unpacked, unpacked

SOURCE = TopicPartition("events", 3)
APPEND_TIME, CONTROL, HEADER_BYTES = 8, 32, 61


def batch(offset, records, codec=0, producer=-1, flags=0, span=None):
    """Records are (offset within the batch, timestamp, key, value, headers)."""
    builder = DefaultRecordBatchBuilder(2, codec, producer >= 0, producer, 0, 0, 1 << 30)
    for record in records:
        builder.append(*record)
    data = builder.build()
    data[22] |= flags
    struct.pack_into(">q", data, 0, offset)
    if span:  # as compaction leaves it, with its last records gone
        struct.pack_into(">i", data, 23, span - 1)
    struct.pack_into(">I", data, 17, calc_crc32c(bytes(data[21:])))
    return bytes(data)


def random_log(rng):
    """Its bytes, and its aborted transactions."""

    def text():
        return None if rng.random() < 0.2 else rng.bytes(rng.choice([0, 1, 63, 64, 9000]))

    def record(number):
        headers = [(rng.choice(["id", "i", "é"]).item(), text()) for _ in range(rng.integers(3))]
        return number, int(rng.integers(1 << 41)), text(), text(), headers

    batches, aborted, began, offset = [], [], {}, 100
    for _ in range(30):
        producer, span = int(rng.integers(-1, 3)), int(rng.integers(1, 9))
        if producer in began and rng.random() < 0.5:
            commits, first = rng.random() < 0.5, began.pop(producer)
            aborted += [] if commits else [(producer, first)]
            marker = [(0, 0, struct.pack(">hh", 0, commits), b"", [])]
            emptied = commits and rng.random() < 0.3
            batches.append(batch(offset, [] if emptied else marker, 0, producer, CONTROL, 1))
        else:
            if producer >= 0:
                began.setdefault(producer, offset)
            records = [record(number) for number in range(span) if rng.random() < 0.7]
            codec, flags = int(rng.integers(5)) * bool(records), APPEND_TIME * (rng.random() < 0.3)
            batches.append(batch(offset, records, codec, producer, flags, span))
        offset += span + int(rng.integers(3))
    return b"".join(batches), aborted


def fetch(data, aborted=(), first=0, deserializer=as_columns):
    """What aiokafka makes of a broker's answer, and the consumer's state."""
    state = SimpleNamespace(paused=False, position=first)
    state.consumed_to = lambda position: setattr(state, "position", position)
    records = fetcher.PartitionRecords(
        SOURCE, fetcher.MemoryRecords(data), aborted, first, None, deserializer, True, 1
    )
    assignment = SimpleNamespace(active=True, state_value=lambda _: state)
    result = fetcher.FetchResult(
        SOURCE, assignment=assignment, partition_records=records, backoff=0
    )
    return result, state


def plain(records):
    return [Record(*(getattr(record, name) for name in Record._fields)) for record in records]


@pytest.mark.parametrize("seed", range(40))
def test_columns_hold_what_aiokafka_reads(seed):
    rng = np.random.default_rng(seed)
    data, aborted = random_log(rng)
    data = data[: len(data) - rng.choice([0, 1, 50, 70])]
    first = int(rng.integers(98, fetcher.MemoryRecords(data).next_batch().next_offset))
    usual, its_state = fetch(data, aborted, first, None)
    expected = MessageBatch(usual.getall())
    result, state = fetch(data, aborted, first)
    found = result.getall()
    assert isinstance(found, Unpacked)
    assert (list(found), state.position) == (plain(expected), its_state.position)
    for column in "offsets", "timestamps", "values":
        assert list(getattr(found, column)()) == list(getattr(expected, column)())
    assert found.values().first(5) == expected.values()[:5]
    assert (found.header("id"), found.value_bytes()) == (
        expected.header("id"),
        expected.value_bytes(),
    )

    (result, state), pieces = fetch(data, aborted, first), []
    while result.has_more():
        pieces += (piece := result.getall(7))
        assert len(piece) <= 7
        # Whoever goes on from the position gets the rest, no more and no less.
        assert pieces + [each for each in found if each.offset >= state.position] == list(found)
    assert state.position == its_state.position


def test_fetched_bytes_are_freed_without_the_garbage_collector():
    result, _ = fetch(batch(0, [(0, 0, None, b"v", [])]))
    held = weakref.ref(result._partition_records)
    assert (len(result.getall()), held()) == (1, None)


def test_nothing_is_given_after_a_pause_or_a_seek():
    data = batch(0, [(number, 0, None, b"v", []) for number in range(5)])
    for change in {"paused": True}, {"position": 0}:
        result, state = fetch(data)
        assert len(result.getall(2)) == 2
        vars(state).update(change)
        assert (len(result.getall(2)), result.has_more()) == (0, False)


def test_a_damaged_batch_is_refused_and_nothing_is_skipped():
    good, bad = (batch(offset, [(0, 0, b"key", b"value", [])]) for offset in (0, 1))
    result, state = fetch(good + bad.replace(b"value", b"vague"))
    with pytest.raises(CorruptRecordException, match="offset 1"):
        result.getall()
    assert (len(result.getall()), result.has_more(), state.position) == (0, False, 0)


def test_no_length_in_a_record_leads_outside_it():
    rng, refused = np.random.default_rng(0), 0
    records = [(number, 0, b"key", b"value", [("id", b"7")]) for number in range(3)]
    whole = batch(0, records)[HEADER_BYTES:]
    for _ in range(3000):
        data = bytearray(whole)
        at = rng.integers(len(data))
        data[at : at + rng.integers(3)] = rng.bytes(1) if at % 2 else b"\xfe" * 9 + b"\1"
        try:
            listed = RecordBatch(0, 0, False, int(rng.integers(2, 5)), 0, len(data), bytes(data))
            found = unpacked(SOURCE, [listed], 0)
        except CorruptRecordException:
            refused += 1
        else:
            assert all((each.value or b"") in data for each in found)
            assert found.value_bytes() < len(data)
    assert 2000 < refused < 3000


def test_messages_in_the_format_before_batches_are_still_read():
    message = struct.pack(">bbqii", 1, 0, 1234, -1, 3) + b"old"
    data = struct.pack(">qiI", 0, len(message) + 4, zlib.crc32(message)) + message
    result, state = fetch(data)
    assert ([record.value for record in result.getall()], state.position) == ([b"old"], 1)


@pytest.mark.parametrize("compressed", [False, True])
def test_aiokafka_reads_what_is_packed_and_only_a_lone_message_passes_the_limit(compressed):
    values = ["x" * size for size in (0, 63, 64, 900, 5000, 900, 900, 1)]
    keys, lines = Texts.of(map(str, range(8))), Texts.of(f"{value}\n" for value in values)
    found = []
    for each in packed(SOURCE, keys, lines, np.arange(8), 2000):
        assert len(each.data) <= 2000 or each.records == 1
        built = PackedBuilder(each.compressed() if compressed else each, False)._build()
        found += fetch(built, deserializer=None)[0].getall()
    assert [(int(r.key), r.value.decode()) for r in found] == list(enumerate(values))


@pytest.mark.parametrize("partitions", [1, 3])
def test_each_keys_last_answer_is_packed_once_whatever_the_sizes_of_the_parts(partitions):
    rng, current, expected = np.random.default_rng(0), Current("current", partitions, 1000), {}
    for part, size in enumerate([3, 400, 2, 5, 300, 350, 1]):
        keys = [f"key-{number}" for number in rng.integers(600, size=size)]
        values = [f"answer {row} of part {part}" for row in range(size)]
        current.note(Said(Texts.of(keys), Texts.of(f"{value}\n" for value in values)))
        homes = java(Texts.of(keys), partitions).tolist()
        expected |= dict(zip(zip(homes, keys, strict=True), values, strict=True))
    found = [
        ((each.topic_partition.partition, record.key.decode()), record.value.decode())
        for each in current.capture([], None)([])
        for record in fetch(PackedBuilder(each, False)._build(), deserializer=None)[0].getall()
    ]
    assert sorted(found) == sorted(expected.items())
