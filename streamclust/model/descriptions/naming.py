"""A short name for a cluster: the claims that best tell it apart, if they are true of it.

A name holds as a whole for two thirds of the members, with room for sampling error, or it says
"mixed".
"""

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from streamclust.kernels import Bools
from streamclust.model.descriptions.claims import BOTH, HAS, Claim
from streamclust.model.descriptions.groups import SequenceGroup
from streamclust.model.descriptions.sample import Cluster

LEAST_SHARE = 2 / 3
_ERRORS = 2  # standard errors, by which a sample's share must clear that
_CLEAR_EDGE = 0.15
_OF_THE_BEST = 0.6  # a weak claim that holds says less than "some" of a much more telling one
_LEAST_GAIN = 0.06  # in edge, for which a name takes on another claim
_MOST_CLAIMS = 3
_LONG_NAME = 48  # letters, past which it takes on no more
_LOYALTY = 1.15  # to the words of the earlier name, so that near ties do not flip it


class Name(NamedTuple):
    """Claims that are true of a cluster together. It is "mixed" if none tells it apart."""

    claims: tuple[Claim, ...] = ()
    mixed: bool = False
    some: Claim | None = None  # what stands out in a mixed cluster, though too few have it

    @property
    def text(self) -> str:
        text, before = "", 0.0
        for claim in sorted(self.claims, key=lambda claim: -claim.weight):
            both_had = {before, claim.weight} <= {BOTH, HAS}
            text += (" and " if both_had else ", " if text else "") + claim.text
            before = claim.weight
        parts = "mixed" * self.mixed, self.some and f"some {self.some.text}", text
        return ", ".join(filter(None, parts))

    @property
    def audiences(self) -> tuple[int, ...]:
        """The items that typical paths go through, one path for each."""
        claims = filter(None, (self.some, *self.claims))
        return next((claim.audiences for claim in claims if claim.audiences), ())

    def and_also(self, claim: Claim) -> Bools:
        return np.asarray(np.logical_and.reduce([each.holds for each in (*self.claims, claim)]))


def name_of(cluster: Cluster, claims: list[Claim], earlier: str) -> Name:
    def score(claim: Claim) -> float:
        loyalty = _LOYALTY if f", {claim.text}, " in f", {earlier}, " else 1
        return cluster.edge(claim.holds) * claim.weight * loyalty

    ranked = sorted(claims, key=score, reverse=True)
    best = next((claim for claim in ranked if _is_true_of(cluster.members, claim.holds)), None)
    some = next((c for c in ranked if c.audiences and cluster.members.public_share(c.holds)), None)
    if best is None or score(best) < max(_CLEAR_EDGE, _OF_THE_BEST * score(some or best)):
        return Name(mixed=True, some=some if some and score(some) > 0 else None)
    name = Name((best,))
    while len(name.claims) < _MOST_CLAIMS and len(name.text) < _LONG_NAME:
        if (longer := _extended(name, cluster, claims)) is name:
            break
        name = longer
    return name


def told_apart(
    names: dict[int, Name], clusters: dict[int, Cluster], claims: dict[int, list[Claim]]
) -> dict[int, Name]:
    """Clusters that share a name add what best tells each from its namesakes."""
    namesakes, names = defaultdict(list), dict(names)
    for id_, name in names.items():
        namesakes[name.text].append(id_)
    for ids in namesakes.values():
        for id_ in ids if len(ids) > 1 else ():
            rivals = np.any([clusters[other].is_member for other in ids if other != id_], axis=0)
            names[id_] = _extended(names[id_], clusters[id_].against(rivals), claims[id_])
    return names


def _extended(name: Name, cluster: Cluster, claims: list[Claim]) -> Name:
    """With the claim that adds most to its edge and leaves it true, if one adds enough."""
    edge = cluster.edge(name.and_also(name.claims[0])) if name.claims else 0
    gains = [(cluster.edge(name.and_also(claim)) - edge) * min(claim.weight, 1) for claim in claims]
    for gain, claim in sorted(zip(gains, claims, strict=True), key=lambda pair: -pair[0]):
        repeats = any(f" {each.text} " in f" {claim.text} " for each in name.claims)
        if (
            gain >= _LEAST_GAIN
            and not repeats
            and _is_true_of(cluster.members, name.and_also(claim))
        ):
            return name._replace(claims=(*name.claims, claim))
    return name


def _is_true_of(members: SequenceGroup, holds: Bools) -> bool:
    share = members.public_share(holds)
    return bool(share - _ERRORS * np.sqrt(share * (1 - share) / members.size) >= LEAST_SHARE)
