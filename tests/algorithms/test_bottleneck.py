"""The default algorithm's kernels against exact logarithms and dense arrays."""

import itertools

import numpy as np
import pytest
from scipy.stats import entropy

from streamclust.algorithms.bottleneck import information
from streamclust.algorithms.bottleneck.centres import Bottleneck
from streamclust.algorithms.bottleneck.information import Lifts, Problem, refine, weighted_entropy
from streamclust.patterns.protocol import Matched
from tests.algorithms import twin
from tests.patterns.twin import Packed, random_words


def mutual_information(table, labels):
    joint = np.array([table[labels == label].sum(axis=0) for label in set(labels)])
    margins = entropy(joint.sum(axis=0), base=2) + entropy(joint.sum(axis=1), base=2)
    return margins - entropy(joint.ravel(), base=2)


def fitted(seed):
    sample = Packed(random_words(np.random.default_rng(seed), 40, 12, "abcdef")).sample
    centres = Bottleneck().fit(sample, 3, seed, None)
    return sample, centres, Matched.of(sample, centres.patterns)


def test_a_pattern_that_has_left_the_window_favours_no_cluster():
    lifts = Lifts(np.array([[900, 100, 0], [1, 9, 0]], np.float32))
    assert lifts.gains(twin.sparse(np.array([[0, 0, 1.0]]))).tolist() == [[0, 0]]


def test_the_fast_logarithm_is_close():
    numbers = np.geomspace(1e-20, 1e20, 2001).astype(np.float32)
    assert np.allclose(list(map(information.log2, numbers)), np.log2(numbers), 0, 3e-4)


def test_weighted_entropy_is_weight_times_entropy():
    sums = np.append(np.random.default_rng(0).exponential(size=100), [0, 0]).astype("f4")
    assert weighted_entropy(sums) == pytest.approx(sums.sum() * entropy(sums, base=2), rel=1e-3)


@pytest.mark.parametrize("k", [1, 15, 16, 17, 40])
def test_lanes_serve_any_number_of_clusters(k):
    rng = np.random.default_rng(k)
    centres = rng.dirichlet(np.full(400, 0.02), k)
    rows = np.repeat(centres, 3, axis=0) * rng.uniform(0.8, 1.2, (3 * k, 400))
    rows = twin.sparse(rows / rows.sum(axis=1, keepdims=True))
    problem = Problem(rows, np.ones(3 * k), np.ones(3 * k, np.int64), 400, 400)
    truth = np.arange(3 * k) // 3
    found = refine(problem, np.where(np.arange(3 * k) % 3, truth, rng.integers(-1, k, 3 * k)))
    assert np.array_equal(found.labels, truth)
    assert np.array_equal(Lifts(found.sums).gains(rows).argmax(axis=1), truth)


@pytest.mark.parametrize("seed", range(6))
def test_refining_ends_where_no_single_move_helps(seed):
    rng = np.random.default_rng(seed)
    rows, weights = rng.dirichlet(np.full(12, 0.3), 30), rng.integers(1, 4, 30).astype(float)
    problem = Problem(twin.sparse(rows), weights, np.ones(30, np.int64), 12, 12)
    start = np.arange(30) % 4 - 1
    partition, table = refine(problem, start), rows * weights[:, None]
    exact = mutual_information(table, partition.labels)
    assert set(partition.labels) == {0, 1, 2}
    assert partition.information == pytest.approx(exact, abs=1e-3)
    for row, label in np.ndindex(30, 3):
        moved = np.where(np.arange(30) == row, label, partition.labels)
        assert mutual_information(table, moved) < 1.01 * exact


@pytest.mark.parametrize("seed", range(6))
def test_the_closest_pair_is_the_one_whose_merging_loses_least(seed):
    table = np.random.default_rng(seed).dirichlet(np.full(12, 0.3), 7).astype(np.float32)
    problem = Problem(twin.sparse(table), np.ones(7), np.ones(7, np.int64), 12, 12)
    merged = information.merge_closest(problem, refine(problem, np.arange(7)))
    pairs = itertools.combinations(range(7), 2)
    best = max(
        mutual_information(table, np.where(np.arange(7) == b, a, range(7))) for a, b in pairs
    )
    assert mutual_information(table, merged.labels) == pytest.approx(best, abs=1e-3)
    assert np.allclose(merged.sums, problem.sums(merged.labels, 6), atol=1e-6)


def test_lifts_compare_a_smoothed_centre_with_the_mean():
    sums = np.random.default_rng(0).integers(1, 9, (3, 7)) * (1 - np.eye(3, 7))
    mean, own = sums.sum(axis=0) / sums.sum(), sums / sums.sum(axis=1, keepdims=True)
    centres = (1 - information.SMOOTHING) * own + information.SMOOTHING * mean
    assert np.allclose(Lifts(sums).gains(twin.sparse(np.eye(7))), np.log(centres / mean).T, 0, 1e-6)


@pytest.mark.parametrize("seed", range(4))
def test_vectors_and_labels_equal_their_twins(seed):
    sample, centres, matched = fitted(seed)
    counts, blocks = matched.counts.dense(centres.width), centres.patterns.order.blocks
    rarities = 1 + np.log(sample.weights.sum() / (sample.weights @ (counts > 0)))
    rows = np.sqrt(counts * rarities)
    for block in set(blocks):
        rows[:, blocks == block] /= rows[:, blocks == block].sum(axis=1, keepdims=True) + 1e-300
    known = counts.any(axis=1)
    rows = rows[known] / rows[known].sum(axis=1, keepdims=True)

    vectors = centres.vectors(matched).dense(centres.width)[known]
    assert np.allclose(vectors / vectors.sum(axis=1, keepdims=True), rows)
    labels = centres.assign(matched).labels
    assert np.array_equal(
        labels[known], Lifts(centres.sums).gains(twin.sparse(rows)).argmax(axis=1)
    )
    assert (labels[~known] == -1).all()
