"""What sets each cluster apart, in patterns that enough different keys share to be shown."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from streamclust.algorithms.protocol import Algorithm, Clusterer
from streamclust.engine.summary import Draw
from streamclust.kernels import Bools, Float32s, Float64s, Hashes, Int32s, Int64s, lean_kernel
from streamclust.patterns.protocol import Matched, Patterns
from streamclust.patterns.rows import Rows
from streamclust.sequences.packed import Sample
from streamclust.settings import Settings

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
    duration: float | None  # the median, in seconds
    patterns: tuple[Trait, ...]

    @staticmethod
    def from_json(fields: dict[str, Any]) -> "Description":
        nested: dict[str, Any] = {"patterns": tuple(Trait(**t) for t in fields["patterns"])}
        return Description(**fields | nested)


class Fitted(NamedTuple):
    draw: Draw
    sample: Sample  # the draw's different sequences, which `matched` and `labels` are of
    rows: Int32s  # the sample's row for each sequence of the draw
    matched: Matched
    labels: Int32s
    ids: Int32s
    algorithm: Algorithm
    clusterer: Clusterer


def describe(
    fitted: Fitted, settings: Settings, thorough: bool
) -> tuple[tuple[Description, ...], Float32s, Bools]:
    """Descriptions, each pattern's support, and which patterns may be shown at all."""
    draw, _, rows, (_, counts, _), labels, ids, _, clusterer = fitted
    patterns, names, owners = clusterer.patterns, draw.corpus.names.to_list(), draw.owners
    shape = (len(ids), patterns.size)
    weights = np.bincount(rows, minlength=counts.size)
    supports = counts.present().totals(labels, weights, shape)
    sizes = np.bincount(labels + 1, weights, len(ids) + 1)[1:]
    by_owner = np.argsort(owners, kind="stable")
    keys = np.zeros(shape, np.int64)
    _count_keys(counts, labels, rows[by_owner], owners[by_owner], keys, np.zeros(shape, np.uint64))
    shown, overall = keys >= settings.min_keys, supports.sum(axis=0)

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
        members = (labels[rows] == label) & draw.counted
        share = round(float(members.sum() / draw.counted.sum()), 4)
        durations = draw.details.durations[members]
        enough = len(np.unique(owners[members])) >= settings.min_keys
        duration = float(np.median(durations)) if enough and np.isfinite(durations).all() else None
        descriptions.append(Description(int(ids[label]), share, duration, traits))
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
