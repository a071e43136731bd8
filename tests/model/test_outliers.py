"""What is flagged, among finals and provisionals, and how sure an answer about a stranger is."""

from collections import Counter
from itertools import pairwise

import numpy as np
import pytest

from scripts.benchmarks.outliers import flagged
from streamclust import Engine, Events, Settings
from streamclust.algorithms.registry import ALGORITHMS
from streamclust.columns.batch import SequenceBatch
from streamclust.engine.storage.model_format import dump_model, load_model
from streamclust.model.fitting import elaborate, fit
from tests.engine.journeys import JOURNEYS
from tests.engine.twin import rows

every_algorithm = pytest.mark.parametrize("algorithm", ALGORITHMS)
PATHS = [path.split() for path in JOURNEYS.values()][:3]


def visits(count):
    """Four kinds of visitor, each with a long tail of pages that a small sample barely covers."""
    rng = np.random.default_rng(0)
    return [
        [f"{kind} {page}" for page in (400 * rng.random(rng.integers(4, 12)) ** 5).astype(int)]
        for kind in rng.integers(4, size=count)
    ]


def fitted(sequences, **settings):
    settings = Settings(**settings)
    model = elaborate(fit(None, SequenceBatch.of(sequences), len(sequences), settings), settings)
    return load_model(dump_model(model), "the store")


@every_algorithm
def test_about_the_outlier_share_of_unseen_traffic_is_flagged(algorithm):
    shares = flagged(visits(6000), 0, algorithm)
    assert max(shares) < 0.02
    # The others' fits take few values here, and those that tie are all let through.
    assert min(shares) > 0.003 or algorithm not in ("bottleneck", "kspam", "popc")


@pytest.mark.parametrize(("share", "low", "high"), [(0, 0, 0), (0.1, 0.07, 0.13)])
def test_the_share_is_the_one_asked_for(share, low, high):
    sequences = visits(3000)
    model = fitted(sequences[:1500], outlier_share=share)
    for answers in model.label, model.predict_prefix:
        clusters, _, outliers = answers(SequenceBatch.of(sequences[1500:]))
        assert low <= outliers[clusters >= 0].mean() <= high


@every_algorithm
def test_crawlers_and_fragments_are_outliers_even_if_they_were_in_the_sample(algorithm):
    odd = [PATHS[0] * 40] * 8 + [PATHS[1][:1]] * 8
    sequences = PATHS * 400 + odd
    outliers = fitted(sequences, algorithm=algorithm).label(SequenceBatch.of(sequences)).outliers
    assert outliers.tolist() == [False] * 1200 + [True] * 16


@every_algorithm
@pytest.mark.parametrize("k", [1, 3])
def test_a_score_is_at_most_twice_the_share_of_items_that_the_cluster_has(algorithm, k):
    sample = [*PATHS * 100, ["only", "once"]]
    model = fitted(sample, algorithm=algorithm, k=k)
    strangers = [["only", "once"], ["never", "seen"], ["search", *"abcdefghi"]]
    clusters, scores, _ = model.label(SequenceBatch.of(sample + strangers))
    had = Counter((c, item) for c, path in zip(clusters, sample, strict=False) for item in path)
    for path, cluster, score in zip(strangers, clusters[-3:], scores[-3:], strict=True):
        if np.sum(clusters[:-3] == cluster) > 1:
            assert score <= 2 * np.mean([had[cluster, item] > 1 for item in path])
    assert scores[:3].max() > 0.2


@every_algorithm
def test_a_provisional_is_sent_again_when_its_path_turns_unusual(algorithm):
    engine = Engine(Settings(gap=100), fitted(PATHS * 200, algorithm=algorithm))

    def told(key, path):
        steps = (engine.feed(Events.of([(key, item, at)], at)) for at, item in enumerate(path))
        return [(row["length"], row["outlier"]) for step in steps for row in rows(step)]

    assert told("usual", PATHS[0]) == [(1, False)]
    assert told("odd", ["search", "product", "receipt"]) == [(1, False), (3, True)]


def test_the_prefix_kernel_equals_its_definition():
    sequences = visits(600)
    sample, unseen = sequences[:300], [each[: 1 + n % 5] for n, each in enumerate(sequences[300:])]
    model = fitted(sample)
    pairs = Counter(pair for each in sample for pair in pairwise([None, *each]))
    left, reached = (Counter(pair[side] for pair in pairs.elements()) for side in (0, 1))

    def surprise(before, item):
        overall = (reached[item] + 0.5) / (pairs.total() + (len(reached) + 2) / 2)
        return -np.log((pairs[before, item] + overall) / (left[before] + 1))

    means = np.array([np.mean([surprise(*p) for p in pairwise([None, *each])]) for each in unseen])
    prefixes = model.fit.numbered(SequenceBatch.of(unseen)).sequences
    for limit in np.quantile(means, [0.1, 0.5, 0.9]) + 1e-9:
        rule = model.prefixes._replace(limits=np.full_like(model.prefixes.limits, limit))
        assert np.array_equal(rule.unusual(prefixes), means > limit)
