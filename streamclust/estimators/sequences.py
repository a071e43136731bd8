"""The sequence algorithms as scikit-learn estimators.

All take lists of items, strings (a letter is an item), or a pandas or polars frame of events with
the columns named by `key`, `item` and `time`. `labels_` has an entry for each sequence; for a
frame, `keys_` says whose. With `n_clusters=None` the number of clusters is chosen.
"""

from typing import Any

import numpy as np

from streamclust.estimators.base import SequenceEstimator
from streamclust.kernels import Int32s, Int64s
from streamclust.patterns.mining import spelled
from streamclust.settings.algorithms import Center, Init, Linkage
from streamclust.settings.engine import Ties


class Bottleneck(SequenceEstimator):
    """The default algorithm: an information bottleneck over short patterns."""

    _algorithm = "bottleneck"

    def __init__(
        self,
        n_clusters: int | None = None,
        *,
        random_state: int | None = 0,
        key: str = "key",
        item: str = "item",
        time: str | None = "ts",
        ties: Ties = "sets",
    ) -> None:
        self.ties = ties
        self.n_clusters, self.random_state = n_clusters, random_state
        self.key, self.item, self.time = key, item, time


class _OnPatterns(SequenceEstimator):
    """An estimator that compares sequences by their frequent patterns."""

    @property
    def patterns_(self) -> list[tuple[Any, ...]]:
        """The patterns that sequences are compared by."""
        patterns, items = self._clusterer.patterns.order, self._own_items()
        return [spelled(patterns.codes(at), items, self._nested) for at in range(patterns.size)]


class SCWSPS(_OnPatterns):
    """Medoids under the cosine of weighted frequent patterns (Wu and Ren 2014).

    `min_support` (a share, or above 1 a count) with `init="paper"` is the published algorithm.
    """

    _algorithm = "scwsps"

    def __init__(
        self,
        n_clusters: int | None = None,
        *,
        min_support: float | None = None,
        top: int | None = None,
        max_length: int | None = None,
        itemsets: bool = False,
        init: Init = "spread",
        eps: float = 0.02,
        max_iter: int = 100,
        random_state: int | None = 0,
        key: str = "key",
        item: str = "item",
        time: str | None = "ts",
        ties: Ties = "sets",
    ) -> None:
        self.ties = ties
        self.n_clusters, self.random_state = n_clusters, random_state
        self.min_support, self.top, self.max_length = min_support, top, max_length
        self.init, self.eps, self.max_iter = init, eps, max_iter
        self.key, self.item, self.time, self.itemsets = key, item, time, itemsets


class KSPAM(_OnPatterns):
    """K-means on the sets of frequent patterns that sequences contain (Yang et al. 2010).

    `min_support` (a share, or above 1 a count) with `init="paper"` is the published algorithm.
    """

    _algorithm = "kspam"

    def __init__(
        self,
        n_clusters: int | None = None,
        *,
        min_support: float | None = None,
        top: int | None = None,
        max_length: int | None = None,
        itemsets: bool = False,
        init: Init = "spread",
        max_iter: int = 100,
        random_state: int | None = 0,
        key: str = "key",
        item: str = "item",
        time: str | None = "ts",
        ties: Ties = "sets",
    ) -> None:
        self.ties = ties
        self.n_clusters, self.random_state = n_clusters, random_state
        self.min_support, self.top, self.max_length = min_support, top, max_length
        self.init, self.max_iter = init, max_iter
        self.key, self.item, self.time, self.itemsets = key, item, time, itemsets


class POPC(_OnPatterns):
    """Clusters of patterns that the same sequences contain (Morzy et al. 2001).

    `min_support` with `linkage="jaccard"` is the published algorithm. Clusters are numbered in
    order of their first pattern. With `min_support`, those that share no sequence stay apart even
    above `n_clusters`.
    """

    _algorithm = "popc"

    def __init__(
        self,
        n_clusters: int | None = None,
        *,
        min_support: float | None = None,
        top: int | None = None,
        max_length: int | None = None,
        itemsets: bool = False,
        linkage: Linkage = "average",
        random_state: int | None = 0,
        key: str = "key",
        item: str = "item",
        time: str | None = "ts",
        ties: Ties = "sets",
    ) -> None:
        self.ties = ties
        self.n_clusters, self.random_state, self.linkage = n_clusters, random_state, linkage
        self.min_support, self.top, self.max_length = min_support, top, max_length
        self.key, self.item, self.time, self.itemsets = key, item, time, itemsets

    @property
    def pattern_labels_(self) -> Int64s:
        """The cluster of each of `patterns_`."""
        return self._named(self._clusterer.homes)

    def _first_ids(self, labels: Int32s) -> Int32s:
        return np.arange(self._clusterer.k, dtype=np.int32)


class PSClu(SequenceEstimator):
    """Centres that are sequences, under edit distance (Sun and Yang 2018).

    `init="paper"` is the published algorithm, and with `prune=False` its baseline, EDClu.
    """

    _algorithm = "psclu"

    def __init__(
        self,
        n_clusters: int | None = None,
        *,
        init: Init = "spread",
        center: Center | None = None,
        refine: bool = False,
        prune: bool = True,
        max_iter: int = 100,
        random_state: int | None = 0,
        key: str = "key",
        item: str = "item",
        time: str | None = "ts",
        ties: Ties = "sets",
    ) -> None:
        self.ties = ties
        self.n_clusters, self.random_state, self.max_iter = n_clusters, random_state, max_iter
        self.init, self.center, self.refine, self.prune = init, center, refine, prune
        self.key, self.item, self.time = key, item, time

    @property
    def cluster_centers_(self) -> dict[int, list[Any]]:
        """The sequence at the centre of each cluster."""
        items, rows = self._own_items(), self._clusterer.centres.sequences.to_lists()
        ids = self._model.ids
        return {int(ids[at]): [items[item] for item in rows[at]] for at in np.argsort(ids)}

    def _own_labels(self, nearest: Int32s) -> Int32s:
        splits = self._clusterer.split_labels
        return nearest if splits is None else np.asarray(splits, np.int32)
