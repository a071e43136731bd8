"""Damaged input gives events and a full account, or one line. FUZZ_ROUNDS asks for a longer run."""

import os
import random

import pytest

from streamclust.errors import StreamclustError
from streamclust.ingest.times.parsing import EARLIEST, LATEST
from tests.ingest.helpers import SHAPE_SETTINGS, SHAPES, read_files, read_messages
from tests.ingest.test_files import CSV, JSONL, XES

ROUNDS = int(os.environ.get("FUZZ_ROUNDS", 8))
CASES = SHAPES.with_name("cases")
SAMPLES = {name: ((SHAPES / name).read_bytes(), each) for name, each in SHAPE_SETTINGS.items()} | {
    "csv": (CSV.encode(), {}),
    "dates": (b"Case,Activity,On\na,b,13/03/2026 9:00 PM\na,c,2 Mar 26\n", {"timezone": "CET"}),
    "serials": (b"key,item,ts\na,b,46083.375\n", {"time_unit": "spreadsheet", "timezone": "CET"}),
    "jsonl": (JSONL.encode(), {"tie_break": "item", "value": "key", "attributes": "item"}),
    "xes": (XES.encode(), {}),
    "w3c": ((CASES / "04-w3c-fields-log.log").read_bytes(), {"preset": "access-log"}),
    "balancer": ((CASES / "05-other-log-layout.log").read_bytes(), {"preset": "access-log"}),
    "spellings": ((CASES / "18-time-spellings.csv").read_bytes(), {"timezone": "CET"}),
    "wide": ((CASES / "14-wide-states.csv").read_bytes(), {"format": "wide"}),
    "spmf": (b"@ITEM=1=a\n1 -1 2 3 -1 -2\n<1> 2 -1 -2\n", {}),
    "sequences": (b"1 2 3\n4\n", {"format": "sequences"}),
}
PIECES = [bytes([byte]) for byte in b'"\\{}[],;:<>&/-.e09 \t\r\n\0\xff\xc3']
PIECES += [b"null", b"1e999", b"9" * 25, b"\\ud800", b"\\u0000", b"\xef\xbb\xbf", b"[" * 300]


def damaged(data, rng):
    data = bytearray(data)
    for _ in range(rng.choice([1, 2, 5, 30])):
        at, other = rng.randint(0, len(data)), rng.randint(0, len(data))
        new = rng.choice([b"", rng.choice(PIECES), rng.choice(PIECES), data[other : other + 20]])
        data[at : at + rng.choice([0, 1, 1, 8])] = new
    return bytes(data[: rng.randint(0, len(data))] if rng.random() < 0.1 else data)


def check(events, ledger):
    assert events.size == ledger.events
    assert all(events.keys.to_list())
    assert all(events.items.to_list())
    assert ((events.times >= EARLIEST) & (events.times <= LATEST)).all()


def one_line_or(read):
    try:
        return read()
    except StreamclustError as error:
        message = str(error)
    assert len(message.splitlines()) == 1
    return None


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", SAMPLES)
def test_damaged_files(file, name):
    data, settings = SAMPLES[name]
    for seed in range(ROUNDS):
        path = file(damaged(data, random.Random(seed)), f"seed-{seed}")
        if read := one_line_or(lambda: read_files(path, **settings)):  # noqa: B023
            events, source = read
            check(events, source.ledger)
            rows = one_line_or(lambda: sum(batch.num_rows for batch in source.rows()))  # noqa: B023
            assert rows in (None, source.ledger.read), seed


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", [name for name in SAMPLES if "json" in name or "log" in name[-3:]])
def test_damaged_messages_never_raise(name):
    data, settings = SAMPLES[name]
    for seed in range(ROUNDS):
        rng = random.Random(seed)
        bodies = [damaged(line, rng) for line in data.splitlines() * 3]
        events, ledger, reader = read_messages(bodies, **settings)
        check(events, ledger)
        assert set(reader.latest_offsets) == set(range(len(bodies)))


def test_garbled_settings():
    words = [
        "key",
        "item",
        "a.0",
        " or ",
        " if ",
        " => ",
        r"\1",
        r"\C",
        " is ",
        "bot",
        *"<>$%{}=~,.*(|é ",
    ]
    names = [
        "key",
        "item",
        "time",
        "value",
        "keep_if",
        "drop",
        "rewrite",
        "placeholder",
        "log_format",
        "tie_break",
    ]
    bodies = [{"key": "é", "item": "é/1", "a": [1]}, {"a": {"0": None}}]
    for seed in range(20 * ROUNDS):
        rng = random.Random(seed)
        settings = {rng.choice(names): "".join(rng.choices(words, k=rng.randint(1, 6)))}
        if read := one_line_or(lambda: read_messages(bodies, **settings)):  # noqa: B023
            check(*read[:2])
