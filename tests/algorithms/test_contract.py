"""What every algorithm promises, alone and inside the engine."""

import numpy as np
import pytest
from sklearn.metrics import adjusted_rand_score

from streamclust import Engine, Events, Settings
from streamclust.algorithms.registry import ALGORITHMS, algorithm_named
from streamclust.columns.batch import EMPTY, SequenceBatch
from streamclust.columns.sequences import Sequences
from streamclust.engine.storage.model_format import dump_model, load_model
from streamclust.engine.window import Chunk
from streamclust.patterns.protocol import Matched
from streamclust.tabular.detectives.on_sequences import MOST_CLUSTERS
from tests.algorithms.twin import planted
from tests.engine.twin import rows
from tests.patterns.twin import Packed
from tests.support import read_lines

pytestmark = pytest.mark.parametrize("name", ALGORITHMS)

SEQUENCES, KINDS = planted(np.random.default_rng(0), 150)


def fit(name, sequences=SEQUENCES, k=3, start=None, **settings):
    packed = Packed(sequences)
    clusterer = algorithm_named(name, settings).fit(packed.sample, k, 0, start)
    return clusterer, Matched.of(packed.batch, clusterer.patterns)


def same(a, b):
    return a.keys() == b.keys() and all(np.array_equal(a[key], b[key]) for key in a)


def sums_of(clusterer, matched, labels):
    shape = clusterer.k, clusterer.width
    sums = clusterer.vectors(matched).totals(labels, np.ones(len(labels)), shape)
    return sums, np.bincount(labels + 1, minlength=clusterer.k + 1)[1:].astype(float)


def test_planted_clusters_are_found_the_same_way_each_time(name):
    clusterer, matched = fit(name)
    labels, scores, fits = clusterer.assign(matched)
    assert adjusted_rand_score(KINDS, labels) > 0.9
    assert 0 <= scores.min() <= scores.max() <= 1
    assert np.isfinite(fits).all()
    assert same(clusterer.to_arrays(), fit(name)[0].to_arrays())
    assert 2 <= fit(name, k=None)[0].k <= (MOST_CLUSTERS if algorithm_named(name).columns else 6)


def test_an_answer_depends_on_its_sequence_alone_and_changes_nothing(name):
    clusterer, matched = fit(name)
    before = {key: array.copy() for key, array in clusterer.to_arrays().items()}
    together = np.array(clusterer.assign(matched))
    for row in range(0, 150, 7):
        alone = Matched.of(matched.batch.between(row, row + 1), clusterer.patterns)
        assert np.array_equal(np.ravel(clusterer.assign(alone)), together[:, row])
    clusterer.recentred(*sums_of(clusterer, matched, clusterer.assign(matched).labels), matched)
    assert same(before, clusterer.to_arrays())


def test_only_a_sequence_with_nothing_known_has_no_cluster(name):
    clusterer, matched = fit(name)
    strangers = Matched.of(
        SequenceBatch.of_items(Sequences.of([[-1, -1], [-1, 0, -1]]), matched.batch.names),
        clusterer.patterns,
    )
    has_a_length = bool(algorithm_named(name).columns)
    assert (clusterer.assign(strangers).labels >= 0).tolist() == [has_a_length, True]
    assert clusterer.assign(Matched.of(EMPTY, clusterer.patterns)).labels.size == 0


def test_a_warm_fit_keeps_good_clusters_and_leaves_bad_ones(name):
    packed = Packed(SEQUENCES)
    good = np.zeros(packed.sample.sequences.size, np.int32)
    good[packed.which] = KINDS
    holed = np.where(good == 2, -1, good)
    for start, k in (good, None), (good, 3), (holed, 3), (np.sort(good), 3):
        clusterer, matched = fit(name, k=k, start=start)
        assert adjusted_rand_score(KINDS, clusterer.assign(matched).labels) > 0.9
    assert fit(name, k=2, start=good)[0].k == 2


def test_moved_centres_keep_their_clusters_and_empty_ones_their_centres(name):
    clusterer, matched = fit(name)
    labels = clusterer.assign(matched).labels
    sums, sizes = sums_of(clusterer, matched, labels)
    assert (sums >= 0).all()
    assert (
        clusterer.recentred(sums, sizes, matched).assign(matched).labels == labels
    ).mean() > 0.95
    unmoved = clusterer.recentred(0 * sums, 0 * sizes, matched)
    assert same(unmoved.to_arrays(), clusterer.to_arrays())


