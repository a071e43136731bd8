"""What a behaviour looks like, in terms that outlast any one fit's patterns and item numbers."""

from typing import NamedTuple

import numpy as np

from streamclust.columns.batch import SequenceBatch
from streamclust.columns.ragged import distinct, row_numbers
from streamclust.columns.texts import Texts
from streamclust.kernels import Float32s, Hashes, Int32s, Int64s

MOST_FEATURES = 128
_MEMBERS = 500  # drawn from a cluster: more would tell no more
_MIX = np.uint64(0x9E3779B97F4A7C15)


class Profile(NamedTuple):
    """The commonest items, adjacent pairs, delays and attributes of some sequences, as hashes."""

    features: Hashes
    shares: Float32s  # of the sequences that have each
    size: int  # the sequences that it stands for
    persons: Int32s | None = None  # how many different ones have each feature

    @staticmethod
    def of_clusters(sample: SequenceBatch, labels: Int32s, k: int) -> "list[Profile]":
        """Of a sample that has each sequence's own row."""
        names, rng = sample.names.hashes(), np.random.default_rng(0)
        members = (rng.permutation(np.flatnonzero(labels == label)) for label in range(k))
        return [_profile(sample.take(rows[:_MEMBERS]), names, len(rows)) for rows in members]

    def shared_by(self, persons: int) -> "Profile":
        """With only the features that so many persons are known to have."""
        counts = np.zeros(len(self.features), np.int32) if self.persons is None else self.persons
        kept = counts >= persons
        return Profile(self.features[kept], self.shares[kept], self.size, counts[kept])

    def likeness(self, other: "Profile") -> float:
        """The cosine: 0 with nothing in common, and 1 for the same behaviour."""
        if not (self.size and other.size):
            return float(self.size == other.size)
        _, ours, theirs = np.intersect1d(self.features, other.features, True, True)
        norms = np.linalg.norm(self.shares) * np.linalg.norm(other.shares)
        return float(self.shares[ours] @ other.shares[theirs] / max(float(norms), 1e-9))


def holdings(sample: SequenceBatch) -> tuple[Int64s, Int64s]:
    """Each row with each of its different items."""
    items, starts = sample.sequences
    return np.divmod(distinct(row_numbers(starts) * sample.alphabet + items), sample.alphabet)


def _profile(members: SequenceBatch, names: Hashes, size: int) -> Profile:
    items, rows = names[members.sequences.items], row_numbers(members.sequences.starts)
    follows = np.flatnonzero(np.diff(rows) == 0)
    hashes, holders = [items, items[follows] * _MIX + items[follows + 1]], [rows, rows[follows]]
    if members.delays is not None:
        hashes.append((items + members.delays.astype(np.uint64)) * _MIX)
        holders.append(rows)
    for field, values in (members.attributes or {}).items():
        salt = Texts.of([field]).hashes()
        hashes.append(values.hashes() * _MIX ^ salt)
        holders.append(np.arange(members.size))
    features, which = np.unique(np.concatenate(hashes), return_inverse=True)
    rows = np.concatenate(holders)
    owners = np.unique(members.owners, return_inverse=True)[1][rows]
    counts, persons = (
        np.bincount(distinct(which * _MEMBERS + by) // _MEMBERS) for by in (rows, owners)
    )
    top = np.argsort(-counts, kind="stable")[:MOST_FEATURES]
    shares = (counts[top] / max(members.size, 1)).astype(np.float32)
    return Profile(features[top], shares, size, persons[top].astype(np.int32))
