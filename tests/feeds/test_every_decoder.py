"""The same seeded records through every decoder, as messages and as files."""

import csv
import random
from datetime import UTC, datetime, timedelta
from xml.sax.saxutils import quoteattr

import fastavro
import orjson
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.feeds.producers import EVENT_AVRO, EVENT_PROTO, bare_avro, proto_type
from tests.feeds.test_changes_and_clicks import enriched
from tests.feeds.test_hl7 import message, obx
from tests.ingest.helpers import iso, pairs, read_files, read_messages

WORDS = ["", "7", "007", "1E3", "NA", "null", str(2**70), "é☃😀", 'a"b', "a\\b", "a,b;c", "|^~&"]
WORDS += ["<a>", "a b", "{x}", "x" * 300]
HL7_ESCAPES = str.maketrans({c: f"\\{code}\\" for c, code in zip("|^~\\&", "FSRET", strict=True)})


def records_of(seed, count):
    rng, start = random.Random(seed), datetime(1960, 1, 1, tzinfo=UTC)
    times = (start + timedelta(milliseconds=rng.randrange(4 * 10**12)) for _ in range(count))
    return [{"key": rng.choice(WORDS), "item": rng.choice(WORDS), "ts": time} for time in times]


def as_protobuf(rows, folder):
    (path := folder / "event.proto").write_text(EVENT_PROTO)
    kind = proto_type(EVENT_PROTO, "shop.Event")
    return [kind(**row).SerializeToString() for row in rows], {"schema": path}


def as_avro(rows, folder):
    (path := folder / "event.avsc").write_bytes(orjson.dumps(EVENT_AVRO))
    return [bare_avro(EVENT_AVRO, row) for row in rows], {"schema": path}


def as_hl7(rows, _):
    def spelt(key, item, ts):
        result = obx(item.translate(HL7_ESCAPES), at=f"{ts:%Y%m%d%H%M%S.%f}"[:-2] + "+0000")
        return message("ORU^R01", result, patient=key.translate(HL7_ESCAPES))

    return [spelt(**row) for row in rows], {"key": "PID.3.1", "item": "OBX.3.1", "time": "OBX.14"}


def as_bundles(rows, _):
    entries = [{"resource": {"resourceType": "Procedure", **row}} for row in rows]
    bundles = (
        {"resourceType": "Bundle", "entry": entries[n : n + 7]} for n in range(0, len(rows), 7)
    )
    return list(map(orjson.dumps, bundles)), {"keep_if": ["resourceType=Procedure"]}


def as_snowplow(rows, _):
    def spelt(key, item, ts):
        return enriched(user_id=key, se_action=item, true_tstamp=f"{ts:%F %T.%f}"[:-3])

    return [spelt(**r) for r in rows], {
        "key": "user_id",
        "item": "se_action",
        "time": "true_tstamp",
    }


def as_mongo(rows, _):
    def spelt(row):
        after = row | {"ts": {"$date": round(row["ts"].timestamp() * 1000)}}
        return orjson.dumps({"after": orjson.dumps(after).decode()})

    return list(map(spelt, rows)), {"key": "after.key", "item": "after.item", "time": "after.ts"}


def as_json(rows, _):
    return list(map(orjson.dumps, rows)), {}


def write_csv(rows, path):
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([list(rows[0]), *(row.values() for row in rows)])


def write_parquet(rows, path):
    pq.write_table(pa.Table.from_pylist(rows), path)


def write_avro(rows, path):
    with path.open("wb") as file:
        fastavro.writer(file, EVENT_AVRO, rows)


def write_xes(rows, path):
    def event(row):
        return "".join(f'<string key="{k}" value={quoteattr(str(v))}/>' for k, v in row.items())

    events = "".join(f"<event>{event(row)}</event>" for row in rows)
    path.write_text(f"<log><trace>{events}</trace></log>", "utf-8")


@pytest.mark.parametrize(("seed", "count"), [(0, 20), (1, 3000)])
def test_every_decoder_gives_the_same_events_and_skips(tmp_path, seed, count):
    rows = records_of(seed, count)
    kept = [row for row in rows if row["key"] and row["item"]]
    skips = {"missing_key": sum(not row["key"] for row in rows)}
    skips["missing_item"] = len(rows) - len(kept) - skips["missing_key"]

    def check(name, events, ledger):
        assert pairs(events) == [(row["key"], row["item"]) for row in kept], name
        assert iso(events.times) == [f"{row['ts']:%FT%T.%f}Z" for row in kept], name
        assert ledger.skipped == {why: n for why, n in skips.items() if n}, name

    for spell in as_json, as_mongo, as_bundles, as_hl7, as_snowplow, as_avro, as_protobuf:
        bodies, settings = spell(rows, tmp_path)
        check(spell.__name__, *read_messages(bodies, **settings)[:2])
        if "schema" not in settings:
            (path := tmp_path / spell.__name__).write_bytes(b"\n".join(bodies))
            events, source = read_files(path, **settings)
            check(f"a file {spell.__name__}", events, source.ledger)
    for write in write_csv, write_parquet, write_avro, write_xes:
        write(rows, path := tmp_path / write.__name__)
        events, source = read_files(path)
        check(write.__name__, events, source.ledger)
