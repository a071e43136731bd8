"""Models from one to the next: ids, drift, refreshes, forecasts and the stored form."""

import io
import zipfile

import numpy as np
import pytest

from streamclust.columns.batch import SequenceBatch
from streamclust.columns.events import Events
from streamclust.columns.sequences import Sequences
from streamclust.demo.simulated import SCENARIOS, Feed
from streamclust.engine.engine import Engine
from streamclust.engine.learning import recluster, refresh
from streamclust.engine.partition import Partition
from streamclust.engine.storage import archive
from streamclust.engine.storage.model_format import dump_model, load_model
from streamclust.engine.summary import merge_samples
from streamclust.errors import StreamclustError
from streamclust.model import forecast
from streamclust.model.identity import Change, Identity
from streamclust.model.profiles import Profile
from streamclust.settings import Settings
from tests.engine.twin import rows

SHOP = SCENARIOS["shop"]


class Stream:
    def __init__(self, **settings):
        self.settings = Settings(**{"gap": SHOP.gap, "window": 1500} | settings)
        self.engine, self.feed = Engine(self.settings), Feed(SHOP, rate=10, seed=0)
        self.now, self.models = 0, []

    def run(self, visits, learn=True):
        out = []
        for _ in range(visits // 100):
            self.now += 250
            out += self.engine.feed(
                Events.of(self.feed.until(self.now), self.engine.partition.events)
            )
            out += self.engine.learn() if learn else []
            if self.engine.model and self.engine.model not in self.models:
                self.models.append(self.engine.model)
        return rows(out)

    def summaries(self):
        self.engine.partition.catch_up()
        return [self.engine.partition.summary()]


def matched(old, new, old_ids=(7, 8, 9)):
    old, new = (np.array([int(c) if c != "-" else -1 for c in text]) for text in (old, new))
    profiles = Profile.of_clusters(SequenceBatch.of("a" * len(new)), new, new.max() + 1)
    identity = Identity(np.array(old_ids), 10).matched(old, new, np.ones(len(old)), profiles)
    return identity.ids.tolist(), identity.lineage


def test_ids_follow_their_members_and_changes_are_named():
    assert matched("000111222", "222000111") == ([8, 9, 7], ())
    assert matched("000001122", "000331122") == ([7, 8, 9, 10], (Change("split", 10, 7),))
    assert matched("000001122", "000000011") == ([7, 9], (Change("merge", 8, 7),))
    assert matched("0011----", "00112222") == (
        [7, 8, 10],
        (Change("birth", 10), Change("retirement", 9)),
    )


def test_a_steady_stream_keeps_its_clusters_and_a_newcomer_gets_its_own():
    stream = Stream(recluster_every=300)
    stream.run(4000)
    assert len({model.recluster for model in stream.models}) > 8
    assert {tuple(sorted(model.ids)) for model in stream.models} == {(0, 1, 2, 3, 4)}
    stream.feed.kinds.append(SHOP.newcomer)
    stream.run(1800)
    finals = [row for row in stream.run(1000) if row["final"]]
    pairs = {(row["key"].split("-")[0], row["cluster"]) for row in finals}
    assert len(pairs) == len(dict(pairs)) == len({cluster for _, cluster in pairs}) == 6
    assert dict(pairs)[SHOP.newcomer.name] == 5


def test_drift_brings_a_recluster_forward():
    stream = Stream()
    stream.run(3000)
    model = recluster(stream.engine.model, stream.summaries(), stream.settings)
    stream.engine.install(model)
    stream.run(1500, learn=False)
    steady = refresh(model, stream.summaries(), stream.settings)
    assert (steady.digest, steady.number) == (model.digest, model.number + 1)
    assert steady.drift < 0.1
    stream.feed.kinds.append(SHOP.newcomer)
    stream.run(1800, learn=False)
    drifted = refresh(model, stream.summaries(), stream.settings)
    assert drifted.drift >= 0.2
    assert [change.cluster for change in drifted.lineage] == [5]


def test_a_refresh_moves_the_centres_to_the_window():
    stream = Stream(drift_threshold=2)
    stream.run(2000)
    model = stream.engine.model
    stream.feed.kinds[:] = [kind._replace(path=kind.path + " > account") for kind in SHOP.kinds]
    stream.run(2000, learn=False)
    [summary] = stream.summaries()
    moved, recent = refresh(model, [summary], stream.settings), summary.sample
    assert np.array_equal(moved.ids, model.ids)
    assert np.allclose(moved.fit.clusterer.sums, summary.sums / 2**24, rtol=1e-6)
    assert not np.allclose(moved.fit.predict(recent).fits, model.fit.predict(recent).fits)


def test_a_well_founded_model_is_not_replaced_from_a_handful_of_sequences():
    stream = Stream()
    stream.run(3000)
    engine = Engine(stream.settings, stream.engine.model)
    engine.feed(Events.of((f"k{n}", "home", n * 100) for n in range(200)))
    engine.learn(now=0)
    engine.learn(now=10**6)
    assert engine.model is stream.engine.model


def test_partitions_give_to_the_sample_by_their_traffic():
    settings, summaries = Settings(gap=1, window=200, sample_size=100), []
    for item, visits in ("busy", 900), ("quiet", 100):
        partition = Partition(settings, of=2)
        partition.feed(Events.of((f"{item}{n}", item, n) for n in range(visits)))
        partition.finish()
        summaries.append(partition.summary())
    drawn = merge_samples(summaries, 100).to_lists()
    assert (drawn.count(["busy"]), drawn.count(["quiet"])) == (90, 10)


def test_an_early_answer_is_a_forecast_with_its_probability():
    """All begin alike, and so at first look like the few that go no further."""
    rng = np.random.default_rng(0)
    paths = [
        ["arrive", "triage", *(["admit", "ward", "ward"] * (rng.random() < 0.8))]
        for _ in range(1000)
    ]
    trainer = Engine(Settings(gap=10, k=2, ties="rows"))
    trainer.feed(Events.of((str(n), item, n) for n, path in enumerate(paths) for item in path))
    trainer.finish()
    model = trainer.model
    prefixes = SequenceBatch.of([["arrive", "triage"], ["arrive", "triage", "admit"], ["x"]])
    admitted = model.label(SequenceBatch.of([max(paths, key=len)])).clusters[0]
    clusters, scores, _ = model.predict_prefix(prefixes)
    assert model.label(prefixes).clusters[0] != admitted
    assert clusters.tolist() == [admitted, admitted, -1]
    assert scores.tolist() == pytest.approx([0.8, 1, 0], abs=0.05)


def test_the_forecast_kernel_equals_its_definition():
    rng, alphabet, k = np.random.default_rng(0), 5, 3
    weights = rng.normal(size=(2 * alphabet + forecast._PAIRS + k, k)).astype(np.float32)
    lists = [rng.integers(-1, alphabet, length).tolist() for length in (1, 2, 7, 40, 300)]
    hints = np.array([-1, 0, 2, -1, 1], np.int32)
    bands = len(forecast._LENGTHS)
    labels, chances = forecast.Forecast(weights, np.zeros((bands, k)), np.full(bands, 0.2)).predict(
        Sequences.of(lists), hints
    )
    for items, hint, label, chance in zip(lists, hints, labels, chances, strict=True):
        lines = [
            forecast._lines(weights, np.array(items, np.int32), at) for at in range(len(items))
        ]
        features = [line for item, pair, _ in lines if item >= 0 for line in (item, pair)]
        total = sum(
            weights[line] / features[: at + 1].count(line) for at, line in enumerate(features)
        )
        logits = (
            total * len(items) ** -0.25
            + weights[lines[-1][2]] * (items[-1] >= 0)
            + weights[hint - k] * (hint >= 0)
        )
        expected = np.exp(0.2 * logits) / np.exp(0.2 * logits).sum()
        assert (label, chance) == (expected.argmax(), pytest.approx(expected.max(), 1e-4))


def test_a_stored_model_is_arrays_and_json_and_refuses_damage(monkeypatch):
    stream = Stream()
    stream.run(1000)
    data = dump_model(stream.engine.model)
    assert dump_model(load_model(data, "m")) == data
    assert all(name.endswith(".npy") for name in zipfile.ZipFile(io.BytesIO(data)).namelist())
    at = data.index(stream.engine.model.fit.baseline.tobytes())  # zip headers have spare bytes
    flipped = data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :]
    for damaged in b"", b"text", data[:-100], flipped:
        with pytest.raises(StreamclustError, match="m is not a streamclust model, or is damaged"):
            load_model(damaged, "m")
    monkeypatch.setattr(archive, "FORMAT", archive.FORMAT + 1)
    newer = dump_model(stream.engine.model)
    monkeypatch.undo()
    with pytest.raises(StreamclustError, match="upgrade streamclust"):
        load_model(newer, "m")
