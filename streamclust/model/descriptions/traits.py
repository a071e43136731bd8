"""What a cluster has, lacks and ends on, against the rest of the sample."""

import numpy as np

from streamclust.kernels import Bools
from streamclust.model.descriptions.fields import Lack, Trait
from streamclust.model.descriptions.sample import Cluster, Contrast, FoundPattern, Sample

LEAST_EDGE = 0.05  # how much commoner inside the cluster than outside a pattern must be
_OF_THE_BEST = 0.2  # nor is a pattern worth reading beside one with five times its edge
_LEAST_LACK = 0.2
_LEAST_ENDING = 0.1


def trait(text: str, support: float, overall: float) -> Trait:
    return Trait(text, round(float(support), 3), round(float(support / overall), 2))


def telling_patterns(sample: Sample, cluster: Cluster, matches: Contrast) -> list[FoundPattern]:
    if not cluster.others.size:
        return []

    def edge(holds: Bools) -> float:
        return cluster.edge(holds) if cluster.members.where(holds).meets_min_keys else 0

    found = sample.best_patterns(matches.inside, matches.edges, edge, LEAST_EDGE, 4)
    least = _OF_THE_BEST * max((edge(each.holds) for each in found), default=0)
    return [each for each in found if edge(each.holds) >= least]


def endings(last_items: Contrast, names: list[str]) -> tuple[Trait, ...]:
    inside, overall = last_items.inside.shares, last_items.overall.shares
    commonest = last_items.inside.best(inside, _LEAST_ENDING, 2)
    return tuple(trait(names[item], inside[item], overall[item]) for item in commonest)


def lacks(items: Contrast, names: list[str]) -> tuple[Lack, ...]:
    """Items that are common elsewhere, and at most a third as common here."""
    inside, overall = items
    rare = 3 * inside.shares <= inside.shares - items.edges
    return tuple(
        Lack(
            names[item],
            round(float(inside.shares[item]), 3) if inside.meets_min_keys[item] else None,
            round(float(overall.shares[item]), 3),
        )
        for item in overall.best(np.where(rare, -items.edges, 0), _LEAST_LACK, 2)
    )
