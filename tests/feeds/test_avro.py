"""Our Avro reader against fastavro's, on schemas and records that a seed makes up."""

import base64
import datetime
import decimal
import io
import itertools
import random

import fastavro
import orjson
import pytest

from streamclust.ingest.decoders.avro.decoder import AvroDecoder
from streamclust.ingest.decoders.nested import as_texts, paths_in, values_at
from streamclust.ingest.records import FLAW
from tests.feeds.producers import MILLIS, bare_avro, record
from tests.ingest.test_fuzz import ROUNDS, damaged

EPOCH = datetime.datetime(1970, 1, 1)


def moment(rng):
    seconds = rng.choice([rng.randint(-(6 * 10**10), 25 * 10**10), rng.randint(0, 2 * 10**9)])
    return EPOCH + datetime.timedelta(seconds=seconds, milliseconds=rng.choice([0, 1, 250]))


def logical(kind, name, **more):
    return {"type": kind, "logicalType": name, **more}


LEAVES = [
    ("null", lambda rng: None),
    ("boolean", lambda rng: rng.random() < 0.5),
    ("int", lambda rng: rng.choice([0, -1, 63, 64, 2**31 - 1, -(2**31)])),
    ("long", lambda rng: rng.choice([rng.getrandbits(63), -(2**63), 2**63 - 1])),
    ("float", lambda rng: rng.random()),
    ("double", lambda rng: rng.uniform(-1e9, 1e9)),
    ("string", lambda rng: rng.choice(["", "a", "é☃", '"\\', "x" * 300])),
    ("bytes", lambda rng: rng.randbytes(rng.randint(0, 5))),
    (logical("int", "date"), lambda rng: moment(rng).date()),
    (MILLIS, lambda rng: moment(rng).replace(tzinfo=datetime.UTC)),
    (logical("long", "timestamp-micros"), lambda rng: moment(rng).replace(tzinfo=datetime.UTC)),
    (
        logical("bytes", "decimal", precision=12, scale=2),
        lambda rng: decimal.Decimal(rng.randint(-(10**9), 10**9)).scaleb(-2),
    ),
]


def made_up(rng, names, depth, kinds=("leaf", "leaf", "record", "array", "map", "union", "named")):
    """A schema, and what makes values of it."""
    kind = rng.choice(kinds) if depth else "leaf"
    if kind == "leaf":
        return rng.choice(LEAVES)
    if kind == "named":
        if rng.random() < 0.5:
            return {"type": "fixed", "name": next(names), "size": 3}, lambda r: r.randbytes(3)
        symbols = ["A", "B", "C"]
        return {"type": "enum", "name": next(names), "symbols": symbols}, lambda r: r.choice(
            symbols
        )
    if kind == "record":
        fields = {f"f{n}": made_up(rng, names, depth - 1) for n in range(rng.randint(1, 5))}
        schema = record(next(names), **{name: each for name, (each, _) in fields.items()})
        return schema, lambda r: {name: make(r) for name, (_, make) in fields.items()}
    inner, make = made_up(rng, names, depth - 1, ("leaf", "record", "array", "named"))
    if kind == "union":
        return list({"null": 0, str(inner): 0}) if inner == "null" else ["null", inner], (
            lambda r: r.choice([None, make(r)])
        )
    if kind == "array":
        return {"type": kind, "items": inner}, lambda r: [make(r) for _ in range(r.randint(0, 3))]
    return {"type": kind, "values": inner}, lambda r: {k: make(r) for k in "ab"[: r.randint(0, 2)]}


def sample(seed):
    rng = random.Random(seed)
    schema, make = made_up(rng, (f"a.N{n}" for n in itertools.count()), 4, ["record"])
    return rng, schema, [bare_avro(schema, make(rng)) for _ in range(20)]


def by_fastavro(schema, body):
    def spelt(value):
        return base64.b64encode(value).decode() if isinstance(value, bytes) else str(value)

    return orjson.loads(orjson.dumps(fastavro.schemaless_reader(io.BytesIO(body), schema), spelt))


