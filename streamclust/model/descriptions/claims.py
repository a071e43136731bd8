"""What a cluster's name could say. Each claim comes with the sequences that it is true of."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from streamclust.kernels import Bools
from streamclust.model.descriptions.groups import SequenceGroup
from streamclust.model.descriptions.sample import Cluster, Contrast, FoundPattern, Sample
from streamclust.model.descriptions.traits import LEAST_EDGE

# How much a reader learns from each kind of claim, at an equal edge. A name lists them so, too.
RULE, CONDITION, BOTH, HAS, MOSTLY, EITHER = 1.5, 1.3, 1.02, 1, 0.95, 0.9
TIMING, ORDER, LACKS, ENDS, LENGTH = 0.94, 0.8, 0.75, 0.7, 0.55

_CANDIDATES = 16
_NEAR_BEST = 0.85  # of the best edge: among these the order of events picks, so names stay put
_LEAST_AUDIENCE = 0.08  # the edge that each further item of "A or B" must add
_MOST_AUDIENCES = 3
_LONGEST_PATTERN = 80
_LONGEST_PAIR = 40


class Claim(NamedTuple):
    """A few words, and whether they are true of each sequence of the sample."""

    text: str
    holds: Bools
    weight: float
    audiences: tuple[int, ...] = ()  # items that each stand for a part of the cluster


def about_items(sample: Sample, cluster: Cluster, items: Contrast) -> Iterator[Claim]:
    steps = sample.steps
    telling = items.inside.best(items.edges, LEAST_EDGE, _CANDIDATES)
    has = [Claim(sample.short_name(item), steps.has(item), HAS, (item,)) for item in telling]
    yield from has
    leading = [
        c for c in has if items.edges[c.audiences[0]] >= _NEAR_BEST * items.edges[telling[0]]
    ]
    yield from _first_and_last(sample, cluster.members, leading)
    yield from _either(cluster, has)
    yield from _mostly(sample, items)
    for item in items.overall.best(-items.edges, LEAST_EDGE, 4):
        yield Claim(f"no {sample.short_name(item)}", ~steps.has(item), LACKS)


def about_ends(sample: Sample, first_items: Contrast, last_items: Contrast) -> Iterator[Claim]:
    steps = sample.steps
    ends = ("starts", first_items, steps.firsts), ("ends", last_items, steps.stops - 1)
    for verb, items, at in ends:
        for item in items.inside.best(items.inside.shares, 0.5, 2):
            yield Claim(f"{verb} at {sample.short_name(item)}", steps.has_at(item, at), ENDS)


def about_patterns(patterns: list[FoundPattern]) -> Iterator[Claim]:
    for text, pattern, holds in patterns:
        if len(text) <= _LONGEST_PATTERN:
            yield Claim(text, holds, TIMING if pattern.delay else ORDER)


def about_length(sample: Sample, cluster: Cluster) -> Iterator[Claim]:
    if not cluster.others.size:
        return
    lengths = sample.batch.facts["length"]
    own = np.sort(lengths[cluster.members.rows])
    for tail in len(own) // 20, len(own) // 5:
        least, most = int(own[tail]), int(own[-1 - tail])
        yield Claim(f"at least {least:,} events", lengths >= least, LENGTH)
        yield Claim(f"at most {most:,} events" if most > 1 else "1 event", lengths <= most, LENGTH)


def _first_and_last(sample: Sample, members: SequenceGroup, has: list[Claim]) -> Iterator[Claim]:
    """Of items that are about equally telling, those that come earliest and latest."""
    steps = sample.steps

    def lateness(claim: Claim) -> float:
        before, met = steps.earliest([claim.audiences])
        return float(
            ((met - before) / (steps.stops - before))[members.where(claim.holds).rows].mean()
        )

    if len(has) > 1:
        first, *_, last = sorted(has, key=lateness)
        if len(first.text + last.text) <= _LONGEST_PAIR:
            text = f"{first.text} and {last.text}"
            yield Claim(text, first.holds & last.holds, BOTH, first.audiences)


def _either(cluster: Cluster, has: list[Claim]) -> Iterator[Claim]:
    """The most telling item, joined by whichever adds most."""
    if not has:
        return
    union = has[0]
    while len(union.audiences) < _MOST_AUDIENCES and len(union.text) <= _LONGEST_PAIR:
        other = max(has, key=lambda claim: cluster.edge(union.holds | claim.holds))
        holds = union.holds | other.holds
        if cluster.edge(holds) < cluster.edge(union.holds) + _LEAST_AUDIENCE:
            return
        text, audiences = f"{union.text} or {other.text}", union.audiences + other.audiences
        union = Claim(text, holds, EITHER ** (len(audiences) - 1), audiences)
        yield union


def _mostly(sample: Sample, items: Contrast) -> Iterator[Claim]:
    """For an item that most members have: that it is all of their items, or over half."""
    steps, lengths = sample.steps, sample.batch.sequences.lengths
    for item in items.inside.best(items.inside.shares, 0.5, 3):
        name = sample.short_name(item)
        times = np.bincount(steps.rows[steps.having((item,))], minlength=len(lengths))
        yield Claim(f"only {name}", times == lengths, MOSTLY, (item,))
        yield Claim(f"mostly {name}", 2 * times > lengths, MOSTLY, (item,))
