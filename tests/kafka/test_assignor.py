import random
from collections import Counter

import pytest

from streamclust.kafka.assignor import StickyByTopic

TOPICS = ["events", "service.regrouped"]


class Cluster:
    def __init__(self, partitions):
        self._partitions = set(range(partitions))

    def topics(self):
        return set(TOPICS)

    def partitions_for_topic(self, topic):
        return self._partitions


def rebalance(cluster, held):
    members = {name: StickyByTopic._metadata(TOPICS, places) for name, places in held.items()}
    return {name: s.partitions() for name, s in StickyByTopic.assign(cluster, members).items()}


@pytest.mark.parametrize("seed", range(30))
def test_each_topic_is_shared_evenly_and_little_moves(seed):
    rng = random.Random(seed)
    partitions = rng.choice([1, 4, 6, 12])
    cluster, held = Cluster(partitions), {}
    for step in range(12):
        before = dict(held)
        if len(before) > 1 and rng.random() < 0.4:
            del before[rng.choice(sorted(before))]
        else:
            before |= {f"{rng.random()}-{step}": None for _ in range(rng.randint(1, 2))}
        held = rebalance(cluster, before)

        owners = Counter(place for places in held.values() for place in places)
        assert owners == {(topic, n): 1 for topic in TOPICS for n in range(partitions)}
        for topic in TOPICS:
            counts = [sum(place.topic == topic for place in places) for places in held.values()]
            assert max(counts) - min(counts) <= 1
        if None not in before.values():
            assert all(set(before[name]) <= set(held[name]) for name in held)
