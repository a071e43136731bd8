"""Where SCWSPS, K-SPAM and PSClu start from: spread-out rows, merging, or the last model."""

from collections.abc import Callable
from typing import NamedTuple, Protocol, TypeVar

import numpy as np
from numpy.random import Generator

from streamclust.algorithms.bottleneck.centres import Bottleneck
from streamclust.algorithms.common.merging import Merge, groups_after, merges
from streamclust.algorithms.common.nodes import Means, Sets
from streamclust.algorithms.protocol import UNASSIGNED, clearly_better, cluster_sizes
from streamclust.columns.batch import SequenceBatch
from streamclust.columns.sequences import Sequences
from streamclust.errors import StreamclustError
from streamclust.kernels import Float64s, Int32s, Int64s
from streamclust.patterns.rows import Rows

STARTS = 4
OVERCUT = 3  # that start merges down to this many nodes a cluster, and keeps the largest
MOST_MERGED = 50_000  # rows, since merging takes time quadratic in them
MOST_CELLS = 100_000_000  # rows times patterns


class Result(Protocol):
    """Where iterating from one start has ended."""

    @property
    def quality(self) -> float: ...


Settled = TypeVar("Settled", bound=Result, covariant=True)


class Space(Protocol[Settled]):
    """Weighted rows, as one algorithm sees them."""

    @property
    def weights(self) -> Int64s: ...

    def distances(self, centres: Int64s) -> Float64s:
        """From every row to each of these rows."""

    def settle(self, labels: Int64s) -> Settled:
        """Iterate from a labelling. A row may be UNASSIGNED, but no cluster is empty."""


class Merged(NamedTuple):
    """What the papers' start leaves."""

    steps: list[Merge]  # between the first rows of the nodes
    groups: list[Int64s]  # the different rows under each centre
    centres: Float64s


def number_of_clusters(
    sample: SequenceBatch, k: int | None, seed: int, start: Int32s | None
) -> int:
    """As asked, or as before, or as the default algorithm would choose."""
    if k is None and start is not None and start.max() > 0:
        return int(start.max()) + 1
    return k or Bottleneck().fit(sample, None, seed, None).k


def spread(space: Space[Settled], k: int, rng: Generator, starts: int = STARTS) -> Settled:
    """The best of a few runs from greedy k-means++ seeds."""
    nobody, far = np.full(len(space.weights), UNASSIGNED), np.full(len(space.weights), np.inf)
    runs = (space.settle(_seeded(space, nobody, far, k, rng)) for _ in range(starts))
    return max(runs, key=lambda run: run.quality)


def warm_or_fresh(
    space: Space[Settled],
    k: int,
    rng: Generator,
    start: Int32s | None,
    fresh: Callable[[], Settled],
) -> Settled:
    """Keep the `k` largest of the previous clusters, and seed any that are missing."""
    if start is None or start.max() == UNASSIGNED:
        return fresh()
    sizes = cluster_sizes(start, space.weights)
    kept = np.sort(np.argsort(-sizes, kind="stable")[: min(k, np.count_nonzero(sizes))])
    labels = np.where(np.isin(start, kept), np.searchsorted(kept, start), UNASSIGNED)
    if len(kept) < k:
        members = np.array([rng.choice(np.flatnonzero(start == label)) for label in kept])
        labels = _seeded(space, labels, space.distances(members).min(axis=1), k, rng)
    warm, rival = space.settle(labels), fresh()
    return rival if clearly_better(rival.quality, warm.quality) else warm


def merged(
    rows: Rows, weights: Int64s, width: int, kind: type[Means | Sets], k: int, overcut: bool
) -> Merged:
    """The papers' start: merge the different rows until `k` nodes remain."""
    if rows.size > MOST_MERGED or rows.size * width > MOST_CELLS:
        raise StreamclustError(
            f"the merging start takes at most {MOST_MERGED:,} different sequences and "
            f"{MOST_CELLS:,} sequences times patterns, not {rows.size:,} by {width:,}: "
            "use the spread start, or fewer of either"
        )
    dense = rows.dense(width, np.float64 if kind is Means else np.bool_)
    words = (dense if kind is Means else dense.astype(np.int32)).view(np.int32)
    _, which = Sequences(words.ravel(), np.arange(rows.size + 1) * words.shape[1]).distinct()
    firsts = np.unique(which, return_index=True)[1]

    nodes = kind(dense[firsts])
    steps = list(merges(nodes, OVERCUT * k if overcut else k))
    homes = groups_after(steps, len(firsts))
    kept = np.sort(np.argsort(-np.bincount(homes[which], weights), kind="stable")[:k])
    return Merged(
        [Merge(int(firsts[a]), int(firsts[b]), similarity) for a, b, similarity in steps],
        [firsts[homes == node] for node in kept],
        nodes.vectors[kept],
    )


def _seeded(
    space: Space[Settled], labels: Int64s, nearest: Float64s, k: int, rng: Generator
) -> Int64s:
    """Add clusters up to `k`, each around the best of a few rows that are far from the rest."""
    weights = space.weights
    for label in range(labels.max() + 1, k):
        odds = weights * (np.square(nearest) if label else 1.0)
        if odds.max() < 1e-18:
            break
        trials = space.distances(rng.choice(len(odds), 2 + int(np.log(k)), p=odds / odds.sum()))
        costs = (np.square(np.minimum(trials, nearest[:, None])) * weights[:, None]).sum(axis=0)
        distances = trials[:, costs.argmin()]
        labels = np.where(distances < nearest, label, labels)
        nearest = np.minimum(distances, nearest)
    used = np.unique(labels[labels != UNASSIGNED])
    return np.where(labels == UNASSIGNED, labels, np.searchsorted(used, labels))
