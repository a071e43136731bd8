"""SCWSPS, K-SPAM and POPC reproduce the worked cases step by step, and equal their twins."""

import numpy as np
import pytest

from streamclust import KSPAM, POPC, SCWSPS
from streamclust.algorithms.common import starts
from streamclust.algorithms.common.merging import merges
from streamclust.algorithms.common.nodes import Means, Sets
from streamclust.algorithms.kspam import Kspam, Overlaps
from streamclust.algorithms.popc import Popc
from streamclust.algorithms.scwsps import Cosines, Scwsps, rarities_of, weighted
from tests.algorithms import twin
from tests.patterns.twin import all_frequent, embeddings, golden, random_baskets, random_words


def counts_of(sequences, min_count, max_length):
    patterns = all_frequent(sequences, min_count, max_length)
    return np.array([[embeddings(p, s) for p in patterns] for s in sequences], float)


def golden_counts(given):
    min_count = np.ceil(given["min_support"] * len(given["sequences"]) - 1e-9)
    return counts_of(given["sequences"], min_count, given["max_length"])


def close(found, expected):
    return np.shape(found) == np.shape(expected) and np.allclose(found, expected, 0, 1e-9)


def space_of(kind, table, rules):
    """The rows that are not all zero, and where each stands in the table."""
    known = np.flatnonzero(table.any(axis=1))
    return kind(twin.sparse(table[known]), np.ones_like(known), table.shape[1], rules), known


def check_start(merged, known, expected):
    assert close([(known[a], known[b], score) for a, b, score in merged.steps], expected["merges"])
    assert [known[group].tolist() for group in merged.groups] == expected["initial_groups"]
    if "initial_centres" in expected:
        assert close(merged.centres, expected["initial_centres"])


def check_labels(run, known, expected):
    """Returns the run's label of each expected cluster."""
    labels = np.full(len(expected["labels"]), -1)
    labels[known] = run.labels
    assert twin.by_first_member(labels) == expected["labels"]
    return list(dict.fromkeys(run.labels))


def fitted(kind, given, expected):
    parameters = {name: v for name, v in given.items() if name not in ("sequences", "k")}
    model = kind(given["k"], **parameters).fit(given["sequences"])
    assert (
        model.labels_.tolist() == model.predict(given["sequences"]).tolist() == expected["labels"]
    )
    assert len(model.patterns_) == expected.get("n_patterns") or (
        list(map("".join, model.patterns_)) == expected["patterns"]
    )
    return model


@golden("scwsps")
def test_scwsps_worked_cases(given, expected):
    if "sequences" in given:
        fitted(SCWSPS, given, expected)
        counts = golden_counts(given)
        rows, (size, width) = twin.sparse(counts), counts.shape
        table = weighted(rows, rarities_of(rows, np.ones(size), size, width)).dense(width)
        assert close(table, expected.get("weights", table))
    else:
        table = np.array(given["weights"], float)
    space, known = space_of(Cosines, table, Scwsps(init=given["init"], eps=given["eps"]))
    merged = space.merged(given["k"])
    check_start(merged, known, expected)
    run = space.iterate(merged.centres)
    assert known[run.medoids[check_labels(run, known, expected)]].tolist() == expected["medoids"]
    assert close(run.errors, expected["criterion_per_iteration"])
    assert len(run.errors) == expected["n_iter"]
    if "full_merge_order" in expected:
        assert close(space.merged(1).steps, expected["full_merge_order"])
        pairs = [Means(table).similarities(row, row + 1) for row in range(len(table))]
        assert close(np.concatenate(pairs), expected["similarities"])


@golden("kspam")
def test_kspam_worked_cases(given, expected):
    if "sequences" in given:
        fitted(KSPAM, given, expected)
    table = np.array(given["bits"]) if "bits" in given else golden_counts(given) > 0
    space, known = space_of(Overlaps, table, Kspam(init=given["init"]))
    merged = space.merged(given["k"])
    check_start(merged, known, expected)
    run = space.iterate(space.centres_of(merged))
    centres = (run.centres.counts / run.centres.sizes[:, None])[check_labels(run, known, expected)]
    assert close(centres, expected.get("centres", centres))
    assert run.passes == expected["n_iter"]


@golden("popc")
def test_popc_worked_cases(given, expected):
    homes, counts = fitted(POPC, given, expected).pattern_labels_, golden_counts(given)
    steps = Popc(linkage=given["linkage"]).merges(
        twin.sparse(counts), np.ones(len(counts), int), counts.shape[1], given["k"]
    )
    assert close(steps, expected["merges"])
    assert expected["clusters"] == [
        {
            "patterns": np.flatnonzero(homes == home).tolist(),
            "sequences": np.flatnonzero(counts[:, homes == home].any(axis=1)).tolist(),
        }
        for home in range(homes.max() + 1)
    ]


@pytest.mark.parametrize("width", [1, 3, 63, 64, 65, 130])
@pytest.mark.parametrize("seed", range(2))
def test_merging_equals_trying_every_pair(seed, width):
    rng = np.random.default_rng(seed)
    table = rng.integers(3, size=(18, width)).astype(float)
    table[:, 0] += 1
    bits = (table > 1).astype(float)
    for nodes, rows, similarity, join in (
        (Means(table), table, twin.cosine, lambda a, b: (a + b) / 2),
        (Sets(bits > 0), bits, twin.jaccard, np.minimum),
        (Sets(bits > 0, np.bitwise_or), bits, twin.jaccard, np.maximum),
    ):
        steps, left = twin.agglomerate(enumerate(rows), 2, similarity, join)
        assert close(list(merges(nodes, 2)), steps)
        assert close(nodes.vectors, list(left.values()))


@pytest.mark.parametrize("seed", range(16))
def test_the_published_routes_equal_their_twins(seed):
    rng = np.random.default_rng(seed)
    sequences = random_baskets(rng, 14) if seed % 4 == 3 else random_words(rng, 14, 6)
    k, counts = 2 + seed % 3, counts_of(sequences, 4, 2)
    linkage = ["jaccard", "average"][seed % 2]
    for kind, parameters, expected in (
        (SCWSPS, {"init": "paper", "eps": 0.02}, twin.scwsps(counts, k, 0.02)),
        (KSPAM, {"init": "paper"}, twin.kspam(counts, k)),
        (POPC, {"linkage": linkage}, twin.popc(counts, k, linkage)),
    ):
        model = kind(k, min_support=4, max_length=2, **parameters)
        assert model.fit_predict(sequences).tolist() == expected, kind


def test_the_merging_start_refuses_too_many_rows(monkeypatch):
    monkeypatch.setattr(starts, "MOST_MERGED", 3)
    with pytest.raises(ValueError, match=r"at most 3 different sequences.*not 4 by"):
        KSPAM(2, init="paper").fit(["a", "b", "c", "d"])
