"""Traces are sequences with their keys and times; assignments are traces with their clusters."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamclust.columns.details import Details
from streamclust.columns.ragged import starts_of, take_rows
from streamclust.columns.sequences import Corpus, Sequences
from streamclust.columns.texts import Texts
from streamclust.kernels import Bools, Float64s, Int32s, Int64s

REASONS = ("open", "gap", "end_item", "length", "duration", "idle", "capacity", "end_of_input")
OPEN, GAP, END_ITEM, LENGTH, DURATION, IDLE, CAPACITY, END_OF_INPUT = range(len(REASONS))

FACTS = np.dtype(
    [
        ("id", "u8"),
        ("owner", "u8"),
        ("start", "i8"),
        ("end", "i8"),
        ("length", "i4"),
        ("reason", "i1"),
    ]
)


class Traces(NamedTuple):
    keys: Texts
    facts: NDArray[Any]  # FACTS; the owner is a hash of the key
    sequences: Sequences
    details: Details
    positions: Int64s  # of every event, end to end; the items are fewer if repeats are collapsed

    @staticmethod
    def join(parts: "list[Traces]") -> "Traces":
        return Traces(
            Texts.join([part.keys for part in parts]),
            np.concatenate([part.facts for part in parts]),
            Sequences.join([part.sequences for part in parts]),
            Details.join([part.details for part in parts]),
            np.concatenate([part.positions for part in parts]),
        )

    @property
    def size(self) -> int:
        return len(self.facts)

    @property
    def event_starts(self) -> Int64s:
        return starts_of(self.facts["length"])

    def corpus(self, names: Texts) -> Corpus:
        return Corpus(self.sequences, names, self.details)

    def pieces(self, size: int) -> Iterator[tuple[slice, "Traces"]]:
        """Consecutive runs of so many traces, each with its place in these."""
        starts = self.event_starts
        for first in range(0, self.size, size):
            stop = min(first + size, self.size)
            keys, sequences = self.keys.between(first, stop), self.sequences.between(first, stop)
            details = self.details.between(first, stop)
            positions = self.positions[starts[first] : starts[stop]]
            yield (
                slice(first, stop),
                Traces(keys, self.facts[first:stop], sequences, details, positions),
            )

    def take(self, rows: NDArray[Any]) -> "Traces":
        positions, _ = take_rows(self.positions, self.event_starts, rows)
        return Traces(
            self.keys.take(rows),
            self.facts.take(rows),
            self.sequences.take(rows),
            self.details.take(rows),
            positions,
        )


class Answers(NamedTuple):
    clusters: Int32s  # ids; -1 where nothing in the sequence is known to the model
    scores: Float64s
    outliers: Bools

    def take(self, rows: NDArray[Any] | slice) -> "Answers":
        return Answers(self.clusters[rows], self.scores[rows], self.outliers[rows])


class Assignments(NamedTuple):
    traces: Traces
    answers: Answers
    final: bool
    model: int

    def by_cluster(self) -> dict[int, int]:
        sizes = np.bincount(self.answers.clusters + 1)
        return {int(index) - 1: int(sizes[index]) for index in np.flatnonzero(sizes)}

    def by_reason(self) -> dict[str, int]:
        sizes = np.bincount(self.traces.facts["reason"]).tolist()
        return {REASONS[code]: size for code, size in enumerate(sizes) if size}
