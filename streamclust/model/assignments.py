"""What a model says of sequences."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamclust.columns.batch import REASONS, SequenceBatch
from streamclust.kernels import Bools, Float64s, Int32s, Int64s


class Answers(NamedTuple):
    """A row for each sequence."""

    clusters: Int32s  # ids; -1 where nothing in the sequence is known to the model
    scores: Float64s
    outliers: Bools

    def take(self, rows: NDArray[Any] | slice) -> "Answers":
        return Answers(self.clusters[rows], self.scores[rows], self.outliers[rows])


class Reasons(NamedTuple):
    """The different lists of reasons that some sequences have, and the list of each."""

    lists: list[list[str]]
    which: Int64s

    def take(self, rows: NDArray[Any]) -> "Reasons":
        return Reasons(self.lists, self.which[rows])


class Assignments(NamedTuple):
    """Sequences with their answers, all final or all provisional, from the model of one number."""

    traces: SequenceBatch
    answers: Answers
    final: bool
    model: int
    names: Mapping[int, str] = {}  # that model's, by cluster
    why: Reasons | None = None

    def take(self, rows: NDArray[Any]) -> "Assignments":
        traces, why = self.traces.take(rows), self.why.take(rows) if self.why else None
        return self._replace(traces=traces, answers=self.answers.take(rows), why=why)

    def by_cluster(self) -> dict[int, int]:
        sizes = np.bincount(self.answers.clusters + 1)
        return {int(index) - 1: int(sizes[index]) for index in np.flatnonzero(sizes)}

    def by_reason(self) -> dict[str, int]:
        sizes = np.bincount(self.traces.facts["reason"]).tolist()
        return {REASONS[code]: size for code, size in enumerate(sizes) if size}
