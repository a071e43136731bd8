"""Traces are sequences with their keys and times; assignments are traces with their clusters."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamclust.kernels import Bools, Float64s, Hashes, Int32s, Int64s, kernel
from streamclust.sequences.packed import Sequences
from streamclust.sequences.ragged import take_rows
from streamclust.sequences.texts import Texts, mix

REASONS = ("open", "gap", "end_item", "length", "duration", "idle", "capacity", "end_of_input")
OPEN, GAP, END_ITEM, LENGTH, DURATION, IDLE, CAPACITY, END_OF_INPUT = range(len(REASONS))

FACTS = np.dtype([("id", "u8"), ("owner", "u8"), ("start", "i8"), ("end", "i8"), ("reason", "i1")])


class Traces(NamedTuple):
    keys: Texts
    facts: NDArray[Any]  # FACTS; the owner is a hash of the key
    sequences: Sequences
    positions: Int64s  # of every event, laid out like the items

    @staticmethod
    def of(
        keys: Texts,
        sequences: Sequences,
        positions: Int64s,
        spans: tuple[Int64s, Int64s],
        reasons: NDArray[Any] | int,
        ordinals: Int64s,
    ) -> "Traces":
        """An ordinal tells apart sequences of one key that start at the same time."""
        facts = np.empty(keys.size, FACTS)
        facts["owner"] = owners = keys.hashes()
        facts["id"] = _ids(owners, spans[0].copy(), ordinals.copy())
        facts["start"], facts["end"], facts["reason"] = *spans, reasons
        return Traces(keys, facts, sequences, positions)

    @staticmethod
    def join(parts: "list[Traces]") -> "Traces":
        return Traces(
            Texts.join([part.keys for part in parts]),
            np.concatenate([part.facts for part in parts]),
            Sequences.join([part.sequences for part in parts]),
            np.concatenate([part.positions for part in parts]),
        )

    @property
    def size(self) -> int:
        return len(self.facts)

    def take(self, rows: NDArray[Any]) -> "Traces":
        positions, _ = take_rows(self.positions, self.sequences.starts, rows)
        return Traces(self.keys.take(rows), self.facts[rows], self.sequences.take(rows), positions)


class Answers(NamedTuple):
    clusters: Int32s  # ids; -1 where nothing in the sequence is known to the model
    scores: Float64s
    outliers: Bools

    def take(self, rows: NDArray[Any]) -> "Answers":
        return Answers(self.clusters[rows], self.scores[rows], self.outliers[rows])


class Assignments(NamedTuple):
    traces: Traces
    answers: Answers
    final: bool
    model: int


@kernel
def _ids(owners: Hashes, starts: Int64s, ordinals: Int64s) -> Hashes:
    ids = np.empty(len(owners), np.uint64)
    for row in range(len(ids)):
        ids[row] = mix(mix(owners[row] + np.uint64(starts[row])) + np.uint64(ordinals[row]))
    return ids
