"""Cluster ids that belong to behaviours, and not to fits.

An id passes to the new cluster that has most of its members, as both models label one sample. It
also keeps a profile of the behaviour that it was given to. That stops it from sliding over to an
unrelated one, and lets it sleep while nobody behaves so and wake when they do again.
"""

from collections.abc import Collection, Mapping
from dataclasses import asdict, dataclass
from typing import Literal, NamedTuple

import numpy as np

from streamclust.algorithms.protocol import UNASSIGNED
from streamclust.columns.stored import Stored
from streamclust.kernels import Float64s, Int32s, Int64s
from streamclust.model.profiles import Profile

SAME_CLUSTER = 0.3  # the Jaccard overlap at which a new cluster inherits an old one's id
RELATED, SAME_BEHAVIOUR = 0.35, 0.75  # likenesses of profiles
MOST_DORMANT = 64  # past it, the id that has slept longest is retired

Kind = Literal["birth", "split", "merge", "sleep", "wake", "retirement", "rename", "pin", "reset"]
KINDS: tuple[Kind, ...] = "birth", "split", "merge", "sleep", "wake", "retirement"  # of reclusters
_VERBS = {
    "birth": "is new",
    "split": "split from",
    "merge": "merged into",
    "sleep": "is dormant",
    "wake": "is back",
    "retirement": "retired",
    "rename": "renamed",
    "pin": "pinned",
    "reset": "reset",
}


@dataclass(frozen=True)
class Change:
    """An id that a recluster brought into use or took out of it."""

    kind: Kind
    cluster: int  # the id that comes or goes
    other: int | None = None  # the id that it split from or merged into

    def __str__(self) -> str:
        other = "" if self.other is None else f" {self.other}"
        return f"cluster {self.cluster} {_VERBS[self.kind]}{other}"


class Identity(NamedTuple):
    """The lasting id of each of a fit's labels, and the ids that wait for their behaviour."""

    ids: Int32s
    next_id: int  # an id is never given to another behaviour
    lineage: tuple[Change, ...] = ()  # what its recluster changed
    dormant: tuple[int, ...] = ()  # the longest asleep first
    profiles: Mapping[int, Profile] = {}  # by id; one may have none yet

    def of(self, labels: Int32s) -> Int32s:
        return np.where(labels == UNASSIGNED, np.int32(UNASSIGNED), self.ids[labels])

    def matched(
        self,
        old: Int32s,
        new: Int32s,
        weights: Int64s,
        profiles: list[Profile],
        edited: Collection[int] = (),
    ) -> "Identity":
        """For the next fit, given the labels that this one and that one give the same rows, and
        the profiles of that one's clusters. A row that a fit does not recognise has the label -1.
        An `edited` id is never retired for having slept too long.
        """
        table = np.zeros((len(self.ids) + 1, len(profiles) + 1))
        np.add.at(table, (old, new), weights)
        live, known = self.ids.tolist(), [*self.ids.tolist(), *self.dormant]
        likeness = np.array([[self._likeness(id_, each) for each in profiles] for id_ in known])
        likeness = likeness.reshape(len(known), len(profiles))
        # Members of an unrelated behaviour were only lodged in a cluster, and vouch for nothing.
        overlap = np.where(likeness[: len(live)] < RELATED, 0, table[:-1, :-1])
        old_sizes, new_sizes = table.sum(axis=1)[:-1], table.sum(axis=0)[:-1]
        ids = _inherited(live, overlap / np.maximum(old_sizes[:, None] + new_sizes - overlap, 1))

        changes, next_id, parents = [], self.next_id, set()
        for label in np.argsort(-new_sizes, kind="stable").tolist():
            if ids[label] is not None:
                continue
            parents.add(parent := _majority(overlap[:, label], new_sizes[label], live))
            if free := [n for n in _mutually_closest(likeness, label) if known[n] not in ids]:
                ids[label] = known[free[0]]
                changes += [Change("wake", known[free[0]])] * (free[0] >= len(live))
            else:
                changes.append(Change("birth" if parent is None else "split", next_id, parent))
                ids[label], next_id = next_id, next_id + 1

        dormant = [id_ for id_ in self.dormant if id_ not in ids]
        for label, id_ in enumerate(live):
            if id_ not in ids:
                heir, sleeps = (
                    _majority(overlap[label], old_sizes[label], ids),
                    id_ in self.profiles,
                )
                alone: Kind = "sleep" if sleeps else "retirement"
                changes.append(Change(alone if heir is None else "merge", id_, heir))
                dormant += [id_] * sleeps
        retired = [id_ for id_ in dormant if id_ not in edited][:-MOST_DORMANT]
        changes += [Change("retirement", id_) for id_ in retired]
        dormant = [id_ for id_ in dormant if id_ not in retired]

        given = np.array(ids, np.int32)
        kept = {id_: self.profiles[id_] for id_ in dormant}
        for id_, profile in zip(given.tolist(), profiles, strict=True):
            renewed = id_ in parents or self._is_better_known(id_, profile)
            kept[id_] = profile if renewed else self.profiles[id_]
        return Identity(given, next_id, tuple(changes), tuple(dormant), kept)

    def save(self) -> Stored:
        return {
            "ids": self.ids,
            "next": self.next_id,
            "lineage": list(map(asdict, self.lineage)),
            "dormant": list(self.dormant),
            "profiles": {str(id_): each._asdict() for id_, each in self.profiles.items()},
        }

    @staticmethod
    def restore(stored: Stored) -> "Identity":
        lineage = tuple(Change(**fields) for fields in stored["lineage"])
        profiles = {int(id_): Profile(**each) for id_, each in stored["profiles"].items()}
        return Identity(stored["ids"], stored["next"], lineage, tuple(stored["dormant"]), profiles)

    def _likeness(self, id_: int, profile: Profile) -> float:
        """Without a profile, an id goes by its members alone."""
        return self.profiles[id_].likeness(profile) if id_ in self.profiles else RELATED

    def _is_better_known(self, id_: int, profile: Profile) -> bool:
        """A profile that followed every small change could end up as any behaviour's."""
        held = self.profiles.get(id_)
        return not held or (
            profile.size > 2 * held.size and held.likeness(profile) > SAME_BEHAVIOUR
        )


NO_CLUSTERS = Identity(np.zeros(0, np.int32), 0)


def _inherited(old_ids: list[int], jaccard: Float64s) -> list[int | None]:
    """The old id of each new label that has one, the closest pairs first."""
    ids: list[int | None] = [None] * jaccard.shape[1]
    while jaccard.size and jaccard.max() >= SAME_CLUSTER:
        before, after = np.unravel_index(np.argmax(jaccard), jaccard.shape)
        ids[after] = old_ids[before]
        jaccard[before, :] = jaccard[:, after] = 0
    return ids


def _mutually_closest(likeness: Float64s, label: int) -> list[int]:
    """The lines of the same behaviour as this label's, unless another label is closer to them."""
    own = likeness[:, label]
    best = max(own.max(initial=0), SAME_BEHAVIOUR)
    return np.flatnonzero((own >= best) & (own >= likeness.max(axis=1))).tolist()


def _majority(counts: Float64s, total: float, ids: list[int] | list[int | None]) -> int | None:
    return ids[np.argmax(counts)] if 2 * counts.max(initial=0) > total else None
