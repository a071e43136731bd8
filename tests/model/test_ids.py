"""An id belongs to a behaviour, whatever the algorithm."""

import numpy as np
import pytest

from streamclust.algorithms.registry import ALGORITHMS
from streamclust.columns.batch import SequenceBatch
from streamclust.engine.storage.model_format import dump_model, load_model
from streamclust.model.identity import MOST_DORMANT, NO_CLUSTERS, Change
from streamclust.model.profiles import Profile
from tests.engine.journeys import FIVE, Site, clusters_by_journey

every_algorithm = pytest.mark.parametrize("algorithm", ALGORITHMS)
QUICK = {"window": 600, "recluster_every": 300, "refresh_every": 100}


@every_algorithm
def test_a_steady_feed_keeps_its_ids_and_has_no_outliers(algorithm):
    site = Site(algorithm=algorithm, **QUICK)
    finals = site.run(FIVE, 3000)
    assert site.engine.model.number > 15
    assert site.changes == []
    assert not any(final["outlier"] for final in finals)
    assert [len(ids) for ids in clusters_by_journey(finals).values()] == [1] * 5


@every_algorithm
@pytest.mark.parametrize("k", [None, 6])
def test_a_journey_of_the_day_wakes_with_its_id(algorithm, k):
    site, days = Site(algorithm=algorithm, k=k, **QUICK), []
    for _ in range(3):
        days.append(clusters_by_journey(site.run(FIVE | {"deal": 25}, 1200)[-200:]))
        site.run(FIVE, 1200)
        site.engine.install(load_model(dump_model(site.engine.model), "the store"))
    assert days[0] == days[1] == days[2]
    [deal] = days[0]["deal"]
    assert deal in site.engine.model.identity.dormant
    kinds = [change.kind for change in site.changes if change.cluster == deal]
    assert kinds == ["sleep", "wake", "sleep", "wake", "sleep"]


@every_algorithm
def test_a_new_behaviour_is_born(algorithm):
    site = Site(algorithm=algorithm, **QUICK)
    before = clusters_by_journey(site.run(FIVE, 900))
    site.run(FIVE | {"deal": 25}, 900)
    after = clusters_by_journey(site.run(FIVE | {"deal": 25}, 200))
    [change] = site.changes
    assert change.kind == "birth"
    assert after == before | {"deal": {change.cluster}}


def test_a_behaviour_that_was_lodged_in_a_cluster_is_born_too():
    site = Site(**QUICK)
    site.run(FIVE, 900)
    site.run(FIVE | {"deal": 1}, 900)
    assert site.changes == []
    site.run(FIVE | {"deal": 25}, 900)
    assert site.changes == [Change("birth", 5)]


def test_an_id_does_not_slide_over_to_another_behaviour():
    site = Site(k=5, **QUICK)
    before = clusters_by_journey(site.run(FIVE, 900))
    for share in range(1, 9):
        site.run(FIVE | {"bill": 8 - share, "game": share}, 300)
    after = clusters_by_journey(site.run(FIVE | {"bill": 0, "game": 8}, 1200)[-300:])
    assert after["game"].isdisjoint(set.union(*before.values()))


def test_only_so_many_ids_sleep():
    identity, labels = NO_CLUSTERS, np.zeros(1, np.int32)
    for number in [*range(MOST_DORMANT + 2), 1, 0]:
        profiles = Profile.of_clusters(SequenceBatch.of([[f"page {number}"]]), labels, 1)
        identity = identity.matched(labels - 1, labels, np.ones(1), profiles)
        assert len(identity.profiles) == 1 + len(identity.dormant) <= 1 + MOST_DORMANT
        assert identity.ids[0] == number or identity.next_id == MOST_DORMANT + 3
    assert identity.lineage == (
        Change("birth", MOST_DORMANT + 2),
        Change("sleep", 1),
        Change("retirement", 2),
    )
