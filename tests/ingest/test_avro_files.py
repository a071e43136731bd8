"""Avro's container files, as fastavro writes them."""

import io
import random
from datetime import UTC, datetime, timedelta

import fastavro
import pytest

from streamclust.errors import StreamclustError
from tests.ingest.helpers import pairs, read_files
from tests.ingest.test_fuzz import ROUNDS, check, damaged, one_line_or

USER = {"type": "record", "name": "User", "fields": [{"name": "id", "type": "long"}]}
FIELDS = {
    "user": ["null", USER],
    "tags": {"type": "map", "values": "string"},
    "at": {"type": "long", "logicalType": "timestamp-millis"},
}
SCHEMA = {
    "type": "record",
    "name": "Event",
    "fields": [{"name": name, "type": kind} for name, kind in FIELDS.items()],
}
SETTINGS = {"key": "user.id", "item": "tags.page"}
START = datetime(2026, 3, 2, tzinfo=UTC)


def container(size, codec="null"):
    records = (
        {"user": {"id": n // 3}, "tags": {"page": f"p{n}"}, "at": START + timedelta(seconds=n)}
        for n in range(size)
    )
    fastavro.writer(stream := io.BytesIO(), SCHEMA, records, codec, sync_marker=b"m" * 16)
    return stream.getvalue()


@pytest.mark.parametrize("codec", ["null", "deflate", "snappy", "zstandard"])
def test_every_record_is_read_or_the_file_refused(file, codec):
    events, source = read_files(file(data := container(20_000, codec)), **SETTINGS)
    assert pairs(events) == [(str(n // 3), f"p{n}") for n in range(20_000)]
    assert events.times[-1] == (START.timestamp() + 19_999) * 10**6
    assert next(source.rows())["user"][3].as_py() == '{"id":1}'
    for cut in 4, 100, len(data) // 2, len(data) - 1:
        with pytest.raises(StreamclustError, match="Avro is cut short"):
            read_files(file(data[:cut]), **SETTINGS)


def test_a_part_without_records_is_no_fault(file):
    events, _ = read_files(file(container(0), "0.avro"), file(container(2), "1.avro"), **SETTINGS)
    assert events.size == 2


def test_damaged_files(file):
    for seed in range(5 * ROUNDS):
        path = file(damaged(container(60), random.Random(seed)))
        if read := one_line_or(lambda: read_files(path, **SETTINGS)):  # noqa: B023
            check(read[0], read[1].ledger)
