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
    sequences: Int32s  # that have each feature
    shown: Bools
    total: int

    @property
    def shares(self) -> Float64s:
        return self.sequences / max(self.total, 1)

    def best(self, scores: NDArray[Any], least: float, most: int) -> list[int]:
        """The features that may be shown and score at least so much, the highest first."""
        found = np.flatnonzero(self.shown & (scores >= least))
        return list(found[np.argsort(-scores[found], kind="stable")[:most]].tolist())


class SequenceGroup(NamedTuple):
    """Some sequences, in order of their keys. A row is listed for `min_keys` of them at most."""

    rows: Int32s
    owners: Hashes
    weights: Int64s  # a row's number of sequences at its first listing, and 0 at the others
    min_keys: int

    @staticmethod
    def of(rows: NDArray[Any], owners: Hashes, min_keys: int) -> "SequenceGroup":
        """From each sequence's row and key."""
        order = np.argsort(owners)
        group = SequenceGroup(
            rows[order].astype(np.int32), owners[order], np.zeros_like(order), min_keys
        )
        sizes = np.bincount(rows)
        kept = _thin(group, sizes, np.zeros_like(sizes), np.zeros(len(sizes), np.uint64))
        return SequenceGroup(group.rows[:kept], group.owners[:kept], group.weights[:kept], min_keys)

    @property
    def size(self) -> int:
        return int(self.weights.sum())

    @property
    def shown(self) -> bool:
        return bool(self.size and np.count_nonzero(np.diff(self.owners)) + 1 >= self.min_keys)

    def where(self, wanted: Bools) -> "SequenceGroup":
        """Those whose row is wanted."""
        kept = np.flatnonzero(wanted[self.rows])
        return SequenceGroup(self.rows[kept], self.owners[kept], self.weights[kept], self.min_keys)

    def count_features(self, features: Features) -> Counts:
        sequences, keys, met_at = (np.zeros(features.width, np.int32) for _ in range(3))
        _count(self, features, sequences, keys, met_at)
        return Counts(sequences, keys >= self.min_keys, self.size)


@lean_kernel
def _thin(group: SequenceGroup, sizes: Int64s, listings: Int64s, last_owner: Hashes) -> int:
    rows, owners, weights, min_keys = group
    kept = 0
    for at in range(len(rows)):
        row, owner = rows[at], owners[at]
        first = listings[row] == 0
        if first or (listings[row] < min_keys and last_owner[row] != owner):
            rows[kept], owners[kept], weights[kept] = row, owner, sizes[row] * first
            listings[row] += 1
            last_owner[row] = owner
            kept += 1
    return kept


@lean_kernel
def _count(
    group: SequenceGroup, features: Features, sequences: Int32s, keys: Int32s, met_at: Int32s
) -> None:
    rows, owners, weights, _ = group
    codes, firsts, stops, _ = features
    key_began = 0
    for at in range(len(rows)):
        if owners[at] != owners[key_began]:
            key_began = at
        weight = weights[at]
        for code in codes[firsts[rows[at]] : stops[rows[at]]]:
            met = met_at[code]  # one past the listing that last had it
            sequences[code] += weight * (met <= at)
            keys[code] += met <= key_began
            met_at[code] = at + 1
