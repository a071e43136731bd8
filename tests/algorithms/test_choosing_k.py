"""The number of clusters, and how little the seed has to say."""

import itertools

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import adjusted_rand_score

from streamclust import POPC, Engine, Events, Settings
from streamclust.algorithms.bottleneck.consensus import agreement, consensus
from streamclust.algorithms.bottleneck.information import Problem
from streamclust.algorithms.registry import algorithm_named
from streamclust.columns.batch import SequenceBatch
from streamclust.model.quality_by_k import qualities
from tests.support import read_lines


def pathways(rng, kinds, size):
    """Twelve steps over 30 items, with a tenth of them dropped and a tenth replaced."""
    paths, planted = rng.integers(30, size=(kinds, 12)), np.arange(size) % kinds
    kept = ([item for item in paths[kind] if rng.random() >= 0.1] for kind in planted)
    return [
        [str(rng.integers(30) if rng.random() < 0.1 else i) for i in row] for row in kept
    ], planted


def test_a_consensus_undoes_the_mistakes_of_single_fits():
    rng, truth = np.random.default_rng(0), np.arange(3000) % 5
    noisy = [np.where(rng.random(3000) < 0.2, rng.integers(5, size=3000), truth) for _ in range(12)]
    votes = np.array([rng.permutation(5)[labels] for labels in noisy], np.int32)
    problem = Problem(None, np.ones(3000), np.ones(3000, np.int64), 0, 0)
    assert adjusted_rand_score(truth, consensus(problem, votes)) > 0.995
    pairs = [adjusted_rand_score(*pair) for pair in itertools.combinations(votes, 2)]
    assert agreement(votes, problem.copies) == pytest.approx(np.mean(pairs), abs=0.002)


def test_seeds_tell_one_story_of_sepsis_which_explains_admission(cli, data, tmp_path):
    sepsis, runs = data / "clinical" / "sepsis_pm4py.csv.gz", []
    events = pl.read_csv(sepsis, infer_schema=False)
    admitted = set(events.filter(pl.col("concept:name") == "Admission NC")["case:concept:name"])
    for seed in range(3):
        cli("replay", sepsis, "--seed", seed, "--out", tmp_path / "out.jsonl")
        finals = pl.DataFrame(read_lines(tmp_path / "out.jsonl")).sort("key")
        ward = pl.col("key").is_in(admitted).cast(pl.Float64)
        assert finals.select(ward.mean().over("cluster").var() / ward.var()).item() > 0.3
        runs.append(finals["cluster"])
    assert np.mean([adjusted_rand_score(*pair) for pair in itertools.combinations(runs, 2)]) > 0.85


@pytest.mark.parametrize("algorithm", ["bottleneck", "kspam", "psclu"])
def test_a_k_chosen_from_a_handful_is_chosen_again(algorithm):
    sequences, _ = pathways(np.random.default_rng(0), 7, 600)
    settings = Settings(gap=20, algorithm=algorithm, first_fit_at=4)
    engine, ks = Engine(settings, ordered=True, thorough=False), []
    for first, stop in itertools.pairwise([0, 5, *range(60, 601, 60)]):
        rows = ((key, item) for key in range(first, stop) for item in enumerate(sequences[key]))
        engine.feed(Events.of((str(key), item, 100 * key + at) for key, (at, item) in rows), False)
        engine.learn()
        ks.append(len(engine.model.ids))
    assert ks[0] <= 4
    assert ks[-1] == 7


@pytest.mark.parametrize("seed", range(3))
def test_popc_finds_noisy_pathways(seed):
    sequences, planted = pathways(np.random.default_rng(seed), 4, 400)
    assert adjusted_rand_score(planted, POPC(4).fit(sequences).labels_) > 0.98


def test_quality_peaks_at_the_planted_k():
    sequences, planted = pathways(np.random.default_rng(0), 4, 400)
    sample = SequenceBatch.of(sequences)
    _, right, more = qualities(sample, algorithm_named("bottleneck"), range(2, 7, 2), 0)
    has = np.array([[item in row for item in sample.names.to_list()] for row in sequences]) * 1.0
    within = sum(has[planted == kind].var(axis=0).sum() for kind in range(4)) / 4
    assert right == pytest.approx((4, 1 - within / has.var(axis=0).sum(), 1, 0.25))
    assert more.agreement < 0.95
