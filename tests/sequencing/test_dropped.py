"""Records that `--drop` leaves out count for outcomes, live as in a backfill, and cut nothing."""

import numpy as np
import pytest

from streamclust.columns.events import SECOND, Events
from streamclust.engine.partition import Partition
from streamclust.engine.storage.snapshot import restore_partition, snapshot_of
from streamclust.sequencing import dropped
from streamclust.sequencing.clock import ordered_clock
from streamclust.sequencing.cutting import cut
from streamclust.sequencing.handover import open_events
from streamclust.settings import Settings

GAP = 20


def spent(batches):
    return {
        (key, start // SECOND): amount
        for batch in batches
        for key, start, amount in zip(
            batch.keys.to_list(), batch.facts["start"], batch.details["amount.spent"], strict=True
        )
    }


def feed_of(rows):
    events = Events.of(row[:3] for row in rows)
    return events._replace(details={"amount.spent": np.array([row[3] for row in rows], float)})


@pytest.mark.parametrize("ends", [[], ["end"]])
def test_live_and_backfill_equal_a_dull_twin(ends, monkeypatch):
    monkeypatch.setattr(dropped, "_FEWEST_TO_PRUNE", 8)
    rng, settings = np.random.default_rng(0), Settings(gap=GAP, end_item=ends)
    items = ["a", "end", "", ""]
    rows = [(f"k{rng.integers(12)}", rng.choice(items), time, time + 1) for time in range(900)]
    plain = cut([Events.of(row[:3] for row in rows if row[1])], settings).batch
    expected, claimed = {}, set()
    for key, fact, items in zip(plain.keys.to_list(), plain.facts, plain.to_lists(), strict=True):
        start, end = fact["start"] // SECOND, fact["end"] // SECOND
        due = end + GAP * (items[-1] not in ends)
        own = {r for r in rows if r[0] == key and start - GAP * (not r[1]) <= r[2] <= due} - claimed
        expected[key, start], claimed = sum(row[3] for row in own), claimed | own
    assert 0 < len(rows) - len(claimed) < len(rows) / 4

    events = feed_of(rows)
    whole = cut([events], settings).batch
    assert np.array_equal(whole.facts, plain.facts)
    assert spent([whole]) == expected

    live = Partition(settings, clock=ordered_clock(settings))
    for first in range(0, len(rows), 3):
        live.feed(events.between(first, first + 3))
        if first % 150 == 0:
            data, live = snapshot_of(live)(), Partition(settings, clock=ordered_clock(settings))
            restore_partition(live, data, None, "the test")
    live.finish()
    assert spent(live.waiting) == expected


def test_they_move_with_the_open_sequences_and_do_not_pile_up(monkeypatch):
    monkeypatch.setattr(dropped, "_FEWEST_TO_PRUNE", 8)
    live = Partition(Settings(gap=GAP, max_open_events=50))
    live.feed(feed_of([("a", "x", 0, 1), ("a", "", 1, 2)]))
    assert open_events(live.open).details["amount.spent"].tolist() == [1, 2]
    for n in range(100):
        live.feed(feed_of([(f"{n}-{m}", "", 2, 1) for m in range(10)]))
    assert live.open.dropped.held.size <= 110
