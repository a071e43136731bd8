"""Look-ups, lists and counts agree with the provisionals that were published."""

from collections import Counter
from types import SimpleNamespace

import numpy as np
import orjson
import pytest

from streamclust import Engine, Events, Settings
from streamclust.columns.texts import Texts
from streamclust.demo.simulated import SCENARIOS, Feed
from streamclust.engine import lookups
from streamclust.engine.open_answers import Review
from streamclust.engine.partition import Partition
from streamclust.engine.storage.snapshot import restore_partition, snapshot_of
from streamclust.output.lines import json_messages

KEPT = "cluster", "score", "outlier", "model"


def rows_of(everything):
    return [orjson.loads(line) for each in everything for line in json_messages(each)]


def everyone(engine, cluster=None, outlier=None):
    found, total = lookups.listed(engine.view(), cluster, outlier, None, 10**6)
    answers = {row["key"]: [row[name] for name in KEPT] for row in rows_of(found)}
    assert total == len(answers)
    return answers


def reviewed(engine):
    return [each for _ in range(3) for each in engine.review()]


def test_what_is_open_is_what_was_last_published_through_reclusters_and_restores():
    settings = Settings(gap=100, k=3, first_fit_at=50, recluster_every=300, min_length=2)
    engine, feed, standing, read = Engine(settings), Feed(SCENARIOS["shop"], 5, seed=0), {}, 0
    for time in range(50, 1500, 50):
        # Few keys, so that they come back while their last sequence is still closing.
        events = [(key[-2:], item, at) for key, item, at in feed.until(time)]
        said = engine.feed(Events.of(events, read)) + engine.learn() + reviewed(engine)
        read += len(events)
        for row in rows_of(said):
            if not row["final"]:
                standing[row["key"]] = row
            elif standing.get(row["key"], {}).get("sequence") == row["sequence"]:
                del standing[row["key"]]
        if time % 200 == 0:
            restored = Partition(settings)
            restore_partition(restored, snapshot_of(engine.partition)(), engine.model, "the test")
            engine.add(0, restored)
        assert everyone(engine) == {k: [row[n] for n in KEPT] for k, row in standing.items()}
    assert len(standing) > 20
    assert engine.model.number > 1
    sizes = Counter(row["cluster"] for row in standing.values())
    assert lookups.open_by_cluster(engine.view()) == {i: sizes[i] for i in engine.model.ids}
    for cluster, size in sizes.items():
        assert len(everyone(engine, cluster)) == size
    assert everyone(engine, outlier=True).keys() == {k for k, r in standing.items() if r["outlier"]}
    for key, row in standing.items():
        [found] = rows_of(lookups.of_key(engine.view(), Texts.of([key])))
        assert found["sequence"] == row["sequence"]
        assert found["length"] >= row["length"]
    assert lookups.of_key(engine.view(), Texts.of(["nobody"])) == []


@pytest.mark.filterwarnings("ignore:person does not apply")
@pytest.mark.parametrize(("persons", "shown"), [(None, 60), (8, 60), (2, None)])
def test_sequences_from_before_the_first_model_are_answered_and_small_counts_hidden(persons, shown):
    engine = Engine(Settings(gap=100, k=2, first_fit_at=1, person="p" if persons else None))
    rows = [(f"old{n}", "ab"[n % 2], n) for n in range(40)]
    rows += [(f"new{n}", "ab"[n >= 60], 1000 + n) for n in range(64)]
    events = Events.of(rows)
    if persons:
        owners = Texts.of(f"p{int(key[3:]) % persons}" for key, *_ in rows)
        events = events._replace(details={"person": owners})
    engine.feed(events)
    engine.wait(0)
    engine.learn()
    assert len(rows_of(reviewed(engine))) == 64
    assert reviewed(engine) == []
    exact = lookups.open_by_cluster(engine.view())
    assert sorted(exact.values()) == [4, 60]
    public = lookups.public_open_by_cluster(engine.view())
    assert {exact[id_]: size for id_, size in public.items()} == {4: None, 60: shown}


def test_a_review_ends_though_every_batch_brings_new_keys():
    engine = Engine(Settings(gap=100))
    review, seen = Review(SimpleNamespace(ids=np.arange(2))), []
    for time in range(3):
        engine.feed(Events.of([(f"{time}-{n}", "a", time) for n in range(5)], 5 * time))
        seen.append(review.more(engine.partition.sequencer))
    assert [slots if slots is None else len(slots) for slots in seen] == [5, None, None]
