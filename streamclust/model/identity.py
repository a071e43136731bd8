"""Cluster ids that keep their meaning: label one sample with both models, and match."""

from dataclasses import asdict, dataclass
from typing import Literal, NamedTuple

import numpy as np

from streamclust.algorithms.protocol import UNASSIGNED
from streamclust.columns.stored import Stored
from streamclust.kernels import Float64s, Int32s, Int64s

SAME_CLUSTER = 0.3  # the Jaccard overlap at which a new cluster inherits an old one's id


@dataclass(frozen=True)
class Change:
    """An id that a recluster began or ended."""

    kind: Literal["birth", "split", "merge", "retirement"]
    cluster: int  # the id that appears or ends
    other: int | None = None  # the id that it split from or merged into

    def __str__(self) -> str:
        happened = {"birth": "is new", "split": "split from", "merge": "merged into"}
        other = "" if self.other is None else f" {self.other}"
        return f"cluster {self.cluster} {happened.get(self.kind, 'retired')}{other}"


class Identity(NamedTuple):
    """The lasting id of each of a fit's labels."""

    ids: Int32s
    next_id: int  # ids are never reused
    lineage: tuple[Change, ...] = ()  # what its recluster changed

    def of(self, labels: Int32s) -> Int32s:
        return np.where(labels == UNASSIGNED, np.int32(UNASSIGNED), self.ids[labels])

    def matched(self, old: Int32s, new: Int32s, k: int, weights: Int64s) -> "Identity":
        """For the next fit, given the labels that this one and that one give the same rows."""
        ids, lineage = match_ids(self.ids, self.next_id, old, new, k, weights)
        return Identity(ids, max(self.next_id, int(ids.max()) + 1), lineage)

    def save(self) -> Stored:
        return {"ids": self.ids, "next": self.next_id, "lineage": list(map(asdict, self.lineage))}

    @staticmethod
    def restore(stored: Stored) -> "Identity":
        lineage = tuple(Change(**fields) for fields in stored["lineage"])
        return Identity(stored["ids"], stored["next"], lineage)


NO_CLUSTERS = Identity(np.zeros(0, np.int32), 0)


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
