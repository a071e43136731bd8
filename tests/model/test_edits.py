"""What people make of a model lasts, whatever it learns afterwards."""

import numpy as np
import pytest

import streamclust
from streamclust import Engine, Events, Settings
from streamclust.columns.batch import SequenceBatch
from streamclust.engine.storage.model_format import dump_model, load_model
from streamclust.errors import StreamclustError
from streamclust.model import identity
from streamclust.model.catalogue import Catalogue
from streamclust.model.identity import Change, Identity
from streamclust.model.segments import Rule
from streamclust.output.history import History
from tests.engine.journeys import FIVE, Site, clusters_by_journey
from tests.engine.twin import rows

QUICK = {"window": 600, "recluster_every": 100, "refresh_every": 100}


def fitted(mix=FIVE, **settings):
    site = Site(**QUICK | settings)
    found = clusters_by_journey(site.run(mix, 1000)[-300:])
    return site, {journey: id_ for journey, [id_] in found.items()}


def test_edits_outlast_fifty_reclusters_and_restarts():
    site, ids = fitted()
    model = streamclust.rename(site.engine.model, ids["buy"], "Buyers")
    model = streamclust.merge(model, ids["help"], ids["bill"])
    model = streamclust.pin(model, "Applicants", "has apply")
    with pytest.warns(UserWarning, match="no item 'voucher'"):
        model = streamclust.pin(model, "Bargains", ["has voucher", "length>=4"])
    assert [change.kind for change in model.lineage] == ["rename", "merge", "pin", "pin"]
    site.engine.install(model)
    finals, fits, site.changes = [], set(), []
    while len(fits) < 51:
        finals += site.run(FIVE | {"deal": 10}, 100)
        site.engine.install(model := load_model(dump_model(site.engine.model), "the store"))
        fits.add(model.recluster)
    wanted = ids | {"bill": ids["help"], "job": 5, "deal": 6}
    assert clusters_by_journey(finals) == {journey: {id_} for journey, id_ in wanted.items()}
    named = {ids["buy"]: "Buyers", 5: "Applicants", 6: "Bargains"}
    assert named.items() <= model.names.items()
    assert ids["bill"] not in model.names
    assert not model.outdated
    shares = {card.cluster: card.share for card in model.descriptions}
    assert shares[ids["help"]] == pytest.approx(23 / 110, abs=0.06)
    assert shares[ids["job"]] == 0

    partition = site.engine.partition
    partition.catch_up()
    held = model.label(SequenceBatch.join(partition.window.batches())).clusters
    assert partition.scoring.sizes(partition.window) == dict(
        zip(*np.unique_counts(held), strict=True)
    )
    history = History(5)
    history.follow(model, 0)
    assert [c["kind"] for c in history.view()["changes"]][:4] == ["rename", "merge", "pin", "pin"]


def test_a_name_sleeps_and_wakes_and_a_merge_needs_only_one_part(monkeypatch):
    monkeypatch.setattr(identity, "MOST_DORMANT", 1)
    site, ids = fitted(FIVE | {"deal": 25}, recluster_every=300)
    model = streamclust.rename(site.engine.model, ids["deal"], "Deals")
    site.engine.install(streamclust.merge(model, ids["job"], ids["bill"]))
    site.run(FIVE | {"job": 0}, 1200)
    site.run(FIVE | {"job": 0, "help": 0}, 1200)
    assert sorted(site.engine.model.dormant) == sorted([ids["deal"], ids["help"]])
    assert ids["job"] in site.engine.model.ids
    assert {change.cluster for change in site.changes} == {ids["deal"], ids["help"]}
    found = clusters_by_journey(site.run(FIVE | {"deal": 25}, 1200)[-300:])
    assert found["job"] == found["bill"] == {ids["job"]}
    assert site.engine.model.names[found["deal"].pop()] == "Deals"


def test_an_edited_cluster_stays_whole_when_a_fit_splits_it():
    before = Identity(np.array([0, 1], np.int32), 2)
    changes = Change("split", 2, 0), Change("split", 3, 1)
    catalogue, now = Catalogue({0: "Mine"}).after(before, Identity(np.arange(4), 4, changes))
    assert catalogue.ids(now.ids).tolist() == [0, 1, 3]
    assert now.lineage == changes[1:]
    assert catalogue.without(0).ids(now.ids).tolist() == [0, 1, 2, 3]


def test_moves_apply_in_order_to_finals_and_provisionals():
    site, ids = fitted()
    model = streamclust.split(site.engine.model, ids["buy"], "length>5", "Long")
    model = streamclust.merge(model, ids["buy"], ids["read"])
    model = streamclust.pin(streamclust.pin(model, "A", "has faq"), "B", "has chat")
    paths = {
        "long": "search product basket pay pay receipt",
        "read": "blog article comments share share share",
        "both": "chat faq",
        "chat": "chat",
    }
    events = [(k, item, at) for k, path in paths.items() for at, item in enumerate(path.split())]

    def answers(model):
        engine = Engine(Settings(freeze=True), model)
        live = {each["key"]: each["cluster"] for each in rows(engine.feed(Events.of(events)))}
        assert live == {each["key"]: each["cluster"] for each in rows(engine.finish())}
        return live

    assert answers(model) == {"long": 5, "read": ids["buy"], "both": 6, "chat": 7}
    undone = streamclust.reset(streamclust.reset(model, 6), ids["buy"])
    assert answers(undone) == {"long": ids["buy"], "read": ids["read"], "both": 7, "chat": 7}
    with pytest.raises(StreamclustError, match=f"{ids['read']} is merged into {ids['buy']}"):
        streamclust.rename(model, ids["read"], "Readers")


TWINS = {
    "has a": lambda steps: any("a" in step for _, step in steps),
    "lacks a or b": lambda steps: not any({"a", "b"} & step for _, step in steps),
    "starts at c": lambda steps: "c" in steps[0][1],
    "ends at d or a": lambda steps: bool({"a", "d"} & steps[-1][1]),
    "duration >= 2s": lambda steps: steps[-1][0] - steps[0][0] >= 2,
}


@pytest.mark.parametrize("text", TWINS)
def test_a_rule_agrees_with_its_plain_meaning(text):
    rng, events, steps = np.random.default_rng(0), [], {}
    for key in map(str, range(200)):
        for time in sorted(rng.integers(4, size=rng.integers(1, 6)).tolist()):
            events.append((key, item := str(rng.choice(list("abcde"))), time))
            steps.setdefault(key, {}).setdefault(time, set()).add(item)
    engine = Engine(Settings(), thorough=False)
    engine.feed(Events.of(events))
    batch = SequenceBatch.join([finals.traces for finals in engine.finish()])
    wanted = [TWINS[text](list(steps[key].items())) for key in batch.keys.to_list()]
    rule = Rule.parse(text, lambda _: [])
    assert rule.holds(batch).tolist() == wanted
    assert [rule.holds(batch.between(n, n + 1))[0] for n in range(20)] == wanted[:20]
