"""Supports and sums kept incrementally equal a recount, and survive a snapshot."""

import numpy as np
import pytest

from streamclust.columns.texts import Texts
from streamclust.engine.engine import Engine
from streamclust.engine.partition import Partition
from streamclust.engine.running_stats import FIXED_POINT
from streamclust.engine.storage.snapshot import (
    dump_summary,
    load_summary,
    restore_partition,
    snapshot_of,
)
from streamclust.engine.window import Chunk
from streamclust.patterns.protocol import Matched
from streamclust.settings import Settings
from tests.engine.twin import batches, random_feed, rows
from tests.patterns.twin import steps_of


def busy_settings(seed):
    return Settings(
        gap=30,
        lateness=10,
        end_item=["z"][: seed % 2],
        max_length=12,
        max_open=25,
        min_length=1 + seed % 3 // 2,
        collapse_repeats=seed % 4 == 3,
        window=60,
        window_age=[None, 150][seed // 2 % 2],
        k=3,
        first_fit_at=20,
        recluster_every=70,
        refresh_every=15,
        seed=seed,
    )


def contains(steps, pattern):
    wanted = list(map(set, pattern.steps))
    if not pattern.gaps:
        runs = (steps[at : at + len(wanted)] for at in range(len(steps) - len(wanted) + 1))
        return any(all(map(set.issubset, wanted, run)) for run in runs)
    rest = iter(steps)
    return all(any(part <= set(step) for step in rest) for part in wanted)


def recount(partition):
    model, window = partition.scoring.model, Chunk.join(list(partition.window.chunks))
    closed = model.fit.numbered(window.batch)
    everything = steps_of(closed)
    patterns = model.fit.clusterer.patterns
    supports = [
        sum(contains(sequence, pattern) for sequence in everything)
        for pattern in map(patterns.pattern, range(patterns.size))
    ]
    sums = np.zeros((model.fit.clusterer.k, model.fit.clusterer.width), np.int64)
    for row, label in enumerate(window.labels):
        vector = model.fit.clusterer.vectors(Matched.of(closed.between(row, row + 1), patterns))
        sums[label, vector.columns] += np.floor(vector.values * FIXED_POINT + 0.5).astype(np.int64)
    return supports, sums, np.bincount(window.labels + 1, minlength=len(sums) + 1)[1:]


@pytest.mark.parametrize("seed", range(12))
def test_supports_and_sums_equal_a_recount(seed):
    rng = np.random.default_rng(seed)
    engine = Engine(busy_settings(seed))
    partition, models, checks = engine.partition, set(), 0
    for batch in batches(rng, random_feed(rng, 1500, disorder=60)):
        engine.feed(batch)
        if rng.random() < 0.2:
            engine.wait(rng.random() * 30)
        if rng.random() < 0.6:
            engine.learn()
        if rng.random() < 0.3:
            partition.catch_up(items=rng.integers(40))
        if engine.model and rng.random() < 0.25:
            assert partition.catch_up()
            supports, sums, sizes = recount(partition)
            assert partition.scoring.stats.supports.tolist() == supports
            assert np.array_equal(partition.scoring.stats.sums, sums)
            assert np.array_equal(partition.scoring.stats.sizes, sizes)
            assert partition.window.size <= 60
            models.add((engine.model.recluster, engine.model.number))
            checks += 1
    assert checks >= 4
    assert len({recluster for recluster, _ in models}) >= 2


@pytest.mark.parametrize("seed", range(12))
def test_an_engine_restored_at_any_point_carries_on_identically(seed):
    rng = np.random.default_rng(seed)
    settings = busy_settings(seed)
    events = random_feed(rng, 1200, disorder=60)
    events.insert(400, ("wrong", "a", 10**9))
    steady, restored = Engine(settings), Engine(settings)
    for batch in batches(rng, events):
        if seed % 3 == 0:
            ids = rng.integers(40, size=batch.size).astype(np.uint64)
            batch = batch._replace(ties=Texts.of(map(str, ids)), ids=ids)
        snapshot = snapshot_of(restored.partition)()
        restored.partitions[0] = Partition(settings)
        assert restore_partition(restored.partition, snapshot, restored.model, "test") == []
        pause = rng.choice([0, 0, 25])
        results = []
        for engine in steady, restored:
            results.append(rows(engine.feed(batch) + engine.wait(pause) + engine.learn()))
            engine.partition.catch_up()
        assert results[0] == results[1]
    assert rows(steady.finish()) == rows(restored.finish())
    assert steady.model.number > 3
    assert steady.partition.open.late == restored.partition.open.late > 0
    for engine in steady, restored:
        engine.partition.catch_up()
    stats = steady.partition.scoring.stats, restored.partition.scoring.stats
    assert np.array_equal(stats[0].supports, stats[1].supports)


def test_a_summary_survives_as_bytes():
    rng = np.random.default_rng(0)
    engine = Engine(busy_settings(0))
    for batch in batches(rng, random_feed(rng, 500)):
        engine.feed(batch)
        engine.learn()
    engine.partition.catch_up()
    before = engine.partition.summary()
    after = load_summary(dump_summary(before), "test")
    assert (after.progress, after.digest) == (before.progress, engine.model.digest)
    assert after.sample.to_lists() == before.sample.to_lists()
    assert np.array_equal(after.sums, before.sums)
