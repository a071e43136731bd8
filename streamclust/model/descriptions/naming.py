"""A short name for a cluster, from the items that tell it apart."""

import dataclasses
from collections import Counter
from typing import NamedTuple

import numpy as np

from streamclust.columns.sequences import Sequences
from streamclust.kernels import Float64s, Int32s, lean_kernel
from streamclust.model.descriptions.fields import Description
from streamclust.model.descriptions.groups import SequenceGroup
from streamclust.model.descriptions.traits import LEAST_EDGE, Contrast

_CANDIDATES = 24
_NEAR_BEST = 0.85  # of the best edge: among these the order of events picks, so names stay put
_LEAST_AUDIENCE = 0.2
_MOST_OVERLAP = 0.2  # of the smaller audience
_CLEAR_EDGE = 0.2
_CLEAR_LACK = 0.55
_ORDER_HANDICAP = 1.5  # items make a plainer name than a pattern does
_LONGEST_WORD = 36
_LONGEST_PAIR = 40


class Theme(NamedTuple):
    items: tuple[int, ...] = ()
    either: bool = False  # each item stands for an audience of its own
    edge: float = 0

    @property
    def audiences(self) -> tuple[int, ...]:
        return self.items if self.either else self.items[:1]


def theme_of(group: SequenceGroup, sequences: Sequences, items: Contrast) -> Theme:
    """The two items that split the cluster, or else the first and last of its most telling."""
    candidates = np.array(items.inside.best(items.edges, LEAST_EDGE, _CANDIDATES), np.int32)
    if not len(candidates):
        return Theme()
    edges, columns = items.edges[candidates], np.full(len(items.edges), -1, np.int32)
    columns[candidates] = np.arange(len(candidates))
    together, places = np.zeros((len(candidates),) * 2), np.zeros(len(candidates))
    _meetings(group, sequences, columns, np.zeros((2, len(candidates)), np.int32), together, places)
    if pair := _audiences(together / group.size, edges):
        return Theme(tuple(candidates[list(pair)].tolist()), True, edges[0])
    leading = max(np.count_nonzero(edges >= _NEAR_BEST * edges[0]), 2)
    leading = min(leading, np.count_nonzero(edges >= edges[0] / 2))
    in_order = candidates[np.argsort((places / together.diagonal())[:leading], kind="stable")]
    return Theme(tuple(dict.fromkeys(in_order[[0, -1]].tolist())), False, edges[0])


def _audiences(together: Float64s, edges: Float64s) -> tuple[int, int] | None:
    """Two items that are each common and seldom meet."""
    shares = together.diagonal()
    smaller = np.minimum.outer(shares, shares)
    apart = (smaller >= _LEAST_AUDIENCE) & (together <= _MOST_OVERLAP * smaller)
    # Where something unites the cluster, a fork at a single step does not divide it.
    if shares[0] >= 1 - _LEAST_AUDIENCE:
        forks = apart.sum(axis=1) > 1
        apart &= np.outer(forks, forks) & (np.add.outer(shares, shares) >= 1 - _LEAST_AUDIENCE)
    scores = np.add.outer(edges, edges) * apart
    one, other = divmod(int(scores.argmax()), len(edges))
    return (one, other) if scores.max() >= _NEAR_BEST * edges[0] else None


def name_of(described: Description, theme: Theme, names: list[str]) -> str:
    """By its rule, or else by whichever says most: items that it has, one it lacks, or an order."""
    if described.rules:
        return described.rules[0].rule
    has, edge, rest = _joined(theme, names), theme.edge, 1 - described.share or 1
    for lack in described.lacks[:1]:
        lacking = (lack.overall - (lack.support or 0)) / rest
        if lacking > max(edge, _CLEAR_LACK * bool(has)) and not theme.either:
            clear = f"{has}, " if edge >= _CLEAR_EDGE else ""
            has, edge = f"{clear}no {_short(lack.item)}", lacking
    for trait in described.patterns[:1]:
        ordered = trait.support * (1 - 1 / trait.lift) / rest
        fits = len(trait.pattern) <= 2 * _LONGEST_WORD and not theme.either
        if fits and ordered > _ORDER_HANDICAP * edge:
            has, edge = trait.pattern, ordered
    if has:
        return has if edge >= _CLEAR_EDGE else f"mixed, some {has}"
    return _ending(described) or "mixed"


def _joined(theme: Theme, names: list[str]) -> str:
    words = [names[item] for item in theme.items]
    short = list(map(_short, words))
    if theme.either:
        return " or ".join(short if len(set(short)) > 1 else words)
    return " + ".join(short) if sum(map(len, words)) <= _LONGEST_PAIR else short[0]


def told_apart(descriptions: list[Description]) -> tuple[Description, ...]:
    """Clusters that share a name also say how they end, or else how long they are."""
    for detail in _ending, _length:
        uses = Counter(each.name for each in descriptions)
        details = Counter((each.name, detail(each)) for each in descriptions)
        descriptions = [
            dataclasses.replace(each, name=f"{each.name}, {detail(each)}")
            if detail(each) not in each.name and details[each.name, detail(each)] < uses[each.name]
            else each
            for each in descriptions
        ]
    return tuple(descriptions)


def _length(described: Description) -> str:
    return f"about {described.length:.0f} events" if described.length else ""


def _ending(described: Description) -> str:
    usual = [ending.pattern for ending in described.endings if ending.support > 0.5]
    return f"ends at {_short(usual[0])}" if usual else ""


def _short(item: str) -> str:
    """A path keeps its end, and any other name its beginning."""
    if len(item) <= _LONGEST_WORD:
        return item
    if not item.startswith(("/", "http:", "https:")):
        return f"{item[:_LONGEST_WORD]}…"
    tail = item[-_LONGEST_WORD:]
    return f"…{tail[max(tail.rstrip('/').find('/'), 0) :]}"


@lean_kernel
def _meetings(
    group: SequenceGroup,
    sequences: Sequences,
    columns: Int32s,
    scratch: Int32s,
    together: Float64s,
    places: Float64s,
) -> None:
    """Count the sequences that have each two candidates, and sum where each first comes."""
    items, starts = sequences
    met, met_at = scratch[0], scratch[1]
    for at in range(len(group.rows)):
        weight, n_met = group.weights[at], 0
        first, stop = starts[group.rows[at]], starts[group.rows[at] + 1]
        for place in range(first, stop if weight else first):
            column = columns[items[place]]
            if column >= 0 and met_at[column] <= at:
                met[n_met], met_at[column] = column, at + 1
                n_met += 1
                places[column] += weight * (place - first) / (stop - first)
        for one in met[:n_met]:
            for other in met[:n_met]:
                together[one, other] += weight
