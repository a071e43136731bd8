"""Counting sequences, and whether enough different keys stand behind each count to show it."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamclust.columns.sequences import Sequences
from streamclust.kernels import Bools, Float64s, Hashes, Int32s, Int64s, lean_kernel
from streamclust.patterns.rows import Rows


class Features(NamedTuple):
    """Row r has the features `codes[firsts[r]:stops[r]]`, each a number below `width`."""

    codes: Int32s
    firsts: Int64s
    stops: Int64s
    width: int

    @staticmethod
    def of(rows: Sequences | Rows, width: int) -> "Features":
        codes = rows.columns if isinstance(rows, Rows) else rows.items
        return Features(codes, rows.starts[:-1], rows.starts[1:], width)


class Counts(NamedTuple):
    """How many sequences of a group have each feature."""

    sequences: Int32s
    meets_min_keys: Bools
    total: int  # the size of the group

    @property
    def shares(self) -> Float64s:
        return self.sequences / max(self.total, 1)

    def best(self, scores: NDArray[Any], least: float, most: int) -> list[int]:
        """The features that may be shown and score at least so much, the highest first."""
        found = np.flatnonzero(self.meets_min_keys & (scores >= least))
        return list(found[np.argsort(-scores[found], kind="stable")[:most]].tolist())


class SequenceGroup(NamedTuple):
    """Some rows of a batch, in order of their keys, so that keys are counted in one pass."""

    rows: Int64s
    owners: Hashes
    min_keys: int

    @staticmethod
    def of(owners: Hashes, min_keys: int) -> "SequenceGroup":
        """Every row, from the hash of its key."""
        order = np.argsort(owners)
        return SequenceGroup(order, owners[order], min_keys)

    @property
    def size(self) -> int:
        return len(self.rows)

    @property
    def meets_min_keys(self) -> bool:
        return bool(self.size and np.count_nonzero(np.diff(self.owners)) + 1 >= self.min_keys)

    def where(self, wanted: Bools) -> "SequenceGroup":
        """Those whose row is wanted."""
        kept = np.flatnonzero(wanted[self.rows])
        return SequenceGroup(self.rows[kept], self.owners[kept], self.min_keys)

    def share(self, wanted: Bools) -> float:
        return int(np.count_nonzero(wanted[self.rows])) / max(self.size, 1)

    def public_share(self, wanted: Bools) -> float:
        """The share that is wanted, or 0 if too few keys are."""
        some = self.where(wanted)
        return some.size / self.size if some.meets_min_keys else 0

    def count_features(self, features: Features) -> Counts:
        sequences, keys, met_at = (np.zeros(features.width, np.int32) for _ in range(3))
        _count(self, features, sequences, keys, met_at)
        return Counts(sequences, keys >= self.min_keys, self.size)


@lean_kernel
def _count(
    group: SequenceGroup, features: Features, sequences: Int32s, keys: Int32s, met_at: Int32s
) -> None:
    rows, owners, _ = group
    codes, firsts, stops, _ = features
    key_began = 0
    for at in range(len(rows)):
        if owners[at] != owners[key_began]:
            key_began = at
        for code in codes[firsts[rows[at]] : stops[rows[at]]]:
            met = met_at[code]  # one past the place in the group of the last row that had it
            sequences[code] += met <= at
            keys[code] += met <= key_began
            met_at[code] = at + 1
