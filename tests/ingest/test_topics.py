"""The feeds again, through a real broker."""

import orjson
import pytest

from tests.ingest.helpers import EXPECTED, SHAPE_SETTINGS, SHAPES, flags_for
from tests.support import read_lines


def by_key(rows, field):
    found = {}
    for row in rows:
        found.setdefault(row["key"], []).append(row[field])
    return found


@pytest.mark.parametrize("name", [name for name in SHAPE_SETTINGS if not name.endswith(".csv")])
def test_a_feed_on_a_topic(cli, broker, tmp_path, name):
    topic, lines = broker.topic(1), (SHAPES / name).read_bytes().splitlines()
    broker.produce(topic, 0, [None if line == b"null" else line for line in lines])
    flags = flags_for(SHAPE_SETTINGS[name])
    kafka = ["--brokers", broker.address, "--topic", topic]
    expected = EXPECTED[name]["sequences"]

    rows = map(
        orjson.loads, cli("inspect", "--json", "--ties=rows", *kafka, *flags).out.splitlines()
    )
    assert by_key(rows, "items") == {key: [items] for key, items in expected.items()}

    for number, source in enumerate([kafka, [SHAPES / name]]):
        assert cli("replay", *source, *flags, "--out", tmp_path / f"{number}.jsonl").code == 0
    finals = read_lines(tmp_path / "0.jsonl")
    assert by_key(finals, "length") == {key: [len(items)] for key, items in expected.items()}
    assert finals == read_lines(tmp_path / "1.jsonl")


@pytest.mark.parametrize("name", ["omop_procedure_occurrence.csv", "ga4_bigquery.ndjson"])
def test_a_file_that_is_sent(cli, broker, name):
    flags = [*flags_for(SHAPE_SETTINGS[name]), "--brokers", broker.address]
    flags += ["--topic", broker.topic(3)]
    assert cli("send", SHAPES / name, *flags).code == 0
    rows = map(orjson.loads, cli("inspect", "--json", "--ties=rows", *flags).out.splitlines())
    assert {row["key"]: row["items"] for row in rows} == EXPECTED[name]["sequences"]


def test_avro_is_named(cli, broker):
    broker.produce(topic := broker.topic(1), 0, [b"\0\0\0\0\1\x02k\x02x"] * 3)
    code, _, err = cli("replay", "--brokers", broker.address, "--topic", topic)
    assert code == 1
    assert "avro_or_protobuf: set --schema-registry or --schema" in err
