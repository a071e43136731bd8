"""What a cluster has, lacks and ends on, against the rest of the sample."""

import itertools
import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from streamclust.algorithms.protocol import Clusterer
from streamclust.kernels import Float64s, Hashes
from streamclust.model.descriptions.fields import Condition, Lack, Trait
from streamclust.model.descriptions.groups import Counts
from streamclust.patterns.protocol import Pattern, Patterns

LEAST_EDGE = 0.05  # how much commoner inside the cluster than outside a pattern must be
_OF_THE_BEST = 0.2  # nor is a pattern worth reading beside one with five times its edge
_LEAST_LACK = 0.2
_LEAST_ENDING = 0.1
_CANDIDATES = 200
_RUN_BONUS = 0.08  # for each further item of a run, which says more than its items would alone
_SECONDS = re.compile(r"(?:(?<=\bduration <= )|(?<=\bduration > ))[\d.]+|[\d.]+(?= < duration\b)")
_UNITS = ("days", 86_400), ("h", 3600), ("min", 60)


class Contrast(NamedTuple):
    """A cluster's counts beside those of the whole sample."""

    inside: Counts
    overall: Float64s
    edges: Float64s  # the share inside the cluster, less the share outside it

    @staticmethod
    def of(inside: Counts, overall: Float64s, share: float) -> "Contrast":
        edges = (inside.shares - overall) / (1 - share) if share < 1 else overall * 0
        return Contrast(inside, overall, edges)

    def trait(self, index: int, text: str) -> Trait:
        support = float(self.inside.shares[index])
        return Trait(text, round(support, 3), round(support / float(self.overall[index]), 2))


def unlike(
    counts: Counts, scores: Float64s, least: float, patterns: Patterns, most: int, shortest: int = 1
) -> list[tuple[int, Pattern]]:
    """The patterns that score best, each made mostly of items that those before it lack."""
    found = [(index, patterns.pattern(index)) for index in counts.best(scores, least, _CANDIDATES)]
    found.sort(key=lambda each: -scores[each[0]] * (1 + _RUN_BONUS * _run(each[1])))

    def fresh() -> Iterator[tuple[int, Pattern]]:
        covered: set[int] = set()
        for index, pattern in found:
            items = set(pattern.items)
            if len(items) >= shortest and 2 * len(items - covered) > len(items):
                covered |= items
                yield index, pattern

    return list(itertools.islice(fresh(), most))


def _run(pattern: Pattern) -> int:
    return 0 if pattern.gaps else len(set(pattern.items)) - 1


def telling(contrast: Contrast, patterns: Patterns, names: list[str]) -> tuple[Trait, ...]:
    least = max(LEAST_EDGE, _OF_THE_BEST * contrast.edges[contrast.inside.shown].max(initial=0))
    chosen = unlike(contrast.inside, contrast.edges, least, patterns, 4)
    return tuple(contrast.trait(index, pattern.text(names)) for index, pattern in chosen)


def endings(contrast: Contrast, names: list[str]) -> tuple[Trait, ...]:
    commonest = contrast.inside.best(contrast.inside.shares, _LEAST_ENDING, 2)
    return tuple(contrast.trait(item, names[item]) for item in commonest)


def lacks(items: Contrast, everyone: Counts, names: list[str]) -> tuple[Lack, ...]:
    """Items that are common elsewhere, and at most a third as common here."""
    inside = items.inside
    rare = 3 * inside.shares <= inside.shares - items.edges
    return tuple(
        Lack(
            names[item],
            round(float(inside.shares[item]), 3) if inside.shown[item] else None,
            round(float(everyone.shares[item]), 3),
        )
        for item in everyone.best(-items.edges * rare, _LEAST_LACK, 2)
    )


def rules(clusterer: Clusterer, label: int, owners: Hashes, min_keys: int) -> tuple[Condition, ...]:
    """A record algorithm's rules, less their conclusions, which may hold for a single key.

    Trees know no keys, so a rule must cover more sequences than too few keys could have made.
    """
    records = getattr(clusterer, "records", None)
    if records is None:
        return ()
    busiest = -np.sort(-np.unique_counts(owners).counts)[: min_keys - 1]
    return tuple(
        Condition(
            _SECONDS.sub(lambda bound: _in_units(float(bound[0])), rule.conditions),
            round(rule.support, 3),
            round(rule.precision, 3),
        )
        for rule in records.rules[label]
        if rule.rows > busiest.sum()
    )


def _in_units(seconds: float) -> str:
    unit, size = next((unit for unit in _UNITS if seconds >= 1.5 * unit[1]), ("s", 1))
    return f"{seconds / size:.4g} {unit}"