def decoder_of(schema):
    return AvroDecoder(orjson.dumps(schema).decode())


def test_records_equal_fastavros():
    for seed in range(10 * ROUNDS):
        rng, schema, bodies = sample(seed)
        decoder, expected = decoder_of(schema), [by_fastavro(schema, body) for body in bodies]
        assert decoder.decode(bodies).documents == expected, seed
        paths = paths_in(expected)
        fields = (*rng.sample(paths, min(3, len(paths))), "f0.nothing")
        selected = decoder.decode(bodies, fields)
        for field in fields:
            whole = as_texts(values_at(expected, field))
            assert selected.column(field).to_list() == whole.to_list(), (seed, field)


def test_the_columns_of_a_long_batch_keep_their_rows():
    schema = record("Event", key="string", count="long")
    bodies = [bare_avro(schema, {"key": f"k{n}", "count": n}) for n in range(2500)]
    bodies[1000] = bodies[1000][:-1]
    decoded = AvroDecoder(orjson.dumps(schema).decode()).decode(bodies, ("key", "count"))
    assert decoded.flaws.nonzero()[0].tolist() == [1000]
    for field, spelling in ("key", "k{}"), ("count", "{}"):
        expected = [spelling.format(n) * (n != 1000) for n in range(2500)]
        assert decoded.column(field).to_list() == expected


def test_damaged_records_are_refused_or_read_as_fastavro_reads_them():
    refused = compared = 0
    for seed in range(10 * ROUNDS):
        rng, schema, bodies = sample(seed)
        bodies = [damaged(body, rng) for body in bodies]
        decoder = decoder_of(schema)
        decoded = decoder.decode(bodies)
        decoder.decode(bodies, ("f0", "f1.f0")).column("f0")
        for body, document, flaw in zip(bodies, decoded.documents, decoded.flaws, strict=True):
            refused += bool(flaw)
            try:
                expected = None if flaw else by_fastavro(schema, body)
            except (ValueError, OverflowError):  # a time out of range
                continue
            if expected and "e+" not in str(document).lower():  # which fastavro rounds
                compared += 1
                assert orjson.loads(orjson.dumps(document)) == expected, seed
    assert min(refused, compared) > ROUNDS


@pytest.mark.parametrize("fields", [None, ("key",)])
def test_a_short_message_cannot_claim_endless_work(fields):
    nulls = decoder_of(record("R", many={"type": "array", "items": "null"}, key="string"))
    endless = b"\xfe" + b"\xff" * 8 + b"\1\0\2k"
    assert nulls.decode([endless, b"\4\0\2k"], fields).flaws.tolist() == [FLAW["malformed"], 0]
    chain = decoder_of(record("R", next=["null", "R"], key="string"))
    deep, shallow = (b"\2" * n + b"\0" + b"\2k" * (n + 1) for n in (5000, 5))
    assert chain.decode([deep, shallow], fields).flaws.tolist() == [FLAW["malformed"], 0]


def test_blocks_with_a_size_and_output_larger_than_the_input():
    name = "n" * 2000
    schema = record("R", rows={"type": "array", "items": record("S", **{name: "int"})})
    body = b"\3\4\2\4" + b"\x3c" + b"\6" * 30 + b"\0"  # 2 entries in 2 bytes, and then 30
    [document] = decoder_of(schema).decode([body]).documents
    assert [row[name] for row in document["rows"]] == [1, 2] + [3] * 30


@pytest.mark.parametrize(
    ("kind", "number", "text"),
    [
        (logical("long", "timestamp-nanos"), -1, "1969-12-31T23:59:59.999999+00:00"),
        (logical("long", "local-timestamp-millis"), 1500, "1970-01-01T00:00:01.500000"),
        ({"type": "int", "connect.name": "io.debezium.time.Date"}, 20514, "2026-03-02"),
        (MILLIS, 2**63 - 1, "infinity"),
    ],
)
def test_logical_times(kind, number, text):
    body = bare_avro(record("R", at="long"), {"at": number})
    assert decoder_of(record("R", at=kind)).decode([body]).documents == [{"at": text}]
