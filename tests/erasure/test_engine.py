"""An engine that has erased somebody is one that never saw them."""

import numpy as np
import pytest

from streamclust.columns.batch import SequenceBatch
from streamclust.columns.events import SECOND, Events
from streamclust.columns.texts import Texts
from streamclust.engine.engine import Engine
from streamclust.engine.learning import recluster
from streamclust.engine.partition import Partition
from streamclust.engine.refitting import refitted
from streamclust.engine.storage.model_format import dump_model
from streamclust.engine.storage.snapshot import dump_summary, restore_partition, snapshot_of
from streamclust.sequencing.clock import ordered_clock
from streamclust.sequencing.erasures import Erasures
from streamclust.settings import Settings
from tests.engine.test_increments import Shelf
from tests.engine.test_running_stats import recount
from tests.engine.twin import random_feed, rows
from tests.erasure.traces import found_in, spellings

SETTINGS = Settings(gap=30, k=3, first_fit_at=40, recluster_every=70)


def events_of(feed, first=0):
    """From (key, item, time, person)."""
    details = {"person": Texts.of(row[3] for row in feed), "rate.any": np.ones(len(feed), np.uint8)}
    return Events.of((row[:3] for row in feed), first)._replace(details=details)


def erasing(keys=(), persons=(), until=0):
    return Erasures.of(Texts.of(keys), Texts.of(persons), until * SECOND)


def held(partition):
    closed = partition.window.batches()
    batches = [*closed, partition.sequencer.peek(partition.open.occupied())[0]]
    return sorted(
        pair for b in batches for pair in zip(b.facts.tolist(), b.to_lists(), strict=True)
    )


@pytest.mark.parametrize("seed", range(6))
def test_erasures_and_restores_leave_what_a_feed_without_them_would(seed):
    rng = np.random.default_rng(seed)
    # A person has up to three keys, and is named by only some of their events.
    feed = [
        (key, item, time + at / 1000, f"p{int(key[1:]) % 12}" * (rng.random() < 0.5 or at < 150))
        for at, (key, item, time) in enumerate(random_feed(rng, 1500))
    ]
    engine, wanted, taken = Engine(SETTINGS, ordered=True, thorough=False), list(feed), 0
    shelf = Shelf(engine.partition)
    for first in range(0, len(feed), 50):
        engine.feed(events_of(feed[first : first + 50], first))
        if seed and rng.random() < 0.6:
            engine.learn()
        engine.partition.catch_up(rng.integers(200))
        now = int(feed[first + 49][2]) + 3
        if first >= 150 and rng.random() < 0.25:
            key, person = f"k{rng.integers(30)}", f"p{rng.integers(12)}"
            used = {row[0] for row in wanted if row[3] == person and row[2] <= now}
            wanted = [row for row in wanted if row[2] > now or row[0] not in {key, *used}]
            taken += engine.erase(erasing([key], [person], now))[0].closed_sequences
        snapshot = shelf.checkpoint()
        if rng.random() < 0.3:
            partition = Partition(SETTINGS, clock=ordered_clock(SETTINGS))
            restore_partition(partition, snapshot, engine.model, "the test")
            engine.add(0, partition)
            shelf = Shelf(partition)
    scratch = Engine(SETTINGS, engine.model, ordered=True)
    scratch.feed(events_of(wanted))
    assert taken > 20
    assert held(engine.partition) == held(scratch.partition)
    if engine.model:
        assert engine.partition.catch_up()
        supports, sums, sizes = recount(engine.partition)
        stats = engine.partition.scoring.stats
        assert (
            stats.supports.tolist() == supports == scratch.partition.scoring.stats.supports.tolist()
        )
        assert np.array_equal(stats.sums, sums)
        assert np.array_equal(stats.sizes, sizes)
    else:  # all that closed has waited, so every event is in a final or counted as erased
        lengths = sum(final["length"] for final in rows(engine.finish()))
        assert (lengths, engine.counts.skipped["erased"]) == (len(wanted), len(feed) - len(wanted))


