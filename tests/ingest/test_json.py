"""JSON means the same in a file and in a message, scanned or parsed."""

import json
import os
import random

import pytest

from streamclust.ingest import columns
from streamclust.ingest.decoders.json_objects import WORTH_SCANNING, Scanner
from streamclust.ingest.decoders.json_parsing import MAX_JSON_BYTES, parse_objects
from streamclust.ingest.decoders.json_scan import Paths, scan
from tests.ingest.helpers import pairs, read_files, read_messages
from tests.ingest.test_fuzz import damaged

FIELDS = ("a", "a.b", "b.0", "b.1.a", "c.a.b", "é", "d.k", "e")
NAMES = ["a", "b", "c", "d", "e", "é", "a.b", "0", "key", "value", "other"]
SCALARS = [
    None,
    True,
    False,
    0,
    -7,
    2**63,
    10**25 + 1,
    1.5,
    -0.0,
    1e-7,
    1e22,
    float("nan"),
    "",
    "k",
]
SCALARS += ["x" * 7, "x" * 8, "x" * 17, 'q"\\\n', "é", "😀", '{"b": 1}', "[2]"]


def value(rng, depth):
    kind = rng.random() * depth
    if kind > 1.2:
        return {name: value(rng, depth - 1) for name in rng.sample(NAMES, rng.randint(0, 4))}
    if kind > 0.9:
        return [value(rng, depth - 1) for _ in range(rng.randint(0, 3))]
    return rng.choice(SCALARS)


def body(rng):
    record = {name: value(rng, 3) for name in rng.sample(NAMES, rng.randint(0, 4))}
    spacing = rng.choice([(",", ":"), (", ", ": "), ("\t,\n", " :")])
    text = json.dumps(record, ensure_ascii=rng.random() < 0.3, separators=spacing).encode()
    if rng.random() < 0.1:
        text = text.replace(b'"other"', b'"a"')
    return damaged(text, rng) if rng.random() < 0.4 else text


@pytest.mark.parametrize("seed", range(int(os.environ.get("FUZZ_ROUNDS", 4))))
def test_a_scan_gives_what_parsing_does(seed):
    rng = random.Random(seed)
    bodies = [body(rng) for _ in range(3000)]
    lines, parsed = columns.ended_lines(bodies), parse_objects(bodies)
    found, flaws = Scanner(FIELDS).read(lines)
    assert flaws.tolist() == parsed.flaws.tolist()
    for field in FIELDS:
        assert found[field].to_list() == parsed.column(field).to_list(), field
    assert scan(lines, Paths.of([("a", "b")])[0]).settled.mean() > 0.25


UNUSUAL = {
    '{"key": "k", "item": "a", "cost": NaN, "note": "NaN"}': ("k", "a"),
    '{"key": NaN, "item": "a"}': "missing_key",
    '{"key": "k", "item": -Infinity}': "missing_item",
    '{"key": "k", "item": "a",}': "malformed",
    '{"key": "k", "item": "a", "list": [1,]}': "malformed",
    '{"key": "first", "item": "a", "key": "last"}': ("last", "a"),
    '{"key": 18446744073709551617, "item": 1.50}': ("18446744073709551617", "1.5"),
    '{"key": "k", "item": "a"} {"key": "k", "item": "b"}': "malformed",
    '{"key": "k", "item": "a", "pad": "%s"}' % ("x" * 300_000): ("k", "a"),
    '{"key": "k", "item": "a", "pad": "%s"}' % ("x" * MAX_JSON_BYTES): "oversized",
    "null": "null",
}


@pytest.mark.parametrize("others", [1, WORTH_SCANNING // 10])
@pytest.mark.parametrize("line", UNUSUAL, ids=range(len(UNUSUAL)))
def test_files_and_messages_agree(file, line, others):
    lines = [b'{"key": "o", "item": "o"}'] * others + [line.encode()]
    events, source = read_files(file(b"\n".join(lines)))
    for found, ledger in (events, source.ledger), read_messages(lines)[:2]:
        assert [*pairs(found)[others:], *ledger.skipped] == [UNUSUAL[line]]


def test_a_condition_that_leaves_no_message_is_named():
    _, ledger, reader = read_messages([{"userId": "u", "event": "a"}], preset="segment")
    assert "there is no field 'type'" in reader.notes(ledger)[-2]


def test_rows_keep_their_types_and_long_integers(file):
    path = file('{"key": 18446744073709551617, "item": "a", "n": 1}\n\n{"key": 1, "item": "b"}\n')
    [rows] = read_files(path)[1].rows()
    assert rows.to_pydict() == {
        "key": ["18446744073709551617", None, "1"],
        "item": ["a", None, "b"],
        "n": [1, None, None],
    }
