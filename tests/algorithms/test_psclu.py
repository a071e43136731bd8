"""PSClu reproduces the worked cases and its twin, and its bounds never change a result."""

import numpy as np
import pytest
from sklearn.metrics import adjusted_rand_score

from scripts.mutants import mutants
from streamclust import PSClu
from streamclust.algorithms.common.edits import Words
from streamclust.algorithms.psclu import Edits, Psclu
from streamclust.columns.sequences import Sequences
from tests.algorithms import twin
from tests.patterns.twin import Packed, golden, random_words


def words_of(sequences):
    corpus = Packed(sequences).batch
    return Words(corpus.sequences, corpus.names.size)


@golden("psclu", having="sequences")
@pytest.mark.parametrize("prune", [True, False])
def test_worked_cases(given, expected, prune):
    sequences, k = given["sequences"], given["k"]
    rules = {"init": "paper", "center": given["center"], "refine": given["refine"], "prune": prune}
    model = PSClu(k, **rules).fit(sequences)
    assert model.labels_.tolist() == expected["labels"]
    assert list(model.cluster_centers_.values()) == [
        list(sequences[c]) for c in expected["centres"]
    ]

    words = words_of(sequences)
    run = Edits(words, np.ones(len(sequences), int), given["center"], Psclu(**rules)).bisected(k)
    assert run.tried == [tuple(p) for split in expected["splits"] for p in split["centre_pairs"]]
    if "edit_distance" in expected:
        assert words.distances(words).tolist() == expected["edit_distance"]
        assert words.tag_distances(words).tolist() == expected["tag_distance"]


@golden("psclu", having="pairs")
def test_worked_distances(given, expected):
    pairs = list(map(words_of, given["pairs"]))
    assert [words.distances(words)[0, 1] for words in pairs] == expected["edit_distance"]
    assert [words.tag_distances(words)[0, 1] for words in pairs] == expected["tag_distance"]


@golden("psclu", having="alphabet")
def test_worked_profile(given, expected):
    profiles = words_of([given["sequence"], given["alphabet"]]).profiles
    assert profiles.dense(2 * len(given["alphabet"]))[0].tolist() == expected["profile"]


@golden("psclu", having="triples_s_first_second")
def test_worked_ties(given, expected):
    triples = map(words_of, given["triples_s_first_second"])
    sides = [words.nearest(words.take(np.array([1, 2]))).labels[0] for words in triples]
    assert sides == expected["side"]


@pytest.mark.parametrize("items", [[-1, 0, 1], [0, 300, 0xD7FF, 70_000]])
def test_distances_and_bounds_equal_their_twins(items):
    rng = np.random.default_rng(0)
    rows = [rng.choice(items, length).tolist() for length in (0, 1, 2, 9, 63, 64, 65, 130)]
    centres = [[item for item in row[::-1] if item >= 0] for row in rows]
    words, others = (Words(Sequences.of(each), max(items) + 1) for each in (rows, centres))
    assert words.distances(others).tolist() == [
        [twin.edit_distance(row, centre) for centre in centres] for row in rows
    ]
    assert words.tag_distances(others).tolist() == [
        [max(len(a), len(b)) - sum(min(a.count(i), b.count(i)) for i in items) for b in centres]
        for a in rows
    ]


@pytest.mark.parametrize("seed", range(24))
def test_the_published_route_equals_its_twin(seed):
    sequences = random_words(np.random.default_rng(seed), 18, 8, "abc")
    k, center, refine = 2 + seed % 5, ["profile", "medoid"][seed % 2], seed % 3 == 0
    model = PSClu(k, init="paper", center=center, refine=refine)
    assert model.fit_predict(sequences).tolist() == twin.psclu(sequences, k, center, refine)


@pytest.mark.parametrize("seed", range(12))
def test_pruning_never_changes_a_result(seed):
    sequences = random_words(np.random.default_rng(seed), 60, [4, 12, 90][seed % 3], "abc")
    pruned, full = (
        PSClu(5, init=["paper", "spread"][seed % 2], prune=prune).fit(sequences)
        for prune in (True, False)
    )
    assert pruned.cluster_centers_ == full.cluster_centers_
    assert np.array_equal(pruned.labels_, full.labels_)
    assert np.array_equal(pruned.predict(sequences), full.predict(sequences))
    assert np.array_equal(pruned.score_samples(sequences), full.score_samples(sequences))


@pytest.mark.parametrize("delta", [0, 50])
def test_the_defaults_recover_the_papers_generated_clusters(delta):
    sequences = mutants(6, 900, 50, delta)
    for number, word in enumerate(sequences):
        assert abs(len(word) / (50 + number % 6 * delta) - 1) <= 0.05 + 1e-9
    assert adjusted_rand_score(np.arange(900) % 6, PSClu(6).fit_predict(sequences)) >= 0.99


def test_a_start_that_it_lacks_is_refused_before_any_event_is_read(cli):
    outcome = cli("replay", "absent.csv", "--algorithm", "psclu", "--init", "overcut")
    assert outcome.err == "streamclust: --init: psclu has no overcut start: use spread or paper\n"