@pytest.mark.parametrize("learns", [False, True])
def test_no_trace_is_left_in_a_snapshot_or_a_summary(learns):
    theirs = [
        ("ann-old-phone", "her-first-page", 0, "ann-herself"),
        ("ann-laptop", "her-closed-page", 1, ""),
        ("ann-laptop", "a", 990, ""),
        ("ann-laptop", "her-open-page", 991, "ann-herself"),
        ("ann-tablet", "", 992, "ann-herself"),  # set aside for an outcome
        ("some-visitor", "his-page", 993, ""),
    ]
    crowd = [(*row, "") for row in random_feed(np.random.default_rng(0), 900) if row[2] < 900]
    engine = Engine(SETTINGS, thorough=False)
    engine.feed(events_of(sorted(crowd + theirs, key=lambda row: row[2])))
    if learns:
        engine.learn()
    ids = {text for row in theirs for text in (row[0], row[3]) if text}
    wanted = spellings(*ids) + [row[1].encode() for row in theirs if len(row[1]) > 1]

    def traces():
        stored = snapshot_of(engine.partition)(), dump_summary(engine.partition.summary())
        return set().union(*(found_in(each, wanted) for each in stored))

    assert set(wanted) - traces() == set(spellings("ann-tablet")[1:])
    [erased] = engine.erase(erasing(["some-visitor"], ["ann-herself"], 1000))
    assert traces() == set()
    assert (erased.open_events, erased.closed_sequences) == (3, 2)


def test_somebody_else_keeps_their_visits_on_a_shared_key_or_under_the_same_number():
    engine = Engine(SETTINGS, ordered=True)
    feed = [
        ("tablet", "bob-1", 0, ""),
        ("tablet", "bob-2", 1, "bob"),
        ("tablet", "nobody", 50, ""),
        ("7", "ann-1", 100, "ann"),
        ("tablet", "ann-2", 100, "ann"),
        ("ann", "carl", 150, "carl"),
        ("8", "seven", 150, "7"),
        ("tablet", "bob-3", 150, ""),
        ("tablet", "bob-4", 151, "bob"),
        ("tablet", "ann-3", 152, "ann"),
    ]
    engine.feed(events_of(feed))
    engine.erase(erasing(persons=["ann"], until=200))
    engine.feed(events_of([("tablet", "bob-5", 153, "bob")], 10))
    kept = sorted(items for _, items in held(engine.partition))
    assert kept == [["bob-1", "bob-2"], ["bob-3", "bob-4", "bob-5"], ["carl"], ["seven"]]


def test_earlier_events_stay_out_and_later_ones_start_afresh():
    engine = Engine(SETTINGS, ordered=True)
    engine.feed(events_of([("phone", "dated-ahead", 20, "ann"), ("old", "before-login", 1, "")]))
    engine.erase(erasing(persons=["ann"], until=10))
    again = [("phone", "dated-ahead", 20, "ann"), ("phone", "x", 2, ""), ("old", "login", 3, "ann")]
    engine.feed(events_of([*again, ("phone", "new", 21, "ann")], 2))
    assert [items for _, items in held(engine.partition)] == [["new"]]
    assert engine.counts.skipped["erased"] == 5


def test_everybody_can_be_erased():
    engine = Engine(SETTINGS, ordered=True)
    engine.feed(events_of([("k", "a", 0, ""), ("k", "b", 100, "")]))
    for _ in range(2):
        engine.erase(erasing(["k"], until=100))
    restored = Partition(SETTINGS)
    restore_partition(restored, snapshot_of(engine.partition)(), None, "the test")
    assert restored.summary().sample.size == 0
    restored.feed(events_of([("k", "c", 101, "")]))
    assert [items for _, items in held(restored)] == [["c"]]


@pytest.mark.parametrize("algorithm", ["bottleneck", "psclu"])
def test_a_refitted_model_has_nothing_of_a_cluster_that_was_theirs_alone(algorithm):
    journeys = ["home search basket pay", "blog article share", "her-rare-drug her-rare-test"]
    feed = [
        (f"k{n}", item, 10 * n + at, "ann" * (n % 3 == 2))
        for n in range(90)
        for at, item in enumerate(journeys[n % 3].split())
    ]
    engine = Engine(Settings(gap=5, k=3, first_fit_at=40, algorithm=algorithm), ordered=True)
    engine.feed(events_of(feed))
    engine.learn()
    wanted, before = spellings(*journeys[2].split()), engine.model
    assert found_in(dump_model(before), wanted) == set(wanted)
    engine.erase(erasing(persons=["ann"]))
    asleep = recluster(before, engine.summaries(), engine.settings)  # as may come between
    after = refitted(asleep, engine.summaries(), engine.settings)
    assert found_in(dump_model(after), wanted) == set()
    others = SequenceBatch.of(each.split() for each in journeys[:2])
    assert after.label(others).clusters.tolist() == before.label(others).clusters.tolist()