@pytest.mark.parametrize(
    "sequences",
    [["a"], ["abc"] * 20, list("abcdefgh"), ["", "ab", "ab"], ["abc" * 5000, "cba" * 5000, "ab"]],
    ids=["one event", "all identical", "nothing shared", "an empty one", "15,000 events"],
)
@pytest.mark.parametrize("k", [None, 1, 4])
def test_degenerate_samples_work(name, sequences, k):
    clusterer, matched = fit(name, sequences, k)
    labels, scores, fits = clusterer.assign(matched)
    assert 1 <= clusterer.k <= (k or len(sequences))
    assert labels[matched.sequences.lengths > 0].min() >= 0
    assert np.isfinite([scores, fits]).all()
    assert clusterer.vectors(matched).values.max(initial=0) < 2**16


@pytest.mark.parametrize("min_support", [0.001, 1])
def test_too_many_frequent_patterns_or_none_do_not_stop_a_service(name, min_support):
    sequences = ["abcdefghijklmnopqrs", "srqponmlkjihgfedcba", "xy", "xy"]
    clusterer, matched = fit(name, sequences, 2, min_support=min_support, top=300)
    assert clusterer.assign(matched).labels.min() >= 0


def test_a_live_engine_keeps_its_statistics_its_ids_and_its_model(name):
    sequences, kinds = planted(np.random.default_rng(1), 400)
    events = sorted(
        (
            (str(key), item, key + 2 * at)
            for key, s in enumerate(sequences)
            for at, item in enumerate(s)
        ),
        key=lambda event: event[2],
    )
    schedule = {"first_fit_at": 60, "recluster_every": 100, "refresh_every": 20, "window": 120}
    engine = Engine(Settings(algorithm=name, k=3, gap=5, lateness=0, **schedule))
    answers, models = [], set()
    for first in range(0, len(events), 50):
        answers += engine.feed(Events.of(events[first : first + 50], first)) + engine.learn()
        if engine.model:
            models.add((engine.model.recluster, engine.model.number))
            check_stats(engine)
    lines = rows(answers + engine.finish())
    finals = {int(line["key"]): line["cluster"] for line in lines if line["final"]}
    assert 2 < len({recluster for recluster, _ in models}) < len(models)
    assert sum(not line["final"] for line in lines) > 100
    assert set(finals.values()) - {None} == {0, 1, 2}
    assert adjusted_rand_score(kinds, [str(finals[key]) for key in range(400)]) > 0.9

    saved, corpus = (
        load_model(dump_model(engine.model), "here"),
        SequenceBatch.of([*sequences, "q", "aq"]),
    )
    before, after = (model.fit.predict(corpus) for model in (engine.model, saved))
    assert np.array_equal(before, after)


def check_stats(engine):
    partition, model = engine.partition, engine.model
    assert partition.catch_up()
    window, stats = Chunk.join(list(partition.window.chunks)), partition.scoring.stats
    closed = Matched.of(model.fit.numbered(window.batch), model.fit.clusterer.patterns)
    sums, sizes = sums_of(model.fit.clusterer, closed, window.labels)
    supports = np.bincount(closed.counts.columns, minlength=len(stats.supports))
    assert np.array_equal(stats.supports, supports)
    assert np.allclose(stats.sums / 2**24, sums, 0, 1e-5)
    assert np.array_equal(stats.sizes, sizes)


@pytest.mark.parametrize("flags", [[], ["--gap", "2d"]])
def test_the_sepsis_log_replays_alike_on_any_number_of_threads(name, flags, cli, data, tmp_path):
    fields = ["--key", "case:concept:name", "--item", "concept:name", "--time", "time:timestamp"]
    words = ["replay", data / "clinical" / "sepsis_pm4py.csv.gz", *fields, "--algorithm", name]
    for threads in 1, 3:
        outcome = cli(*words, *flags, "--threads", threads, "--out", tmp_path / f"{threads}.jsonl")
        assert outcome.code == 0, outcome.err
    finals = read_lines(tmp_path / "1.jsonl")
    assert finals == read_lines(tmp_path / "3.jsonl")
    assert sum(line["length"] for line in finals) == 15_214
    assert len({line["cluster"] for line in finals}) > 1
