"""What the engine needs of a clustering algorithm: fit a sample, assign, and move the centres."""

from typing import Any, ClassVar, NamedTuple, Protocol, Self

import numpy as np
from numpy.typing import NDArray

from streamclust.columns.batch import SequenceBatch
from streamclust.kernels import Arrays, Float64s, Int32s, Int64s
from streamclust.patterns.protocol import Matched, Patterns
from streamclust.patterns.rows import Rows

UNASSIGNED = -1
CLEAR_MARGIN = 0.1


class LabelScores(NamedTuple):
    """What a clusterer says of each sequence."""

    labels: Int32s  # the nearest cluster, or UNASSIGNED if nothing in the sequence is known
    scores: Float64s  # from 0 to 1, higher for a surer answer
    fits: Float64s  # closeness to that cluster on any finite scale; the lowest are outliers

    @staticmethod
    def by_similarity(labels: Int64s, similarities: Float64s, counts: Rows) -> "LabelScores":
        """The score is the similarity to the cluster. A row without a pattern has no cluster."""
        scores = np.minimum(similarities[np.arange(len(labels)), labels], 1)
        labels = np.where(np.diff(counts.starts) > 0, labels, UNASSIGNED)
        return LabelScores(labels.astype(np.int32), scores, scores)

    @staticmethod
    def join(parts: "list[LabelScores]") -> "LabelScores":
        nothing = LabelScores(np.zeros(0, np.int32), np.zeros(0), np.zeros(0))
        return LabelScores(*map(np.concatenate, zip(nothing, *parts, strict=True)))

    def take(self, rows: NDArray[Any]) -> "LabelScores":
        return LabelScores(self.labels[rows], self.scores[rows], self.fits[rows])


class Clusterer(Protocol):
    """A fitted algorithm. It never changes, and an answer depends on its sequence alone."""

    @property
    def k(self) -> int: ...

    @property
    def patterns(self) -> Patterns:
        """The patterns whose supports the window tracks, and that describe the clusters."""

    @property
    def width(self) -> int:
        """The number of columns of `vectors`."""

    def assign(self, matched: Matched) -> LabelScores: ...

    def vectors(self, matched: Matched) -> Rows:
        """What each sequence adds to its cluster's running sum: nothing negative."""

    def recentred(self, sums: Float64s, sizes: Float64s, recent: Matched) -> Self:
        """The same clusters, with centres from the sums and numbers of their members' vectors.

        A medoid algorithm picks among the `recent` sequences. An empty cluster keeps its centre.
        """

    def to_arrays(self) -> Arrays: ...


class Evidence(NamedTuple):
    """How patterns count for clusters: each one's amount in a sequence, times its weight."""

    amounts: Rows
    weights: Float64s  # a line for each pattern, and a column for each cluster


class PatternClusterer(Clusterer, Protocol):
    """A clusterer that reads the items of sequences, which all do but the record algorithms."""

    def evidence(self, matched: Matched) -> Evidence: ...


class Algorithm(Protocol):
    """A dataclass of parameters. Those named like a setting are filled from the settings."""

    name: ClassVar[str]
    # The optional columns of a batch that it reads. With none, it is given equal sequences once.
    columns: ClassVar[tuple[str, ...]]

    def fit(
        self, sample: SequenceBatch, k: int | None, seed: int, start: Int32s | None
    ) -> Clusterer:
        """Find at most `k` clusters, or as many as suit the sample if `k` is None.

        The sample's items are numbered in order of name. `start` is the previous model's label for
        each row, numbered from 0 without holes, or UNASSIGNED. The result stays near it unless a
        fresh fit is clearly better.
        """

    def from_arrays(self, arrays: Arrays) -> Clusterer: ...


def clearly_better(fresh: float, warm: float) -> bool:
    """Whether a fresh fit's quality is worth the changed cluster meanings that it brings."""
    return fresh - warm > CLEAR_MARGIN * abs(warm)


def cluster_sizes(labels: Int32s | Int64s, weights: Int64s, k: int = 0) -> Float64s:
    """The weight under each label, of at least `k`. The unassigned are left out."""
    return np.bincount(labels + 1, weights, k + 1)[1:].astype(np.float64)
