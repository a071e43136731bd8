"""What sets each cluster apart, in patterns that enough different keys share to be shown."""

from dataclasses import dataclass

import numpy as np

from streamclust.kernels import Bools, Float32s, Float64s, Hashes, Int32s, Int64s, lean_kernel
from streamclust.patterns.protocol import Patterns
from streamclust.patterns.rows import Rows

PATTERNS_SHOWN = 4
_CANDIDATES = 200
_LEAST_EDGE = 0.05  # how much commoner inside the cluster than outside a pattern must be


@dataclass(frozen=True)
class Trait:
    pattern: str
    support: float  # the share of the cluster's sequences that contain it
    lift: float  # that, over the share of all sequences


@dataclass(frozen=True)
class Description:
    cluster: int
    share: float
    patterns: tuple[Trait, ...]


def describe(
    counts: Rows,
    labels: Int32s,
    rows: Int32s,
    owners: Hashes,
    ids: Int32s,
    patterns: Patterns,
    names: list[str],
    min_keys: int,
) -> tuple[tuple[Description, ...], Float32s, Bools]:
    """Descriptions, each pattern's support, and which patterns may be shown at all.

    `counts` and `labels` are those of the distinct sequences. The sample's sequences are the
    `rows` of those, and belong to `owners`.
    """
    shape = (len(ids), patterns.size)
    weights = np.bincount(rows, minlength=counts.size)
    supports = counts.present().totals(labels, weights, shape)
    sizes = np.bincount(labels + 1, weights, len(ids) + 1)[1:]
    by_owner = np.argsort(owners, kind="stable")
    keys = np.zeros(shape, np.int64)
    _count_keys(counts, labels, rows[by_owner], owners[by_owner], keys, np.zeros(shape, np.uint64))
    shown, overall = keys >= min_keys, supports.sum(axis=0)

    descriptions = []
    for label in np.argsort(ids):
        inside = supports[label] / max(sizes[label], 1)
        outside = (overall - supports[label]) / max(len(rows) - sizes[label], 1)
        traits = tuple(
            Trait(
                patterns.pattern(index).text(names),
                round(float(inside[index]), 3),
                round(float(inside[index] * len(rows) / overall[index]), 2),
            )
            for index in _telling(np.where(shown[label], inside - outside, 0), patterns)
        )
        share = round(float(sizes[label]) / len(rows), 4)
        descriptions.append(Description(int(ids[label]), share, traits))
    return (
        tuple(descriptions),
        (overall / len(rows)).astype(np.float32),
        np.asarray(shown.any(axis=0)),
    )


def _telling(edges: Float64s, patterns: Patterns) -> list[int]:
    """The patterns with the greatest edge, each bringing an item that the ones before lack."""
    chosen: list[int] = []
    covered: set[int] = set()
    candidates = np.flatnonzero(edges >= _LEAST_EDGE)
    for index in candidates[np.argsort(-edges[candidates], kind="stable")][:_CANDIDATES].tolist():
        items = set(patterns.pattern(index).items)
        if not items <= covered:
            chosen.append(index)
            covered |= items
            if len(chosen) == PATTERNS_SHOWN:
                break
    return chosen


@lean_kernel
def _count_keys(
    counts: Rows, labels: Int32s, rows: Int32s, owners: Hashes, keys: Int64s, last_owner: Hashes
) -> None:
    for at in range(len(rows)):
        row, label = rows[at], labels[rows[at]]
        if label >= 0:
            for column in counts.columns[counts.starts[row] : counts.starts[row + 1]]:
                keys[label, column] += last_owner[label, column] != owners[at]
                last_owner[label, column] = owners[at]
