"""Corrections in a live engine: the provisional follows, and a final stays as it was published."""

import numpy as np
import pytest

from streamclust.engine.engine import Engine
from streamclust.engine.storage.archive import pack
from streamclust.output.corrections import correction_messages
from streamclust.sequencing.corrections.history import History, folded_history
from streamclust.sequencing.corrections.seen import Seen
from streamclust.settings import Settings
from tests.corrections.twin import FIELDS, events_of, record
from tests.engine.twin import batches, random_feed, rows

pytestmark = pytest.mark.filterwarnings("ignore:.* apply to Engine")  # but to the reader

SETTINGS = Settings(**FIELDS, gap=30, lateness=0, end_item=["end"], time_unit="s", k=3)


@pytest.fixture(scope="module")
def model():
    engine, rng = Engine(SETTINGS), np.random.default_rng(0)
    for batch in batches(rng, random_feed(rng, 1500)):
        engine.feed(batch)
    engine.finish()
    return engine.model


class Service:
    def __init__(self, model, settings=SETTINGS):
        self.engine, self.read, self.late = Engine(settings, model, ordered=True), 0, []

    def feed(self, *records):
        """The answers, as (key, length, final)."""
        self.said = rows(self.engine.feed(events_of(records, SETTINGS, self.read)))
        self.read += len(records)
        for late in self.engine.partition.sequencer.corrections.late:
            self.late += correction_messages(late, [("events", 0, 0)] * late.events.size)
        return [(row["key"], row["length"], row["final"]) for row in self.said]


def test_the_provisional_follows_and_is_withdrawn_with_the_last_event(model):
    service = Service(model)
    service.feed(record("k", "a", 1, 1), record("k", "b", 2, 2))
    [first] = service.said
    changes = record("k", "d", 1, 1, 1, "update"), record("k", "e", 2, 2, 1, "update")
    assert service.feed(*changes) == [("k", 2, False)]
    assert service.said[0]["cluster"] != first["cluster"]
    assert service.feed(record("k", "", 999, 2, 2, "delete")) == [("k", 1, False)]
    assert service.engine.partition.open.clock.newest == 2_000_000
    assert service.feed(record("k", "", None, 1, 2, "delete")) == [("k", 0, False)]
    assert (service.said[0]["sequence"], service.said[0]["cluster"]) == (first["sequence"], None)
    assert service.engine.partition.answers.by_cluster() == {}
    assert service.engine.finish() == []


def test_a_correction_opens_a_gap_bridges_one_or_removes_the_end(model):
    service = Service(model)
    service.feed(*(record("k", "a", time, time) for time in (0, 25, 50)))
    assert service.feed(record("k", "b", 26, 25, 1, "update")) == [("k", 3, False)]
    assert service.feed(record("k", "", None, 25, 2, "delete")) == [("k", 1, True), ("k", 1, False)]
    service.feed(record("k", "end", 55, 55))
    assert service.feed(record("k", "", None, 55, 1, "delete")) == [("k", 1, False)]
    service.feed(record("k", "a", 70, 70))
    service.feed(record("k", "a", 110, 70, 1, "update"))
    assert service.feed(record("k", "a", 80, 80)) == []
    assert [row["length"] for row in rows(service.engine.finish())] == [3]


def test_a_correction_after_the_final_is_reported_and_opens_nothing(model):
    service = Service(model)
    service.feed(*(record("k", "a", time, time) for time in (1, 2, 3)), record("z", "a", 99, 1))
    [final] = (row for row in service.said if row["final"])
    for correction in [
        record("k", "b", 98, 1, 1, "update"),
        record("k", "a", 1, 1, 2, "update"),
        record("k", "", 98, 2, 1, "delete"),
        record("k", "a", 3, 3),  # sent again
        record("k", "a", 3, 3, 1, "update"),  # of a field that is not used
        record("unknown", "c", 5, 1, 1, "update"),
    ]:
        assert service.feed(correction) == []
    assert [(m["action"], m["item"], m["sequence"]) for m in service.late] == [
        ("replace", "b", final["sequence"]),
        ("replace", "a", final["sequence"]),
        ("remove", None, final["sequence"]),
        ("replace", "c", None),
    ]
    assert +service.engine.counts.skipped == {"late_correction": 3, "duplicate": 2}
    assert service.engine.counts.late_corrections == 4
    service.feed(record("k", "a", 100, 2, 2))  # a new row, with the id of one that was deleted
    assert sorted(row["key"] for row in rows(service.engine.finish())) == ["k", "z"]


def test_what_is_remembered_is_bounded_and_a_forgotten_event_opens_no_fragment(model):
    service = Service(model, SETTINGS.model_copy(update={"max_versions": 40}))
    sizes = []
    for first in range(0, 1000, 50):
        service.feed(*(record(f"k{n}", "a", n, n) for n in range(first, first + 50)))
        sizes.append(len(pack("state", service.engine.partition.sequencer.corrections.save())))
    assert max(sizes[10:]) <= max(sizes[:10])
    assert service.feed(record("k0", "b", 0, 0, 1, "update")) == []
    assert [message["sequence"] for message in service.late] == [None]


def test_the_pieces_of_a_history_amount_to_it():
    rng, history, pieces = np.random.default_rng(0), History(50), []
    for _ in range(200):
        history.add({"key": rng.integers(1 << 60, size=rng.choice([0, 3, 20, 70]))})
        number = int(rng.integers(max(len(pieces) - 3, 0), len(pieces) + 1))
        pieces[number:] = [history.save(number)]
        history.saved(number)
        (again := History(50)).restore(folded_history(pieces))
        assert list(again.table.get("key", [])) == list(history.table["key"])
        assert len(history.table["key"]) <= 50


def test_the_set_of_series_agrees_with_a_plain_one():
    rng, seen, plain = np.random.default_rng(0), Seen(3000), set()
    for size in 0, 1, 2000, 1000:
        hashes = rng.integers(4000, size=size).astype(np.uint64)
        expected = [each in plain or bool(plain.add(each)) for each in hashes.tolist()]
        assert seen.add(hashes).tolist() == expected
    assert seen.room == Seen(3000).room - len(plain)
