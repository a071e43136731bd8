"""The demo, as its own process."""

import numpy as np
import orjson

from scripts.harness import Daemon, eventually
from streamclust.columns.batch import SequenceBatch
from streamclust.demo.simulated import SCENARIOS
from streamclust.engine.storage.model_format import load_model

SHOP = SCENARIOS["shop"]


def id_of(kind, model):
    """The one cluster that nearly all visits of a kind are put in."""
    rng = np.random.default_rng(1)
    visits = SequenceBatch.of(SHOP.visit(kind, rng) for _ in range(100))
    sizes = np.bincount(model.label(visits).clusters)
    assert sizes.max() >= 90, kind.name
    return int(sizes.argmax())


def first_views(demo):
    def with_views():
        served = orjson.loads(demo.get("/api/clusters")[1])
        return served["views"] and served

    return eventually(with_views, 240)


def test_it_finds_the_planted_kinds_and_the_newcomer_and_ends(tmp_path):
    saved = tmp_path / "model"
    with Daemon(tmp_path / "log", "demo", "--seconds", 10, "--save-model", saved) as demo:
        early = first_views(demo)
        assert demo.process.wait(60) == 0
    model = load_model(saved.read_bytes(), "the demo's model")
    planted = {id_of(kind, model) for kind in SHOP.kinds}
    assert len(planted) == len(SHOP.kinds)
    assert planted <= {cluster["cluster"] for cluster in early["clusters"]}
    newcomer = id_of(SHOP.newcomer, model)
    assert newcomer > max(planted)
    assert f"cluster {newcomer} " in demo.log.partition("A new kind appears")[2]
    assert "finished sequences" in demo.log


def test_the_clinic_serves_its_page_with_a_clinical_threshold(tmp_path):
    with Daemon(tmp_path / "log", "demo", "--scenario", "clinic") as demo:
        served = first_views(demo)
        assert "Content-Security-Policy" in demo.get("/")[1]
        assert demo.stop() == 0
    assert (served["feed"]["state"], served["min_keys"]) == ("live", 11)
    assert "triage" in served["views"]["all"]["items"]
