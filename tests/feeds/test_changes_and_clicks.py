"""Debezium's dates and MongoDB's documents, and Snowplow's TSV."""

import random

import orjson
import pytest

from streamclust.ingest.decoders.snowplow import COLUMNS, SnowplowDecoder
from tests.ingest.helpers import SHAPES, iso, pairs, read_files, read_messages, sequences
from tests.ingest.test_fuzz import ROUNDS, check, damaged

CHANGE = {"op": "c", "ts_ms": 1772460300000, "source": {"ts_ms": 1772460000000, "table": "t"}}
COLUMN_NAMES = {"preset": "debezium", "key": "after.patient", "item": "after.step"}


@pytest.fixture(params=[1, 400], ids=["parsed", "scanned"])
def read(request, tmp_path):
    """The events of these lines, which must be the same from messages and from a file."""

    def both(lines, **settings):
        lines = [each if type(each) is bytes else orjson.dumps(each) for each in lines]
        (path := tmp_path / "feed").write_bytes(b"\n".join(lines * request.param))
        events, filed = (
            read_messages(lines * request.param, **settings)[0],
            read_files(path, **settings)[0],
        )
        assert (pairs(filed), iso(filed.times)) == (pairs(events), iso(events.times))
        return events.between(0, events.size // request.param)

    return both


def test_debeziums_times(read):
    times = [20514, -400, 1772460300000, 1772460300000000, "2026-03-02T14:05:00Z", 0]
    changes = [CHANGE | {"after": {"patient": 7, "step": "a", "at": at}} for at in times]
    events = read(changes, time="after.at or source.ts_ms", **COLUMN_NAMES)
    expected = [
        "2026-03-02T00:00",
        "1968-11-27T00:00",
        *["2026-03-02T14:05"] * 3,
        "2026-03-02T14:00",
    ]
    assert [time[:16] for time in iso(events.times)] == expected
    snapshot = changes[0] | {"op": "r", "source": {"ts_ms": 0}}
    assert iso(read([snapshot], **COLUMN_NAMES).times)[0].startswith("2026-03-02T14:05")


def test_mongodbs_documents(read):
    def change(number, patient, at):
        document = {"_id": {"$oid": f"{number:024x}"}, "patient": patient, "step": "a", "at": at}
        return CHANGE | {"after": orjson.dumps(document).decode(), "source": {"collection": "c"}}

    changes = [
        change(1, {"$numberLong": "7"}, {"$date": 1772460300000}),
        {"payload": change(2, 7, {"$date": {"$numberLong": "-1000"}})},
        change(3, "7", {"$date": "2026-03-02T14:05:00Z"}),
    ]
    events = read([*changes, changes[0]], time="after.at", **COLUMN_NAMES)
    assert sequences(events) == {"7": ["a"] * 3}
    assert [time[:19] for time in iso(events.times)[:3]] == [
        *("2026-03-02T14:05:00", "1969-12-31T23:59:59", "2026-03-02T14:05:00")
    ]


def test_tsv_has_the_values_of_snowplows_own_json():
    """That JSON was made from this TSV by Snowplow's SDK, which also tells numbers from text."""
    decoded = SnowplowDecoder().decode((SHAPES / "snowplow_enriched.tsv").read_bytes().splitlines())
    lines = (SHAPES / "snowplow_enriched.ndjson").read_bytes().splitlines()
    for ours, theirs in zip(decoded.documents, map(orjson.loads, lines), strict=True):
        assert ours == {k: str(v) if type(v) is int else v for k, v in theirs.items()}


def enriched(**cells):
    cells = {"collector_tstamp": "2026-03-02 09:00:00.000", **cells}
    values = (cells.get(name, "") for name in COLUMNS)
    return b"\t".join(v.encode() if type(v) is str else orjson.dumps(v) for v in values)


def mobile(name, schema, data):
    vendor = "iglu:com.snowplowanalytics"
    session = {
        "schema": f"{vendor}.snowplow/client_session/jsonschema/1-0-2",
        "data": {"userId": "app"},
    }
    return enriched(
        event="unstruct",
        event_name=name,
        useragent="snowplow/andr-6.0.0 android/14",
        contexts={"data": [session]},
        unstruct_event={"data": {"schema": f"{vendor}.{schema}/jsonschema/1-0-0", "data": data}},
    )


MOBILE = [
    mobile("screen_view", "mobile/screen_view", {"name": "Basket"}),
    mobile("screen_end", "mobile/screen_end", {}),
    mobile("application_background", "snowplow/application_background", {}),
]


def test_mobile_events(read):
    events = read(MOBILE, preset="snowplow", timezone="Asia/Tokyo")
    assert pairs(events) == [("app", "Basket"), ("app", "application_background")]
    assert iso(events.times)[0].startswith("2026-03-02T09:00")


def test_damaged_tsv():
    for seed in range(10 * ROUNDS):
        rng = random.Random(seed)
        events, ledger, reader = read_messages(
            [damaged(e, rng) for e in MOBILE * 9], preset="snowplow"
        )
        check(events, ledger)
        assert ledger.read == 27
        reader.notes(ledger)
