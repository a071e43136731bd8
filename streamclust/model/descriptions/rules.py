"""A record algorithm's rules, counted anew.

A tree's own figures are of the rows that it was grown on, before each went to its nearest seed.
"""

from typing import Any

import numpy as np

from streamclust.columns.texts import Texts
from streamclust.model.descriptions.claims import CONDITION, RULE, Claim
from streamclust.model.descriptions.fields import Condition
from streamclust.model.descriptions.sample import Cluster, Sample
from streamclust.settings.durations import readable_unit


class Rules:
    """The rules of a fit, as claims about a sample. Most algorithms have none."""

    def __init__(self, sample: Sample) -> None:
        clusterer: Any = sample.fit.clusterer
        self._sample, self._rules = sample, None
        if hasattr(clusterer, "records"):
            self._rules = clusterer.records.rules
            self._table = clusterer.table(sample.fit.numbered(sample.batch))

    def claims(self, label: int) -> list[Claim]:
        """Each rule, and each of its conditions. A conclusion may be of one key, so is left out."""
        claims: dict[str, Claim] = {}
        for rule in self._rules[label] if self._rules else ():
            if parts := [self._condition(bound) for bound in rule.bounds]:
                text = " and ".join(part.text for part in parts)
                claims = {part.text: part for part in parts} | claims
                claims[text] = Claim(text, np.logical_and.reduce([p.holds for p in parts]), RULE)
        return list(claims.values())

    def _condition(self, bound: Any) -> Claim:
        batch = self._sample.batch
        if bound.column == "duration":  # counted by the rounded limits that are shown
            above, at_most = (x and _rounded(x) for x in (bound.above, bound.at_most))
            bound = bound._replace(above=above, at_most=at_most)
            return Claim(bound.text(_in_units), bound.holds(self._table), CONDITION)
        holds = bound.holds(self._table)
        if bound.column == "length" and (batch.sequences.lengths != batch.facts["length"]).any():
            bound = bound._replace(column="items")  # an assignment's `length` is in events
        if bound.equals and bound.column in ("first item", "last item"):
            step = self._sample.fit.readable(Texts.of(bound.equals.split(" + ")))
            bound = bound._replace(equals=" + ".join(step))
        return Claim(bound.text(), holds, CONDITION)


def conditions(claims: list[Claim], cluster: Cluster) -> tuple[Condition, ...]:
    """The whole rules that enough of the cluster's keys meet, best first."""
    found = [
        (claim.text, support, cluster.members.where(claim.holds).size / int(claim.holds.sum()))
        for claim in claims
        if claim.weight == RULE and (support := cluster.members.public_share(claim.holds))
    ]
    found.sort(key=lambda each: 1 / each[1] + 1 / each[2])  # by their F-measure
    return tuple(Condition(text, round(a, 3), round(b, 3)) for text, a, b in found)


def _rounded(seconds: float) -> float:
    _, size = readable_unit(seconds)
    return round(float(f"{seconds / size:.4g}") * size, 6)


def _in_units(seconds: float) -> str:
    unit, size = readable_unit(seconds)
    return f"{seconds / size:g} {unit}"
