"""In a backfill, any order of corrections gives the sequences of the corrected feed."""

import numpy as np
import orjson
import pytest

import streamclust
from streamclust.ingest.records import Ledger
from streamclust.sequencing.corrections.tables import among, repeated
from streamclust.sequencing.cutting import cut
from streamclust.settings import Settings
from tests.corrections.twin import FIELDS, corrected, events_of, record, sequences

PLAIN = {"gap": 10, "end_item": ["end"], "drop": ["^hidden$"], "outcome": ["spent=sum amount"]}
PLAIN |= {"time_unit": "s"}


def wild_feed(rng, size):
    """Few ids and series, so that they collide in every way."""
    records = []
    for version in range(size):
        op = rng.choice(["insert", "update", "delete"], p=[0.6, 0.25, 0.15])
        key, id = f"k{rng.integers(4)}", int(rng.integers(size // 5))
        item = rng.choice(["a", "b", "c", "end", "hidden", ""])
        more = {"amount": int(rng.integers(9)), "series": f"s{id % 7}" if id % 2 else None}
        records.append(record(key, str(item), int(rng.integers(200)), id, version, str(op), **more))
    return records + records[: size // 10]


@pytest.mark.parametrize("seed", range(10))
def test_any_order_gives_the_corrected_feed(seed):
    rng, settings = np.random.default_rng(seed), Settings(**FIELDS, **PLAIN, event_series="series")
    records, plain = wild_feed(rng, 300), Settings(**PLAIN)
    expected = sequences([cut([events_of(corrected(records), plain)], plain).batch])
    rng.shuffle(records)
    batch, skipped = cut([events_of(records, settings, ledger=(ledger := Ledger()))], settings)
    assert sequences([batch]) == expected
    assert batch.facts["length"].sum() + skipped.total() + ledger.skipped.total() == len(records)
    assert {"superseded", "duplicate"} <= skipped.keys()


def test_finding_hashes_agrees_with_numpy():
    rng = np.random.default_rng(0)
    for size in 0, 1, 5000:
        hashes, wanted = (rng.integers(3000, size=n).astype(np.uint64) << 9 for n in (size, 700))
        assert among(hashes, wanted).tolist() == np.flatnonzero(np.isin(hashes, wanted)).tolist()
        assert repeated(hashes).tolist() == [(hashes == each).sum() > 1 for each in hashes]


def test_without_versions_a_retraction_wins_and_then_the_later_row():
    settings = Settings(event_id=["id"], retract_if=["op=delete"], time_unit="s")
    records = [record("k", "", None, 1, op="delete"), record("k", "gone", 1, 1)]
    records += [record("k", "first", 2, 2), record("k", "second", 3, 2)]
    assert sequences([cut([events_of(records, settings)], settings).batch]) == [
        ("k", 3, ["second"])
    ]


def test_what_cannot_be_applied_is_counted_by_reason():
    records = [record("k", "a", 1, 1), record("", "", 2, 1, op="delete")]
    records += [record("k", "b", 3, None, op="update"), record("k", "c", 4, 1, version="newest")]
    settings, ledger = Settings(**FIELDS, time_unit="s"), Ledger()
    batch, _ = cut([events_of(records, settings, ledger=ledger)], settings)
    assert sequences([batch]) == [("k", 1, ["a"])]
    assert ledger.skipped == {"bad_correction": 2, "bad_version": 1}


def test_versions_that_are_times_are_compared_as_times():
    versions = "2026-03-02T10:00:00.5Z", "2026-03-02T10:00:00Z", "2026-03-02T11:30:00+02:00"
    settings = Settings(**FIELDS, time_unit="s")
    events = events_of([record("k", each, 1, 1, each) for each in versions], settings)
    assert cut([events], settings).batch.to_lists() == [[versions[0]]]


def test_corrections_are_made_before_the_range_is_applied(tmp_path):
    day = "2026-03-{:02d}T00:00:00Z".format
    records = [record(f"k{n}", "a", day(10), 1) for n in range(4)]
    records += [
        record("k0", "a", day(25), 1, 1, "delete"),
        record("k1", "a", day(25), 1, 1, "update"),
        record("k4", "a", day(1), 1),
        record("k4", "b", day(11), 1, 1, "update"),
    ]
    (path := tmp_path / "feed.jsonl").write_bytes(b"\n".join(map(orjson.dumps, records)))
    result = streamclust.cluster(path, **FIELDS, since=day(5), until=day(20))
    assert sorted(result.assignments["key"]) == ["k2", "k3", "k4"]
