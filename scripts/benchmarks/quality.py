"""Agreement with the labels of twelve public sets, with one configuration for all."""

from collections.abc import Callable, Iterator

import numpy as np
from sklearn.cluster import KMeans
from sklearn.decomposition import TruncatedSVD
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.metrics import adjusted_rand_score, normalized_mutual_info_score
from sklearn.preprocessing import normalize

from scripts.benchmarks._data import labelled
from scripts.benchmarks._measure import Row, verdict
from streamclust.engine.events import Events
from streamclust.engine.whole import answer_all, fit_whole, group
from streamclust.sequences.packed import Corpus
from streamclust.settings import Settings

SEEDS = range(3)
Method = Callable[[list[list[str]], int, int], np.ndarray]


def ours(sequences: list[list[str]], k: int | None, seed: int) -> np.ndarray:
    """As `replay` without a gap does it."""
    events = Events.of((str(key), item, 0) for key, row in enumerate(sequences) for item in row)
    settings = Settings(k=k, seed=seed)
    traces, names, _ = group([events], settings)
    model = fit_whole(None, traces, names, settings)
    return answer_all(model, Corpus(traces.sequences, names)).clusters


def best_peer(sequences: list[list[str]], k: int, seed: int) -> np.ndarray:
    """Sublinear TF-IDF of 1-2-grams, SVD to 50, unit length, k-means."""
    vectoriser = TfidfVectorizer(ngram_range=(1, 2), token_pattern=r"\S+", sublinear_tf=True)
    vectors = vectoriser.fit_transform(" ".join(sequence) for sequence in sequences)
    reduced = TruncatedSVD(min(50, vectors.shape[1] - 1), random_state=seed).fit_transform(vectors)
    return KMeans(k, n_init=10, random_state=seed).fit_predict(normalize(reduced))


def mean_scores(method: Method) -> tuple[float, float]:
    """NMI and ARI."""
    scores = []
    for seed in SEEDS:
        for _, sequences, labels in labelled(seed):
            found = method(sequences, len(set(labels)), seed)
            scores.append(
                [f(labels, found) for f in (normalized_mutual_info_score, adjusted_rand_score)]
            )
    nmi, ari = np.mean(scores, axis=0)
    return nmi, ari


def rows() -> Iterator[Row]:
    found, peer = mean_scores(ours), mean_scores(best_peer)
    for name, a, b, target in zip(("NMI", "ARI"), found, peer, (0.50, 0.44), strict=True):
        goal = verdict(f"{target:.2f}", a >= target)
        yield Row(f"mean {name}, true k", f"{a:.3f}", f"{b:.3f}", f"{a - b:+.3f}", goal)
