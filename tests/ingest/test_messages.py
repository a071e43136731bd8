import pytest

from streamclust.ingest.decoders.json_parsing import MAX_JSON_BYTES
from streamclust.ingest.messages import MessageReader
from streamclust.ingest.records import Ledger
from streamclust.settings import Settings
from tests.ingest.helpers import STAMP, Message, pairs, read_messages

GOOD = b'{"key": "k", "item": "x", "ts": 1772460300}'
PREFIX = b"\0\0\0\0\x2a"


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        (None, "null"),
        (b"null", "null"),
        (b"", "malformed"),
        (b"[1]", "malformed"),
        (GOOD[:-3], "malformed"),
        (PREFIX + GOOD[:-3], "malformed"),
        (b'{"key": "\xff", "item": "x"}', "malformed"),
        (b'{"key": ' + b"[" * 1024 + b"]" * 1024 + b"}", "malformed"),
        (GOOD + b" " * MAX_JSON_BYTES, "oversized"),
        (PREFIX + b"\x02k\x02x", "avro_or_protobuf"),
        (b"Obj\1\4", "avro_or_protobuf"),
    ],
    ids=range(11),
)
def test_a_bad_message_is_passed_over(body, reason):
    events, ledger, reader = read_messages([GOOD, body, GOOD])
    assert events.positions.tolist() == [0, 2]
    assert ledger.latest_skips() == [(1, reason)]
    assert reader.trouble(ledger) is None


def test_json_behind_a_prefix_is_read():
    events, _, _ = read_messages([PREFIX + GOOD, b"\xef\xbb\xbf" + GOOD])
    assert pairs(events) == [("k", "x")] * 2


def test_an_empty_batch():
    assert read_messages([], preset="ga4", value="v", attributes="a")[0].size == 0


def test_a_message_without_a_time_takes_kafkas():
    reader, ledger = MessageReader(Settings()), Ledger()
    body = b'{"key": "k", "item": "x", "when": 5}'
    events = reader.events([Message(body, 7), Message(GOOD, 8), Message(body, 9, -1)], ledger)
    assert events.times.tolist() == [STAMP * 1000, 1772460300 * 10**6]
    assert ledger.latest_skips() == [(9, "missing_time")]
    [note] = reader.notes(ledger)
    assert "Kafka's timestamp" in note
    assert "'when'" in note
    assert read_messages([GOOD], time="none")[0].times.tolist() == [STAMP * 1000]


def test_trouble_names_fields_and_no_values():
    faulty = {"user": {"id": "secret"}, "item": "private", "carts": {"ann": 1}}
    _, ledger, reader = read_messages([faulty, faulty | {"bob": 2}, GOOD])
    line = reader.trouble(ledger)
    assert "2 of 3 as missing_key" in line
    assert "'user', 'item', 'carts'" in line
    assert not [word for word in ("secret", "private", "ann", "bob") if word in line]
    assert "'user.id'" in reader.notes(ledger)[-1]


def test_a_named_time_field_that_is_absent_is_trouble():
    _, ledger, reader = read_messages([GOOD] * 2, time="when")
    assert "had no 'when'" in reader.trouble(ledger)
    _, ledger, reader = read_messages([{"key": "k", "item": "x"}] * 2)
    assert reader.trouble(ledger) is None


def test_filtering_is_trouble_only_when_nothing_is_left():
    other = {"key": "k", "item": "y"}
    _, ledger, reader = read_messages([GOOD] * 9 + [other], drop="x")
    assert reader.trouble(ledger) is None
    _, ledger, reader = read_messages([GOOD], drop="x")
    assert "dropped" in reader.trouble(ledger)
