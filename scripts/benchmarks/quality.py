"""Agreement with the labels of twelve public sets, with one configuration for all."""

import functools
from collections import defaultdict
from collections.abc import Callable, Iterator

import numpy as np
from sklearn.cluster import KMeans
from sklearn.decomposition import TruncatedSVD
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.metrics import adjusted_rand_score, normalized_mutual_info_score
from sklearn.preprocessing import normalize

from scripts.benchmarks._data import labelled
from scripts.benchmarks._measure import Row, verdict
from streamclust.columns.events import Events
from streamclust.engine.engine import Engine
from streamclust.model.fitting import fit
from streamclust.model.sampling import by_hash
from streamclust.sequencing.cutting import cut
from streamclust.settings import Settings

SEEDS = range(3)
Method = Callable[[list[list[str]], int, int], np.ndarray]


def one_after_another(sequences: list[list[str]]) -> Events:
    return Events.of((str(key), item, key) for key, row in enumerate(sequences) for item in row)


def ours(sequences: list[list[str]], k: int | None, seed: int) -> np.ndarray:
    """As `replay` without a gap does it."""
    settings = Settings(k=k, seed=seed, ties="rows")
    batch = cut([one_after_another(sequences)], settings).batch
    return (
        fit(None, by_hash(batch, settings.sample_size), batch.size, settings).label(batch).clusters
    )


def streamed(sequences: list[list[str]], k: int, seed: int) -> np.ndarray:
    """The finals as they were given, each by the model of its moment."""
    settings = Settings(k=k, seed=seed, gap=5, ties="rows", recluster_every=len(sequences) // 15)
    engine = Engine(settings, ordered=True, thorough=False)
    events, finals, fits = one_after_another(sequences), [], set()
    for first in range(0, events.size, step := events.size // 100):
        finals += engine.feed(events.between(first, first + step), provisional=False)
        finals += engine.learn()
        fits.add(engine.model and engine.model.digest)
    finals += engine.finish()
    assert len(fits - {None}) > 5, "fewer than five reclusters"
    return np.concatenate([each.answers.clusters for each in finals])


def best_peer(sequences: list[list[str]], k: int, seed: int) -> np.ndarray:
    """Sublinear TF-IDF of 1-2-grams, SVD to 50, unit length, k-means."""
    vectoriser = TfidfVectorizer(ngram_range=(1, 2), token_pattern=r"\S+", sublinear_tf=True)
    vectors = vectoriser.fit_transform(" ".join(sequence) for sequence in sequences)
    reduced = TruncatedSVD(min(50, vectors.shape[1] - 1), random_state=seed).fit_transform(vectors)
    return KMeans(k, n_init=10, random_state=seed).fit_predict(normalize(reduced))


@functools.cache
def _sets(seed: int) -> list[tuple[str, list[list[str]], list[str]]]:
    return list(labelled(seed))


def scores(method: Method, more_than: int = 0) -> dict[str, np.ndarray]:
    """Mean NMI and ARI on each set of more than so many sequences."""
    found = defaultdict(list)
    for seed in SEEDS:
        for name, sequences, labels in _sets(seed):
            if len(labels) > more_than:
                clusters = method(sequences, len(set(labels)), seed)
                measures = normalized_mutual_info_score, adjusted_rand_score
                found[name].append([measure(labels, clusters) for measure in measures])
    return {name: np.mean(each, axis=0) for name, each in found.items()}


def mean_scores(method: Method, more_than: int = 0) -> np.ndarray:
    return np.mean(list(scores(method, more_than).values()), axis=0)


def rows() -> Iterator[Row]:
    each, peers = scores(ours), scores(best_peer)
    for name in each:
        a, b = each[name][0], peers[name][0]
        yield Row(f"{name}: NMI, true k", f"{a:.3f}", f"{b:.3f}", f"{a - b:+.3f}")
    found, peer = (np.mean(list(sets.values()), axis=0) for sets in (each, peers))
    for name, a, b, target in zip(("NMI", "ARI"), found, peer, (0.505, 0.455), strict=True):
        goal = verdict(f"{target:.3f}", a >= target)
        yield Row(f"mean {name}, true k", f"{a:.3f}", f"{b:.3f}", f"{a - b:+.3f}", goal)

    def with_k(k: int | None) -> float:
        return mean_scores(lambda sequences, _, seed: ours(sequences, k, seed))[0]

    chosen, (constant, k) = with_k(None), max((with_k(k), k) for k in range(2, 13))
    share = chosen / found[0]
    yield Row(
        "NMI, k chosen",
        f"{chosen:.3f}",
        f"true k: {found[0]:.3f}",
        f"{share:.0%}",
        verdict("95%", share >= 0.95),
    )
    yield Row(
        "NMI, k chosen",
        f"{chosen:.3f}",
        f"always {k}: {constant:.3f}",
        f"{chosen - constant:+.3f}",
        verdict("more", chosen > constant),
    )
    live, batch = (mean_scores(method, more_than=1000)[0] for method in (streamed, ours))
    goal = verdict("95%", live >= 0.95 * batch)
    yield Row(
        "NMI as a stream, sets over 1,000",
        f"{live:.3f}",
        f"one fit: {batch:.3f}",
        f"{live / batch:.0%}",
        goal,
    )
