"""A feed that becomes strange to its model: the alarm, waiting for the learner, and drift."""

import numpy as np
import pytest

from streamclust.algorithms.registry import ALGORITHMS, algorithm_named
from streamclust.engine.alarm import Alarm
from streamclust.engine.partition import Partition
from streamclust.engine.storage.snapshot import restore_partition, snapshot_of
from tests.engine.journeys import FIVE, Site, clusters_by_journey
from tests.engine.twin import rows


def settled(visits=6000, **settings):
    site = Site(**settings)
    return site, site.run(FIVE, visits, step=500)


def test_the_alarm_equals_its_definition_however_it_is_fed():
    rng = np.random.default_rng(0)
    outliers = np.append(rng.random(500) < 0.1, rng.random(500) < 0.6)
    level = zero = at = 0
    while level < 40_000:
        level, at = max(level + 1000 * outliers[at] - 120, 0), at + 1
        zero = zero if level else at
    for pieces in 1, 7, 1000:
        alarm = Alarm()
        answered = sum(alarm.watch(part, 0.02, 40) for part in np.array_split(outliers, pieces))
        assert (answered, alarm) == (at, Alarm(level, 1000 - zero, True))


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_renamed_items_are_learnt_within_2000_sequences(algorithm):
    site, before = settled(3000, algorithm=algorithm)
    finals = site.run(FIVE, 3000, step=250, rename=str.upper)
    assert not any(final["outlier"] for final in finals[2000:])
    old, new = (clusters_by_journey(part) for part in (before, finals[2000:]))
    if not algorithm_named(algorithm).columns:  # those have no room for ten clusters
        assert set.union(*new.values()).isdisjoint(set.union(*old.values()))


@pytest.mark.parametrize(("step", "partitions"), [(100, 1), (8000, 1), (100, 4), (2000, 4)])
def test_a_backlog_waits_for_the_learner_and_loses_nothing(step, partitions):
    site, before = settled(20_000, partitions=partitions)
    finals = site.run(FIVE, 8000, step, str.upper) + rows(site.engine.finish())
    assert len({final["key"] for final in before + finals}) == len(before + finals) == 28_000
    assert 0 < sum(final["cluster"] is None for final in finals) < 2000
    last = clusters_by_journey(sorted(finals, key=lambda final: final["start"])[-2000:])
    assert len(set.union(*last.values())) == 5


def test_what_waits_survives_a_restart_and_can_be_released():
    site, _ = settled()
    engine, still_open = site.engine, site.engine.partition.open.size
    answered = rows(engine.feed(site.events(FIVE, 3000, str.upper), provisional=False))
    assert engine.partition.backlogged
    restored = Partition(site.settings)
    restored.waits_for_learner = True
    assert restore_partition(restored, snapshot_of(engine.partition)(), engine.model, "it") == []
    assert restored.summary().strange_to == engine.model.digest
    released = rows(restored.release())
    assert released == rows(engine.release(0))
    assert len(answered + released) + engine.partition.open.size == 3000 + still_open


def test_without_a_learner_nothing_waits():
    site = Site(settled()[0].engine.model)
    finals = rows(site.engine.feed(site.events(FIVE, 3000, str.upper), False))
    assert len(finals) == 3000 - site.engine.partition.open.size > 2950


def test_items_that_never_repeat_do_not_keep_the_learner_busy():
    site, numbers = Site(), iter(range(10**9))
    site.run(FIVE, 3000, step=1000, rename=lambda _: str(next(numbers)))
    assert not site.engine.partition.alarm.level
    assert site.engine.model.fit.outliers.expected_share > 0.9


def test_a_burst_of_junk_costs_no_cluster():
    (site, before), numbers = settled(), iter(range(10**9))
    site.run(FIVE, 1500, rename=lambda _: str(next(numbers)))
    assert clusters_by_journey(site.run(FIVE, 2000)[100:]) == clusters_by_journey(before)


def test_a_frozen_model_reports_drift_and_stays_as_it_is():
    model = settled()[0].engine.model
    site = Site(model, freeze=True)
    site.run(FIVE, 30_000, step=2000)
    assert site.engine.model.drift < 0.05
    finals = site.run(FIVE | {"deal": 100}, 2000, step=2000)
    assert site.engine.model.drift > 0.2
    assert len(finals) == 2000
    assert (site.engine.model.fit, site.engine.model.number) == (model.fit, model.number)
