"""Cluster ids that keep their meaning: label one sample with both models, and match."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from streamclust.kernels import Float64s, Int32s, Int64s

SAME_CLUSTER = 0.3  # the Jaccard overlap at which a new cluster inherits an old one's id


@dataclass(frozen=True)
class Change:
    kind: Literal["birth", "split", "merge", "retirement"]
    cluster: int  # the id that appears or ends
    other: int | None = None  # the id that it split from or merged into

    def __str__(self) -> str:
        happened = {"birth": "is new", "split": "split from", "merge": "merged into"}
        other = "" if self.other is None else f" {self.other}"
        return f"cluster {self.cluster} {happened.get(self.kind, 'retired')}{other}"


def match_ids(
    old_ids: Int32s, next_id: int, old: Int32s, new: Int32s, k: int, weights: Int64s
) -> tuple[Int32s, tuple[Change, ...]]:
    """Ids for `k` new labels. Rows that a model does not recognise have the label -1 there."""
    table = np.zeros((len(old_ids) + 1, k + 1))
    np.add.at(table, (old, new), weights)
    overlap, old_sizes, new_sizes = table[:-1, :-1], table.sum(axis=1)[:-1], table.sum(axis=0)[:-1]
    jaccard = overlap / np.maximum(old_sizes[:, None] + new_sizes - overlap, 1)

    ids = np.full(k, -1, np.int32)
    while jaccard.size and jaccard.max() >= SAME_CLUSTER:
        before, after = np.unravel_index(np.argmax(jaccard), jaccard.shape)
        ids[after] = old_ids[before]
        jaccard[before, :] = jaccard[:, after] = 0

    changes = []
    for label in np.argsort(-new_sizes, kind="stable"):
        if ids[label] < 0:
            ids[label] = next_id
            parent = _majority(overlap[:, label], new_sizes[label], old_ids)
            changes.append(Change("birth" if parent is None else "split", next_id, parent))
            next_id += 1
    for label in np.flatnonzero(~np.isin(old_ids, ids)):
        heir = _majority(overlap[label], old_sizes[label], ids)
        changes.append(Change("retirement" if heir is None else "merge", int(old_ids[label]), heir))
    return ids, tuple(changes)


def _majority(counts: Float64s, total: float, ids: Int32s) -> int | None:
    return int(ids[np.argmax(counts)]) if 2 * counts.max(initial=0) > total else None
