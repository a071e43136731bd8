"""What a fit takes over from the previous model: where to start, and who vouches for an id."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from streamclust.algorithms.protocol import UNASSIGNED, Algorithm
from streamclust.columns.batch import SequenceBatch
from streamclust.kernels import Bools, Int32s
from streamclust.model.fit import merged_for
from streamclust.model.identity import RELATED, Identity
from streamclust.model.model import Model
from streamclust.model.profiles import Profile, holdings
from streamclust.patterns.protocol import Matched

_AUDIENCE = 0.04  # of the sample: enough unexpected strangers, lodgers or junk to act on
_FEWEST = 12  # for a group to start as a cluster
_COHERENT = 0.3  # the share of such a group that its commonest item must reach
_MOST_CLUSTERS = 24


class Start(NamedTuple):
    """A label for each sequence of the sample."""

    labels: Int32s | None  # without holes, as an algorithm takes them
    recognised: Int32s  # the previous fit's own; UNASSIGNED for its strangers
    junk: (
        Bools  # strangers that share no item with any sequence: a fit would waste clusters on them
    )

    def of_different(self, rows: Int32s) -> "Start":
        """For equal sequences once each, given each sequence's row among those."""
        firsts = np.unique(rows, return_index=True)[1]
        labels = None if self.labels is None else self.labels[firsts]
        return Start(labels, self.recognised[firsts], self.junk[firsts])


def start_from(
    previous: Model | None, sample: SequenceBatch, algorithm: Algorithm, k: int | None, seed: int
) -> Start:
    """A new behaviour starts in a cluster of its own, and not scattered among the old ones."""
    junk = np.zeros(sample.size, bool)
    if previous is None:
        return Start(None, np.full(sample.size, UNASSIGNED, np.int32), junk)
    fit, numbered = previous.fit, previous.fit.numbered(sample)
    scored = fit.predict(numbered)
    strangers = fit.outliers.strangers(scored, numbered.sequences)
    recognised = np.where(strangers, np.int32(UNASSIGNED), scored.labels)
    if strangers.all():
        return Start(None, recognised, junk)
    rows, items = holdings(sample)
    alone = strangers & (np.bincount(rows, np.bincount(items)[items] > 1, sample.size) == 0)
    if alone.sum() >= max(_AUDIENCE * sample.size, _FEWEST):
        junk = alone
    labels, groups = scored.labels.copy(), list(_lodgers(sample, recognised, previous.identity))
    if strangers.mean() >= fit.outliers.expected_share + _AUDIENCE:
        labels = recognised.copy()
        groups += _newcomers(
            sample, strangers & ~junk, fit.outliers.expected_share, algorithm, seed
        )
    labels[junk] = UNASSIGNED
    room = (k or _MOST_CLUSTERS) - len(np.unique(labels[labels != UNASSIGNED]))
    for label, members in enumerate(groups[: max(room, 0)], fit.clusterer.k):
        labels[members] = label
    used = np.unique(labels[labels != UNASSIGNED])
    labels = np.where(labels == UNASSIGNED, labels, np.searchsorted(used, labels)).astype(np.int32)
    return Start(labels, recognised, junk)


def _lodgers(sample: SequenceBatch, labels: Int32s, identity: Identity) -> Iterator[Bools]:
    """Behaviours that were taken into an unrelated cluster while they were rare, and have grown.

    Each is told by the commonest item of the cluster that is not in its id's profile.
    """
    (rows, items), names = holdings(sample), sample.names.hashes()
    for label, id_ in enumerate(identity.ids.tolist()):
        if (host := identity.profiles.get(id_)) is None:
            continue
        inside = labels[rows] == label
        supports = np.bincount(items[inside], None, len(names)) * ~np.isin(names, host.features)
        if supports.max() >= max(_AUDIENCE * sample.size, _FEWEST):
            members = np.zeros(sample.size, bool)
            members[rows[inside & (items == supports.argmax())]] = True
            [profile] = Profile.of_clusters(sample, members.astype(np.int32) - 1, 1)
            if host.likeness(profile) < RELATED:
                yield members


def _newcomers(
    sample: SequenceBatch, strange: Bools, usual_share: float, algorithm: Algorithm, seed: int
) -> list[Bools]:
    """The groups among the strangers that are large and alike enough, the largest first."""
    strangers = sample.take(np.flatnonzero(strange)).canonical()
    # The old behaviours' usual strangers can be alike too, so a group must outnumber those.
    fewest = max(_AUDIENCE * strangers.size, 2 * usual_share * sample.size, _FEWEST)
    if strangers.size < fewest or not len(strangers.sequences.items):
        return []
    different, rows = merged_for(algorithm.columns, strangers)
    clusterer = algorithm.fit(different, None, seed, None)
    labels = np.full(sample.size, UNASSIGNED, np.int32)
    labels[strange] = clusterer.assign(Matched.of(different, clusterer.patterns)).labels[rows]
    profiles = Profile.of_clusters(sample._replace(attributes=None), labels, clusterer.k)
    # Seen alone, the variants of one behaviour look like several.
    groups: list[tuple[Profile, Bools]] = []
    for label, profile in sorted(enumerate(profiles), key=lambda each: -each[1].size):
        kin = next(
            (members for first, members in groups if first.likeness(profile) > RELATED), None
        )
        if kin is not None:
            kin |= labels == label
        elif profile.shares.max(initial=0) >= _COHERENT:
            groups.append((profile, labels == label))
    return [members for _, members in groups if members.sum() >= fewest]
